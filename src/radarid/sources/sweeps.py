"""Libraries simulated from meshes, saved in parts so that an interrupted run carries on where it stopped."""

import hashlib
from pathlib import Path

import numpy as np
from torch import Tensor

from radarid.errors import InputError
from radarid.hrrp.profiles import Radar, range_profiles
from radarid.hrrp.simulation.flights import Field
from radarid.hrrp.trajectory import Profiles, joined
from radarid.io.atomic import staged
from radarid.io.formats import reading
from radarid.io.meshes import Mesh
from radarid.io.profiles import open_profiles, write_profiles
from radarid.progress import with_progress

PART = 360  # aspects saved at a time


def swept(source: str, target: Field, aspects: Tensor, radar: Radar) -> Profiles:
    """The profiles of `target` from `aspects` (count, 2). Its complex field is held for one part at a time."""
    parts = []
    for some in aspects.split(PART):
        profiles = range_profiles(target(*some.T), radar.window).abs().float()
        parts.append(Profiles(source, profiles, some[:, 0] % 360, some[:, 1], radar.range_step_m))
    return joined(parts)


def _recipe_of(path: Path) -> str:
    with reading(path), np.load(path) as stored:
        if "recipe" not in stored:
            raise InputError("was not simulated by radarid, so it won't be replaced. Choose another out")
        return str(stored["recipe"])


def saved_sweep(mesh: Mesh, target: Field, aspects: Tensor, radar: Radar, out: Path) -> Profiles:
    """The sweep of `mesh`, kept under `out`. Whatever is there from the same mesh and settings is reused."""
    path = out / mesh.path.stem / "sweep.npz"
    numbers = b"".join(tensor.contiguous().numpy().tobytes() for tensor in (mesh.vertices, mesh.faces, aspects))
    recipe = hashlib.sha256(numbers + repr(radar).encode()).hexdigest()[:16]
    if path.exists() and _recipe_of(path) == recipe:
        return open_profiles(path)
    parts = []
    for index, some in enumerate(with_progress(aspects.split(PART), f"Simulating {mesh.path.stem}")):
        part = path.with_name(f".part-{recipe}-{index}.npz")
        if not part.exists():
            profiles = swept(str(path), target, some, radar)
            with staged(part) as [draft]:
                write_profiles(profiles, draft)
        parts.append(open_profiles(part))
    with staged(path) as [draft]:
        write_profiles(joined(parts), draft, recipe=recipe)
    for part in path.parent.glob(".part-*.npz"):
        part.unlink()
    return open_profiles(path)
