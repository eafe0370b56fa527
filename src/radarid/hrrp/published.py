"""A library matched as López-Rodríguez et al. 2015 do: F1 or F2, against each target's frame nearest in aspect."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from radarid.hrrp import subspace
from radarid.hrrp.library import Found, Library
from radarid.hrrp.profiles import align, unit_energy


def library_vectors(frames: Tensor, simulated: bool) -> tuple[Tensor, Tensor]:
    """The paper aligns what was measured, and leaves simulated profiles where they are."""
    return subspace.library_bases(unit_energy(frames) if simulated else align(unit_energy(frames)))


def nearest_matches(library: Library, frames: Tensor, gaps: Tensor, metric: str, energy: float) -> Found:
    """For `frames` (batch, profiles, bins), which lie `gaps` (batch, targets, entries) from the library's."""
    frames, (gaps, places) = align(unit_energy(frames)), gaps.min(-1)
    entries = library.slots.expand(places.shape[0], -1, -1).gather(-1, places.unsqueeze(-1))[..., 0]
    weights = library.values[entries].to(frames).masked_fill(gaps.isinf().unsqueeze(-1), 0)
    signal, kept = subspace.signal_subspace(frames, energy, metric, weights)
    rank = min(kept.shape[-1], weights.shape[-1])
    cosines = library.vectors[:, :rank][entries].to(frames) @ signal.mT.unsqueeze(1)
    angles = subspace.angles(cosines.square().sum(-1))
    terms = subspace.METRICS[metric](angles, weights[..., :rank] * kept[:, None, :rank])
    terms = pad(terms, (0, weights.shape[-1] - rank)).masked_fill(gaps.isinf().unsqueeze(-1), math.inf)
    return Found(terms, entries, torch.zeros_like(terms[..., 0]))
