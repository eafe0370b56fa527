"""Where work runs."""

import torch

from radarid.errors import InputError


def chosen_device(name: str | None) -> torch.device:
    """The device called `name` or, by default, the GPU if there is one."""
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device={name} can't be used: {str(error).splitlines()[0]}") from error
