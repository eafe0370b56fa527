"""How the default model holds at a site: empty sky, weak and strong targets, and false alarms.

FOLDER has drone-bird/, drone-bird-0db/ and traffic/. The backgrounds are those of other_backgrounds.py.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import other_backgrounds
from scipy import signal

import radarid
from radarid.signal.clips import ClipFormat
from radarid.sources.recordings import labelled_recordings, open_recording

RATE, FILE_S, FILES = 4000, 3, 100
PASS_EVERY_S = 20
FORM = ClipFormat(RATE, RATE // 20, False)


def samples_of(recording):
    """A real recording at RATE, with unit power. Of I/Q, it is I."""
    form = ClipFormat(RATE, FORM.clip_samples, recording.iq)
    samples = np.concatenate(list(form.read(recording))).ravel().real
    return (samples - samples.mean()) / samples.std()


def verdicts(model, signals):
    return radarid.predict(model, list(signals), sample_rate=RATE).recordings.label.to_numpy()


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def shares(found):
    return ", ".join(f"{np.mean(found == name):.1%} {name}" for name in ("drone", "bird", "unknown"))


def empty_sky(model, traffic):
    for kind in other_backgrounds.KINDS:
        files = [other_backgrounds.background(kind, 10_000 + seed, FILE_S, RATE) for seed in range(FILES)]
        row(f"Verdicts on {kind}", shares(verdicts(model, files)))
    roads = [samples_of(open_recording(path)) for path in sorted(traffic.glob("*.wav"))]
    length = FILE_S * RATE
    files = [road[start : start + length] for road in roads for start in range(0, len(road) - length + 1, length)]
    row(f"Verdicts on traffic, {len(files)} files", shares(verdicts(model, files)))


def tested(name, model, folder):
    figures = radarid.evaluate(model, folder).metrics
    low, high = figures["intervals"]["eer"]
    error = f"equal error rate {figures['eer']:.2%} ({low:.2%} to {high:.2%})"
    row(name, f"{error}; {figures['recording_accuracy']:.1%} of verdicts right; {figures['accuracy']:.1%} of clips")


def other_birds(model, birds):
    high_pass = signal.butter(4, 100, "highpass", fs=RATE, output="sos")
    for up, down in ((5, 4), (4, 5)):
        scaled = [signal.resample_poly(bird, up, down, padtype="mean") for bird in birds]
        filtered = [signal.sosfilt(high_pass, bird) for bird in scaled]
        row(f"Birds, Doppler × {down / up:g}", shares(verdicts(model, scaled)))
        row("The same, behind a 100 Hz high-pass", shares(verdicts(model, filtered)))


def drone_events(model, samples):
    events = radarid.predict(model, samples, sample_rate=RATE).events
    return events[events.label == "drone"], int((events.label == "bird").sum())


def passes_found(model, site, drones, decibels):
    mixed, starts = site.copy(), PASS_EVERY_S * np.arange(len(drones)) + 7.3
    for start, drone in zip(starts, drones, strict=True):
        mixed[round(start * RATE) :][: len(drone)] += drone * 10 ** (decibels / 20)
    events, _ = drone_events(model, mixed[: len(drones) * PASS_EVERY_S * RATE])
    return np.mean([((events.start_s < start + FILE_S) & (events.end_s > start)).any() for start in starts])


def at_sites(train, drones, sites, spell_s):
    for seed in range(sites):
        background = other_backgrounds.site(20_000 + seed, 30, RATE, spell_s)
        model = radarid.fit(train, max_hz=RATE / 2, background=background, sample_rate=RATE, false_alarms_per_hour=1)
        later = other_backgrounds.site(30_000 + seed, 240, RATE, spell_s)
        alarms, birds = drone_events(model, later)
        found = ", ".join(f"{passes_found(model, later, drones, db):.0%}" for db in (-5, 0, 5))
        name = f"Site {seed + 1}, spells of {spell_s:g} s"
        row(name, f"{len(alarms) / 4:g} false alarms and {birds / 4:g} birds an hour; passes at −5, 0, 5 dB: {found}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sites", type=int, default=3)
    parser.add_argument("--spell-s", type=float, nargs="*", default=[20, 120], help="how long a background lasts")
    given = parser.parse_args()
    warnings.simplefilter("ignore")  # of drift, which most of these runs show
    clean, weak = given.folder / "drone-bird", given.folder / "drone-bird-0db"
    test = {name: [] for name in ("bird", "drone")}
    for recording in labelled_recordings(clean / "test"):
        test[recording.label].append(samples_of(recording))
    print("| Case | Result |\n|---|---|")
    model = radarid.fit(clean / "train", max_hz=RATE / 2)
    empty_sky(model, given.folder / "traffic")
    tested("Clean test set", model, clean / "test")
    tested("Test set at 0 dB", model, weak / "test")
    other_birds(model, test["bird"])
    tested("Fitted at 0 dB, clean test set", radarid.fit(weak / "train", max_hz=RATE / 2), clean / "test")
    for spell_s in given.spell_s:
        at_sites(clean / "train", test["drone"], given.sites, spell_s)
