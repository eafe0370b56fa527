"""What both recognisers are given: the returns of one target."""

from collections.abc import Hashable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self, TypeVar

import numpy as np


@dataclass(frozen=True, eq=False)
class Track:
    """One target's signal or range profiles. It pickles, and a file may yield several."""

    source: str  # the file or array that it came from, for messages and tables
    _: KW_ONLY
    label: str = ""  # its class, where that is known
    group: str = ""  # tracks of one group are never split between training and testing

    @property
    def shape_key(self) -> Hashable:
        """What any copy of this track shares with it, and is known without reading it."""
        raise NotImplementedError

    @property
    def has_range(self) -> bool:
        """Whether it is one of perhaps several targets in its source, each at its own range."""
        return False

    def numbers(self) -> Iterator[np.ndarray]:
        """All its samples, in vectors of the same sizes as any copy's."""
        raise NotImplementedError

    def labelled(self, label: str, group: str | None = None) -> Self:
        """This track as one of the class `label`. By default it is a group of its own."""
        return replace(self, label=label, group=group or self.source)


TrackT = TypeVar("TrackT", bound=Track)
