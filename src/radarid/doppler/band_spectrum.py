"""The coarse spectrum by which a clip that resembles no class is told."""

from dataclasses import dataclass

import torch
from torch import Tensor

from radarid.backend.spectra import magnitude
from radarid.doppler.bank import in_bands
from radarid.doppler.spectrogram import stft, window_within


@dataclass(frozen=True)
class BandSpectrum:
    """Normalised clips (batch, samples) to their log spectral flatness, then the log power in a few bands."""

    bands: int = 8
    band_share: float = 0.8  # the rest, at the top, is where each recorder's own filter shows
    least_windows: float = 2.5  # that fit in a clip

    def __call__(self, clips: Tensor) -> Tensor:
        window = window_within(clips.shape[-1] / self.least_windows)
        power = magnitude(stft(clips, window, window // 2)).square().mean(1)
        reach = int(window // 2 * self.band_share)
        power = power[:, window // 2 - reach : window // 2 + reach] if clips.is_complex() else power[:, :reach]
        level = (power / (power.mean(-1, keepdim=True) + 1e-12) + 1e-10).log()
        return torch.cat([level.mean(-1, keepdim=True), in_bands(level, self.bands, clips.is_complex())], 1)
