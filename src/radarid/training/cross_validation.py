"""Held-out scores of discriminants with a pooled covariance."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import torch
from torch import Tensor

from radarid.backend.chunks import on_all_cores
from radarid.decision.calibration import fit_softmax
from radarid.doppler.moments import Moments
from radarid.doppler.pooled import discriminants
from radarid.training.sample import Sample
from radarid.training.splits import FOLDS

SHRINKAGES = (0.003, 0.03, 0.3, 1.0, 3.0)


class Tuned(NamedTuple):
    """The settings of one discriminant, its calibration, and its held-out loss."""

    loss: float
    shrinkage: float
    size: int
    scale: Tensor
    bias: Tensor


class CrossValidation:
    """The statistics of a `sample`'s `features` (N, D) without each of its folds.

    Further rows of `features` are scored but never fitted on. `folds` then gives the fold of every row.
    """

    def __init__(self, features: Tensor, sample: Sample, folds: Tensor | None = None) -> None:
        self.features = features
        self.sample = sample
        self.folds = sample.folds if folds is None else folds
        self.classes = len(sample.weights)
        nothing = partial(Moments.zeros, self.classes, features.shape[1], True)
        parts = [  # weighted, or the classes would share the covariance more evenly than in the final model
            nothing().update(features[: len(rows)][rows], sample.labels[rows], sample.weights)
            for rows in (sample.folds == fold for fold in range(FOLDS))
        ]
        self.whole = reduce(Moments.add, parts, nothing())
        self.others = [reduce(Moments.add, parts[:k] + parts[k + 1 :], nothing()) for k in range(FOLDS)]

    def scores(self, columns: Tensor, settings: Sequence[tuple[Tensor, float]], sizes: Sequence[int]) -> Tensor:
        """Held-out scores (settings × sizes, N, classes) from the leading `sizes` of the features at `columns`.

        Each setting is a nuisance (rank, D) and a shrinkage.
        """
        scores = self.features.new_empty(len(self.features), len(settings) * len(sizes) * self.classes)

        def score(fold: int) -> None:
            moments, rows = self.others[fold].select(columns), self.folds == fold
            pairs = [
                pair
                for nuisance, shrinkage in settings
                for pair in discriminants(moments, nuisance[:, columns], shrinkage, sizes)
            ]
            weights = scores.new_zeros(self.features.shape[1], len(pairs), self.classes)
            for index, (part, _) in enumerate(pairs):
                weights[columns[: len(part)], index] = part.float()
            scores[rows] = self.features[rows] @ weights.flatten(1) + torch.cat([b for _, b in pairs]).float()

        on_all_cores(score, self.folds.unique().tolist())
        return scores.unflatten(1, (-1, self.classes)).movedim(0, 1)

    def tuned(
        self,
        columns: Tensor | None = None,
        shrinkages: Sequence[float] = SHRINKAGES,
        sizes: Sequence[int] = (),
        nuisance: Tensor | None = None,
    ) -> Tuned:
        """The best of `shrinkages` and `sizes`. By default all features are used."""
        columns = torch.arange(self.features.shape[1]) if columns is None else columns
        nuisance, sizes = self.features[:0] if nuisance is None else nuisance, sizes or [len(columns)]
        scores = self.scores(columns, [(nuisance, shrinkage) for shrinkage in shrinkages], sizes)
        labels = self.sample.labels
        fits = on_all_cores(lambda own: fit_softmax(own[: len(labels)], labels, self.sample.ridge), scores)
        best = min(range(len(fits)), key=lambda index: fits[index][2])
        scale, bias, loss = fits[best]
        return Tuned(loss, shrinkages[best // len(sizes)], sizes[best % len(sizes)], scale, bias)
