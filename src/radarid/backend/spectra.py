"""Spectra of short frames, their magnitudes and their median, each in its quickest form.

A real signal's spectrum is symmetric, so only its bins from zero up are ever computed.
"""

import numpy as np
import torch
from torch import Tensor

from radarid.backend.chunks import constant, is_plain_cpu, is_traced
from radarid.backend.sorting import ascending
from radarid.backend.tensors import from_interleaved, interleaved, plus_tiny
from radarid.constants import FLOOR

CHUNK_SAMPLES = 320_000  # real numbers of input whose spectra stay in one core's cache


def chunk_rows(clips: Tensor) -> int:
    """How many of `clips` (..., samples) a CPU core should take at a time."""
    return max(1, CHUNK_SAMPLES // (clips.shape[-1] * (2 if clips.is_complex() else 1)))


@constant
def _hann(window: int, iq: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A periodic Hann window. For interleaved I and Q its sign alternates, which moves zero Doppler to the middle."""
    sample = torch.arange(window * (1 + iq), dtype=dtype, device=device) // (1 + iq)
    hann = torch.sin(sample * (torch.pi / window)).square()
    return hann * (1 - 2 * (sample % 2)) if iq else hann


def hann_frames(signal: Tensor, window: int, hop: int) -> Tensor:
    """Frames (..., frames, window) of `signal` (..., samples), without padding, tapered for `spectrum`."""
    numbers = interleaved(signal)
    per_sample = 2 if signal.is_complex() else 1
    frames = numbers.unfold(-1, window * per_sample, hop * per_sample)
    return from_interleaved(frames * _hann(window, signal.is_complex(), numbers.dtype, signal.device), signal)


def spectrum(frames: Tensor) -> Tensor:
    """The FFT (..., bins) of `hann_frames`: bins −N/2 to N/2 − 1 of complex ones, and 0 to N/2 of real ones."""
    if frames.is_complex():
        return torch.fft.fft(frames)
    spectra = torch.fft.rfft(frames)
    if not is_traced():
        return spectra
    # Other runtimes leave rounding in the imaginary part of the two real bins, which would flip their phase by 2π.
    place = torch.arange(frames.shape[-1] + 2, device=frames.device)
    return from_interleaved(interleaved(spectra) * ((place != 1) & (place != frames.shape[-1] + 1)), spectra)


def bins_around_zero(bins: int, window: int, iq: bool) -> slice:
    """Where a `spectrum` has the `bins` nearest to zero Doppler. Of a real one, these are those from zero up."""
    first = window // 2 - bins // 2
    return slice(first, first + bins) if iq else slice(bins // 2 + 1)


def magnitude(z: Tensor) -> Tensor:
    """|z|, with a gradient of zero at zero. NumPy's is several times as fast as torch's."""
    return torch.from_numpy(np.abs(z.numpy(force=True))) if is_plain_cpu(z) else z.abs()


def phase(z: Tensor, bins: slice = slice(None)) -> Tensor:
    """The angle of `z[..., bins]` in (−π, π], with a finite gradient however small `z` is."""
    real, imaginary = torch.view_as_real(z)[..., bins, :].unbind(-1)  # ONNX slices only real tensors
    return torch.atan2(plus_tiny(imaginary, FLOOR**2), plus_tiny(real, FLOOR))  # so that ±0 gives +π


def median_over_bins(magnitudes: Tensor) -> Tensor:
    """The median (..., 1) over both sides of a `spectrum`, given its `magnitudes` (..., bins)."""
    half = magnitudes.shape[-1] // 2
    if magnitudes.shape[-1] % 2 == 0:
        ordered = ascending(magnitudes)
        return (ordered[..., half - 1 : half] + ordered[..., half : half + 1]) * 0.5
    # A real signal has each inner bin twice, so their median is one of the two middle values.
    # The bins at zero and Nyquist can pull the other as far as its neighbours.
    ordered = ascending(magnitudes[..., 1:-1])
    below, middle, above = ordered[..., half - 2], ordered[..., half - 1], ordered[..., half]
    zero, nyquist = magnitudes[..., 0], magnitudes[..., -1]
    other = torch.maximum(torch.minimum(zero, nyquist), torch.minimum(torch.maximum(zero, nyquist), middle))
    other = torch.maximum(below, torch.minimum(above, other))
    return ((middle + other) * 0.5).unsqueeze(-1)


@constant
def _mirror_places(window: int, bins: int, frames: int, device: torch.device) -> Tensor:
    doppler = torch.arange(bins, device=device).unsqueeze(1) - bins // 2
    cadence = torch.arange(frames, device=device)
    conjugate = (doppler < 0) & (doppler > -window // 2)  # conjugating a series reverses its spectrum
    return (doppler.abs() * frames + torch.where(conjugate, (frames - cadence) % frames, cadence)).flatten()


def with_negative_bins(features: Tensor, window: int, bins: int) -> Tensor:
    """A real signal's magnitudes over Doppler and cadence (batch, bins, frames), from those at zero Doppler and up."""
    frames = features.shape[-1]
    places = _mirror_places(window, bins, frames, features.device)
    return features.flatten(1).gather(1, places.expand(features.shape[0], -1)).reshape(-1, bins, frames)
