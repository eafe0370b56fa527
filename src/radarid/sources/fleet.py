"""Targets whose range profiles can be simulated from any aspect: meshes, or the built-in aircraft."""

from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Generator

from radarid.backend.devices import chosen_device
from radarid.config.effect import refuse_unused
from radarid.config.schema import Config
from radarid.errors import error_context
from radarid.hrrp.simulation import flights
from radarid.hrrp.simulation.flights import Field, Flight
from radarid.hrrp.simulation.scattering import Scatterer
from radarid.hrrp.trajectory import Profiles
from radarid.io.meshes import Mesh, check_no_target_is_left_out, mesh_files, open_mesh
from radarid.progress import log
from radarid.sources.reader import Source
from radarid.sources.sweeps import saved_sweep, swept


class Fleet:
    """The meshes in `files`, each a class by its name. With no files, it is the built-in aircraft."""

    def __init__(self, files: list[Path], config: Config) -> None:
        self.config = config
        radar = config.radar
        self.aspects = config.sweep.aspects(radar.bins)
        window_m = radar.bins * radar.range_step_m
        self.meshes = {file.stem: open_mesh(file, config.mesh, window_m, radar.range_step_m) for file in files}
        self.names = list(self.meshes or flights.AIRCRAFT)
        for name, mesh in self.meshes.items():
            log.info("%s: %.1f m long, %.1f m wide, %.1f m high", name, *mesh.size_m)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "fields"}  # functions don't pickle

    def _mesh_field(self, mesh: Mesh) -> Field:
        """The field of `mesh`, computed on the config's device and given on the CPU."""
        radar = self.config.radar
        device = chosen_device(self.config.device)
        with error_context(mesh.path):
            surface = mesh.vertices.to(device), mesh.faces.to(device)
            scatterer = Scatterer(*surface, radar.frequencies_hz(), True, radar.edge_diffraction, radar.polarisation)
        return lambda azimuth_deg, elevation_deg: scatterer(azimuth_deg, elevation_deg).cpu()

    @cached_property
    def fields(self) -> dict[str, Field]:
        """Each target's field, by its name."""
        if self.meshes:
            return {name: self._mesh_field(mesh) for name, mesh in self.meshes.items()}
        return {name: flights.point_aircraft(name).field(self.config.radar) for name in self.names}

    def library(self, out: Path | None) -> list[Profiles]:
        """Each target's sweep. Those of meshes are kept under `out`, if there is one."""
        sweeps = []
        for name, field in self.fields.items():
            if out and self.meshes:
                sweep = saved_sweep(self.meshes[name], field, self.aspects, self.config.radar, out)
            else:
                sweep = swept(name, field, self.aspects, self.config.radar)
            sweeps.append(sweep.labelled(name))
        return sweeps

    def fly(self, frame_deg: float) -> list[Flight]:
        """Test flights of each target's "real" twin, at aspects that the sweep covers."""
        radar = self.config.radar
        settings = self.config.flights
        rng = Generator().manual_seed(settings.seed)
        flown = []
        for name in self.names:
            if mesh := self.meshes.get(name):
                twin = flights.real_mesh(mesh.vertices, mesh.faces, radar, settings, rng)
            else:
                twin = flights.real_points(flights.point_aircraft(name), radar, settings, rng)
            flown.append(flights.fly(twin, self.aspects, frame_deg, settings, rng))
        return flown

    def measured(self, flown: list[Flight]) -> list[Profiles]:
        """What a radar would record of `flown`, with each frame as a track of its own."""
        radar = self.config.radar
        settings = self.config.flights
        tracks = []
        for index, (name, flight) in enumerate(zip(self.names, flown, strict=True)):
            frames = flights.measure(flight, radar, settings, Generator().manual_seed(settings.seed + index))
            for number, (profiles, azimuth_deg, elevation_deg) in enumerate(zip(*frames, strict=True)):
                frame = Profiles(f"{name}/{number:02}", profiles, azimuth_deg, elevation_deg, radar.range_step_m)
                tracks.append(frame.labelled(name))
        return tracks


def fleet_for(source: Source | None, config: Config) -> Fleet | None:
    """The targets to simulate, or None if `source` holds profiles and no meshes."""
    files = mesh_files(source) if isinstance(source, Path) else []
    if files and isinstance(source, Path):
        check_no_target_is_left_out(source, files)
    if not files and source is not None:
        return None
    if config.data.scale and config.is_given("data.scale") and not config.data.test_path:
        refuse_unused("data.scale", "on simulated profiles")
    return Fleet(files, config)
