"""Earlier pictures of a clip (Ren & Jiang 2017, eqs. 1 to 3): (batch, samples) to (batch, frames, bins)."""

from functools import partial

import torch
from torch import Tensor
from torchaudio.transforms import Spectrogram

from radarid.backend.spectra import bins_around_zero
from radarid.doppler.spectrogram import normalise


def spectrogram(clips: Tensor, window: int, bins: int) -> Tensor:
    """Power in the `bins` around zero Doppler (eq. 1). A real clip's negative bins are copies, and are left out."""
    iq = clips.is_complex()
    hann = partial(torch.hann_window, dtype=clips.real.dtype, device=clips.device)
    transform = Spectrogram(window, hop_length=window // 2, window_fn=hann, center=False, onesided=not iq)
    power = transform(normalise(clips)).mT
    return (torch.fft.fftshift(power, -1) if iq else power)[..., bins_around_zero(bins, window, iq)]


def cepstrogram(clips: Tensor, window: int, bins: int) -> Tensor:
    """|IFFT of the log power|² in each frame (eq. 2). It is symmetric, so half of it is kept."""
    level = (spectrogram(clips, window, window) + 1e-12).log()
    cepstrum = torch.fft.ihfft(level).abs() if clips.is_complex() else torch.fft.irfft(level)
    return cepstrum[..., : bins // 2 + 1].square()


def cadence_velocity_diagram(clips: Tensor, window: int, bins: int) -> Tensor:
    """|FFT along time| of the spectrogram (eq. 3): how often each velocity comes round."""
    return torch.fft.rfft(spectrogram(clips, window, bins), dim=1).abs()
