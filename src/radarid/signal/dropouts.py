"""Find the clips in which a recorder fell silent, or wrote NaN."""

import numpy as np
from torch import Tensor

from radarid.backend.tensors import interleaved


def _parts(samples: int) -> int:
    return min(8, max(1, samples // 16))


def has_no_dropouts(signal: np.ndarray, samples: int) -> bool:
    """A quick proof that every clip of `samples` in `signal` is `usable`. A silent part would span four probes."""
    probes = signal[:: max(1, samples // _parts(samples) // 4)]
    same = probes[1:] == probes[:-1]
    return not (same[:-2] & same[1:-1] & same[2:]).any() and bool(np.isfinite(signal).all())


def usable(clips: Tensor) -> Tensor:
    """Which of `clips` (batch, samples) are finite throughout, and silent in none of their eighths."""
    parts, numbers, width = _parts(clips.shape[-1]), interleaved(clips), 1 + clips.is_complex()
    pieces = numbers[:, : clips.shape[-1] // parts * parts * width].unflatten(1, (parts, -1))
    steps = (pieces[..., width:] - pieces[..., :-width]).abs().amax(-1)
    return (steps.amin(-1) > 0) & numbers.sum(-1).isfinite()
