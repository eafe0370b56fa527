"""Make a signal that is cleaner than any in training as noisy as the cleanest of those."""

import math
from typing import Self

import torch
from torch import Tensor

from radarid.backend.fitted import Fitted
from radarid.backend.spectra import magnitude
from radarid.backend.tensors import from_interleaved, interleaved
from radarid.constants import FLOOR
from radarid.doppler.spectrogram import HANN_POWER, regulariser, stft

STEPS_PER_OCTAVE = 4  # to which a floor is rounded up, so that similar fits get the same one
HIGHEST = 0.7  # of a signal's power: a floor must leave room for a target
MEDIAN_GAIN = math.log(2) * HANN_POWER  # the median power in a bin of Hann-windowed unit noise, for each sample


def noise_share(signals: Tensor) -> Tensor:
    """How much (batch, 1) of the power of normalised `signals` (batch, samples) is white noise."""
    window = signals.shape[-1] // 4 * 4
    return regulariser(magnitude(stft(signals, window, window)))[:, 0].square() / (MEDIAN_GAIN * window)


class NoiseFloor(Fitted):
    """Normalised signals (batch, samples) to the same, with noise added where they have too little.

    A strong target shows detail that the noise hid in training, and which no statistic accounts for.
    The noise is one fixed pattern, so a signal's scores never vary. Unfitted, this changes nothing.
    """

    lowest: Tensor  # (1,), as a share of the power
    pattern: Tensor  # I and Q take turns in it

    def __init__(self) -> None:
        super().__init__("lowest", "pattern")

    def fit(self, signals: Tensor, noise: Tensor, cleanest: float) -> Self:
        """Put the floor above the `cleanest` share of normalised training `signals`. `noise` is the pattern."""
        steps = (STEPS_PER_OCTAVE * noise_share(signals).quantile(cleanest).log2()).ceil()
        self.lowest = (steps / STEPS_PER_OCTAVE).exp2().clamp_max(HIGHEST).view(1)
        self.pattern = interleaved(noise).clone()
        return self

    def lacking(self, signals: Tensor) -> Tensor:
        """The power (batch, 1) of the noise that `signals` need."""
        if not self.lowest.numel():
            return interleaved(signals)[:, :1] * 0
        lowest = self.lowest.to(interleaved(signals))
        return ((lowest - noise_share(signals)) / (1 - lowest)).clamp_min(FLOOR**2)

    def is_far_cleaner(self, lacking: Tensor) -> Tensor:
        """Whether (batch,) signals that are `lacking` this much have under half the noise of the floor."""
        return lacking[:, 0] > self.lowest.sum() / 2

    def forward(self, signals: Tensor, noise: Tensor | None = None, lacking: Tensor | None = None) -> Tensor:
        """`noise` (batch, samples) takes the pattern's place, so that a fit doesn't learn the pattern."""
        if not self.lowest.numel():
            return signals
        numbers, added = interleaved(signals), self.lacking(signals) if lacking is None else lacking
        pattern = self.pattern.to(numbers) if noise is None else interleaved(noise)
        return from_interleaved(torch.addcmul(numbers, added.sqrt(), pattern) * (1 + added).rsqrt(), signals)
