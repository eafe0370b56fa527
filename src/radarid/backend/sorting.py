"""Sort the bins of many frames, in whichever way is quickest for their number and their device."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from radarid.backend.chunks import is_plain_cpu
from radarid.backend.kernels import can_fuse_sort, with_kernel

NARROW = 8  # bins, up to which a sorting network pays
LARGE = 1 << 16  # values, from which a copy into a better layout pays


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


def _sorted(values: np.ndarray) -> np.ndarray:
    if values.strides[-1] == values.itemsize or values.shape[-1] > NARROW:
        return np.sort(values)
    planes = list(np.moveaxis(values, -1, 0))  # a sort spends longer on starting a short row than on sorting it
    for low, high in _exchanges(len(planes)):
        planes[low], planes[high] = np.minimum(planes[low], planes[high]), np.maximum(planes[low], planes[high])
    return np.moveaxis(np.stack(planes), 0, -1)


@with_kernel("butterflies", can_fuse_sort)
def ascending(x: Tensor) -> Tensor:
    """Non-negative `x`, sorted along its last axis."""
    if not is_plain_cpu(x):
        return x.sort().values
    values = x.numpy(force=True)
    bits = values.view(f"u{values.itemsize}")  # such floats order as their bits do, and integers sort faster
    return torch.from_numpy(_sorted(bits).view(values.dtype))
