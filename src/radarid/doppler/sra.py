"""Subspace reliability analysis (Ren & Jiang 2017, eqs. 19 to 25)."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from radarid.backend.fitted import Fitted
from radarid.backend.linalg import leading_directions, leading_eigenvectors, whitener
from radarid.backend.tensors import TensorLike, as_float, as_tensor, full_precision
from radarid.doppler.moments import Moments, between_class_rows
from radarid.doppler.transform import ComplexLogSpectrum
from radarid.errors import InputError


def reliable_directions(covariance: Tensor, between: Tensor, size: int) -> Tensor:
    """Φ (D, size): the leading eigenvectors of Σ_c + Σb (eqs. 19, 20, 22 and 23), where Σb = betweenᵀ·between."""
    return leading_eigenvectors(torch.addmm(covariance, between.T, between), size)


def whitened(directions: Tensor, covariance_within: Tensor) -> Tensor:
    """Φ·W (D, size), so that the distance zᵀ·(Φᵀ·Σ_c·Φ)⁻¹·z of eqs. 21 and 24 is a plain sum of squares."""
    return directions @ whitener(covariance_within).to(directions)


def log_ratio_scores(distances: Tensor) -> Tensor:
    """Scores −log g. The difference of two is the logarithm of the ratio in eq. 25."""
    return -distances.clamp_min(torch.finfo(distances.dtype).tiny).log()


class SRA(Fitted):
    """A Mahalanobis distance for each class, in the `dims[c]` leading eigenvectors of Σ_c + Σb.

    All classes' subspaces stand side by side in one matrix, so scoring them is a single product.
    """

    projection: Tensor  # (D, sum(dims)), whitened
    centres: Tensor  # (sum(dims),): each class's mean in its own coordinates
    membership: Tensor  # (sum(dims), classes): whose each coordinate is

    def __init__(self, dims: Sequence[int] = (10, 100)) -> None:
        super().__init__("projection", "centres", "membership")
        self.dims = tuple(int(count) for count in dims)
        if len(self.dims) < 2 or min(self.dims) < 1:
            raise InputError(f"dims needs a positive size for each of two or more classes; got {self.dims}")

    @torch.no_grad()
    def fit(self, features: TensorLike, labels: TensorLike) -> Self:
        """Fit on `features` (N, D) and `labels` (N,) from 0 up. No large covariance is formed."""
        features = as_float(features)
        labels = as_tensor(labels).to(features.device)
        if features.ndim != 2 or labels.shape != features.shape[:1]:
            shapes = f"{tuple(features.shape)} and {tuple(labels.shape)}"
            raise InputError(f"expected features (N, D) and labels (N,); got {shapes}")
        members = torch.stack([labels == label for label in range(len(self.dims))])
        if not members.any(0).all():
            raise InputError(f"labels must run from 0 to {len(self.dims) - 1}, one for each of dims")
        counts = members.sum(1)
        with full_precision(features):
            means = members.to(features) @ features / counts.unsqueeze(1)
            self._check(counts, means)
            between, bases = between_class_rows(counts, means), []
            for member, mean, count, size in zip(members, means, counts.tolist(), self.dims, strict=True):
                rows = features.new_empty(count + len(between), len(mean))  # rowsᵀ·rows = count·(Σ_c + Σb)
                torch.index_select(features, 0, member.nonzero().flatten(), out=rows[:count]).sub_(mean)
                rows[count:] = between * count**0.5
                basis = leading_directions(rows, size)
                inside = (rows[:count] @ basis).double()
                bases.append(whitened(basis, inside.T @ inside / count))
            return self._keep(bases, means)

    def solve(self, moments: Moments) -> Self:
        """Fit on statistics that were gathered class by class."""
        self._check(moments.counts, moments.means)
        between, bases = between_class_rows(moments.counts, moments.means), []
        for scatter, count, size in zip(moments.scatter, moments.counts.tolist(), self.dims, strict=True):
            basis = reliable_directions(scatter, between * count**0.5, size)  # both are `count` times too large
            bases.append(whitened(basis, basis.T @ scatter @ basis / count))
        return self._keep(bases, moments.means)

    def _check(self, counts: Tensor, means: Tensor) -> None:
        for label, (count, size) in enumerate(zip(counts.tolist(), self.dims, strict=True)):
            if size > min(count - 1, means.shape[1]):
                raise InputError(
                    f"class {label} has {count:.0f} samples of {means.shape[1]} features, too few for {size} dimensions"
                )
        if not means.isfinite().all():
            raise InputError("the features hold NaN or infinity")

    def _keep(self, bases: list[Tensor], means: Tensor) -> Self:
        self.projection = torch.cat(bases, 1)
        self.centres = torch.cat([mean @ basis for mean, basis in zip(means, bases, strict=True)])
        self.membership = torch.block_diag(*(means.new_ones(size, 1) for size in self.dims))
        return self

    def coordinates(self, queries: TensorLike, transform: ComplexLogSpectrum | None = None) -> Tensor:
        """Whitened offsets (..., sum(dims)) from each class. Its first m are those of a fit with m dims."""
        self.require(self.projection)
        if transform is not None:
            projected = transform.project(queries, self.projection)
            return projected - self.centres.to(projected)
        queries = as_float(queries, self.projection.device)
        if queries.shape[-1] != len(self.projection):
            raise InputError(f"fitted on {len(self.projection)} features, but given {queries.shape[-1]}")
        with full_precision(queries):
            return queries @ self.projection.to(queries) - self.centres.to(queries)

    def distances(self, queries: TensorLike, transform: ComplexLogSpectrum | None = None) -> Tensor:
        """Squared Mahalanobis distances g (..., classes) of `queries` (..., D), or of clips and their `transform`."""
        squares = self.coordinates(queries, transform).square()
        with full_precision(squares):
            return squares @ self.membership.to(squares)

    def mean_distances(self, moments: Moments) -> Tensor:
        """The mean of g (classes, classes) over the features of each class of `moments`, which has the row."""
        projection = self.projection.to(moments.means)
        spreads = torch.stack([(scatter @ projection * projection).sum(0) for scatter in moments.scatter])
        squares = self.coordinates(moments.means).square() + spreads / moments.counts.unsqueeze(1)
        return squares @ self.membership.to(squares)

    def forward(self, queries: TensorLike, transform: ComplexLogSpectrum | None = None) -> Tensor:
        """Scores −log g (..., classes)."""
        return log_ratio_scores(self.distances(queries, transform))
