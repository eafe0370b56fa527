"""How much of each of many vectors lies in each of many subspaces, whose sizes differ."""

import torch
from torch import Tensor

from radarid.backend.chunks import GPU_CHUNKS, is_traced
from radarid.backend.kernels import can_fuse

BAND_VECTORS = 600  # of the library, that make an efficient matrix product
WORKING_VALUES = 1 << 20  # the most cosines for one CPU core to hold at once


def working_values(device: torch.device) -> int:
    """How many intermediate numbers a step should hold at once."""
    return WORKING_VALUES * (1 if device.type == "cpu" else GPU_CHUNKS)


def leading_mask(counts: Tensor, most: int) -> Tensor:
    """A mask (batch, width) of each row's first `counts` (batch,) places.

    On a CPU the width is the largest count. Elsewhere it is `most`, since asking would mean waiting for the device.
    """
    width = max(1, int(counts.max())) if counts.is_cpu and not is_traced() else most
    return torch.arange(width, device=counts.device) < counts.unsqueeze(-1)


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

    `signals` (batch, shifts, width, bins) and `kept` (batch, width) are orthonormal rows, and which of them count.
    """
    if holds_every_cosine(signals):
        return (signals @ vectors.flatten(0, 1).T).square().sum(2).unflatten(-1, (len(vectors), -1)).mT
    if signals.is_cpu:
        return _captured_in_bands(signals, kept.sum(1), vectors)
    from radarid.backend.kernels import subspace

    return subspace.captured(signals, kept.sum(1), vectors)
