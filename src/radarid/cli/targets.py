"""Range-profile data for a run: from files, from meshes, or the built-in aircraft."""

from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress
from torch import Generator

from radarid.cli.config import Config
from radarid.cli.models import device_for
from radarid.cli.terminal import console
from radarid.errors import InputError
from radarid.hrrp.profiles import WINDOWS
from radarid.hrrp.simulation import flights
from radarid.hrrp.simulation.flights import Field, Flight
from radarid.io.folders import labelled_files
from radarid.io.manifest import manifest_at, read_manifest
from radarid.io.meshes import Mesh, mesh_files, open_mesh
from radarid.io.profiles import MAX_BINS, ProfileFiles, Profiles, joined, open_profiles
from radarid.sources.sweeps import field_of, saved_sweep, swept

Targets = dict[str, list[Profiles]]


def _chips_in_order(parts: list[Profiles]) -> list[Profiles]:
    """Files of one profile each, such as MSTAR chips, make one trajectory, in order of aspect."""
    grids = {(part.profiles.shape, part.range_step_m) for part in parts}
    if len(parts) < 2 or len(grids) > 1 or len(parts[0].profiles) > 1 or not all(part.has_azimuth for part in parts):
        return parts
    return [joined(sorted(parts, key=lambda p: (round(float(p.elevation_deg.nan_to_num())), float(p.azimuth_deg))))]


def read_targets(config: Config, key: str) -> Targets:
    """The profiles under the path `key`, by class: from class folders or a manifest."""
    path = config.path(key)
    targets = Targets()
    if manifest := manifest_at(path):
        files = [(row.file, row.label) for row in read_manifest(manifest)]
    else:
        files = labelled_files(path, ProfileFiles(config.data.polarisation))
    for file, label in files:
        targets.setdefault(label, []).append(open_profiles(file, config.data, config.radar.window))
    return {label: _chips_in_order(parts) for label, parts in sorted(targets.items())}


@dataclass
class Fleet:
    """Targets that can be simulated from any aspect: meshes, or with none, the built-in aircraft."""

    config: Config
    meshes: dict[str, Mesh]
    fields: dict[str, Field]

    def library(self, out: Path) -> Targets:
        """Each target's sweep. Those of meshes are kept under `out`."""
        radar = self.config.radar
        targets = Targets()
        aspects = self.config.sweep.aspects(radar.bins)
        with Progress(console=console(stderr=True)) as bar:
            task = bar.add_task("Simulating", total=len(aspects) * len(self.fields))
            for name, field in self.fields.items():
                if name in self.meshes:
                    sweep = saved_sweep(self.meshes[name], field, aspects, radar, out, lambda n: bar.advance(task, n))
                else:
                    sweep = swept(name, field, aspects, radar)
                    bar.advance(task, len(aspects))
                targets[name] = [sweep]
        return targets

    def fly(self, frame_deg: float) -> list[Flight]:
        """Test flights of each target's "real" twin, at aspects that the sweep covers."""
        radar = self.config.radar
        settings = self.config.flights
        flown = []
        aspects = self.config.sweep.aspects(radar.bins)
        rng = Generator().manual_seed(settings.seed)
        for name in self.fields:
            if mesh := self.meshes.get(name):
                twin = flights.real_mesh(mesh.vertices, mesh.faces, radar, settings, rng)
            else:
                twin = flights.real_points(flights.point_aircraft(name), radar, settings, rng)
            flown.append(flights.fly(twin, aspects, frame_deg, settings, rng))
        return flown

    def measured(self, flown: list[Flight]) -> Targets:
        """What a radar would record of `flown`, with each frame as a file of its own."""
        radar = self.config.radar
        settings = self.config.flights
        targets = Targets()
        for index, (name, flight) in enumerate(zip(self.fields, flown, strict=True)):
            heard = flights.measure(flight, radar, settings, Generator().manual_seed(settings.seed + index))
            frames = enumerate(zip(*heard, strict=True))
            targets[name] = [Profiles(f"{name}/{i:02}", p, a, e, radar.range_step_m) for i, (p, a, e) in frames]
        return targets


def fleet_for(config: Config) -> Fleet | None:
    """The targets to simulate, or None if `data.path` holds no meshes. Each mesh is checked first."""
    radar = config.radar
    files = mesh_files(config.path("data.path")) if config.data.path else None
    if files == []:
        return None
    if not 8 <= radar.bins <= MAX_BINS or radar.bandwidth_hz >= 2 * radar.carrier_hz or radar.window not in WINDOWS:
        raise InputError(
            f"radar.bins must be from 8 to {MAX_BINS}, radar.bandwidth_hz under twice radar.carrier_hz, "
            f"and radar.window one of {', '.join(WINDOWS)}"
        )
    config.sweep.aspects(radar.bins)
    if files is None:
        return Fleet(config, {}, {name: flights.point_aircraft(name).field(radar) for name in flights.AIRCRAFT})
    meshes = {file.stem: open_mesh(file, config.mesh, radar.bins * radar.range_step_m) for file in files}
    for name, mesh in meshes.items():
        print("{}: {:.1f} m long, {:.1f} m wide, {:.1f} m high".format(name, *mesh.size_m), flush=True)
    return Fleet(config, meshes, {name: field_of(mesh, radar, device_for(config)) for name, mesh in meshes.items()})
