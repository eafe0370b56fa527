"""Remove the returns of what stands still or sways slowly."""

import torch
from torch import Tensor

from radarid.backend.chunks import constant
from radarid.backend.tensors import from_interleaved, interleaved

CLUTTER_DEGREE = 2  # a quadratic: the notch reaches about one cycle per clip either side of zero


@constant
def _trends(samples: int, degree: int, iq: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Orthonormal rows that span the polynomials up to `degree`, in real or in interleaved I/Q samples."""
    time = (torch.arange(samples, dtype=dtype, device=device) - (samples - 1) / 2) / samples
    trends = torch.full_like(time, samples**-0.5).unsqueeze(0)
    for _ in range(degree):  # Gram–Schmidt
        higher = trends[-1:] * time
        higher = higher - higher @ trends.T @ trends
        trends = torch.cat([trends, higher / torch.linalg.vector_norm(higher)])
    channels = torch.eye(1 + iq, dtype=dtype, device=device)
    return (trends[:, None, :, None] * channels[None, :, None, :]).reshape(-1, samples * (1 + iq))


def notch_clutter(clips: Tensor, degree: int = CLUTTER_DEGREE) -> Tensor:
    """`clips` (batch, samples) less their polynomial trend. Such a regression filter has no start-up transient."""
    numbers = interleaved(clips - clips[:, :1])  # a large offset would use up the precision
    trends = _trends(clips.shape[-1], degree, clips.is_complex(), numbers.dtype, clips.device)
    return from_interleaved(torch.addmm(numbers, numbers @ trends.T, trends, alpha=-1), clips)
