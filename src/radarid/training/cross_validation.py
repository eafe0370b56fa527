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
from radarid.training.candidates import Trial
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

    With a `trial` of that sample, there is a row of `features` for each of its clips.
    """

    def __init__(self, features: Tensor, sample: Sample, trial: Trial | None = None) -> None:
        self.features = features
        self.sample = sample
        self.folds, self.judged = (trial.folds, trial.judged) if trial else (sample.folds, sample.judged())
        self.classes = len(sample.weights)
        nothing = partial(Moments.zeros, self.classes, features.shape[1], True)
        parts = [  # weighted, or the classes would share the covariance more evenly than in the final model
            nothing().update(features[: len(rows)][rows], sample.labels[rows], sample.weights)
            for rows in (sample.folds == fold for fold in range(FOLDS))
        ]
        self.whole = reduce(Moments.add, parts, nothing())
        self.others = [reduce(Moments.add, parts[:k] + parts[k + 1 :], nothing()) for k in range(FOLDS)]

    def scores(self, columns: Tensor, settings: Sequence[tuple[Tensor, float]], sizes: Sequence[int]) -> Tensor:
        """Held-out scores (settings × sizes, judged rows, classes) from the leading `sizes` of features at `columns`.

        Each setting is a nuisance (rank, D) and a shrinkage.
        """
        folds = self.folds[self.judged]
        scores = self.features.new_empty(len(settings), len(sizes), len(folds), self.classes)

        def score(fold: int) -> None:
            moments, rows = self.others[fold].select(columns), (folds == fold).nonzero()[:, 0]
            features = self.features[self.judged[rows]].index_select(1, columns)
            for own, (nuisance, shrinkage) in zip(scores, settings, strict=True):
                weights = scores.new_zeros(len(columns), len(sizes), self.classes)
                pairs = discriminants(moments, nuisance[:, columns], shrinkage, sizes)
                for index, (part, _) in enumerate(pairs):
                    weights[: len(part), index] = part
                offsets = torch.cat([offsets for _, offsets in pairs]).float()
                found = torch.addmm(offsets, features, weights.flatten(1))
                own[:, rows] = found.unflatten(1, (-1, self.classes)).movedim(0, 1)

        on_all_cores(score, folds.unique().tolist())
        return scores.flatten(0, 1)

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
        labels = self.sample.labels[self.judged[self.judged < len(self.sample.labels)]]
        fits = on_all_cores(lambda own: fit_softmax(own[: len(labels)], labels, self.sample.ridge), scores)
        best = min(range(len(fits)), key=lambda index: fits[index][2])
        scale, bias, loss = fits[best]
        return Tuned(loss, shrinkages[best // len(sizes)], sizes[best % len(sizes)], scale, bias)
