"""Hand tensors to a kernel."""

from typing import Any

import torch
from torch import Tensor


def numbers_of(x: Tensor) -> Tensor:
    """`x` as a kernel reads it: contiguous real numbers, with I and Q interleaved."""
    x = x.detach().resolve_conj().resolve_neg().contiguous()
    return torch.view_as_real(x) if x.is_complex() else x


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any, **sizes: Any) -> None:
    """Run `kernel` on the device of its `first` argument, which need not be the current one."""
    with torch.cuda.device_of(first):
        kernel[grid](first, *arguments, **sizes)
