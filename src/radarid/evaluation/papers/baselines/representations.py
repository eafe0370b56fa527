"""Earlier pictures of a clip (Ren & Jiang 2017, eqs. 1 to 3): (batch, samples) to (batch, frames, bins)."""

import torch
from torch import Tensor

from radarid.backend.spectra import magnitude
from radarid.doppler.spectrogram import normalise, stft


def spectrogram(clips: Tensor, window: int, bins: int) -> Tensor:
    """Power in the `bins` around zero Doppler. A real clip's negative bins are copies, and are left out."""
    power = magnitude(stft(normalise(clips), window, window // 2)).square()
    first = window // 2 - bins // 2
    return power[..., first : first + bins] if clips.is_complex() else power[..., : bins // 2 + 1]


def cepstrogram(clips: Tensor, window: int, bins: int) -> Tensor:
    """|IFFT of the log power|² in each frame. It is symmetric, so half of it is kept."""
    level = (spectrogram(clips, window, window) + 1e-12).log()
    cepstrum = torch.fft.ihfft(level).abs() if clips.is_complex() else torch.fft.irfft(level)
    return cepstrum[..., : bins // 2 + 1].square()


def cadence_velocity_diagram(clips: Tensor, window: int, bins: int) -> Tensor:
    """|FFT along time| of the spectrogram: how often each velocity comes round."""
    return torch.fft.rfft(spectrogram(clips, window, bins), dim=1).abs()
