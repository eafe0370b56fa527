"""Small data sets, and ways to run the command line."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from radarid.cli.launch import launch
from radarid.cli.main import run

ROOT = Path(__file__).parents[1]
REAL = ROOT.parent / "shared" / "data"
RATE = 4000
COMMAND = [sys.executable, "-c", "from radarid.cli.main import main; main()"]
QUICK = ["model.windows=[16,32]", "model.poolings=[mean,spread]", "model.components=4"]
QUICK_KEYWORDS = {"windows": [16, 32], "poolings": ["mean", "spread"], "components": 4}
needs_real_data = pytest.mark.skipif(not REAL.is_dir(), reason="the public recordings are not beside the checkout")


def hum(kind, seed, seconds=1.5, rate=RATE, noise=0.05):
    """A real signal in noise: a tone near 300 Hz for "bird", and near 900 Hz for "drone"."""
    rng = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    pitch = {"bird": 300, "drone": 900}.get(kind, kind) + rng.uniform(-20, 20)
    return 0.2 * np.sin(2 * np.pi * pitch * time + rng.uniform(0, 6)) + noise * rng.standard_normal(len(time))


def write_wav(path, samples, rate=RATE):
    import soundfile

    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.column_stack([samples.real, samples.imag]) if np.iscomplexobj(samples) else samples
    soundfile.write(path, samples, rate, "FLOAT", format="WAV")
    return path


def write_site(root, count=4, seed=0, classes=("bird", "drone")):
    for number, (name, kind) in enumerate(zip(classes, ("bird", "drone"), strict=False)):
        for index in range(count):
            write_wav(root / name / f"{index}.wav", hum(kind, seed + 100 * number + index))
    return root


def overrides(*extra, **keys):
    return [*extra, *(f"{key.replace('__', '.')}={value}" for key, value in keys.items())]


def radarid(command, *extra, **keys):
    """Run a command in this process. Two underscores in a key stand for a dot."""
    return run([command, *overrides(*extra, **keys)])


def configs_of(arguments):
    """The config of each job that Hydra makes of `arguments`."""
    configs = []
    launch(configs.append, arguments)
    return configs


def shell(command, *extra, **keys):
    """Run a command as a user would."""
    return subprocess.run([*COMMAND, command, *overrides(*extra, **keys)], capture_output=True, text=True, timeout=200)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def scores_of(rows):
    return np.array([[float(v or "nan") for k, v in row.items() if k.startswith("score_")] for row in rows])


def metrics_of(out):
    return json.loads((out / "metrics.json").read_text("utf-8"))
