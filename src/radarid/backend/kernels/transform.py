"""The whole Doppler transform, from the spectrogram's kernel and, where they fit, the tensor cores'."""

import torch
from torch import Tensor

from radarid.backend.kernels import cadence, can_fuse, can_fuse_cadence, spectrogram


def complex_log_spectrum(
    clips: Tensor, window: int, hop: int, bins: int, phase_weight: float, regularise: bool, matrix: Tensor | None = None
) -> Tensor:
    """Features (batch, bins, frames) of `clips` (batch, samples), or their product (batch, M) with `matrix` (D, M)."""
    logs = spectrogram.complex_log(clips, window, hop, bins, phase_weight, regularise)
    if not can_fuse_cadence(logs, phase_weight):
        features = torch.fft.fft(logs).abs()
    elif matrix is not None and can_fuse(matrix):
        return cadence.projected(logs, matrix)
    else:
        features = cadence.magnitudes(logs)
    return features if matrix is None else features.flatten(1) @ matrix
