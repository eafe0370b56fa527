"""Where the clips of a signal lie in true time and, if it comes from pulses, in range."""

from dataclasses import dataclass

import numpy as np

from radarid.signal.clips import Clipper
from radarid.signal.course import Course


@dataclass(frozen=True)
class Timeline:
    """For the clips that `clipper` cuts from pulse `first` of a `course`. Each span runs from a clip up to another."""

    clipper: Clipper
    course: Course | None = None
    first: int = 0

    def _pulses(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        clipper = self.clipper
        return self.first + clipper.starts(starts), self.first + clipper.starts(stops - 1) + float(clipper.span)

    def times_s(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """When each span starts and ends."""
        if not self.course:
            samples, rate = self.clipper.clip_samples, self.clipper.rate
            return starts * samples / rate, stops * samples / rate
        first, stop = self._pulses(starts, stops)
        return self.course.clock.starts_s(first), self.course.clock.ends_s(stop)

    def ranges(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The range in the middle of each span, in metres and in cells. What is not known is NaN."""
        if not self.course:
            return (np.full(len(starts), np.nan),) * 2
        cells = self.course.cells_at(np.add(*self._pulses(starts, stops)) / 2)
        return self.course.ranges_m(cells), cells
