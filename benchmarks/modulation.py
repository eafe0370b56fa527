"""How often `modulation_rate` is right on simulated rotors and wings, and how often it answers on backgrounds.

Usage: python benchmarks/modulation.py [trials per row] [first seed]
"""

import sys
from functools import partial

import numpy as np
import torch
from other_backgrounds import KINDS, background

from radarid.doppler.modulation import modulation_rate
from radarid.doppler.simulation.targets import Scene, rod, simulate, wings

SAMPLE_RATES = (4000, 8000, 16_000, 48_000)
WAVELENGTH_M = 0.03


def log_uniform(rng, low, high):
    return low * (high / low) ** rng.random()


def unit(x):
    return (x - x.mean()) / x.std()


def phasor(turns):
    return np.exp(2j * np.pi * turns)


def clock(rng, shortest_s):
    rate = int(rng.choice(SAMPLE_RATES))
    return np.arange(round(rng.uniform(shortest_s, 3) * 10) * rate // 10) / rate, rate


def received(rng, moving, time, rate, iq, offset_hz):
    """`moving` parts at 0 dB in white noise. Half have a body up to 20 dB stronger, and half clutter up to 30 dB."""
    carrier = phasor(offset_hz * time + rng.random())
    body = rng.integers(2) * 10 ** rng.uniform(0, 1) * phasor(rng.random()) * carrier
    drift = 1 + 0.2 * phasor(rng.uniform(-3, 3, (3, 1)) * time + rng.random((3, 1))).sum(0)
    rest = body + rng.integers(2) * 10 ** rng.uniform(0, 1.5) * drift
    noise = rng.standard_normal((2, len(time)))
    if iq:
        return (unit(moving * carrier) + rest + unit(noise[0] + 1j * noise[1])).astype(np.complex64)
    return (unit((moving * carrier).real) + 2**0.5 * rest.real + noise[0]).astype(np.float32)


def flash_turns(rng, time, hertz):
    """Half keep their speed, and half wander by up to 0.5%."""
    slow_hz, depth = rng.uniform(0.3, 2), rng.integers(2) * rng.uniform(0, 0.005)
    wander = depth / (2 * np.pi * slow_hz) * np.sin(2 * np.pi * (slow_hz * time + rng.random()))
    return hertz * (time + wander) + 12 * rng.random()


def rotor(rng, iq, moves, short=False):
    """The tips' Doppler spans 2 to 4 lines if the blades are `short`, or from 4 lines to 0.4 of the sample rate."""
    time, rate = clock(rng, 0.5)
    hertz, blades = log_uniform(rng, 15, min(500, rate / 10)), rng.integers(2, 5)
    tip_hz = hertz * rng.uniform(2, 4) if short else log_uniform(rng, 4 * hertz, 0.4 * rate)
    length_m = tip_hz * WAVELENGTH_M * blades / (4 * np.pi * hertz)
    angle = 2 * np.pi * (flash_turns(rng, time, hertz) + np.arange(blades)[:, None]) / blades
    moving = rod(torch.from_numpy(length_m * np.cos(angle)), WAVELENGTH_M).sum(0).numpy()
    return received(rng, moving, time, rate, iq, moves * rng.uniform(-0.1, 0.1) * rate), rate, [hertz]


def flashes(rng, iq):
    """Pulses of a tone or of noise."""
    time, rate = clock(rng, 0.5)
    hertz = log_uniform(rng, 15, 500)
    pulses = np.exp(-0.5 * ((flash_turns(rng, time, hertz) % 1 - 0.5) / rng.uniform(0.03, 0.2)) ** 2)
    moving = pulses * (rng.standard_normal(len(time)) if rng.integers(2) else 1)
    return received(rng, moving, time, rate, iq, rng.uniform(0.15, 0.35) * rate), rate, [hertz]


def draws(seed, count):
    """The first uniform numbers that the simulator draws from `seed`."""
    rng = torch.Generator().manual_seed(seed)
    return np.array([torch.rand((), generator=rng, dtype=torch.float64).item() for _ in range(count)])


def multicopter(rng, iq, snr_db):
    """Any rate from the slowest rotor's to the fastest's is right."""
    seed = int(rng.integers(1 << 31))
    numbers = draws(seed, 28)[17:]  # after the body's: rotors, blades, two for length, speed, each rotor's share
    count, blades = 4 if numbers[0] < 0.75 else 6, 2 if numbers[1] < 0.8 else 3
    scene = Scene(snr_db=snr_db)
    rates = blades * (60 + 60 * numbers[4]) * (0.93 + 0.14 * numbers[5 : 5 + count])
    return simulate("drone", seed, scene), scene.sample_rate, rates


def bird(rng, iq):
    time, rate = clock(rng, 1)
    seed = int(rng.integers(1 << 31))
    length, speed = draws(seed, 2)
    moving = wings(torch.from_numpy(time), WAVELENGTH_M, torch.Generator().manual_seed(seed)).numpy()
    hertz = 2 / (0.12 + 0.38 * length) ** 0.8 * (0.8 + 0.4 * speed)
    return received(rng, moving, time, rate, iq, rng.uniform(-1000, 1000)), rate, [hertz]


def sinusoid(rng, iq, fm):
    time, rate = clock(rng, 1)
    hertz = log_uniform(rng, 2, 20)
    beat = np.sin(2 * np.pi * (hertz * time + rng.random()))
    moving = phasor(rng.uniform(20, 200) / (2 * np.pi * hertz) * beat) if fm else 1 + rng.uniform(0.3, 1) * beat
    return received(rng, moving, time, rate, iq, rng.uniform(250, 1000)), rate, [hertz]


TARGETS = {
    "Rotor, hovering": partial(rotor, moves=False),
    "Rotor, moving": partial(rotor, moves=True),
    "Short blades, hovering": partial(rotor, moves=False, short=True),
    "Short blades, moving": partial(rotor, moves=True, short=True),
    "Flash train": flashes,
    "Multicopter, −2 to 20 dB with its body": partial(multicopter, snr_db=Scene().snr_db),
    "Multicopter, 10 to 20 dB with its body": partial(multicopter, snr_db=(10, 20)),
    "Wings": bird,
    "Sinusoidal FM, 2 to 20 Hz": partial(sinusoid, fm=True),
    "Sinusoidal AM, 2 to 20 Hz": partial(sinusoid, fm=False),
}


def outcome(target, iq, seeds):
    """The shares that are within 2%, that are twice the rate, and that are NaN."""
    right = doubled = missing = 0
    for seed in seeds:
        signal, rate, truth = target(np.random.default_rng(seed), iq)
        found = modulation_rate(signal if iq else signal.real, rate).item()
        right += 0.98 * min(truth) <= found <= 1.02 * max(truth)
        doubled += 0.98 * min(truth) <= found / 2 <= 1.02 * max(truth)
        missing += np.isnan(found)
    return " | ".join(f"{count / len(seeds):.1%}" for count in (right, doubled, missing))


def main(trials=300, first=10_000):
    seeds = range(first, first + trials)
    print("| Target | I/Q: within 2% | Double | NaN | Real: within 2% | Double | NaN |\n" + "|---" * 7 + "|")
    for name, target in TARGETS.items():
        print(f"| {name} | {outcome(target, True, seeds)} | {outcome(target, False, seeds)} |", flush=True)
    print("\n| Background | NaN |\n|---|---|")
    for kind in KINDS:
        cases = [(seed, (0.5, 1, 3)[seed % 3], SAMPLE_RATES[seed % 4]) for seed in seeds]
        found = [modulation_rate(background(kind, *case), case[-1]).item() for case in cases]
        print(f"| {kind} | {np.isnan(found).mean():.1%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
