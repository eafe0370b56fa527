"""From a radar's pulses, as they arrive, to the slow-time signal of every moving target in them."""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from radarid.signal.course import Course, PulseClock
from radarid.signal.detection import detect
from radarid.signal.echo import Beam, echo_along
from radarid.signal.gaps import FrameJoiner
from radarid.signal.looks import LookCutter, Looks
from radarid.signal.pulses import PulseBlock, PulseFormat
from radarid.signal.tracking import HITS, MISSES, Target, Tracker

TARGET_SIZE_M = 0.15  # where cells are finer than this, distances in the detector and the tracker are stretched
LEAD_IN_S, LEAD_IN_SAMPLES = 1.0, 1 << 23  # a target that is found this early is followed back to the start
MARGIN_SHARE = 0.25  # of that, which a track has before its first detection and after its last: movements start slowly
NOTED_EVERY = 4  # looks between the points of a course


class Piece(NamedTuple):
    """The next samples of one target's signal, one for each pulse. Some at the end may lie past `course.stop`."""

    course: Course
    samples: np.ndarray
    is_last: bool


class _Trail:
    """A confirmed target, with its place and its receivers' weights in the looks that wait to be read."""

    def __init__(self, target: Target, course: Course, form: PulseFormat, next_look: int) -> None:
        self.target, self.course, self.next_look = target, course, next_look
        detections = [detection for _, detection in target.first]
        course.energy = sum(detection.power for detection in detections)
        self.beam = Beam(detections, form.receivers)
        self.cell_turn = float(np.angle(sum(detection.cell_turn for detection in detections)))
        self.cells: list[tuple[float, float]] = []  # as each look starts and ends
        self.weights = [self.beam.weights]
        self.last_cell: float | None = None
        self.joiner = FrameJoiner(form.frame_pulses, course.first) if form.frame_pulses and not form.burst else None
        self.is_over = False


