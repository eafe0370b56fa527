"""Detection, speed and memory on simulated FMCW cubes, with the demo model.

python benchmarks/cubes.py
"""

import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from timing import RADARID, process

import radarid
from radarid.doppler import Scene
from radarid.doppler.simulation.targets import target_return

MODEL = Path(__file__).parents[1] / "checkpoints" / "drone-bird.ckpt"
RATE, STEP_M = 16_000, 0.5
KEYS = {"pulses": {"kind": "fmcw", "axes": ["pulse", "receiver", "fast"]}, "sample_rate": RATE}


class Mover(NamedTuple):
    kind: str
    cell: float  # where it is half way through
    level_db: float = 0.0  # over the noise in each sample of a sweep
    speed_mps: tuple[float, float] = (-8.0, 8.0)  # is drawn from this range


def beat(cells, width):
    """The sweeps (..., width) of echoes from `cells` (...,)."""
    return np.exp((2j * np.pi / width) * np.multiply.outer(cells, np.arange(width))).astype(np.complex64)


def noise(rng, *shape):
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * np.float32(0.5**0.5)


def simulate_cube(movers, seed, seconds=2.0, width=64, receivers=1, wall_cell=30.3, wall_db=30.0):
    """Sweeps (pulses, receivers, width) of `movers` and a wall in unit noise, and each mover's own return and cells."""
    rng = np.random.default_rng(seed)
    sweeps = noise(rng, round(seconds * RATE), receivers, width) + np.float32(10 ** (wall_db / 20)) * beat(
        wall_cell, width
    )
    truths = []
    for mover in movers:
        scene = Scene(RATE, seconds, speed_mps=mover.speed_mps)
        own, approach_m = target_return(mover.kind, scene, torch.Generator().manual_seed(int(rng.integers(1 << 40))))
        cells = mover.cell - (approach_m - approach_m.mean()).numpy() / STEP_M
        bearing = np.exp(1j * rng.uniform(-3, 3) * np.arange(receivers))
        echo = (10 ** (mover.level_db / 20) * own.numpy()[:, None] * bearing).astype(np.complex64)
        sweeps += echo[:, :, None] * beat(cells, width)[:, None]
        truths.append((own.numpy(), cells))
    return sweeps, truths


def names_both(model, seed, level_db):
    """Whether events name a bird and a drone that is 10 dB weaker, each near its own range."""
    movers = [Mover("bird", 20, level_db), Mover("drone", 46, level_db - 10)]
    sweeps, truths = simulate_cube(movers, seed)
    events = radarid.predict(model, sweeps, **KEYS).events
    return all(
        events.range_cell[events.label == mover.kind].between(cells.min() - 1, cells.max() + 1).any()
        for mover, (_, cells) in zip(movers, truths, strict=True)
    )


def detection(model, cubes=50):
    for level_db in (20, 0, -6, -12):
        found = sum(names_both(model, 1000 + seed, level_db) for seed in range(cubes))
        print(f"Bird at {level_db} dB in each sample: both named in {found} of {cubes} cubes")
    empty = [radarid.predict(model, simulate_cube([], 2000 + seed, 6.0)[0], **KEYS) for seed in range(cubes)]
    tracks = sum(one.recordings.track.notna().sum() for one in empty)
    print(f"No target, {6 * cubes} s: {tracks} tracks and {sum(len(one.events) for one in empty)} events")


def write_long_cube(path, seconds):
    """Four targets in 128 cells, which go to and fro."""
    movers = [Mover(kind, 20 + 28 * index, 0, (-4, 4)) for index, kind in enumerate(["bird", "drone"] * 2)]
    sweeps = simulate_cube(movers, 0, 3.0, 128, wall_cell=62.3)[0][:, 0]
    with path.open("wb") as file:
        for turn in range(seconds // 3):
            sweeps[:: (-1) ** turn].tofile(file)


def cost(path, is_live):
    """The seconds and the peak memory in MB of one `radarid predict`, with its start-up."""
    keys = [f"checkpoint={MODEL}", f"input={'-' if is_live else path}", f"output={path.with_suffix('.csv')}"]
    keys += ["data.pulses.kind=fmcw", "data.pulses.fast_time=128", f"data.sample_rate={RATE}", "device=cpu"]
    with path.open("rb") as file:
        return process([*RADARID, "predict", *keys, *(["data.dtype=float32"] if is_live else [])], file)


def speed():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cube.cf32")
        for seconds in (6, 60):
            write_long_cube(path, seconds)
            for name, is_live in (("file", False), ("pipe", True)):
                taken_s, peak_mb = cost(path, is_live)
                print(f"{seconds} s from a {name}: {taken_s:.1f} s and {peak_mb:.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    speed()
    detection(radarid.load(MODEL))
