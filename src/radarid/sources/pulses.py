"""From the pulses in a file or an array to a recording of each target in them."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from radarid.errors import InputError
from radarid.io.pulses import Pulses
from radarid.progress import log
from radarid.signal.course import Course
from radarid.signal.following import Follower, Piece
from radarid.signal.looks import FEWEST_PULSES, look_pulses
from radarid.signal.pulses import PulseBlock
from radarid.signal.ranging import range_cells
from radarid.signal.recording import Recording, SampleReader

BLOCK = 1 << 20  # samples
FAINTEST = 0.1  # of the strongest track's mean power: a fainter one at another time is not taken for the same target


class Spool:
    """The signals of one cube's targets, in a temporary folder for as long as any recording needs them."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.folder = Path(tempfile.mkdtemp(prefix="radarid-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def add(self, piece: Piece) -> None:
        with (self.folder / str(piece.course.number)).open("ab") as file:
            file.write(piece.samples.astype(self.dtype).data)

    def read(self, course: Course, start: int, stop: int) -> np.ndarray:
        """The signal from pulse `start` up to `stop`, which both lie within `course`."""
        offset = (start - course.first) * self.dtype.itemsize
        return np.fromfile(self.folder / str(course.number), self.dtype, stop - start, offset=offset)


@dataclass(frozen=True, eq=False)
class Spooled:
    """The signals of `courses`, which don't overlap, with NaN at every other pulse."""

    spool: Spool
    courses: Sequence[Course]

    def __call__(self) -> SampleReader:
        return self._read

    def _read(self, start: int, stop: int) -> np.ndarray:
        samples = np.full(stop - start, np.nan, self.spool.dtype)
        for course in self.courses:
            follows_another = any(other.stop == course.first for other in self.courses)  # no clip may span the two
            low, high = max(start, course.first + follows_another), min(stop, course.stop)
            if low < high:
                samples[low - start : high - start] = self.spool.read(course, low, high)
        return samples


def blocks_of(pulses: Pulses) -> Iterator[PulseBlock]:
    """All `pulses`, in blocks of whole looks."""
    form, look = pulses.form, look_pulses(pulses.form)
    step = max(1, BLOCK // (look * form.samples_per_pulse)) * look
    return (pulses.block(start, min(start + step, pulses.total)) for start in range(0, pulses.total, step))


class Cube:
    """The moving targets in some `pulses`, which are gone through once, when they are first asked for."""

    def __init__(self, source: str, pulses: Pulses) -> None:
        if pulses.total < FEWEST_PULSES:
            raise InputError(f"{pulses.total} pulses are shorter than a clip")
        self.source, self.pulses = source, pulses
        self.spool = Spool(range_cells(pulses.block(0, 1).samples, pulses.form).numpy().dtype)
        self._follower = Follower(pulses.form)
        self.clock = self._follower.clock

    def _pieces(self) -> Iterator[Piece]:
        for block in blocks_of(self.pulses):
            yield from self._follower.push(block)
        yield from self._follower.flush()

    @cached_property
    def courses(self) -> list[Course]:
        """That of each target, in order of number."""
        if self.pulses.notes:
            log.info(f"{self.source}: {'; '.join(self.pulses.notes)}")
        found = set()
        for piece in self._pieces():
            self.spool.add(piece)
            found.add(piece.course)
        return sorted(found, key=lambda course: course.number)

    def unread(self) -> list[Recording]:
        """One recording that has the cube's rate and length, and no signal. No target is sought."""
        return [self._whole([])]

    def _whole(self, courses: Sequence[Course]) -> Recording:
        """All pulses, with the signals of `courses`. The first is the recording's own."""
        iq, rate = self.spool.dtype.kind == "c", self.pulses.form.pulse_rate
        samples, course = Spooled(self.spool, courses), courses[0] if courses else Course(self.clock)
        origin = f"track {', '.join(str(one.number) for one in courses)}" if courses else "no target"
        return Recording(self.source, rate, self.pulses.total, iq, samples, origin, self.pulses.states_rate, 0, course)

    def tracks(self) -> list[Recording]:
        """A recording of each target, for as long as it is there."""
        return [replace(self._whole([one]), first=one.first, samples=one.stop - one.first) for one in self.courses]

    def background(self) -> list[Recording]:
        """Every track, and then the middle range cell for as long as makes up the cube's own length."""
        form = self.pulses.form
        empty = Course(self.clock, stop=self.pulses.total - sum(one.stop - one.first for one in self.courses))
        if empty.stop <= 0:
            return self.tracks()
        for block in blocks_of(self.pulses._replace(total=empty.stop)):
            cells = range_cells(block.samples[:, 0, 0], form)
            self.spool.add(Piece(empty, cells[:, cells.shape[1] // 2].numpy(), False))
        return [*self.tracks(), replace(self._whole([empty]), samples=empty.stop)]

    def strongest(self) -> Recording:
        """The strongest target over the whole time, with NaN where it is not there.

        A target that stops and moves again gets a new track. So tracks of like power at other times count too.
        """
        kept: list[Course] = []
        for course in sorted(self.courses, key=lambda course: -course.energy):
            is_apart = all(course.stop <= other.first or other.stop <= course.first for other in kept)
            if not kept or (is_apart and _mean_power(course) >= FAINTEST * _mean_power(kept[0])):
                kept.append(course)
        return self._whole(kept)


def every_target(cube: Cube) -> list[Recording]:
    """What `predict` labels. A cube with no target gives one recording with no signal, so that it has its rows."""
    return cube.tracks() or [cube.strongest()]


def labelled_target(cube: Cube) -> list[Recording]:
    """What a cube's label is about."""
    if not cube.courses:
        log.warning(f"{cube.source}: no moving target is detected in it")
    return [cube.strongest()]


Selection = Callable[[Cube], list[Recording]]  # which of a cube's signals a workflow takes


def _mean_power(course: Course) -> float:
    return course.energy / (course.stop - course.first)
