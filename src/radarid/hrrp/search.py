"""Matching as real use needs it: over every range shift and nearby aspects, and tolerant of model error.

It differs from the paper's F2 in two ways. Amplitudes are compressed, since a simulation gets the places
of scatterers right far more often than their strengths. And the angles run the other way, from the measured
frame's vectors to the target's subspace, so that a library frame may span more aspects than were seen.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from radarid.backend.chunks import is_plain_cpu, is_traced
from radarid.backend.projections import working_values
from radarid.hrrp import subspace
from radarid.hrrp.library import Found, Library
from radarid.hrrp.profiles import align, delay, peak_lag, roughness, stretched, unit_energy
from radarid.hrrp.reliability import cost_ratio

LEAST_STRETCH = 0.01
SIMULATED_WIDER_LEAD = 0.75  # a simulation fits badly at the right azimuth too, so another must be better by more


@dataclass(frozen=True)
class SearchConstants:
    """The numbers that define the search. A checkpoint keeps its own, so the defaults are free to change."""

    rank: int = 6
    floor: float = 0.05  # of a profile's peak. What lies below is noise in a measurement, and absent from a simulation
    # Powers of the amplitudes. The negative one levels strong peaks off, for libraries that misjudge them.
    measured_exponent: float = 0.25
    simulated_exponent: float = -0.25
    shortlist: int = 8  # of each target's aspects, by their leading vectors, go on to the full cost
    clear_lead: float = 0.9  # a winner with under this share of its rivals' cost is never unknown
    rivals: int = 3  # the next best targets, whose mean cost that is
    # A library is kept for clean frames, and for noisy ones. Each of these has a value for either.
    noise_shares: tuple[float, ...] = (0.0, 0.25)  # of a profile's power, that are added to it as a floor
    softness: tuple[float, ...] = (0.005, 0.1)  # the share of its frame's energy at which a vector counts half
    noisy_roughness: float = 0.02  # over the library's own, from which on a frame is noisy
    alignment_gain: float = 50.0  # times roughness over bins: by so much aligning must make a frame more coherent
    furthest_elevation_deg: float = 30.0  # from the library's. With 0, no projection is allowed for either
    blur: float = 0.45  # the width, in bins of a coarser grid, by which resampling there and back smooths a profile
    wider_lead: float = 0.85  # of the cost near the stated azimuth, that another azimuth must be under. 0 tries none


class Signature(NamedTuple):
    """What is matched of some frames."""

    shares: Tensor  # (batch, rank), of energy
    rows: Tensor  # (batch, rank, bins)
    levels: Tensor  # (batch,): which of the library's versions suits each
    blurs: Tensor | None = None  # (batch,): in bins, by which each frame's resolution is coarser than the library's

    def at(self, rows: Tensor | slice) -> "Signature":
        return Signature(*(part if part is None else part[rows] for part in self))  # type: ignore[arg-type]


def contrast(profiles: Tensor, exponent: float, floor: float, noise_share: float = 0.0) -> Tensor:
    """`profiles` (..., bins), compressed, less their mean and at unit energy. Zeros stay zeros."""
    power = unit_energy(profiles).square()
    peak = power.amax(-1, keepdim=True)
    level = (power + floor**2 * peak + noise_share / power.shape[-1] + (peak == 0)) ** (exponent / 2) / exponent
    level = level - level[..., :1]
    return unit_energy(level - level.mean(-1, keepdim=True))


def _coherence(frames: Tensor) -> Tensor:
    """The energy (batch,) of the mean profile of `frames` (batch, profiles, bins), whose own are 1 or 0."""
    return frames.sum(1).square().sum(-1) / frames.square().sum((1, 2)).square().clamp_min(1)


def _leading(frames: Tensor, least_gain: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Shares of energy (batch, rank) and vectors (batch, rank, bins) of compressed `frames` (batch, profiles, bins).

    Aligning noisy profiles lines their noise up too. So it is kept only if it gains more than chance would:
    `least_gain` (batch,) over the number of bins.
    """
    aligned = align(frames)
    is_luck = (least_gain > 0) & (_coherence(aligned) - _coherence(frames) < least_gain / frames.shape[-1])
    frames = torch.where(is_luck[:, None, None], frames, aligned)
    values, vectors = subspace.decompose(frames)
    values = values[:, :rank]
    rows = subspace.basis(frames, vectors, values > 0)
    # A singular vector's sign is arbitrary. Turn each towards the mean profile, so that correlations peak.
    rows = torch.where((rows * frames.sum(1, keepdim=True)).sum(-1, keepdim=True) < 0, -rows, rows)
    missing = rank - values.shape[1]
    return pad(unit_energy(values).square(), (0, missing)), pad(rows, (0, 0, 0, missing))


def library_vectors(frames: Tensor, exponent: float, constants: SearchConstants) -> tuple[Tensor, Tensor]:
    """The shares and vectors of library `frames` (batch, profiles, bins), for one level of noise after another.

    A weak vector is shortened. At full length, it would let a target match whatever noise lies along it.
    """
    least_gain, all_shares, all_rows = constants.alignment_gain * roughness(frames), [], []
    for noise_share, softness in zip(constants.noise_shares, constants.softness, strict=True):
        shares, rows = _leading(contrast(frames, exponent, constants.floor, noise_share), least_gain, constants.rank)
        weights = shares / (shares + softness + 1e-30) if softness else torch.ones_like(shares)
        all_shares.append(shares)
        all_rows.append(rows * (weights / weights[:, :1].clamp_min(1e-30)).sqrt().unsqueeze(-1))
    return torch.cat(all_shares, 1), torch.cat(all_rows, 1)


