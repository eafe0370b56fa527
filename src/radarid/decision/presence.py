"""Is a target there at all? It must beat each kind of background in a discriminant of its own.

One discriminant against all kinds at once lets through whatever lies between them. A margin is how far a point lies
beyond the boundary, in standard deviations of the rival.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from radarid.backend.fitted import Fitted
from radarid.decision.evidence import SURE

SHRINKAGE = 0.1  # added to the diagonal of the correlation matrix
LEAST_VARIANCE = 1e-5
OWN_SPREADS = 3.0  # a class as it was recorded keeps this many of its own standard deviations, if the rival allows
LEAST_OWN_SPREADS = 1.3  # a class that would keep fewer looks like the rival, and can't be asked to beat it


class Gaussians(NamedTuple):
    """Some means (count, D) that share a covariance (D, D)."""

    means: Tensor
    covariance: Tensor


class Claim(NamedTuple):
    """One way in which each class may appear, and what it then has to beat."""

    own: Gaussians  # a mean for each class
    rivals: Sequence[Gaussians]  # each has one mean, or one for each class
    rival_spreads: float  # the boundary lies this many standard deviations from a rival, at least
    examples: Tensor  # (classes,): how many independent ones each mean comes from. With none, a class has no claim
    is_recorded: bool = False  # whether these are the user's own examples, which must be accepted


def _margin(claim: Claim, rival: Gaussians) -> tuple[Tensor, Tensor]:
    """Weights (D, classes) and offsets (classes,) of the margin over one `rival`."""
    shared = (claim.own.covariance + rival.covariance) / 2
    shared.diagonal().mul_(1 + SHRINKAGE).add_(LEAST_VARIANCE)
    gaps = (claim.own.means - rival.means).T
    precision = torch.cholesky_inverse(torch.linalg.cholesky(shared))
    weights = precision @ gaps
    # The error of a mean lies along the weights too, but a new example won't share it.
    luck = (precision * claim.own.covariance).sum() / claim.examples.clamp_min(1)
    reach = ((gaps * weights).sum(0) - luck).clamp_min(0)

    def spread(covariance: Tensor) -> Tensor:
        return ((covariance @ weights + LEAST_VARIANCE * weights) * weights).sum(0).sqrt().clamp_min(1e-30)

    unit = spread(rival.covariance)
    weights, distance = weights / unit, reach / unit
    own_spread = spread(claim.own.covariance)
    boundary = distance / (1 + own_spread)  # equally many standard deviations from both
    if claim.is_recorded:
        lenient = distance - OWN_SPREADS * own_spread
        is_alike = distance - LEAST_OWN_SPREADS * own_spread < claim.rival_spreads
        boundary = torch.where(is_alike, lenient, boundary.minimum(lenient).clamp_min(claim.rival_spreads))
    else:
        boundary = boundary.clamp_min(claim.rival_spreads)
    offsets = -(rival.means.T * weights).sum(0) - boundary
    return weights * (claim.examples > 0), offsets.where(claim.examples > 0, -SURE)


class Presence(Fitted):
    """Features (batch, D) to a margin (batch, classes), which is positive where some claim beats all its rivals."""

    centre: Tensor
    weights: Tensor  # (D, claims, rivals, classes)
    offsets: Tensor

    def __init__(self) -> None:
        super().__init__("centre", "weights", "offsets")

    def solve(self, claims: Sequence[Claim]) -> Self:
        """Fit on `claims` that have as many rivals as each other."""
        weights, offsets = zip(*(_margin(claim, rival) for claim in claims for rival in claim.rivals), strict=True)
        self.centre = claims[0].own.means.mean(0)  # scoring about it keeps float32 sums small
        self.weights = torch.stack(weights, 1).unflatten(1, (len(claims), -1))
        self.offsets = torch.stack(offsets).flatten() + self.centre @ self.weights.flatten(1)
        return self

    def forward(self, features: Tensor) -> Tensor:
        self.require(self.weights)
        weights = self.weights.to(features)
        margins = (features - self.centre.to(features)) @ weights.flatten(1) + self.offsets.to(features)
        return margins.unflatten(1, weights.shape[1:]).amin(2).amax(1)
