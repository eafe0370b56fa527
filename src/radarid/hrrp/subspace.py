"""The signal subspace of a frame, and the costs F1 and F2 (López-Rodríguez et al. 2015, eqs. 4, 5 and 8)."""

import torch
from torch import Tensor

from radarid.backend.chunks import is_traced
from radarid.backend.kernels import MAX_GRAM, can_fuse
from radarid.backend.linalg import eigh_descending

BAND_VECTORS = 600  # of the library, that make an efficient matrix product


def _eigenpairs(gram: Tensor) -> tuple[Tensor, Tensor]:
    if can_fuse(gram, (torch.float32, torch.float64)) and gram.shape[-1] <= MAX_GRAM:
        from radarid.backend.kernels import subspace

        return subspace.eigh_descending(gram)
    return eigh_descending(gram)


def _eigh(gram: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenpairs whose first derivatives stay finite at repeated eigenvalues, where torch's are NaN."""
    values, vectors = _eigenpairs(gram.detach())
    if not gram.requires_grad:
        return values, vectors
    change = vectors.mT @ (gram - gram.detach()) @ vectors  # zero, but it carries the derivative
    gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
    resolved = gaps.abs() > 16 * torch.finfo(gram.dtype).eps * values[..., :1, None]
    mixing = change * resolved / gaps.masked_fill(~resolved, 1)
    return values + change.diagonal(dim1=-2, dim2=-1), vectors + vectors @ mixing


def decompose(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Singular values (batch, rank) of `frames` (batch, profiles, bins), and what `basis` needs.

    The small Gram matrix is several times quicker to decompose than the frame, but squares its condition.
    In float32 that misplaces the K-th vector, so pass float64 wherever more than the first few count.
    Values that are lost in rounding become zeros.
    """
    values, vectors = _eigh(frames @ frames.mT if frames.shape[-2] <= frames.shape[-1] else frames.mT @ frames)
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
    """K (...,): the least count of `singular_values` (..., rank) that sums to `energy` of them all."""
    sums = singular_values.cumsum(-1)
    short = sums < (energy - 4 * torch.finfo(sums.dtype).eps) * sums[..., -1:]
    return short.sum(-1) + (sums[..., -1] > 0)


def signal_subspace(frames: Tensor, energy: float, most: Tensor | None) -> tuple[Tensor, Tensor]:
    """The `basis` of each frame's K leading vectors, with K at `most`, and the mask (batch, width) of those.

    On a CPU the width is the largest K. Elsewhere, to ask for that would be to wait for the device.
    """
    values, vectors = decompose(frames.double())
    counts = signal_rank(values, energy)
    if most is not None:
        counts = counts.minimum(most)
    width = max(1, int(counts.max())) if frames.is_cpu and not is_traced() else values.shape[-1]
    kept = torch.arange(width, device=counts.device) < counts.unsqueeze(-1)
    return basis(frames, vectors, kept), kept


def _captured_in_bands(signals: Tensor, counts: Tensor, vectors: Tensor) -> Tensor:
    """A frame's work grows with its K². So leave the padding out, and drop each frame once its K is passed."""
    rank, targets = vectors.shape[:2]
    counts, order = counts.repeat_interleave(signals.shape[1]).sort(descending=True)
    owners = order.repeat_interleave(counts)
    places = torch.arange(len(owners)) - (counts.cumsum(0) - counts).repeat_interleave(counts)
    rows = signals.flatten(0, 1)[owners, places]
    ranks_at_once, bands = max(2, BAND_VECTORS // targets), []
    for start in range(0, rank, ranks_at_once):
        live = int(counts[counts > start].sum())
        squares = (rows[:live] @ vectors[start : start + ranks_at_once].flatten(0, 1).T).square_()
        bands.append(squares.new_zeros(len(counts), squares.shape[1]).index_add_(0, owners[:live], squares))
    return torch.cat(bands, 1).view(*signals.shape[:2], rank, targets).mT


def holds_every_cosine(signals: Tensor) -> bool:
    """Whether `captured` has to form all its products at once, rather than sum them as it goes."""
    return not (can_fuse(signals) or (signals.is_cpu and not is_traced()))


def captured(signals: Tensor, kept: Tensor, vectors: Tensor) -> Tensor:
    """‖U_Kᵀ·u‖² (batch, shifts, targets, rank) of a library's `vectors` (rank, targets, bins), up to rank K.

    `signals` (batch, shifts, width, bins) and `kept` (batch, width) are those of `signal_subspace`.
    """
    if holds_every_cosine(signals):
        return (signals @ vectors.flatten(0, 1).T).square().sum(2).unflatten(-1, (len(vectors), -1)).mT
    if signals.is_cpu:
        return _captured_in_bands(signals, kept.sum(1), vectors)
    from radarid.backend.kernels import subspace

    return subspace.captured(signals, kept.sum(1), vectors)


def angles(squared_cosines: Tensor) -> Tensor:
    """Angles in radians, a hair inside 0 and π/2 so that their gradients are finite."""
    eps = torch.finfo(squared_cosines.dtype).eps
    return squared_cosines.clamp(eps**2, 1 - eps).sqrt().acos()


def cost_terms(angle: Tensor, weights: Tensor, metric: str) -> Tensor:
    """The terms (..., K) that add up to F1 or F2. `weights` are singular values, and zero past K."""
    if metric == "f1":
        return angle * (weights > 0)
    total = weights.sum(-1, keepdim=True)
    return angle * weights / total.masked_fill(total == 0, 1)


def cheapest(terms: Tensor) -> Tensor:
    """Of alternatives (..., count, K), the terms (..., K) with the lowest sum."""
    best = terms.sum(-1, keepdim=True).argmin(-2, keepdim=True)
    return terms.gather(-2, best.expand(*best.shape[:-1], terms.shape[-1])).squeeze(-2)


def library_bases(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Singular values (..., rank) and vectors (..., rank, bins) of library frames, zero past each rank."""
    _, values, rows = torch.linalg.svd(frames.double(), full_matrices=False)
    real = values > max(frames.shape[-2:]) * torch.finfo(frames.dtype).eps * values[..., :1]
    return (values * real).to(frames), (rows * real.unsqueeze(-1)).to(frames)
