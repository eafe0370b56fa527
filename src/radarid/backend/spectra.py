"""The few operations that torch and NumPy spell differently, or that one of them does much faster.

The spectrogram is written once over these. It runs on tensors, and on arrays for a lone clip, whose time
goes on calls rather than on arithmetic. A call into NumPy costs less than one into torch.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from radarid.backend.chunks import is_plain_cpu
from radarid.constants import FLOOR

Array = Any  # a tensor or a NumPy array. Each function gives back the kind that it was given
SMALL_FFT = 4096  # values, below which torch spends longer on planning than NumPy on the whole FFT
# Up to this many products, a DFT matrix costs less than a call to the FFT. Beyond it, OpenBLAS would also start
# threads of its own, which fight torch's.
SMALL_PRODUCT = 1 << 16
# atan t = t·(a + Σ b / (t² + c)), fitted on [−1, 1] to within 2e-7: a, and each b and c.
ARC_TANGENT = 0.237055126, ((0.393133725, 1.305953421), (2.076487304, 4.495434577))
LARGE = 1 << 16  # values, from which several cheap passes beat one costly one
_COMPLEX: dict[int, np.dtype] = {4: np.dtype(np.complex64), 8: np.dtype(np.complex128)}


def library(x: Array) -> Any:
    """torch or NumPy, for the functions that both name alike."""
    return np if isinstance(x, np.ndarray) else torch


def is_complex(x: Array) -> bool:
    return x.dtype.kind == "c" if isinstance(x, np.ndarray) else x.is_complex()


def reals(x: Array) -> Array:
    """(..., N) as real numbers: (..., 2N), with I and Q interleaved, if it is complex."""
    if not is_complex(x):
        return x
    if isinstance(x, np.ndarray):
        return np.ascontiguousarray(x).view(x.real.dtype)
    return torch.view_as_real(x).flatten(-2)


def like(numbers: Array, x: Array) -> Array:
    """Undo `reals`, for `numbers` that came from `x`."""
    if not is_complex(x):
        return numbers
    if isinstance(numbers, np.ndarray):
        return np.ascontiguousarray(numbers).view(_COMPLEX[numbers.itemsize])
    return torch.view_as_complex(torch.unflatten(numbers, -1, (-1, 2)))


def parts(z: Array, bins: slice) -> tuple[Array, ...]:
    """The real and imaginary parts of `z[..., bins]`."""
    if isinstance(z, np.ndarray):
        return z.real[..., bins], z.imag[..., bins]
    return torch.view_as_real(z)[..., bins, :].unbind(-1)  # ONNX slices only real tensors


def joined(real: Array, imaginary: Array) -> Array:
    if not isinstance(real, np.ndarray):
        return torch.complex(real, imaginary)
    z = real.astype(_COMPLEX[real.itemsize])
    z.imag = imaginary
    return z


def scale_to(x: Array, length: float) -> Array:
    """The factor (..., 1) that gives real vectors this `length`, or zero if they have none."""
    if isinstance(x, np.ndarray):
        norms = np.sqrt(np.vecdot(x, x))[..., None]
        norms[norms == 0] = math.inf
        return length / norms
    return length / torch.threshold(torch.linalg.vector_norm(x, dim=-1, keepdim=True), 0, math.inf)


def windows(x: Array, size: int, step: int) -> Array:
    """A view (..., count, size) of runs of the last axis that start `step` apart."""
    if not isinstance(x, np.ndarray):
        return x.unfold(-1, size, step)
    x = np.ascontiguousarray(x)
    shape = (*x.shape[:-1], (x.shape[-1] - size) // step + 1, size)
    return np.ndarray(shape, x.dtype, x, strides=(*x.strides[:-1], step * x.itemsize, x.itemsize))


def picked(x: Array, index: Array) -> Array:
    """`x[:, index]`."""
    return x.take(index, 1) if isinstance(x, np.ndarray) else x.gather(1, index.expand(x.shape[0], -1))


@lru_cache(maxsize=64)
def _dft(size: int, iq: bool, dtype: np.dtype) -> np.ndarray:
    """The DFT as a real matrix, from `size` interleaved parts to interleaved parts."""
    identity = np.eye(size)
    return reals(np.fft.fft(identity.view(complex)) if iq else np.fft.rfft(identity)).astype(dtype)


def fourier(x: Array) -> Array:
    """The FFT along the last axis: one-sided if `x` is real."""
    if isinstance(x, Tensor) and is_plain_cpu(x) and x.numel() <= SMALL_FFT:
        return torch.from_numpy(fourier(x.numpy()))
    if isinstance(x, np.ndarray) and x.size > SMALL_FFT:
        return fourier(torch.from_numpy(x)).numpy()
    if isinstance(x, np.ndarray) and x.size * x.shape[-1] <= SMALL_PRODUCT:
        numbers = reals(x)
        return (numbers @ _dft(numbers.shape[-1], is_complex(x), numbers.dtype)).view(_COMPLEX[numbers.itemsize])
    return library(x).fft.fft(x) if is_complex(x) else library(x).fft.rfft(x)


def magnitude(z: Array) -> Array:
    """|z|, with a gradient of zero at zero."""
    return torch.from_numpy(np.abs(z.numpy())) if isinstance(z, Tensor) and is_plain_cpu(z) else abs(z)


def arc_tangent(y: Array, x: Array, radius: Array | None = None) -> Array:
    """atan2(y, x). Knowing the `radius`, a CPU can do without the branches, which is quicker.

    The angle is ±(π/2 − 2·atan t) for t = x / (radius + |y|), which lies within ±1.
    """
    if isinstance(y, np.ndarray):
        return np.atan2(y, x)
    if radius is None or y.dtype != torch.float32 or not is_plain_cpu(y) or y.numel() < LARGE:
        return torch.atan2(y, x)
    t = x / y.abs().add_(radius).add_(FLOOR)
    slope, ((first, near), (second, far)) = ARC_TANGENT
    angle, square = torch.add(t.new_tensor(math.pi / 2), t, alpha=-2 * slope), torch.addcmul(t.new_tensor(near), t, t)
    angle.addcdiv_(t, square, value=-2 * first).addcdiv_(t, square.add_(far - near), value=-2 * second)
    return angle.copysign_(y)
