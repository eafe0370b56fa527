"""The signal subspace of a frame, and the costs F1 and F2. Equations are those of López-Rodríguez et al. 2015."""

import torch
from torch import Tensor

from radarid.backend.linalg import gram_eigenpairs
from radarid.backend.projections import leading_mask


def library_bases(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Singular values (..., rank) and vectors (..., rank, bins) of library frames (eq. 3), zero past each rank."""
    _, values, rows = torch.linalg.svd(frames.double(), full_matrices=False)
    real = values > max(frames.shape[-2:]) * torch.finfo(frames.dtype).eps * values[..., :1]
    return (values * real).to(frames), (rows * real.unsqueeze(-1)).to(frames)


def decompose(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Singular values (batch, rank) of `frames` (batch, profiles, bins), and what `basis` needs.

    The small Gram matrix is several times quicker to decompose than the frame, but squares its condition.
    In float32 that misplaces the K-th vector, so pass float64 wherever more than the first few count.
    Values that are lost in rounding become zeros.
    """
    values, vectors = gram_eigenpairs(
        frames @ frames.mT if frames.shape[-2] <= frames.shape[-1] else frames.mT @ frames
    )
    real = values > 16 * torch.finfo(values.dtype).eps * values[:, :1]
    return values.masked_fill(~real, 1).sqrt() * real, vectors


def basis(frames: Tensor, vectors: Tensor, kept: Tensor) -> Tensor:
    """Orthonormal rows (batch, K, bins) along range, and zeros where `kept` (batch, K) is false."""
    rows = vectors[..., : kept.shape[-1]].mT
    if frames.shape[-2] <= frames.shape[-1]:
        rows = rows.to(frames) @ frames
    norms = torch.linalg.vector_norm(rows, dim=-1).masked_fill(~kept, torch.inf)
    return (rows / norms.unsqueeze(-1)).to(frames)


def signal_rank(singular_values: Tensor, energy: float) -> Tensor:
    """K (...,): the least count of `singular_values` (..., rank) that sums to `energy` of them all (eq. 4)."""
    sums = singular_values.cumsum(-1)
    short = sums < (energy - 4 * torch.finfo(sums.dtype).eps) * sums[..., -1:]
    return short.sum(-1) + (sums[..., -1] > 0)


def signal_subspace(frames: Tensor, energy: float, metric: str, target_values: Tensor) -> tuple[Tensor, Tensor]:
    """The `basis` (batch, width, bins) of each frame's K leading vectors, and the mask (batch, width) of those K.

    `target_values` (..., targets, rank) are the singular values of the targets, or zeros for one that is absent.
    """
    values, vectors = decompose(frames.double())
    counts = signal_rank(values, energy)
    if metric == "f1":  # a sum of fewer angles would favour the targets of low rank
        ranks = (target_values > 0).sum(-1)
        counts = counts.minimum(ranks.masked_fill(ranks == 0, frames.shape[-1]).amin(-1))
    kept = leading_mask(counts, values.shape[-1])
    return basis(frames, vectors, kept), kept


def angles(squared_cosines: Tensor) -> Tensor:
    """Angles in radians, a hair inside 0 and π/2 so that their gradients are finite."""
    eps = torch.finfo(squared_cosines.dtype).eps
    return squared_cosines.clamp(eps**2, 1 - eps).sqrt().acos()


def f1_terms(angle: Tensor, singular_values: Tensor) -> Tensor:
    """The terms (..., K) of F1 (eq. 5): the first K angles. `singular_values` (..., K) are zero past K."""
    return angle * (singular_values > 0)


def f2_terms(angle: Tensor, singular_values: Tensor) -> Tensor:
    """The terms (..., K) of F2 (eq. 8): the angles, weighted by the shares of the target's `singular_values`."""
    total = singular_values.sum(-1, keepdim=True)
    return angle * singular_values / total.masked_fill(total == 0, 1)


METRICS = {"f1": f1_terms, "f2": f2_terms}


def cheapest(terms: Tensor) -> Tensor:
    """Of alternatives (..., count, K), the terms (..., K) with the lowest sum."""
    best = terms.sum(-1, keepdim=True).argmin(-2, keepdim=True)
    return terms.gather(-2, best.expand(*best.shape[:-1], terms.shape[-1])).squeeze(-2)
