"""Tell clips that resemble no class: bare noise, and spectra of a shape that training never showed.

The classifier's own distances serve badly here. They grow with every small change between sessions, and
white noise often lies close to a class. A spectrum in a few bands has neither fault.
Each of these `spectra` starts with its log flatness, and goes on with the log power of each band.
"""

from typing import Self

import torch
from torch import Tensor

from radarid.backend.fitted import Fitted
from radarid.backend.linalg import whitener

LEAST_VARIANCE = 0.1  # of a band's log power: a change of 1.4 dB never counts
COVERAGE, MARGIN, LEAST_LIMIT = 0.998, 2.0, 100.0


def _shapes(spectra: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (classes, 1, bands) and whitener (classes, bands, bands) of each class in `labels`."""
    classes = [spectra[labels == label, 1:].double() for label in labels.unique()]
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

    def fit(self, spectra: Tensor, labels: Tensor, folds: Tensor, noise: Tensor) -> Self:
        """Set limits that held-out training clips keep within. `noise` holds those of white noise."""
        held_out = []
        for fold in folds.unique():
            self.means, self.whiteners = _shapes(spectra[folds != fold], labels[folds != fold])
            held_out.append(self.distance(spectra[folds == fold]))
        self.means, self.whiteners = _shapes(spectra, labels)
        # Noise is refused only where it can't be mistaken for the faintest training clips.
        flatness = torch.maximum(noise[:, 0].quantile(0.01), spectra[:, 0].quantile(COVERAGE))
        distance = (MARGIN * torch.cat(held_out).quantile(COVERAGE)).clamp_min(LEAST_LIMIT)
        self.limits = torch.stack([flatness, distance])
        return self

    def admit_shapes(self, spectra: Tensor, labels: Tensor) -> Self:
        """Learn the shape of each class of `spectra` that is too far from those that are known."""
        for label in labels.unique():
            rows = labels == label
            if self.distance(spectra[rows]).quantile(COVERAGE) > self.limits[1]:
                mean, own = _shapes(spectra[rows], labels[rows])
                self.means, self.whiteners = torch.cat([self.means, mean]), torch.cat([self.whiteners, own])
        return self

    def admit(self, spectra: Tensor, labels: Tensor, afresh: bool = False) -> Self:
        """Make further training clips known, beside the earlier ones or, `afresh`, in their place."""
        if afresh:
            self.means, self.whiteners = _shapes(spectra, labels)
        self.admit_shapes(spectra, labels)
        for label in labels.unique():
            rows = labels == label
            reach = torch.stack([spectra[rows, 0], self.distance(spectra[rows])]).quantile(COVERAGE, 1)
            self.limits = torch.maximum(self.limits, reach)
        return self

    def causes(self, spectra: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each of `spectra` is too flat, and whether it is too far from every class."""
        self.require(self.limits)
        return spectra[:, 0] > self.limits[0], self.distance(spectra) > self.limits[1]

    def forward(self, spectra: Tensor) -> Tensor:
        is_flat, is_unlike = self.causes(spectra)
        return is_flat | is_unlike
