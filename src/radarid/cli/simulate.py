"""`radarid simulate`."""

from pathlib import Path

import numpy as np
import soundfile

from radarid.cli.config import Config
from radarid.cli.results import typed
from radarid.cli.targets import Targets, fleet_for
from radarid.errors import InputError
from radarid.hrrp.model import FRAME_DEG
from radarid.io.atomic import check_writable, staged
from radarid.sources.examples import COUNTS, simulated_recordings


def _write_recordings(out: Path) -> None:
    for item in (item for part in COUNTS for item in simulated_recordings(part)):
        samples = item.recording.open()(0, item.recording.samples)
        pairs = np.column_stack([samples.real, samples.imag]) / np.abs(samples).max()
        with staged(out / f"{item.recording.name}.wav") as [draft]:
            soundfile.write(draft, pairs, round(item.recording.sample_rate), "PCM_16", format="WAV")


def _write_profiles(targets: Targets, out: Path) -> None:
    for name, parts in targets.items():
        for index, part in enumerate(parts):
            with staged(out / name / f"{index:02}.npz") as [draft]:
                part.write(draft)


def run(config: Config) -> None:
    out = config.path("out")
    check_writable(out / "any")
    keys = [f"data.path={out / 'train'}", f"data.test_path={out / 'test'}"]
    if not config.data.path and out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: is not empty. Examples go in a new folder, so that they replace nothing")
    if config.recogniser == "doppler" and not config.data.path:
        _write_recordings(out)
    elif (fleet := fleet_for(config)) is None:
        raise InputError(f"{config.data.path}: no STL, OBJ, PLY or glTF meshes are there")
    elif fleet.meshes:
        fleet.library(out)
        keys = ["experiment=hrrp", f"data.path={out}"]
    else:
        _write_profiles(fleet.library(out), out / "train")
        _write_profiles(fleet.measured(fleet.fly(config.data.frame_deg or FRAME_DEG)), out / "test")
        keys.insert(0, "experiment=hrrp")
    print(f"Next: {typed('train', *keys)}")
