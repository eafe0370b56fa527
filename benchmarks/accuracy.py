"""radarid's default against a CNN: error, time to fit, and time for each clip.

FOLDER has train/ and test/. Each option varies one thing from the plain run.
"""

import argparse
import time
from pathlib import Path

import cnn
import numpy as np
import torch
from timing import race, shown
from torchaudio.functional import add_noise

import radarid
from radarid.signal.clips import Clipper
from radarid.signal.recording import Recording
from radarid.sources.recordings import labelled_recordings
from radarid.training.error_rates import balanced_error


def samples_of(recording):
    return np.concatenate([block for block, _ in recording.blocks()])


def with_noise(recordings, snr_db, rate, rng):
    """`recordings` at `rate`, with white noise that many decibels under each one's power."""
    for recording in recordings:
        signal = Clipper(recording.sample_rate, rate, 20).push(samples_of(recording), last=True).flatten()
        noise = torch.randn(signal.shape, dtype=signal.dtype, generator=rng)
        noisy = add_noise(signal - signal.mean(), noise, torch.tensor(snr_db))
        yield Recording.of(recording.source, noisy.numpy(), rate).labelled(recording.label)


def clips_of(recordings, model):
    clips = [torch.cat(list(model.form.read(recording))) for recording in recordings]
    labels = torch.tensor([model.classes.index(recording.label) for recording in recordings])
    return torch.cat(clips), labels.repeat_interleave(torch.tensor(list(map(len, clips))))


def fit(recordings, keywords):
    labels, rates = zip(*((recording.label, recording.sample_rate) for recording in recordings), strict=True)
    return radarid.fit(list(map(samples_of, recordings)), labels, sample_rate=rates, accelerator="cpu", **keywords)


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def compare(name, train, test, keywords, seeds):
    """radarid's time includes reading the files and its whole search. The CNN's is its training alone."""
    model, fit_s = timed(lambda: fit(train, keywords))
    known, (clips, labels) = clips_of(train, model), clips_of(test, model)
    networks, seconds = zip(*(timed(lambda seed=seed: cnn.train(*known, seed)) for seed in range(seeds)), strict=True)
    ours, *theirs = (100 * balanced_error(scorer(clips).numpy(), labels.numpy()) for scorer in (model, *networks))
    speeds = race({"radarid": lambda: model(clips), "cnn": lambda: networks[0](clips)}, 2)
    errors = [f"{ours:.2f}%", f"{np.median(theirs):.2f}% ({min(theirs):.2f} to {max(theirs):.2f})"]
    times = [shown(fit_s), shown(min(seconds)), *(shown(speed / len(clips)) for speed in speeds.values())]
    print("|", " | ".join([name, *errors, *times]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--max-hz", type=float, default=2000)
    parser.add_argument("--seeds", type=int, default=3, help="of the CNN; its median and range are shown")
    parser.add_argument("--snr-db", type=float, nargs="*", default=[], help="add noise to both parts")
    parser.add_argument("--clip-ms", type=float, nargs="*", default=[])
    parser.add_argument("--every", type=int, nargs="*", default=[], help="fit on every n-th recording")
    given = parser.parse_args()
    train, test = (labelled_recordings(given.folder / part) for part in ("train", "test"))
    plain, rng = {"max_hz": given.max_hz}, torch.Generator().manual_seed(0)
    print("| Data | Error | CNN's error | Fit | CNN's fit | Per clip | CNN's per clip |\n" + "|---" * 7 + "|")
    compare(given.folder.name, train, test, plain, given.seeds)
    for snr_db in given.snr_db:
        noisy = (list(with_noise(part, snr_db, 2 * given.max_hz, rng)) for part in (train, test))
        compare(f"with noise at {snr_db:g} dB", *noisy, plain, given.seeds)
    for clip_ms in given.clip_ms:
        compare(f"in clips of {clip_ms:g} ms", train, test, plain | {"clip_ms": clip_ms}, given.seeds)
    for step in given.every:
        compare(f"fitted on {len(train[::step])} recordings", train[::step], test, plain, given.seeds)
