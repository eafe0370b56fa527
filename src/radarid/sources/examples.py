"""The built-in data, and the same as files."""

from pathlib import Path

import numpy as np

from radarid.config.schema import Config
from radarid.constants import UNKNOWN
from radarid.doppler.simulation.site import Pass, simulate_site
from radarid.doppler.simulation.targets import TARGETS, Scene, simulate
from radarid.errors import InputError
from radarid.hrrp.model import FRAME_DEG
from radarid.io.atomic import staged
from radarid.io.profiles import write_profiles
from radarid.signal.recording import Recording
from radarid.sources.fleet import Fleet

COUNTS = {"train": 60, "test": 30}  # recordings of each class
BACKGROUND_S, SITE_S = 120.0, 90.0
PASSES = [Pass(("drone", "bird")[number % 2], 6.0 + 11 * number, 9.0 + 11 * number) for number in range(8)]


def simulated_recordings(part: str) -> list[Recording]:
    """Drones and birds for "train" or "test". No individual is in both."""
    scene = Scene()
    recordings = []
    for number, kind in enumerate(TARGETS):
        for index in range(COUNTS[part]):
            samples = simulate(kind, 10_000 * (part == "test") + 1000 * number + index, scene).numpy()
            recordings.append(Recording.of(f"{part}/{kind}/{index:02}", samples, scene.sample_rate).labelled(kind))
    return recordings


def simulated_background() -> list[Recording]:
    """The simulated site with no target, to fit on."""
    samples = simulate_site(BACKGROUND_S, [], 1, Scene()).numpy()
    return [Recording.of("background/00", samples, Scene.sample_rate).labelled(UNKNOWN)]


def simulated_site() -> Recording:
    """The same site at another time, with PASSES."""
    return Recording.of("site", simulate_site(SITE_S, PASSES, 2, Scene()).numpy(), Scene.sample_rate)


def _write_recordings(out: Path) -> None:
    import soundfile

    for recording in (recording for part in COUNTS for recording in simulated_recordings(part)):
        samples = recording.open()(0, recording.samples)
        pairs = np.column_stack([samples.real, samples.imag]) / np.abs(samples).max()
        with staged(out / f"{recording.source}.wav") as [draft]:
            soundfile.write(draft, pairs, round(recording.sample_rate), "PCM_16", format="WAV")


def _write_aircraft(config: Config, out: Path) -> None:
    fleet = Fleet([], config)
    files = {f"train/{sweep.label}/00": sweep for sweep in fleet.library(None)}
    files |= {f"test/{frame.source}": frame for frame in fleet.measured(fleet.fly(config.data.frame_deg or FRAME_DEG))}
    for name, track in files.items():
        with staged(out / f"{name}.npz") as [draft]:
            write_profiles(track, draft)


def write_examples(config: Config, out: Path) -> None:
    """Write the built-in data of the config's recogniser to train/ and test/ under `out`."""
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: is not empty. Examples go in a new folder, so that they replace nothing")
    if config.recogniser == "doppler":
        _write_recordings(out)
    else:
        _write_aircraft(config, out)
