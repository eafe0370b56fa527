"""The regularised log spectrogram that every Doppler feature starts from (Ren & Jiang 2017, eq. 8)."""

import math
from typing import Any

import torch
from torch import Tensor

from radarid.backend.chunks import constant, is_traced
from radarid.backend.kernels import can_fuse_clips
from radarid.backend.sorting import ascending
from radarid.backend.spectra import (
    Array,
    arc_tangent,
    fourier,
    is_complex,
    library,
    like,
    parts,
    reals,
    scale_to,
    windows,
)
from radarid.constants import FLOOR
from radarid.errors import InputError

CHUNK_SAMPLES = 320_000  # real numbers of input whose spectra stay in one core's cache


def chunk_rows(clips: Tensor) -> int:
    """How many of `clips` (..., samples) a CPU core should take at a time."""
    return max(1, CHUNK_SAMPLES // (clips.shape[-1] * (2 if clips.is_complex() else 1)))


def centre(clips: Array) -> tuple[Array, Array]:
    """`clips` (..., samples) less their mean, and the gain (..., 1) that would then give them unit mean power."""
    shifted = clips - clips[..., :1]  # exact for a constant, where the mean alone leaves rounding
    shifted -= shifted.sum(-1, keepdims=True) * (1 / clips.shape[-1])
    return shifted, scale_to(reals(shifted), clips.shape[-1] ** 0.5)


def normalise(clips: Array) -> Array:
    """`clips` (..., samples) with zero mean and unit mean power. A constant clip becomes zeros."""
    if isinstance(clips, Tensor) and can_fuse_clips(clips):
        from radarid.backend.kernels import spectrogram

        return spectrogram.normalise(clips)
    centred, gain = centre(clips)
    return like(reals(centred) * gain, clips)


def check_window(window: int) -> None:
    """Refuse a window length that `stft` and `noise_floor` cannot take."""
    if window < 8 or window % 4:
        raise InputError(f"a window must be a multiple of 4 samples, and 8 at least; got {window}")


@constant
def _taper(window: int, iq: bool, xp: Any, dtype: Any, device: Any) -> Any:
    n = xp.arange(window * (1 + iq), dtype=dtype, device=device) // (1 + iq)
    hann = xp.sin(n * (math.pi / window)) ** 2
    # Alternating signs move zero Doppler to the middle of the spectrum for free.
    return hann * (1 - 2 * (n % 2)) if iq else hann


def stft(clips: Array, window: int, hop: int, normalised: bool = False) -> Array:
    """Spectra (..., frames, bins) of Hann-windowed frames of `clips` (..., samples), without padding.

    Complex clips give bins −window/2 to window/2 − 1. Real ones give bins 0 to window/2.
    With `normalised`, they are those of `normalise(clips)`, whose gain then rides on the window for free.
    """
    iq = is_complex(clips)
    clips, gain = centre(clips) if normalised else (clips, None)
    numbers = reals(clips)
    taper = _taper(window, iq, library(clips), numbers.dtype, clips.device)
    if gain is not None:
        taper = gain[..., None] * taper
    spectra = fourier(like(windows(numbers, window * (1 + iq), hop * (1 + iq)) * taper, clips))
    if not iq and isinstance(clips, Tensor) and is_traced():
        # Other runtimes leave rounding in the two real bins, which would flip ±π.
        place = torch.arange(window + 2, device=clips.device)
        return like(reals(spectra) * ((place != 1) & (place != window + 1)), spectra)
    return spectra


def noise_floor(magnitudes: Array) -> Array:
    """The median (..., 1) over all bins of a frame, given the `magnitudes` (..., bins) of `stft`."""
    half, xp = magnitudes.shape[-1] // 2, library(magnitudes)
    if magnitudes.shape[-1] % 2 == 0:
        ordered = ascending(magnitudes)
        return (ordered[..., half - 1 : half] + ordered[..., half : half + 1]) * 0.5
    # A real signal has each inner bin twice, so their median is one of the two middle values.
    # The bins at zero and Nyquist can pull the other as far as its neighbours.
    ordered = ascending(magnitudes[..., 1:-1])
    below, middle, above = ordered[..., half - 2], ordered[..., half - 1], ordered[..., half]
    zero, nyquist = magnitudes[..., 0], magnitudes[..., -1]
    other = xp.maximum(xp.minimum(zero, nyquist), xp.minimum(xp.maximum(zero, nyquist), middle))
    other = xp.maximum(below, xp.minimum(above, other))
    return ((middle + other) * 0.5)[..., None]


def regularised_log(magnitudes: Array, floor: Array | float) -> Array:
    """log(m + C), finite for silence."""
    raised = magnitudes + (floor + FLOOR)
    return raised.log_() if isinstance(raised, Tensor) else library(raised).log(raised)


def phase(z: Array, bins: slice = slice(None), magnitudes: Array | None = None) -> Array:
    """The angle of `z[..., bins]` in (−π, π], with a finite gradient however small `z` is.

    Their `magnitudes`, if they are at hand, make it quicker.
    """
    real, imaginary = parts(z, bins)
    return arc_tangent(imaginary + FLOOR**2, real + FLOOR, magnitudes)  # so that ±0 gives +π
