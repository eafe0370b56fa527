"""Simulated test flights that differ from a library as measured ones do, and aircraft to fly without meshes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn.functional import normalize

from radarid.constants import SPEED_OF_LIGHT
from radarid.errors import InputError
from radarid.hrrp.geometry import area_vectors, towards_radar
from radarid.hrrp.profiles import MAX_BINS, Radar, range_profiles
from radarid.hrrp.simulation.scattering import Scatterer
from radarid.ranges import between, check_ranges

Field = Callable[[Tensor, Tensor], Tensor]  # azimuths and elevations (A,) to the field (A, frequencies)
MAX_PROFILES = 250_000  # in all of one target's flights
# Length and span in metres, wing sweep in degrees, and engines. The types are generic.
AIRCRAFT = {
    "business-jet": (20.0, 19.0, 27.0, 2),
    "heavy": (70.0, 64.0, 37.0, 4),
    "narrow-body": (38.0, 34.0, 25.0, 2),
    "regional": (35.0, 28.0, 22.0, 2),
    "wide-body": (57.0, 52.0, 31.0, 2),
}


@dataclass
class Flights:
    """How test flights are made. `conf/config.yaml` explains each key."""

    frames: int = 12
    profiles: int = 25
    snr_db: float = 20.0
    aspect_error_deg: float = 5.0
    drift_bins: float = 4.0
    offset_bins: float = 20.0
    distortion: float = 0.01
    seed: int = 0

    def __post_init__(self) -> None:
        check_ranges(self, "flights.", frames=between(1, 10_000), profiles=between(1, 10_000), seed=between(0, 1 << 62))
        check_ranges(self, "flights.", snr_db=between(-200, 400), aspect_error_deg=between(0, 180))
        check_ranges(self, "flights.", drift_bins=between(0, MAX_BINS), offset_bins=between(0, MAX_BINS))
        check_ranges(self, "flights.", distortion=between(0, 1))
        if self.frames * self.profiles > MAX_PROFILES:
            raise InputError(f"flights.frames times flights.profiles must be {MAX_PROFILES:,} at most")


def _within(limit: float, rng: Generator, *shape: int) -> Tensor:
    return limit * (2 * torch.rand(shape, generator=rng, dtype=torch.float64) - 1)


class Points(NamedTuple):
    """Point scatterers, each strongest towards the direction that it faces."""

    positions: Tensor  # (count, 3)
    facing: Tensor  # (count, 3), as long as the amplitude

    def field(self, radar: Radar) -> Field:
        wavenumbers = 2 * math.pi / SPEED_OF_LIGHT * radar.frequencies_hz()

        def some(directions: Tensor) -> Tensor:
            gains = self.facing.norm(dim=-1) * ((1 + directions @ normalize(self.facing).T) / 2).square()
            phases = (2 * (directions @ self.positions.T).unsqueeze(-1) * wavenumbers).float()
            gains = gains.float().unsqueeze(1)
            return torch.complex(gains @ phases.cos(), gains @ phases.sin())[:, 0]

        return lambda az, el: torch.cat([some(d) for d in towards_radar(az.double(), el.double()).split(64)])


def point_aircraft(name: str) -> Points:
    """One of AIRCRAFT, as points along its fuselage, wings, tail and engines."""
    length, span, sweep_deg, engines = AIRCRAFT[name]
    rng = Generator().manual_seed(list(AIRCRAFT).index(name))
    out = torch.cat([torch.rand(7, generator=rng), 0.35 + 0.3 * torch.arange(engines // 2)]) * span / 2
    wing = torch.stack([0.1 * length - out * math.tan(math.radians(sweep_deg)), out, 0.08 * out], -1)
    body = _within(1, rng, 8, 3) * torch.tensor([length / 2, 1.5, 1.5])
    ends = torch.tensor([[0.5, 0.0, 0.0], [-0.5, 0.0, 0.0], [-0.46, 0.15, 0.02], [-0.48, 0.0, 0.17]]) * length
    half = torch.cat([wing, body, ends]).double()
    facing = normalize(torch.randn(len(half), 3, generator=rng).double()) * 10 ** _within(0.4, rng, len(half), 1)
    facing[7 : len(wing)] *= 3  # engines
    mirror = torch.tensor([1.0, -1.0, 1.0])
    return Points(torch.cat([half, half * mirror]), torch.cat([facing, facing * mirror]))


def distorted(positions: Tensor, amount: float, rng: Generator) -> Tensor:
    """`positions` (count, 3) stretched by up to `amount` along each axis, and bent by a tenth as much."""
    size = positions.abs().max()
    bend = torch.sin(positions @ _within(3, rng, 3, 3) / size + _within(math.pi, rng, 3))
    return positions * (1 + _within(amount, rng, 3)) + 0.1 * amount * size * bend


def _with_fittings(body: Field, places: Tensor, radar: Radar, rng: Generator) -> Field:
    """`body` with points at `places` (count, 3): antennas and the like, about 12 dB under its peak."""
    fittings = Points(places, normalize(_within(1, rng, len(places), 3))).field(radar)

    def field(azimuth_deg: Tensor, elevation_deg: Tensor) -> Tensor:
        main = body(azimuth_deg, elevation_deg).to(torch.complex64)
        peak = torch.fft.ifft(main).abs().amax(-1).median()
        return main + peak / 4 * fittings(azimuth_deg, elevation_deg)

    return field


def real_points(model: Points, radar: Radar, flights: Flights, rng: Generator) -> Field:
    """The "real" twin of a point aircraft: distorted, with other strengths and extra scatterers."""
    positions = distorted(model.positions, flights.distortion, rng)
    body = Points(positions, model.facing * 10 ** _within(0.3, rng, len(positions), 1))
    places = positions[torch.randperm(len(positions), generator=rng)[:6]] * (1 + _within(0.3, rng, 6, 3))
    return _with_fittings(body.field(radar), places, radar, rng)


def real_mesh(vertices: Tensor, faces: Tensor, radar: Radar, flights: Flights, rng: Generator) -> Field:
    """The "real" twin of a mesh: distorted, with extra scatterers, and the other choice of edge diffraction."""
    vertices = distorted(vertices, flights.distortion, rng)
    body = Scatterer(vertices, faces, radar.frequencies_hz(), True, not radar.edge_diffraction, radar.polarisation)
    chosen = torch.multinomial(area_vectors(vertices[faces]).norm(dim=-1), 6, True, generator=rng)
    return _with_fittings(body, vertices[faces[chosen]].mean(1), radar, rng)


class Flight(NamedTuple):
    """Frames of one target, before the radar's errors."""

    field: Tensor  # (frames, profiles, frequencies)
    azimuth_deg: Tensor  # (frames, profiles)
    elevation_deg: Tensor


