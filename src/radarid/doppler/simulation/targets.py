"""Continuous-wave returns of drones and birds, built from line scatterers."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from radarid.constants import SPEED_OF_LIGHT


@dataclass(frozen=True)
class Scene:
    """The radar and its surroundings. Each pair is a range that every recording draws from."""

    sample_rate: float = 16_000.0
    seconds: float = 1.5
    carrier_hz: float = 10e9
    speed_mps: tuple[float, float] = (-15.0, 15.0)  # towards the radar
    snr_db: tuple[float, float] = (-2.0, 20.0)  # the whole target over the noise, per sample
    clutter_db: tuple[float, float] = (0.0, 20.0)  # clutter over the target


def _uniform(low: float, high: float, rng: Generator, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape, generator=rng, dtype=torch.float64)


def _unit_power(signal: Tensor) -> Tensor:
    return signal / signal.abs().square().mean().sqrt()


def _amplitude(decibels: tuple[float, float], rng: Generator) -> Tensor:
    return 10 ** (_uniform(*decibels, rng) / 20)


def _wander(time_s: Tensor, highest_hz: float, rng: Generator, *shape: int) -> Tensor:
    """Smooth random functions of time (*shape, samples), of about unit variance."""
    turns = _uniform(0, highest_hz, rng, *shape, 4, 1) * time_s + _uniform(0, 1, rng, *shape, 4, 1)
    return torch.sin(2 * math.pi * turns).sum(-2) / math.sqrt(2)


def rod(reach_m: Tensor, wavelength_m: float) -> Tensor:
    """The return of a uniform rod whose tip is `reach_m` nearer to the radar than its root."""
    half_turns = 2 * reach_m / wavelength_m
    return torch.sinc(half_turns) * torch.polar(torch.ones_like(half_turns), math.pi * half_turns)


def rotors(time_s: Tensor, wavelength_m: float, rng: Generator) -> Tensor:
    """The blades of a multicopter, relative to a body of unit amplitude."""
    count = 4 if _uniform(0, 1, rng) < 0.75 else 6
    blades = 2 if _uniform(0, 1, rng) < 0.8 else 3
    seen_length_m = _uniform(0.06, 0.13, rng) * torch.cos(_uniform(0, 0.7, rng))
    rate_hz = _uniform(60, 120, rng) * _uniform(0.93, 1.07, rng, count, 1)
    turns = rate_hz * (time_s + 0.002 * _wander(time_s, 2, rng, count)) + _uniform(0, 1, rng, count, 1)
    angle = 2 * math.pi * (turns + (torch.arange(blades) / blades).view(-1, 1, 1))
    hubs = torch.exp(2j * math.pi * _uniform(0, 1, rng, count, 1))
    returns = (rod(seen_length_m * angle.cos(), wavelength_m) * hubs).sum((0, 1))
    return _unit_power(returns) * _amplitude((-14, -2), rng)


def wings(time_s: Tensor, wavelength_m: float, rng: Generator) -> Tensor:
    """The wings of a bird that flaps and glides by turns, relative to a body of unit amplitude."""
    length_m = _uniform(0.12, 0.5, rng)
    beat_hz = 2.0 / length_m**0.8 * _uniform(0.8, 1.2, rng)  # small birds beat faster
    stroke = _uniform(0.5, 0.9, rng) * torch.sigmoid(3 + 4 * _wander(time_s, 0.7, rng))
    lift = stroke * torch.sin(2 * math.pi * (beat_hz * time_s + _uniform(0, 1, rng)))
    elevation, bearing = _uniform(0.05, 0.9, rng), _uniform(0, 2 * math.pi, rng)
    sideways = torch.tensor([[1.0], [-1.0]]) * elevation.cos() * bearing.sin()
    reach_m = length_m * (sideways * lift.cos() - elevation.sin() * lift.sin())
    return _unit_power(rod(reach_m, wavelength_m).sum(0)) * _amplitude((-12, -2), rng)


TARGETS = {"bird": wings, "drone": rotors}


def target_return(kind: str, scene: Scene, rng: Generator) -> tuple[Tensor, Tensor]:
    """One individual's complex return (samples,) at unit power, and how far it has approached in metres."""
    time_s = torch.arange(round(scene.seconds * scene.sample_rate), dtype=torch.float64) / scene.sample_rate
    wavelength_m = SPEED_OF_LIGHT / scene.carrier_hz
    approach_m = _uniform(*scene.speed_mps, rng) * time_s + 0.05 * _wander(time_s, 1, rng)
    body = torch.exp(4j * math.pi * approach_m / wavelength_m + 0.25 * _wander(time_s, 3, rng))
    return _unit_power(body * (1 + TARGETS[kind](time_s, wavelength_m, rng))), approach_m


def simulate(kind: str, seed: int, scene: Scene | None = None) -> Tensor:
    """A complex64 recording (samples,) of one "drone" or "bird", in clutter and noise."""
    from torchaudio.functional import add_noise  # loading a model must not need torchaudio

    scene, rng = scene or Scene(), Generator().manual_seed(seed)
    target, _ = target_return(kind, scene, rng)
    time_s = torch.arange(len(target), dtype=torch.float64) / scene.sample_rate
    clutter = 1 + 0.2 * torch.complex(*_wander(time_s, 4, rng, 2))  # the ground, and foliage in the wind
    noise = torch.randn(len(target), generator=rng, dtype=torch.complex128)
    clutter = clutter * _amplitude(scene.clutter_db, rng)
    return (add_noise(target, noise, _uniform(*scene.snr_db, rng)) + clutter).to(torch.complex64)
