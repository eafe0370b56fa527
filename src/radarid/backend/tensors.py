"""Users' arrays as tensors, and views of complex numbers that every exporter understands."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

TensorLike = Tensor | ArrayLike


def as_tensor(values: TensorLike, device: torch.device | None = None) -> Tensor:
    """`values` as a tensor, whatever their strides and byte order. Only what is not yet a tensor goes to `device`."""
    if isinstance(values, Tensor):
        return values.resolve_conj().resolve_neg()
    array = np.asarray(values)
    array = np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])
    return torch.from_numpy(array).to(device)


def as_float(values: TensorLike, device: torch.device | None = None) -> Tensor:
    """The same, in single precision at least."""
    tensor = as_tensor(values, device)
    if tensor.dtype in (torch.float64, torch.complex128):
        return tensor
    return tensor.to(torch.complex64 if tensor.is_complex() else torch.float32)


def as_array(values: TensorLike) -> np.ndarray:
    """`values` as a NumPy array, from any device and with no gradient."""
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def interleaved(signal: Tensor) -> Tensor:
    """`signal` (..., N) as real numbers: (..., 2N), with I and Q in turn, if it is complex."""
    return torch.view_as_real(signal).flatten(-2) if signal.is_complex() else signal


def from_interleaved(numbers: Tensor, like: Tensor) -> Tensor:
    """Undo `interleaved`, for `numbers` that came from the signal `like`."""
    return torch.view_as_complex(torch.unflatten(numbers, -1, (-1, 2))) if like.is_complex() else numbers


def plus_tiny(x: Tensor, tiny: float) -> Tensor:
    """`x + tiny`. ONNX's optimiser takes a scalar of 1e-8 or less for zero and drops it, but keeps a vector."""
    return x + x.new_full((1,), tiny)


def full_precision(x: Tensor) -> torch.autocast:
    """A context in which autocast leaves matrix products alone. Whitening doesn't survive half precision."""
    return torch.autocast(x.device.type, enabled=False)
