"""Hand tensors to a kernel."""

from typing import Any

import torch
from torch import Tensor
from triton.runtime.errors import OutOfResources


def numbers_of(x: Tensor) -> Tensor:
    """`x` as a kernel reads it: contiguous real numbers, with I and Q interleaved."""
    x = x.detach().resolve_conj().resolve_neg().contiguous()
    return torch.view_as_real(x) if x.is_complex() else x


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, num_stages: int = 3, **sizes: Any) -> None:
    """Run `kernel` on the device of its first argument, which need not be the current one."""
    try:
        with torch.cuda.device_of(arguments[0]):
            kernel[grid](*arguments, num_stages=num_stages, **sizes)
    except OutOfResources:  # how deep a pipeline fits in shared memory depends on the chip, and on Triton's version
        if num_stages == 1:
            raise
        launch(kernel, grid, *arguments, num_stages=num_stages - 1, **sizes)
