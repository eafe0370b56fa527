"""Time this checkout beside an earlier commit, on large batches: python benchmarks/release.py 57bd620

Both run the same calls on the same checkpoints, which the earlier one fits. Each has a process of its own, and they
take turns.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import torch
from timing import ROOT, race, shown

TURNS = 3


def quietly(*arguments):
    from radarid.cli.main import run

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert not run(list(map(str, arguments)))


def prepare(folder):
    """Write recordings, and fit on them."""
    rng, time = np.random.default_rng(0), np.arange(12_000) / 4000
    for part, count in (("train", 20), ("many", 500)):
        for name, pitch in (("bird", 300), ("drone", 370)):
            (folder / part / name).mkdir(parents=True)
            for index in range(count):
                signal = 0.02 * np.sin(2 * np.pi * pitch * time) + 0.05 * rng.standard_normal(len(time))
                soundfile.write(folder / part / name / f"{index}.wav", signal, 4000)
    soundfile.write(folder / "long.wav", 0.05 * rng.standard_normal(4000 * 3600), 4000)
    for experiment in ("doppler", "ren2017"):
        keys = [f"experiment={experiment}", f"data.path={folder / 'train'}", "fit.paper_splits=0"]
        quietly("train", *keys, f"out={folder / experiment}")
    fleet = ["experiment=hrrp", "sweep.azimuth_deg=[-30,30,0.25]", "sweep.elevation_deg=[0]", "flights.frames=100"]
    quietly("simulate", *fleet, f"out={folder / 'fleet'}")
    for experiment in ("hrrp", "lopez2015"):
        quietly(
            "train", f"experiment={experiment}", f"data.path={folder / 'fleet/train'}", f"out={folder / experiment}"
        )


def measure(folder):
    """Print the best time of each piece of work, as JSON."""
    import radarid
    from radarid.doppler import ComplexLogSpectrum
    from radarid.hrrp import SubspaceMatcher

    torch.manual_seed(0)
    work = {}
    for count, samples, window in ((2048, 4800, 256), (50_000, 200, 32)):
        for kind, dtype in (("complex", torch.complex64), ("real", torch.float32)):
            clips = torch.randn(count, samples, dtype=dtype)
            work[f"Transform, {count:,} × {samples:,} {kind}"] = partial(ComplexLogSpectrum(window), clips)
    clips, frames = torch.randn(30_000, 200), torch.rand(128, 100, 324)
    for name in ("doppler", "ren2017"):
        work[f"`{name}` model, 30,000 real clips"] = partial(radarid.load(folder / name).decide, clips)
    demo = radarid.load(folder / "earlier/checkpoints/drone-bird.ckpt")
    work["`doppler` model, 4,096 I/Q clips"] = partial(demo.decide, torch.randn(4096, 800, dtype=torch.complex64))
    for name in ("hrrp", "lopez2015"):
        work[f"`{name}` model, 128 frames"] = partial(radarid.load(folder / name).decide, frames, torch.zeros(128, 100))
    work["Matcher, 128 frames, 20 targets"] = partial(SubspaceMatcher().fit(torch.rand(20, 100, 324)), frames)
    for name, model, source in (
        ("1,000 files of 3 s", "doppler", "many"),
        ("one hour", "doppler", "long.wav"),
        ("500 files of profiles", "hrrp", "fleet/test"),
    ):
        keys = [f"checkpoint={folder / model}", f"input={folder / source}", f"output={folder / 'labels.csv'}"]
        work[f"`predict`, {name}"] = partial(quietly, "predict", *keys)
    print(json.dumps(race(work, 2)))


def run_with(checkout, step, folder):
    """Call `step` on `folder`, with the radarid of `checkout`."""
    code = "import pathlib, sys, release, radarid; assert radarid.__file__.startswith(sys.argv[2]), radarid.__file__; "
    code += f"release.{step.__name__}(pathlib.Path(sys.argv[1]))"
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout / "src"), str(ROOT / "benchmarks")])}
    command = [sys.executable, "-c", code, folder, checkout]
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        earlier = Path(scratch, "earlier")
        archive = subprocess.run(["git", "archive", sys.argv[1]], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
        tarfile.TarFile(fileobj=io.BytesIO(archive)).extractall(earlier, filter="data")
        run_with(earlier, prepare, scratch)
        turns = [[json.loads(run_with(tree, measure, scratch)) for tree in (ROOT, earlier)] for _ in range(TURNS)]
    print(f"| Work | Now | At {sys.argv[1]} | Time now, over then |\n|---|---|---|---|")
    for name in turns[0][0]:
        now, then = (min(turn[side][name] for turn in turns) for side in (0, 1))
        print(f"| {name} | {shown(now)} | {shown(then)} | {now / then:.2f} |")
