"""Class names, and what the decisions of both recognisers have in common."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from torch import Tensor

from radarid.constants import UNKNOWN
from radarid.errors import InputError


def check_classes(classes: Sequence[str], source: object, has_background: bool = False) -> None:
    """Refuse class names that a model can't be fitted on."""
    if len(classes) + has_background < 2:
        raise InputError(f"{source}: only one class, {', '.join(classes)}. Telling classes apart takes at least two")
    if UNKNOWN in classes:
        raise InputError(f"{source}: {UNKNOWN!r} is the label for no class. Give that class another name")


def positive_class(classes: Sequence[str], wanted: str | None) -> str:
    """The class to detect: the one asked for, or the one named drone or UAV, or the last."""
    if wanted is None:
        return next((name for name in classes if name.lower() in ("drone", "drones", "uav", "uavs")), classes[-1])
    if not (alike := [name for name in classes if name.casefold() == wanted.casefold()]):
        raise InputError(f"data.positive={wanted} is none of the classes: {', '.join(classes)}")
    return wanted if wanted in alike else alike[0]


class Decided(Iterable[Tensor]):
    """What a model made of some clips or frames: a named tuple of tensors that also knows the classes."""

    classes: Sequence[str]

    if TYPE_CHECKING:

        @classmethod
        def of(cls, parts: Sequence[Tensor], classes: Sequence[str]) -> Self:
            """Undo `parts`."""

        @property
        def parts(self) -> tuple[Tensor, ...]:
            """Its tensors, and then those of its attributes."""

        @property
        def scores(self) -> Tensor:
            """(..., classes), on a log scale. They are NaN where there is no signal."""

        @property
        def labels(self) -> Tensor:
            """(...,): an index into the classes, or −1 for unknown."""

        @property
        def likelihoods(self) -> Tensor:
            """(..., classes), from 0 to 1: what evidence over time is summed from."""

    def among(self, classes: Sequence[str]) -> Self:
        """These decisions, with the `classes` that their labels index."""
        self.classes = classes
        return self

    @property
    def names(self) -> np.ndarray:
        """The class name (...,) of each label, or "unknown". A lone decision gives a string."""
        return np.array([*self.classes, UNKNOWN], object)[self.labels.numpy(force=True)]

    def split(self, counts: list[int]) -> list[Self]:
        """Runs of `counts` decisions, on the CPU."""
        runs = zip(*(part.cpu().split(counts) for part in self.parts), strict=True)
        return [self.of(parts, self.classes) for parts in runs]
