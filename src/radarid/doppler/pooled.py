"""Mahalanobis scores under one covariance for all classes (Ren & Jiang 2017, eq. 15), with shrinkage."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from radarid.backend.fitted import Fitted
from radarid.backend.linalg import eigh_descending
from radarid.constants import FLOOR
from radarid.doppler.moments import Moments

SPREAD_FLOOR = 1e-3  # features are logarithms of order 1, so less spread than this is rounding
LEAST_SHRINKAGE = 1e-4  # features depend on each other, and float32 scatter of them falls short of definite
GATE_SHRINKAGE = 0.03
SATURATION = 3.0  # standard deviations at which a component levels off, so that outliers stay bounded


def pooled_covariance(moments: Moments) -> Tensor:
    """Σw (D, D), the within-class covariance of eq. 14."""
    return moments.scatter.sum(0) / moments.counts.sum()


def discriminants(
    moments: Moments, nuisance: Tensor, shrinkage: float, sizes: Sequence[int]
) -> list[tuple[Tensor, Tensor]]:
    """Weights (size, classes) and offsets (classes,) of g in eq. 15, less its part that all classes share.

    There is one pair for each of `sizes`, which uses that many leading features. All come from one Cholesky
    factor. `shrinkage` is added to the diagonal of the features' correlation matrix. The rows of `nuisance`
    (rank, D) are ways in which features may vary, although they did not in training.
    """
    covariance = pooled_covariance(moments)
    covariance.diagonal().mul_(1 + max(shrinkage, LEAST_SHRINKAGE)).add_(SPREAD_FLOOR**2 * max(shrinkage, 1e-3))
    covariance.addmm_(nuisance.T.to(covariance), nuisance.to(covariance))
    factor, centre = torch.linalg.cholesky(covariance), moments.means.mean(0)
    whitened = torch.linalg.solve_triangular(factor, (moments.means - centre).T, upper=False)
    pairs = []
    for size in sizes:
        weights = torch.linalg.solve_triangular(factor[:size, :size].T, whitened[:size], upper=True)
        pairs.append((weights, -centre[:size] @ weights - whitened[:size].square().sum(0) / 2))
    return pairs


def _separation(means: Tensor, weights: Tensor) -> Tensor:
    """How far apart (1,) `weights` (D, classes) put the scores of classes with these `means` (classes, D)."""
    return ((means - means.mean(0)).T * weights).sum().view(1).clamp_min(FLOOR)


def _held_apart(moments: Moments, weights: Tensor, first_separation: Tensor, known: int) -> tuple[float, Tensor]:
    """A gain for `weights`, and the separation (1,) of the classes' scores that it restores.

    More or noisier clips widen the covariance, which shrinks every score. The gain undoes that.
    `first_separation` is that of the `known` leading classes. Any others are new, and get the same gain.
    """
    wanted = separation = _separation(moments.means, weights)
    if first_separation.numel():
        wanted = first_separation.to(separation) * separation / _separation(moments.means[:known], weights[:, :known])
    variance = (pooled_covariance(moments) @ weights * weights).sum().clamp_min(FLOOR)
    gaussian = float(separation / variance)  # any more would claim odds that these classes don't give
    return min(float(wanted / separation), max(1.0, gaussian)), wanted


class PooledMahalanobis(Fitted):
    """Features (..., D) to Gaussian log-likelihoods (..., classes), up to a term common to the classes.

    They are a weighted sum over members, each with its own features, shrinkage and regard for the nuisance.
    Each member serves one of some `levels` of strength. One more discriminant, the gate, guesses the level.
    Later solves keep the classes' scores as far apart as the first one put them, so that a calibration holds.
    """

    seen: Tensor
    member_weights: Tensor
    nuisance: Tensor
    biases: Tensor
    centre: Tensor
    weights: Tensor  # (D, 2 × levels × classes): each level's own, and then the gate's
    offsets: Tensor
    separation: Tensor  # (levels,)

    def __init__(self, shrinkages: Sequence[float], ignores_nuisance: Sequence[bool], levels: Sequence[int]) -> None:
        super().__init__("seen", "member_weights", "nuisance", "biases", "centre", "weights", "offsets", "separation")
        self.members = list(zip(shrinkages, ignores_nuisance, levels, strict=True))
        self.levels = max(levels) + 1

    def set_members(self, seen: Tensor, member_weights: Tensor, nuisance: Tensor, biases: Tensor) -> Self:
        """Take a mask (members, D) of what each member sees, and their weights (members,).

        `nuisance` is (rank, D), and `biases` (levels, classes) are added to the scores.
        """
        self.seen, self.member_weights, self.nuisance, self.biases = seen, member_weights, nuisance, biases
        return self

    def _summed_members(self, level: int, moments: Moments) -> tuple[Tensor, Tensor]:
        """The weights (D, classes) and offsets (classes,) of one `level`, from its own `moments`."""
        weights, offsets = moments.means.new_zeros(moments.means.T.shape), torch.zeros_like(moments.counts)
        for member, seen, share in zip(self.members, self.seen, self.member_weights.tolist(), strict=True):
            shrinkage, ignores, own_level = member
            if own_level == level:
                columns = seen.nonzero()[:, 0]
                nuisance = self.nuisance[: None if ignores else 0, columns]
                [own] = discriminants(moments.select(columns), nuisance, shrinkage, [len(columns)])
                weights[columns] += share * own[0]
                offsets += share * own[1]
        return weights, offsets

    def solve(self, moments: Moments, for_gate: Moments | None = None) -> Self:
        """Fit on statistics that are pooled within each level. The gate may have its own."""
        pairs, separations, known = [], [], len(self.offsets) // (2 * self.levels)
        for level, own in enumerate(moments.levels()):
            weights, offsets = self._summed_members(level, own)
            gain, separation = _held_apart(own, weights, self.separation[level : level + 1], known)
            pairs.append((gain * weights, gain * offsets + self.biases[level].to(offsets)))
            separations.append(separation)
        pairs += discriminants(for_gate or moments, self.nuisance, GATE_SHRINKAGE, [moments.means.shape[1]])
        self.separation = torch.cat(separations)
        self.centre = moments.means.mean(0)  # scoring about it keeps float32 sums small
        self.weights = torch.cat([weights for weights, _ in pairs], 1)
        self.offsets = torch.cat([offsets for _, offsets in pairs]) + self.centre @ self.weights
        return self

    def forward(self, features: Tensor) -> Tensor:
        self.require(self.weights)
        both = (features - self.centre.to(features)) @ self.weights.to(features) + self.offsets.to(features)
        scores, gate = both.unflatten(-1, (2, -1)).unbind(-2)
        shares = gate.softmax(-1).unflatten(-1, (self.levels, -1)).sum(-1, keepdim=True)
        return (shares * scores.unflatten(-1, (self.levels, -1))).sum(-2)


def product_count(components: int) -> int:
    """How many products of two can be formed from `components`."""
    return components * (components + 1) // 2


class Products(Fitted):
    """Append the pairwise products of the leading principal components: (N, D) to (N, D + products).

    A pooled covariance gives flat boundaries. The products bend them where the data vary most, at the cost
    of far fewer statistics than a covariance for each class. Those of fewer components come first.
    """

    centre: Tensor
    axes: Tensor
    pairs: Tensor

    def __init__(self, components: int) -> None:
        super().__init__("centre", "axes", "pairs")
        self.components = components

    def fit(self, features: Tensor, columns: Tensor | slice = slice(None)) -> Self:
        """Find the components of standardised `features` (N, D), from those at `columns` alone."""
        self.centre = features.mean(0)
        centred = (features - self.centre)[:, columns]
        covariance = (centred.T @ centred).double() / len(features)
        scale = covariance.diagonal().sqrt().clamp_min(SPREAD_FLOOR).reciprocal().unsqueeze(1)
        variances, axes = eigh_descending(scale * covariance * scale.T)
        axes = scale * axes * variances.clamp_min(SPREAD_FLOOR).rsqrt() / SATURATION
        self.axes = features.new_zeros(features.shape[1], len(axes))
        self.axes[columns] = axes.to(features)
        return self.adopt(self)

    def adopt(self, other: "Products", columns: Tensor | slice = slice(None)) -> Self:
        """Take the leading components of `other`, for features that are its own at `columns`."""
        self.centre, self.axes = other.centre[columns], other.axes[columns, : self.components].clone()
        self.pairs = torch.tril_indices(self.components, self.components, device=self.axes.device)
        return self

    def forward(self, features: Tensor) -> Tensor:
        if not self.components:
            return features
        self.require(self.axes)
        components = (self.axes.to(features).T @ (features - self.centre.to(features)).T).tanh()
        first, second = (components.index_select(0, index) for index in self.pairs)
        return torch.cat([features, (first * second).T], 1)
