"""Class counts, means and scatter matrices that add up across batches and processes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor
from torch.nn.functional import pad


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

    @classmethod
    def from_stored(cls, stored: Mapping[str, Tensor], prefix: str = "") -> "Moments":
        """Undo `to_stored`."""
        return cls(*(stored[prefix + part.name] for part in fields(cls)))

    def to_stored(self, prefix: str = "") -> dict[str, Tensor]:
        """The tensors on the CPU, under names that start with `prefix`."""
        return {prefix + name: tensor.cpu() for name, tensor in vars(self).items()}

    def resized(self, classes: int, wanted: int, pooled: bool) -> "Moments":
        """With `wanted` classes at each level, in place of `classes`. Empty ones are added, or the last are dropped.

        A dropped class can't be taken out of a `pooled` scatter, so the covariance stays as it was.
        """

        def rows(tensor: Tensor) -> Tensor:
            return pad(tensor.unflatten(0, (-1, classes)), (0, 0) * (tensor.ndim - 1) + (0, wanted - classes))

        counts = rows(self.counts)
        kept = counts.sum(1) / self.counts.view(-1, classes).sum(1).clamp_min(1)
        scatter = self.scatter * kept[:, None, None] if pooled else rows(self.scatter).flatten(0, 1)
        return Moments(counts.flatten(), rows(self.means).flatten(0, 1), scatter)

    def levels(self) -> list["Moments"]:
        """Undo `stacked`, with a level for each scatter matrix."""
        parts = (tensor.chunk(len(self.scatter)) for tensor in vars(self).values())
        return [Moments(*level) for level in zip(*parts, strict=True)]

    def cpu(self) -> "Moments":
        return Moments(*(tensor.cpu() for tensor in vars(self).values()))

    def update(self, features: Tensor, labels: Tensor, weights: Sequence[float] | None = None) -> "Moments":
        """Take in `features` (N, D) with `labels` (N,), in place. A row counts as many as its class's weight."""
        present, places, counts = labels.unique(return_inverse=True, return_counts=True)

        def means_of(rows: Tensor) -> Tensor:
            return rows.new_zeros(len(present), rows.shape[1]).index_add_(0, places, rows) / counts.unsqueeze(1)

        means = means_of(features)
        rows = features - means[places]
        means = means.double() + means_of(rows)  # which takes back the rounding of the first sums
        if weights:
            own = self.counts.new_tensor(weights)[present % len(weights)]
            rows *= own.sqrt().to(rows)[places, None]
            counts = counts * own
        self._add_scatter(rows, labels)
        return self._join(present, counts.to(self.counts), means)

    def add(self, other: "Moments") -> "Moments":
        """Take in all that `other` has seen, in place."""
        self.scatter += other.scatter.to(self.scatter)
        present = other.counts.nonzero()[:, 0]
        counts, means = other.counts[present].to(self.counts), other.means[present].to(self.means)
        return self._join(present.to(counts.device), counts, means)

    def select(self, columns: Tensor) -> "Moments":
        """The moments of the features at `columns` alone."""
        return Moments(self.counts, self.means[:, columns], self.scatter[:, columns][..., columns])

    def _add_scatter(self, rows: Tensor, labels: Tensor) -> None:
        """Add rowsᵀ·rows, each row to the matrix of its label."""
        owners = labels * len(self.scatter) // len(self.counts)
        matrices = owners.unique().tolist()
        for matrix in matrices:
            own = rows if len(matrices) == 1 else rows[owners == matrix]
            self.scatter[matrix] += own.T @ own

    def _join(self, labels: Tensor, counts: Tensor, means: Tensor) -> "Moments":
        """Take in the `counts` and `means` of distinct `labels`. How far each mean moves adds to the scatter."""
        before = self.counts[labels]
        gaps, shares = means - self.means[labels], counts / (before + counts)
        self._add_scatter((gaps * (before * shares).sqrt().unsqueeze(1))[before > 0], labels[before > 0])
        self.means[labels] += gaps * shares.unsqueeze(1)
        self.counts[labels] += counts
        return self


def between_class_rows(counts: Tensor, means: Tensor) -> Tensor:
    """B (classes, D) with Bᵀ·B = Σb, the covariance of the class means weighted by their shares."""
    shares = counts.to(means) / counts.sum()
    return shares.sqrt().unsqueeze(1) * (means - shares @ means)
