"""A stream's speed and memory over a day of signal, in which a drone passes every minute."""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import other_backgrounds

import radarid
from radarid.doppler import Scene, Stream, simulate

RATE = 4000
SCENE = Scene(sample_rate=RATE, seconds=3, carrier_hz=2.4e9, snr_db=(10, 20), clutter_db=(-20, -10))

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=24)
    hours = parser.parse_args().hours
    labels = ["bird", "drone"] * 30
    signals = [simulate(kind, seed, SCENE).real.numpy() for seed, kind in enumerate(labels)]
    stream = Stream(radarid.fit(signals, labels, sample_rate=RATE))
    minutes = other_backgrounds.site(0, 60, RATE).reshape(60, -1)
    for minute, drone in zip(minutes, signals[1::2] * 2, strict=True):
        minute[: len(drone)] += 5 * drone
    print("| Hours | Events | Resident MB | Seconds |\n|---|---|---|---|")
    events, start = 0, time.perf_counter()
    for hour in range(1, hours + 1):
        events += sum(event.is_over for chunk in np.split(minutes.ravel(), 360) for event in stream.push(chunk).events)
        if hour in (1, 2, hours // 2, hours):
            megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20
            print(f"| {hour} | {events} | {megabytes:.0f} | {time.perf_counter() - start:.0f} |", flush=True)
