"""Many classes: the time, peak memory and accuracy of a default `train` on 26 MB of WAV, and then of `predict`.

    python benchmarks/classes.py [CLASSES] [SET ...]

The sets are named in SETS. Each has the same size for any number of classes, as far as a file of a second allows.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from timing import RADARID, process

NUMBERS = 12_800_000  # in a set
NOISE = 0.05


class Shape(NamedTuple):
    files: int  # of each class
    rate: int
    iq: bool
    harmonics: int  # 1 is a tone
    snr_db: float
    wander: float  # of a file's pitch, in steps from one class to the next. Over 0.5, neighbours overlap


SETS = {
    "tones": Shape(4, 4000, False, 1, 10, 0.1),
    "combs": Shape(2, 8000, False, 12, 10, 0.1),
    "short": Shape(8, 8000, False, 12, 10, 0.1),
    "iq": Shape(2, 16000, True, 12, 10, 0.1),
    "overlapping": Shape(4, 4000, False, 6, 0, 2.0),
}


def recording(shape, classes, label, rng):
    """A tone, or a rotor's comb of lines, whose pitch tells the class."""
    samples = max(shape.rate, NUMBERS // (classes * shape.files * (1 + shape.iq)))
    place = (label + rng.uniform(-shape.wander, shape.wander)) / classes
    pitch = 0.45 / shape.harmonics * (0.1 + 0.9 * place)  # in cycles a sample
    orders = np.arange(-shape.harmonics if shape.iq else 1, shape.harmonics + 1)[:, None]
    lines = np.exp(2j * np.pi * orders * (pitch * np.arange(samples) + rng.uniform())) / (1 + abs(orders)) ** 0.5
    signal = lines.sum(0)
    channels = np.column_stack([signal.real, signal.imag][: 1 + shape.iq])
    return NOISE * (10 ** (shape.snr_db / 20) * channels / channels.std() + rng.standard_normal(channels.shape)) / 3


def write_set(root, shape, classes):
    rng = np.random.default_rng(0)
    for label in range(classes):
        (folder := root / f"{label:04}").mkdir(parents=True)
        for index in range(shape.files):
            soundfile.write(folder / f"{index}.wav", recording(shape, classes, label, rng), shape.rate, "PCM_16")
    return root


def main(classes=200, *names):
    print("| Set | Classes | MB | Train, s | Peak MB | Clips right | Recordings right | Predict, s | Peak MB |")
    print("|---" * 9 + "|")
    for name in names or SETS:
        with tempfile.TemporaryDirectory() as folder:
            data, out = write_set(Path(folder, "data"), SETS[name], int(classes)), Path(folder, "run")
            size_mb = sum(file.stat().st_size for file in data.rglob("*.wav")) / 1e6
            train = process([*RADARID, "train", f"data.path={data}", f"out={out}"])
            predict = process([*RADARID, "predict", f"checkpoint={out}", f"input={data}", f"output={out / 'a.csv'}"])
            figures = json.loads((out / "metrics.json").read_text("utf-8"))
        right = [f"{figures[key]:.1%}" for key in ("accuracy", "recording_accuracy")]
        cells = [name, classes, *(f"{x:.0f}" for x in (size_mb, *train)), *right, *(f"{x:.0f}" for x in predict)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
