"""Matching as real use needs it: over every range shift and nearby aspects, and tolerant of model error.

It differs from the paper's F2 in two ways. Amplitudes are compressed, since a simulation gets the places
of scatterers right far more often than their strengths. And the angles run the other way, from the measured
frame's vectors to the target's subspace, so that a library frame may span more aspects than were seen.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from radarid.hrrp import subspace
from radarid.hrrp.profiles import align, delay, peak_lag, unit_energy


@dataclass(frozen=True)
class SearchConstants:
    """The numbers that define the search. A checkpoint keeps its own, so the defaults are free to change."""

    rank: int = 6
    floor: float = 0.05  # of a profile's peak. What lies below is noise in a measurement, and absent from a simulation
    # Powers of the amplitudes. The negative one levels strong peaks off, for libraries that misjudge them.
    measured_exponent: float = 0.25
    simulated_exponent: float = -0.25
    shortlist: int = 8  # of each target's aspects, by their leading vectors, go on to the full cost
    clear_lead: float = 0.9  # a winner with under this share of the runner-up's cost is never unknown


def contrast(profiles: Tensor, exponent: float, floor: float) -> Tensor:
    """`profiles` (..., bins), compressed, less their mean and at unit energy. Zeros stay zeros."""
    power = unit_energy(profiles).square()
    peak = power.amax(-1, keepdim=True)
    level = (power + floor**2 * peak + (peak == 0)) ** (exponent / 2) / exponent
    level = level - level[..., :1]
    return unit_energy(level - level.mean(-1, keepdim=True))


def signature(frames: Tensor, simulated: bool, constants: SearchConstants) -> tuple[Tensor, Tensor]:
    """Shares of energy (batch, rank) and vectors (batch, rank, bins) of `frames` (batch, profiles, bins)."""
    exponent = constants.simulated_exponent if simulated else constants.measured_exponent
    frames = align(contrast(frames, exponent, constants.floor))
    values, vectors = subspace.decompose(frames)
    values = values[:, : constants.rank]
    rows = subspace.basis(frames, vectors, values > 0)
    # A singular vector's sign is arbitrary. Turn each towards the mean profile, so that correlations peak.
    rows = torch.where((rows * frames.sum(1, keepdim=True)).sum(-1, keepdim=True) < 0, -rows, rows)
    missing = constants.rank - values.shape[1]
    return pad(unit_energy(values).square(), (0, missing)), pad(rows, (0, 0, 0, missing))


def register(leading: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """The best correlation, and its shift, of `leading` (batch, bins) with `candidates` (batch, ..., bins)."""
    spectra = torch.fft.rfft(leading).conj()[:, None, None]
    return peak_lag(torch.fft.irfft(torch.fft.rfft(candidates) * spectra, leading.shape[-1]))


def cost_terms(shares: Tensor, rows: Tensor, candidates: Tensor, lags: Tensor) -> Tensor:
    """Weighted angles (batch, targets, count, rank) from a frame's `rows` to each candidate's subspace.

    `candidates` is (batch, targets, count, rank, bins), and `lags` (batch, targets, count) are their shifts.
    """
    bins = rows.shape[-1]
    moved = torch.fft.irfft(delay(torch.fft.rfft(rows)[:, None, None], lags.unsqueeze(-1), bins), bins)
    return subspace.angles((moved @ candidates.mT).square().sum(-1)) * shares[:, None, None]
