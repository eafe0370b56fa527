"""The regularised log spectrogram that every Doppler feature starts from. Equations are Ren & Jiang's (2017)."""

import math

import torch
from torch import Tensor

from radarid.backend.kernels import can_fuse_clips, with_kernel
from radarid.backend.spectra import hann_frames, median_over_bins, spectrum
from radarid.backend.tensors import from_interleaved, interleaved, plus_tiny
from radarid.constants import FLOOR
from radarid.errors import InputError

HANN_POWER = 3 / 8  # that the window of `stft` leaves of each sample's power


@with_kernel("spectrogram", can_fuse_clips)
def normalise(clips: Tensor) -> Tensor:
    """`clips` (..., samples) with zero mean and unit mean power. A constant clip becomes zeros."""
    samples = clips.shape[-1]
    centred = clips - clips[..., :1]  # exact for a constant, where the mean alone leaves rounding
    centred -= centred.sum(-1, keepdim=True) * (1 / samples)
    numbers = interleaved(centred)
    norm = torch.threshold(torch.linalg.vector_norm(numbers, dim=-1, keepdim=True), 0, math.inf)
    return from_interleaved(numbers * (samples**0.5 / norm), clips)


def check_window(window: int) -> None:
    """Refuse a window length that `stft` and `regulariser` cannot take."""
    if window < 8 or window % 4:
        raise InputError(f"a window must be a multiple of 4 samples, and 8 at least; got {window}")


def window_within(samples: float) -> int:
    """The longest window that is a power of two, and within `samples`. It is 8 at least."""
    return 2 ** max(3, math.floor(math.log2(samples)))


def stft(clips: Tensor, window: int, hop: int) -> Tensor:
    """Spectra (..., frames, bins) of Hann-windowed frames of `clips` (..., samples), without padding (eq. 1).

    Complex clips give bins −window/2 to window/2 − 1. Real ones give bins 0 to window/2.
    """
    return spectrum(hann_frames(clips, window, hop))


def regulariser(magnitudes: Tensor) -> Tensor:
    """C (..., 1) of eq. 8: each frame's noise floor, as the median of its `magnitudes` (..., bins)."""
    return median_over_bins(magnitudes)


def regularised_log(magnitudes: Tensor, floor: Tensor) -> Tensor:
    """log(m + C), the real part of eq. 8. It is finite for silence."""
    return (magnitudes + plus_tiny(floor, FLOOR)).log_()