class _Run:
    """Follows targets through pulses with no long pause among them, but for those between frames."""

    def __init__(self, clock: PulseClock, tracker: Tracker) -> None:
        self.clock, self.form, self.tracker = clock, clock.form, tracker
        self.first = clock.pulses
        self.cutter = LookCutter(self.form)
        self.looks = 0
        self.recent: deque[tuple[int, Looks]] = deque()  # with the number of the first look in each
        self.trails: dict[Target, _Trail] = {}
        look_samples = self.cutter.pulses * self.form.samples_per_pulse
        self.lead_in = min(LEAD_IN_S * self.form.pulses_per_second / self.cutter.pulses, LEAD_IN_SAMPLES / look_samples)
        self.margin = int(MARGIN_SHARE * self.lead_in)

    def _pulse(self, look: int) -> int:
        return self.first + look * self.cutter.pulses

    def _times_s(self, look: int) -> np.ndarray:
        return next(looks.times_s[look - first] for first, looks in reversed(self.recent) if first <= look)

    def _place(self, trail: _Trail, look: int) -> None:
        """Note where the target is in `look`. Its path has no step, unless a long gap hides that."""
        target, times_s = trail.target, self._times_s(look)
        earliest_s = target.first[0][0] - 2 * (times_s[-1] - times_s[0])  # its first speed is too unsure to go further
        start, end = (target.cell_at(max(float(time_s), earliest_s)) for time_s in times_s[[0, -1]])
        trail.cells.append((start if trail.last_cell is None or self.form.burst else trail.last_cell, end))
        trail.weights.append(trail.beam.weights)
        if trail.last_cell is None or not look % NOTED_EVERY:
            trail.course.add(self._pulse(look), start)
        trail.last_cell = end

    def _start_trail(self, target: Target) -> None:
        """A target has been confirmed by the latest look."""
        first = self.looks - len(target.first) - target.misses - self.margin
        first = 0 if self.looks <= self.lead_in else max(0, first)
        course = Course(self.clock, target.number, self._pulse(first), self._pulse(self.looks + self.margin))
        trail = self.trails[target] = _Trail(target, course, self.form, first)
        for look in range(first, self.looks):
            self._place(trail, look)

    def _keep_up(self) -> None:
        """Bring the trails up to the tracker, which has taken one more look."""
        for target, trail in self.trails.items():
            trail.is_over = trail.is_over or target.is_lost
            if not trail.is_over:
                trail.beam.follow(target.detection)
                self._place(trail, self.looks - 1)
            if target.detection:
                trail.course.stop = self._pulse(self.looks + self.margin)
                trail.course.energy += target.detection.power
        self._start_trails()

    def _start_trails(self) -> None:
        for target in self.tracker.targets:
            if target.number and target not in self.trails:
                self._start_trail(target)

    def _take(self, looks: Looks | None) -> None:
        if looks is None:
            return
        needed = 0 if self.looks < self.lead_in else self.looks - HITS - MISSES - self.margin
        while len(self.recent) > 1 and self.recent[1][0] <= needed:
            self.recent.popleft()
        self.recent.append((self.looks, looks))
        found = detect(looks.cells, self.tracker.scale)
        for time_s, detections in zip(looks.times_s.mean(1).tolist(), found, strict=True):
            self.tracker.step(time_s, detections, looks.cells.shape[3])
            self.looks += 1
            self._keep_up()

    def _piece(self, trail: _Trail) -> Piece:
        """Read the looks that `trail` has been placed in."""
        dtype = self.recent[-1][1].cells.numpy().dtype
        start, stop = trail.next_look, trail.next_look + len(trail.cells)
        cells, weights, parts = np.array(trail.cells), np.array(trail.weights), [np.empty(0, dtype)]
        for first, looks in self.recent:
            low, high = max(first, start) - start, min(first + len(looks.cells), stop) - start
            if low < high:
                rows = np.arange(low, high) + start - first
                parts.append(echo_along(looks, rows, cells[low:high], weights[low : high + 1], trail.cell_turn).ravel())
        samples = np.concatenate(parts)[: max(0, self.clock.pulses - self._pulse(start))]
        trail.course.stop = min(trail.course.stop, self._pulse(stop)) if trail.is_over else trail.course.stop
        trail.next_look, trail.cells, trail.weights = stop, [], trail.weights[-1:]
        if trail.joiner and dtype.kind == "c":
            samples = trail.joiner.push(samples, trail.is_over)
        return Piece(trail.course, samples, trail.is_over)

    def _pieces(self) -> list[Piece]:
        pieces = [self._piece(trail) for trail in self.trails.values() if trail.cells or trail.is_over]
        self.trails = {target: trail for target, trail in self.trails.items() if not trail.is_over}
        return pieces

    def push(self, block: PulseBlock) -> list[Piece]:
        self.clock.add(block.times_s)
        self._take(self.cutter.push(block))
        return self._pieces()

    def flush(self) -> list[Piece]:
        if self.looks:  # a recording may have too few looks for the usual number of detections
            self.tracker.confirm(min(HITS, self.looks))
            self._start_trails()
        self._take(self.cutter.flush())
        for trail in self.trails.values():
            if not trail.is_over:
                trail.course.stop = self.clock.pulses
                trail.course.add(self.clock.pulses, trail.last_cell or 0.0)
            trail.is_over = True
        self.tracker.targets = []
        return self._pieces()


def cells_in_target(form: PulseFormat) -> int:
    """How many range cells a small target spans."""
    return 1 if math.isnan(form.range_step_m) else max(1, round(TARGET_SIZE_M / form.range_step_m))


class Follower:
    """Detects the moving targets in blocks of pulses of any size, follows them, and gives their signals.

    A long pause that is not the radar's usual one between frames ends every track.
    """

    def __init__(self, form: PulseFormat) -> None:
        self.clock = PulseClock(form)
        self._tracker = Tracker(cells_in_target(form))
        self._run = _Run(self.clock, self._tracker)

    def _pauses(self, times_s: np.ndarray) -> list[int]:
        """Which of the next pulses come after such a pause."""
        form = self.clock.form
        if form.burst or not len(times_s):
            return []
        latest_s = self.clock.starts_s(np.array(self.clock.pulses - 1)) if self.clock.pulses else times_s[0]
        missing = np.diff(times_s, prepend=latest_s) * form.pulse_rate - 1
        return np.flatnonzero(missing.round() > form.longest_short_gap).tolist()

    def push(self, block: PulseBlock) -> list[Piece]:
        """What `block` adds to each target's signal. A new target's starts a few looks back."""
        pieces = []
        for index, (start, stop) in enumerate(pairwise([0, *self._pauses(block.times_s), len(block.times_s)])):
            pieces += self.flush() if index else []
            pieces += self._run.push(PulseBlock(block.samples[start:stop], block.times_s[start:stop]))
        return pieces

    def flush(self) -> list[Piece]:
        """End every track."""
        pieces = self._run.flush()
        self._run = _Run(self.clock, self._tracker)
        return pieces
