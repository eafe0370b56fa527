"""The regularised log spectrogram that every Doppler feature starts from (Ren & Jiang 2017, eq. 8)."""

import math

import numpy as np
import torch
from torch import Tensor

from radarid.chunks import constant, is_plain_cpu, is_traced
from radarid.constants import FLOOR
from radarid.errors import InputError
from radarid.kernels import MAX_WIDTH, can_fuse_clips

SMALL_FFT = 4096  # values, below which torch spends longer on planning than NumPy on the whole FFT
CHUNK_SAMPLES = 480_000  # real numbers of input whose spectra stay in one core's cache


def chunk_rows(clips: Tensor) -> int:
    """How many of `clips` (..., samples) a CPU core should take at a time."""
    return max(1, CHUNK_SAMPLES // (clips.shape[-1] * (2 if clips.is_complex() else 1)))


def reals(x: Tensor) -> Tensor:
    """(..., N) as real numbers: (..., 2N), with I and Q interleaved, if it is complex."""
    return torch.view_as_real(x).flatten(-2) if x.is_complex() else x


def like(numbers: Tensor, x: Tensor) -> Tensor:
    """Undo `reals`, for `numbers` that came from `x`."""
    return torch.view_as_complex(torch.unflatten(numbers, -1, (-1, 2))) if x.is_complex() else numbers


def normalise(clips: Tensor) -> Tensor:
    """`clips` (..., samples) with zero mean and unit mean power. A constant clip becomes zeros."""
    if can_fuse_clips(clips):
        from radarid.kernels import spectrogram

        return spectrogram.normalise(clips)
    shifted = clips - clips[..., :1]  # exact for a constant, where the mean alone leaves rounding
    centred = reals(shifted.sub_(shifted.mean(-1, keepdim=True)))
    norm = torch.linalg.vector_norm(centred, dim=-1, keepdim=True)
    return like(centred / torch.threshold(norm * clips.shape[-1] ** -0.5, 0, math.inf), clips)


def check_window(window: int) -> None:
    """Refuse a window length that `stft` and `noise_floor` cannot take."""
    if window < 8 or window % 4:
        raise InputError(f"a window must be a multiple of 4 samples, and 8 at least; got {window}")


@constant
def _taper(window: int, iq: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    n = torch.arange(window, dtype=dtype, device=device)
    hann = torch.sin(n * (math.pi / window)).square()
    # Alternating signs move zero Doppler to the middle of the spectrum for free.
    return (hann * (1 - 2 * (n % 2))).repeat_interleave(2) if iq else hann


def fourier(x: Tensor) -> Tensor:
    """The FFT along the last axis: one-sided if `x` is real."""
    if is_plain_cpu(x) and x.numel() <= SMALL_FFT:
        return torch.from_numpy((np.fft.fft if x.is_complex() else np.fft.rfft)(x.numpy()))
    return torch.fft.fft(x) if x.is_complex() else torch.fft.rfft(x)


def stft(clips: Tensor, window: int, hop: int) -> Tensor:
    """Spectra (..., frames, bins) of Hann-windowed frames of `clips` (..., samples), without padding.

    Complex clips give bins −window/2 to window/2 − 1. Real ones give bins 0 to window/2.
    """
    iq, numbers = clips.is_complex(), reals(clips)
    width = 2 if iq else 1
    frames = numbers.unfold(-1, window * width, hop * width) * _taper(window, iq, numbers.dtype, clips.device)
    spectra = fourier(like(frames, clips))
    if is_traced() and not iq:  # other runtimes leave rounding in the two real bins, which would flip ±π
        place = torch.arange(window + 2, device=clips.device)
        return like(reals(spectra) * ((place != 1) & (place != window + 1)), spectra)
    return spectra


def magnitude(z: Tensor) -> Tensor:
    """|z|, with a gradient of zero at zero."""
    return torch.from_numpy(np.abs(z.numpy())) if is_plain_cpu(z) else z.abs()


def ascending(x: Tensor) -> Tensor:
    """Non-negative `x`, sorted along its last axis."""
    if can_fuse_clips(x) and x.shape[-1] <= MAX_WIDTH:
        from radarid.kernels import butterflies

        return butterflies.ascending(x)
    if not is_plain_cpu(x):
        return x.sort().values
    values = x.numpy()  # such floats order as their bits do, and integers sort faster
    return torch.from_numpy(np.sort(values.view(f"i{values.itemsize}")).view(values.dtype))


def noise_floor(magnitudes: Tensor) -> Tensor:
    """The median (..., 1) over all bins of a frame, given the `magnitudes` (..., bins) of `stft`."""
    half = magnitudes.shape[-1] // 2
    if magnitudes.shape[-1] % 2 == 0:
        ordered = ascending(magnitudes)
        return torch.lerp(ordered.narrow(-1, half - 1, 1), ordered.narrow(-1, half, 1), 0.5)
    # A real signal has each inner bin twice, so their median is one of the two middle values.
    # The bins at zero and Nyquist can pull the other as far as its neighbours.
    below, middle, above = ascending(magnitudes[..., 1:-1])[..., half - 2 : half + 1].unbind(-1)
    zero, nyquist = magnitudes[..., 0], magnitudes[..., -1]
    other = middle.clamp(torch.minimum(zero, nyquist), torch.maximum(zero, nyquist)).clamp(below, above)
    return torch.lerp(middle, other, 0.5).unsqueeze(-1)


def regularised_log(magnitudes: Tensor, floor: Tensor | float) -> Tensor:
    """log(m + C), finite for silence."""
    return (magnitudes + (floor + FLOOR)).log_()


def phase(z: Tensor, bins: slice = slice(None)) -> Tensor:
    """The angle of `z[..., bins]` in (−π, π], with a finite gradient however small `z` is."""
    real, imaginary = torch.view_as_real(z)[..., bins, :].unbind(-1)  # ONNX slices only real tensors
    return torch.atan2(imaginary + FLOOR**2, real + FLOOR)  # so that ±0 gives +π
