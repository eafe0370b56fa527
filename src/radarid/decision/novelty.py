"""Tell clips that resemble no class: bare noise, and spectra of a shape that training never showed.

The classifier's own distances serve badly here. They grow with every small change between sessions, and
white noise often lies close to a class. A spectrum in a few bands has neither fault.
Each of these `spectra` starts with its log flatness, and goes on with the log power of each band.
"""

from typing import Self

import torch
from torch import Tensor

from radarid.backend.chunks import map_chunks
from radarid.backend.fitted import Fitted
from radarid.backend.linalg import whitener

LEAST_VARIANCE = 0.1  # of a band's log power: a change of 1.4 dB never counts
COVERAGE, MARGIN, LEAST_LIMIT = 0.998, 2.0, 100.0
OFFSETS_AT_ONCE = 1 << 18  # numbers, for each core


def _by_class(values: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
    """The rows of `values` of each class in `labels`, in order."""
    return values[labels.argsort(stable=True)].split(labels.unique(return_counts=True)[1].tolist())


def _shapes(spectra: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (classes, 1, bands) and whitener (classes, bands, bands) of each class in `labels`."""
    classes = _by_class(spectra[:, 1:].double(), labels)
    covariances = torch.stack([rows.T.cov(correction=0) for rows in classes])
    means = torch.stack([rows.mean(0, keepdim=True) for rows in classes])
    return means, whitener(covariances + LEAST_VARIANCE * torch.eye(covariances.shape[-1]))


class Novelty(Fitted):
    """Band spectra (batch, 1 + bands) to whether each resembles no class (batch,)."""

    means: Tensor  # (shapes, 1, bands): one for each class, and one more whenever it gets clips of another shape
    whiteners: Tensor  # (shapes, bands, bands)
    limits: Tensor  # the highest flatness, and the greatest squared distance from the nearest class

    def __init__(self) -> None:
        super().__init__("means", "whiteners", "limits")

    def distance(self, spectra: Tensor) -> Tensor:
        """The squared Mahalanobis distance (batch,) from the nearest class."""
        offsets = (spectra[:, 1:] - self.means.to(spectra)) @ self.whiteners.to(spectra)
        return offsets.square().sum(-1).amin(0)

    def _distances(self, spectra: Tensor) -> Tensor:
        """The `distance` of any number of `spectra`."""
        return map_chunks(self.distance, spectra, rows=1 + OFFSETS_AT_ONCE // self.means.numel())

    def fit(self, spectra: Tensor, labels: Tensor, folds: Tensor, noise: Tensor) -> Self:
        """Set limits that held-out training clips keep within. `noise` holds those of white noise."""
        held_out = []
        for fold in folds.unique():
            self.means, self.whiteners = _shapes(spectra[folds != fold], labels[folds != fold])
            held_out.append(self._distances(spectra[folds == fold]))
        self.means, self.whiteners = _shapes(spectra, labels)
        # Noise is refused only where it can't be mistaken for the faintest training clips.
        flatness = torch.maximum(noise[:, 0].quantile(0.01), spectra[:, 0].quantile(COVERAGE))
        distance = (MARGIN * torch.cat(held_out).quantile(COVERAGE)).clamp_min(LEAST_LIMIT)
        self.limits = torch.stack([flatness, distance])
        return self

    def admit_shapes(self, spectra: Tensor, labels: Tensor) -> Self:
        """Learn the shape of each class of `spectra` that is too far from those that are known."""

        def is_far(distances: Tensor) -> bool:
            return bool(distances.quantile(COVERAGE) > self.limits[1])

        for own, before in zip(_by_class(spectra, labels), _by_class(self._distances(spectra), labels), strict=True):
            if is_far(before) and is_far(self._distances(own)):  # a shape that was learnt meanwhile may cover it
                mean, whitening = _shapes(own, labels.new_zeros(len(own)))
                self.means, self.whiteners = torch.cat([self.means, mean]), torch.cat([self.whiteners, whitening])
        return self

    def admit(self, spectra: Tensor, labels: Tensor, afresh: bool = False) -> Self:
        """Make further training clips known, beside the earlier ones or, `afresh`, in their place."""
        if afresh:
            self.means, self.whiteners = _shapes(spectra, labels)
        self.admit_shapes(spectra, labels)
        for own in _by_class(torch.stack([spectra[:, 0], self._distances(spectra)], 1), labels):
            self.limits = torch.maximum(self.limits, own.quantile(COVERAGE, 0))
        return self

    def causes(self, spectra: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each of `spectra` is too flat, and whether it is too far from every class."""
        self.require(self.limits)
        return spectra[:, 0] > self.limits[0], self.distance(spectra) > self.limits[1]

    def forward(self, spectra: Tensor) -> Tensor:
        is_flat, is_unlike = self.causes(spectra)
        return is_flat | is_unlike