def fly(target: Field, aspects_deg: Tensor, frame_deg: float, flights: Flights, rng: Generator) -> Flight:
    """Frames that each turn through `frame_deg`, around aspects drawn from `aspects_deg` (count, 2)."""
    centres = aspects_deg[torch.randint(len(aspects_deg), (flights.frames,), generator=rng)].double()
    turn = (torch.arange(flights.profiles) + 0.5) / flights.profiles - 0.5
    azimuth, elevation = torch.broadcast_tensors(centres[:, :1] + frame_deg * turn, centres[:, 1:])
    return Flight(target(azimuth.flatten(), elevation.flatten()).unflatten(0, azimuth.shape), azimuth, elevation)


def measure(flight: Flight, radar: Radar, flights: Flights, rng: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Magnitude profiles with noise, drift and a range offset, and the aspects that a tracker would report."""
    frames, count, bins = flight.field.shape
    moved = _within(flights.offset_bins, rng, frames, 1)
    moved = moved + _within(flights.drift_bins, rng, frames, 1) * torch.linspace(-0.5, 0.5, count)
    field = flight.field * torch.exp(-2j * math.pi * moved.unsqueeze(-1) * torch.arange(bins) / bins)
    profiles = range_profiles(field, radar.window)
    noise = torch.randn(profiles.shape, generator=rng, dtype=profiles.dtype) * 10 ** (-flights.snr_db / 20)
    profiles = (profiles / profiles.abs().amax(-1, keepdim=True) + noise).abs().float()
    azimuth_error, elevation_error = _within(flights.aspect_error_deg, rng, 2, frames, 1)
    return profiles, (flight.azimuth_deg + azimuth_error) % 360, flight.elevation_deg + elevation_error
