"""Libraries simulated from meshes, saved in parts so that an interrupted run carries on where it stopped."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from radarid.errors import InputError, blame
from radarid.hrrp.profiles import Radar, range_profiles
from radarid.hrrp.simulation.flights import Field
from radarid.hrrp.simulation.scattering import Scatterer
from radarid.io.atomic import staged
from radarid.io.formats import reading
from radarid.io.meshes import Mesh
from radarid.io.profiles import Profiles, joined, open_profiles

PART = 360  # aspects saved at a time
MAX_VALUES = 1 << 29  # profile bins for one target


@dataclass
class Sweep:
    """The aspects to simulate. `conf/config.yaml` explains each key."""

    azimuth_deg: list[float] = field(default_factory=lambda: [0.0, 360.0, 0.25])
    elevation_deg: list[float] = field(default_factory=lambda: [0.0, -5.0, -10.0])

    def aspects(self, bins: int) -> Tensor:
        """Azimuths and elevations (count, 2)."""
        start, stop, step = self.azimuth_deg if len(self.azimuth_deg) == 3 else (0, 0, 0)
        if not (start < stop < math.inf and step > 0):
            raise InputError(f"sweep.azimuth_deg must be [start,stop,step], rising; got {self.azimuth_deg}")
        if not self.elevation_deg or not all(abs(angle) <= 90 for angle in self.elevation_deg):
            raise InputError(f"sweep.elevation_deg must list angles from -90 to 90; got {self.elevation_deg}")
        count = math.ceil((stop - start) / step - 1e-9)
        if count * len(self.elevation_deg) * bins > MAX_VALUES:
            raise InputError(
                f"the sweep has {count * len(self.elevation_deg):,} aspects, "
                f"and the limit at {bins} bins is {MAX_VALUES // bins:,}"
            )
        azimuths = start + step * torch.arange(count, dtype=torch.float64)
        return torch.cartesian_prod(torch.tensor(self.elevation_deg, dtype=torch.float64), azimuths).flip(1)


def field_of(mesh: Mesh, radar: Radar, device: torch.device) -> Field:
    """The field of `mesh`, computed on `device` and given on the CPU."""
    with blame(mesh.path):
        vertices, faces = mesh.vertices.to(device), mesh.faces.to(device)
        scatterer = Scatterer(vertices, faces, radar.frequencies_hz(), True, radar.edge_diffraction, radar.polarisation)
    return lambda azimuth_deg, elevation_deg: scatterer(azimuth_deg, elevation_deg).cpu()


def swept(name: str, target: Field, aspects: Tensor, radar: Radar) -> Profiles:
    """The profiles of `target` from `aspects` (count, 2)."""
    profiles = range_profiles(target(*aspects.T), radar.window).abs().float()
    return Profiles(name, profiles, aspects[:, 0] % 360, aspects[:, 1].clone(), radar.range_step_m)


def _recipe_of(path: Path) -> str:
    with reading(path), np.load(path) as stored:
        if "recipe" not in stored:
            raise InputError("was not simulated by radarid, so it won't be replaced. Choose another out")
        return str(stored["recipe"])


def saved_sweep(
    mesh: Mesh, target: Field, aspects: Tensor, radar: Radar, out: Path, advance: Callable[[int], None]
) -> Profiles:
    """The sweep of `mesh`, kept under `out`. Whatever is there from the same mesh and settings is reused."""
    path = out / mesh.path.stem / "sweep.npz"
    numbers = b"".join(tensor.contiguous().numpy().tobytes() for tensor in (mesh.vertices, mesh.faces, aspects))
    recipe = hashlib.sha256(numbers + repr(radar).encode()).hexdigest()[:16]
    if path.exists() and _recipe_of(path) == recipe:
        advance(len(aspects))
        return open_profiles(path)
    parts = []
    for index, some in enumerate(aspects.split(PART)):
        part = path.with_name(f".part-{recipe}-{index}.npz")
        if not part.exists():
            profiles = swept(str(path), target, some, radar)
            with staged(part) as [draft]:
                profiles.write(draft)
        parts.append(open_profiles(part))
        advance(len(some))
    with staged(path) as [draft]:
        joined(parts).write(draft, recipe=recipe)
    for part in path.parent.glob(".part-*.npz"):
        part.unlink()
    return open_profiles(path)
