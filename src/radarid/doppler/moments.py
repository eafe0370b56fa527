"""Class counts, means and scatter matrices that add up across batches and processes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class Moments:
    """Sufficient statistics of labelled features, in float64.

    Scatter is kept about the class means, so that a large common offset costs no precision.
    The classes may be repeated at several levels, such as strengths. A label is then level × classes + class.
    """

    counts: Tensor  # (classes,)
    means: Tensor  # (classes, D)
    scatter: Tensor  # (classes, D, D), or (levels, D, D) if it is pooled over the classes

    @classmethod
    def zeros(
        cls, classes: int, size: int, pooled: bool, device: torch.device | str = "cpu", levels: int = 1
    ) -> "Moments":
        rows = levels * classes
        shapes = [(rows,), (rows, size), (levels if pooled else rows, size, size)]
        return cls(*(torch.zeros(shape, dtype=torch.float64, device=device) for shape in shapes))

    @classmethod
    def of(
        cls, features: Tensor, labels: Tensor, classes: int, pooled: bool, weights: Sequence[float] | None = None
    ) -> "Moments":
        """The moments of `features` (N, D) with `labels` (N,)."""
        return cls.zeros(classes, features.shape[1], pooled, features.device).update(features, labels, weights)

    @classmethod
    def stacked(cls, levels: Sequence["Moments"]) -> "Moments":
        """One level after another."""
        return cls(*map(torch.cat, zip(*(vars(level).values() for level in levels), strict=True)))

    def levels(self) -> list["Moments"]:
        """Undo `stacked`, with a level for each scatter matrix."""
        parts = (tensor.chunk(len(self.scatter)) for tensor in vars(self).values())
        return [Moments(*level) for level in zip(*parts, strict=True)]

    def cpu(self) -> "Moments":
        return Moments(*(tensor.cpu() for tensor in vars(self).values()))

    def update(self, features: Tensor, labels: Tensor, weights: Sequence[float] | None = None) -> "Moments":
        """Take in `features` (N, D) with `labels` (N,), in place. A row counts as many as its class's weight."""
        for label in labels.unique().tolist():
            rows, weight = features[labels == label], weights[label % len(weights)] if weights else 1.0
            mean = rows.mean(0)
            rows -= mean
            self._scatter_of(label).add_(rows.T @ rows, alpha=weight)
            self._join(label, weight * len(rows), mean.double())
        return self

    def add(self, other: "Moments") -> "Moments":
        """Take in all that `other` has seen, in place."""
        self.scatter += other.scatter.to(self.scatter)
        for label, count in enumerate(other.counts.tolist()):
            if count:
                self._join(label, count, other.means[label].to(self.means))
        return self

    def select(self, columns: Tensor) -> "Moments":
        """The moments of the features at `columns` alone."""
        return Moments(self.counts, self.means[:, columns], self.scatter[:, columns][..., columns])

    def _scatter_of(self, label: int) -> Tensor:
        return self.scatter[label * len(self.scatter) // len(self.counts)]

    def _join(self, label: int, count: float, mean: Tensor) -> None:
        gap, share = mean - self.means[label], count / (self.counts[label] + count)
        self._scatter_of(label).addr_(gap * (self.counts[label] * share), gap)
        self.means[label] += gap * share
        self.counts[label] += count


def between_class_rows(counts: Tensor, means: Tensor) -> Tensor:
    """B (classes, D) with Bᵀ·B = Σb, the covariance of the class means weighted by their shares."""
    shares = counts.to(means) / counts.sum()
    return shares.sqrt().unsqueeze(1) * (means - shares @ means)
