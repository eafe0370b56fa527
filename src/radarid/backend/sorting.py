"""Sort the bins of many frames, in whichever way is quickest for their number and their device."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from radarid.backend.chunks import is_plain_cpu
from radarid.backend.kernels import MAX_WIDTH, can_fuse_clips
from radarid.backend.spectra import LARGE, Array

NARROW = 8  # bins, up to which a sorting network pays
_BITS: dict[int, np.dtype] = {4: np.dtype(np.uint32), 8: np.dtype(np.uint64)}


def laid_out(spectra: Tensor) -> Tensor:
    """`spectra` (batch, frames, bins), stored so that a CPU's ops over either of the last axes run along long rows."""
    if not is_plain_cpu(spectra) or spectra.numel() < LARGE:
        return spectra
    axis = 2 if spectra.shape[2] <= NARROW + 1 else 1
    return spectra.movedim(axis, 0).contiguous().movedim(0, axis)


@lru_cache
def _exchanges(count: int) -> list[tuple[int, int]]:
    """The pairs of Batcher's odd-even merge sort."""
    powers = [1 << bit for bit in range(count.bit_length())]
    return [
        (low, low + gap)
        for run in powers
        for gap in reversed(powers[: run.bit_length()])
        for low in range(count - gap)
        if low // (2 * run) == (low + gap) // (2 * run) and (low // gap + (gap < run)) % 2 == 0
    ]


def _sorted_bits(bits: np.ndarray) -> np.ndarray:
    if bits.strides[-1] == bits.itemsize or bits.shape[-1] > NARROW:
        bits = bits.copy("K")
        bits.sort()
        return bits
    planes = list(np.moveaxis(bits, -1, 0))  # a sort spends longer on starting a short row than on sorting it
    for low, high in _exchanges(len(planes)):
        planes[low], planes[high] = np.minimum(planes[low], planes[high]), np.maximum(planes[low], planes[high])
    return np.moveaxis(np.stack(planes), 0, -1)


def ascending(x: Array) -> Array:
    """Non-negative `x`, sorted along its last axis."""
    if isinstance(x, np.ndarray):  # such floats order as their bits do, and integers sort faster
        return _sorted_bits(x.view(_BITS[x.itemsize])).view(x.dtype)
    if can_fuse_clips(x) and x.shape[-1] <= MAX_WIDTH:
        from radarid.backend.kernels import butterflies

        return butterflies.ascending(x)
    return torch.from_numpy(ascending(x.numpy())) if is_plain_cpu(x) else x.sort().values
