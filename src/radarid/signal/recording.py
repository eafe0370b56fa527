"""A signal over time, wherever its samples are kept."""

from bisect import bisect
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from radarid.errors import InputError
from radarid.signal.course import Course
from radarid.signal.tracks import Track

BLOCK = 1 << 19  # samples
SampleReader = Callable[[int, int], np.ndarray]  # from a start and a stop to the samples between


@dataclass(frozen=True, eq=False)
class InMemory:
    """The samples of a recording that is an array."""

    samples: np.ndarray

    def __call__(self) -> SampleReader:
        return lambda start, stop: self.samples[start:stop]


@dataclass(frozen=True, eq=False)
class Recording(Track):
    """Real or complex samples at a known rate, read a block at a time."""

    sample_rate: float
    samples: int
    iq: bool
    open: Callable[[], SampleReader]
    origin: str = "array"  # where in the file the samples are
    states_rate: bool = False  # whether the rate is the file's own
    first: int = 0  # the sample of the file at which this recording starts
    course: Course | None = None  # if it was taken out of pulses. A sample of the file is then a pulse

    @classmethod
    def of(cls, source: str, samples: np.ndarray, sample_rate: float) -> Self:
        """A recording of `samples` (count,) that are in memory."""
        return cls(source, sample_rate, len(samples), np.iscomplexobj(samples), InMemory(samples))

    @property
    def seconds(self) -> float:
        """Its true length, with any gaps between frames."""
        if not self.course:
            return self.samples / self.sample_rate
        clock, edges = self.course.clock, np.array([self.first, self.first + self.samples])
        return float(clock.ends_s(edges)[1] - clock.starts_s(edges)[0])

    @property
    def has_range(self) -> bool:
        return self.course is not None

    @property
    def burst(self) -> int | None:
        """The number of samples in a frame, if long gaps lie between frames."""
        return self.course.clock.form.burst if self.course else None

    def sample_at(self, time_s: float) -> int:
        """The number of samples before `time_s` from the start of the file."""
        if not self.course:
            return round(time_s * self.sample_rate)
        clock = self.course.clock
        if time_s >= self.seconds:
            return self.samples + round((time_s - self.seconds) * self.sample_rate)
        return bisect(range(self.samples), time_s, key=lambda pulse: float(clock.starts_s(np.array(pulse + 0.5))))

    def between(self, start: int, stop: int) -> Self:
        """The stretch from sample `start` up to `stop`."""
        if not 0 <= start < stop <= self.samples:
            stretch = f"{start / self.sample_rate:g} s to {stop / self.sample_rate:g} s"
            raise InputError(f"{self.source}: {stretch} is not a stretch of its {self.seconds:g} s")
        return replace(self, first=self.first + start, samples=stop - start)

    @property
    def shape_key(self) -> Hashable:
        return self.sample_rate, self.samples, self.iq

    def numbers(self) -> Iterator[np.ndarray]:
        return (block for block, _ in self.blocks())

    def blocks(self) -> Iterator[tuple[np.ndarray, bool]]:
        """The samples in order, and whether each block is the last."""
        read = self.open()
        end = self.first + self.samples
        for start in range(self.first, end, BLOCK):
            yield read(start, min(start + BLOCK, end)), start + BLOCK >= end