def signature(
    frames: Tensor, noise: Tensor, is_noisy: Tensor, exponent: float, constants: SearchConstants
) -> Signature:
    """That of `frames` (batch, profiles, bins) of roughness `noise`. In one that `is_noisy`, one vector counts."""
    levels = is_noisy.long().clamp_max(len(constants.noise_shares) - 1)
    compressed = contrast(frames, exponent, constants.floor)
    shares, rows = _leading(compressed, constants.alignment_gain * noise, constants.rank)
    first_alone = (torch.arange(constants.rank, device=shares.device) == 0).to(shares)
    return Signature(torch.where(levels[:, None] > 0, first_alone, shares), rows, levels)


def as_seen_from(frames: Tensor, elevation_deg: Tensor, other_deg: Tensor) -> Tensor:
    """`frames` (batch, profiles, bins) of a flat target at `elevation_deg` (batch,), as seen at `other_deg`."""
    factors = (other_deg.deg2rad().cos() / elevation_deg.deg2rad().cos()).nan_to_num(1).clamp(0.5, 2).to(frames)
    is_alike = (factors - 1).abs() < LEAST_STRETCH
    return frames if is_plain_cpu(frames) and is_alike.all() else stretched(frames, factors.masked_fill(is_alike, 1))


def _blurred(vectors: Tensor, blurs: Tensor) -> Tensor:
    """`vectors` (batch, ..., bins) smoothed over `blurs` (batch,) bins, at the lengths that they had."""
    cycles = torch.fft.rfftfreq(vectors.shape[-1]).to(vectors)
    gains = (-2 * (math.pi * blurs.view(-1, *[1] * (vectors.ndim - 1)) * cycles).square()).exp()
    smooth = torch.fft.irfft(torch.fft.rfft(vectors) * gains, vectors.shape[-1])
    return unit_energy(smooth) * torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)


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


def _handicap_shares(library: Library, gaps: Tensor) -> Tensor:
    """How much (batch, 1, 1) handicaps count: not at all if every target has frames of another source in reach."""
    has_one = (gaps.isfinite() & (library.handicaps[library.slots] > 1)).any(-1).sum(-1)
    return (1 - (has_one - 1).clamp_min(0) / max(1, len(library.slots) - 1))[:, None, None]


def best_matches(library: Library, own: Signature, gaps: Tensor, nearby: int, constants: SearchConstants) -> Found:
    """Search the `nearby` entries of each target that have the least `gaps` (batch, targets, entries)."""
    (shares, rows, levels, blurs), parts = own, []
    vectors, levels = library.vectors.unflatten(1, (-1, constants.rank)), levels[:, None, None]
    handicap_shares = _handicap_shares(library, gaps)
    per_target = rows.shape[-1] * (nearby + constants.shortlist * constants.rank) * (1 if is_traced() else len(rows))
    step = max(1, working_values(rows.device) // per_target)
    for slots, own_gaps in zip(library.slots.split(step), gaps.split(step, 1), strict=True):
        own_gaps, places = own_gaps.topk(nearby, largest=False)
        entries = slots.expand(places.shape[0], -1, -1).gather(-1, places)
        heights, lags = register(rows[:, 0].detach(), vectors[:, :, 0][entries, levels].to(rows))
        heights, places = heights.masked_fill(own_gaps.isinf(), -math.inf).topk(min(constants.shortlist, nearby))
        entries, lags = entries.gather(-1, places), lags.gather(-1, places)
        candidates = vectors[entries, levels].to(rows)
        terms = cost_terms(shares, rows, candidates if blurs is None else _blurred(candidates, blurs), lags)
        terms = terms * (library.handicaps[entries] ** handicap_shares).to(terms).unsqueeze(-1)
        terms = terms.masked_fill(heights.isinf().unsqueeze(-1), math.inf)
        best = terms.sum(-1).argmin(-1, keepdim=True)
        parts.append((subspace.cheapest(terms), entries.gather(-1, best)[..., 0], -lags.gather(-1, best)[..., 0]))
    return Found(*(torch.cat(part, 1) for part in zip(*parts, strict=True)))


def widened(
    found: Found, search_all: Callable[[Tensor | slice], Found], max_cost: float, constants: SearchConstants
) -> Found:
    """`found`, but from any azimuth where the stated one fits badly, and another far better.

    `search_all` gives the matches of some of the frames at every azimuth.
    """
    costs = found.terms.detach().sum(-1)
    best, leads = costs.amin(-1), cost_ratio(costs, constants.rivals) < constants.clear_lead
    is_poor = best.isfinite() & (~leads | (best > max_cost))
    if not is_traced() and not is_poor.any():
        return found
    rows = slice(None) if is_traced() else is_poor.nonzero()[:, 0]
    wide, parts = search_all(rows), [part.clone() for part in found]
    is_taken = is_poor[rows] & (wide.terms.sum(-1).amin(-1) < constants.wider_lead * best[rows])
    for part, other in zip(parts, wide, strict=True):
        part[rows] = torch.where(is_taken.view(-1, *[1] * (other.ndim - 1)), other, part[rows].clone())
    return Found(*parts)
