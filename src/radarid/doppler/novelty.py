"""Tell clips that resemble no class: bare noise, and spectra of a shape that training never showed.

The classifier's own distances serve badly here. They grow with every small change between sittings, and
white noise often lies close to a class. A coarse outline of the spectrum has neither fault.
"""

import math
from typing import Self

import torch
from torch import Tensor

from radarid.backend.fitted import Fitted
from radarid.backend.linalg import whitener
from radarid.backend.spectra import magnitude
from radarid.doppler.bank import in_bands
from radarid.doppler.conditioning import ROLL_OFF
from radarid.doppler.spectrogram import stft

BANDS = 8
LEAST_VARIANCE = 0.1  # of a band's log power: a change of 1.4 dB is never news
COVERAGE, MARGIN, LEAST_LIMIT = 0.998, 2.0, 100.0


def outline(clips: Tensor) -> Tensor:
    """Of normalised `clips` (batch, samples): log spectral flatness, then log power in a few bands."""
    window = 2 ** max(3, math.floor(math.log2(clips.shape[-1] / 2.5)))
    power = magnitude(stft(clips, window, window // 2)).square().mean(1)
    reach = int(window // 2 * ROLL_OFF[0])
    power = power[:, window // 2 - reach : window // 2 + reach] if clips.is_complex() else power[:, :reach]
    level = (power / (power.mean(-1, keepdim=True) + 1e-12) + 1e-10).log()
    return torch.cat([level.mean(-1, keepdim=True), in_bands(level, BANDS, clips.is_complex())], 1)


def _shapes(outlines: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (classes, 1, bands) and whitener (classes, bands, bands) of each class in `labels`."""
    classes = [outlines[labels == label, 1:].double() for label in labels.unique()]
    covariances = torch.stack([rows.T.cov(correction=0) for rows in classes])
    means = torch.stack([rows.mean(0, keepdim=True) for rows in classes])
    return means, whitener(covariances + LEAST_VARIANCE * torch.eye(covariances.shape[-1]))


class Novelty(Fitted):
    """Outlines (batch, 1 + bands) to whether each resembles no class (batch,)."""

    means: Tensor  # (shapes, 1, bands): one for each class, and one more whenever it is given a new look
    whiteners: Tensor  # (shapes, bands, bands)
    limits: Tensor  # the highest flatness, and the greatest squared distance from the nearest class

    def __init__(self) -> None:
        super().__init__("means", "whiteners", "limits")

    def distance(self, outlines: Tensor) -> Tensor:
        """The squared Mahalanobis distance (batch,) from the nearest class."""
        offsets = (outlines[:, 1:] - self.means.to(outlines)) @ self.whiteners.to(outlines)
        return offsets.square().sum(-1).amin(0)

    def fit(self, outlines: Tensor, labels: Tensor, folds: Tensor, noise: Tensor) -> Self:
        """Set limits that held-out training clips keep within. `noise` holds outlines of white noise."""
        held_out = []
        for fold in folds.unique():
            self.means, self.whiteners = _shapes(outlines[folds != fold], labels[folds != fold])
            held_out.append(self.distance(outlines[folds == fold]))
        self.means, self.whiteners = _shapes(outlines, labels)
        # Noise is refused only where it can't be mistaken for the faintest training clips.
        flatness = torch.maximum(noise[:, 0].quantile(0.01), outlines[:, 0].quantile(COVERAGE))
        distance = (MARGIN * torch.cat(held_out).quantile(COVERAGE)).clamp_min(LEAST_LIMIT)
        self.limits = torch.stack([flatness, distance])
        return self

    def admit(self, outlines: Tensor, labels: Tensor, afresh: bool = False) -> Self:
        """Make further training clips known, beside the earlier ones or, `afresh`, in their place."""
        if afresh:
            self.means, self.whiteners = _shapes(outlines, labels)
        for label in labels.unique():
            rows = labels == label
            if self.distance(outlines[rows]).quantile(COVERAGE) > self.limits[1]:
                mean, own = _shapes(outlines[rows], labels[rows])
                self.means, self.whiteners = torch.cat([self.means, mean]), torch.cat([self.whiteners, own])
            reach = torch.stack([outlines[rows, 0], self.distance(outlines[rows])]).quantile(COVERAGE, 1)
            self.limits = torch.maximum(self.limits, reach)
        return self

    def forward(self, outlines: Tensor) -> Tensor:
        self.require(self.limits)
        return (outlines[:, 0] > self.limits[0]) | (self.distance(outlines) > self.limits[1])
