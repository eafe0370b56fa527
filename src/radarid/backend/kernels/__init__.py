"""Triton kernels: second copies of the heaviest steps, for NVIDIA GPUs, tested against the first.

None has a gradient. Import a kernel's module only once `can_fuse` has said yes, since that imports Triton.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from typing import TypeVar

import torch
from torch import Tensor

from radarid.backend.chunks import only_values_matter

T = TypeVar("T")
SINGLE = (torch.float32, torch.complex64)
# Larger sizes overflow a GPU's registers, and go through torch's ops.
MAX_WIDTH, MAX_FRAMES, MAX_GRAM = 1024, 64, 256
MAX_SAMPLES = 1 << 17  # one program takes a whole clip, so a few very long ones would leave the GPU idle
_spectrograms = ContextVar("spectrograms", default=True)


@cache
def _triton_runs_on(device: torch.device) -> bool:
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        from triton.runtime import driver

        driver.active.get_current_target()  # builds Triton's launcher, for which it needs a C compiler
    except Exception:
        return False
    return True


def can_fuse(x: Tensor, dtypes: tuple[torch.dtype, ...] = SINGLE) -> bool:
    """Whether a kernel may take `x` in place of torch's ops."""
    if not (x.is_cuda and x.dtype in dtypes and only_values_matter(x) and x.numel()):
        return False
    return os.environ.get("RADARID_KERNELS") != "0" and _triton_runs_on(x.device)


def can_fuse_clips(clips: Tensor) -> bool:
    """The same, for the steps of a Doppler model."""
    if not (clips.is_cuda and only_values_matter(clips)):
        return False
    return _spectrograms.get() and clips.shape[-1] <= MAX_SAMPLES and can_fuse(clips)


def can_fuse_sort(x: Tensor) -> bool:
    """Whether the kernel may sort the rows of `x`."""
    return can_fuse_clips(x) and x.shape[-1] <= MAX_WIDTH


def can_fuse_gram(gram: Tensor) -> bool:
    """Whether the eigensolver may take the matrices `gram`."""
    return can_fuse(gram, (torch.float32, torch.float64)) and gram.shape[-1] <= MAX_GRAM


def can_fuse_frames(clips: Tensor, window: int) -> bool:
    """Whether the spectrogram's kernels may take `clips` in frames of `window`."""
    return can_fuse_clips(clips) and window <= MAX_WIDTH and window.bit_count() == 1


def can_fuse_cadence(logs: Tensor, phase_weight: float) -> bool:
    """Whether tensor cores may take `logs` (batch, bins, frames). The tiles fill a Hopper chip's shared memory."""
    fits_half_precision = abs(phase_weight) <= 100
    return (
        logs.shape[-1] <= MAX_FRAMES and fits_half_precision and torch.cuda.get_device_capability(logs.device)[0] == 9
    )


def with_kernel(
    module: str, can_take: Callable[[Tensor], bool]
) -> Callable[[Callable[[Tensor], T]], Callable[[Tensor], T]]:
    """Let the kernel of the same name in `module` stand in for a function, on each tensor that it `can_take`."""

    def decorate(plain: Callable[[Tensor], T]) -> Callable[[Tensor], T]:
        @wraps(plain)
        def either(x: Tensor) -> T:
            if can_take(x):
                return getattr(import_module(f"{__name__}.{module}"), plain.__name__)(x)
            return plain(x)

        return either

    return decorate


@contextmanager
def plain_spectrograms() -> Iterator[None]:
    """For work that waits on files. Torch's ops keep up with any reader, so compiling would never pay."""
    token = _spectrograms.set(False)
    try:
        yield
    finally:
        _spectrograms.reset(token)
