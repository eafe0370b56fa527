"""A base for modules whose tensors get their shapes from a fit."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from radarid.errors import InputError


class Fitted(nn.Module):
    """A module with buffers that start empty, and take the shape of whatever is fitted or loaded."""

    def __init__(self, *buffers: str) -> None:
        super().__init__()
        for name in buffers:
            self.register_buffer(name, torch.empty(0))

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *args: Any) -> None:
        for name, old in list(self.named_buffers(recurse=False)):
            if prefix + name in state:
                setattr(self, name, torch.empty_like(state[prefix + name], device=old.device))
        super()._load_from_state_dict(state, prefix, *args)

    def require(self, buffer: Tensor) -> None:
        """Stop with a clear message if `buffer` has not been filled yet."""
        if buffer.numel() == 0:
            raise InputError(f"this {type(self).__name__} is not fitted: call fit or load a state first")
