"""Find the stretches of time in which a class is there, as its clips arrive."""

import math
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np


class _Stretch(NamedTuple):
    label: int
    start: int  # in clips
    stop: int


class Event(_Stretch):
    """A class, and the clips from `start` up to `stop` in which it is there."""

    confidence = math.nan  # from 0.5 at the threshold towards 1, at its clearest moment
    rate_hz = math.nan  # of blade flashes or wingbeats
    raised = 0  # how many clips had arrived when it was first known
    alone_until = 0  # the clip at which another class joined it, or else its stop
    is_over = True


def ended(events: Iterable[Event]) -> list[Event]:
    """Those of `events` that are over."""
    return [event for event in events if event.is_over]


class Cues(NamedTuple):
    """What is known at each of some clips. All are (clips, classes)."""

    evidence: np.ndarray  # on a log scale: the highest leads
    presence: np.ndarray  # positive where the class stands out from the background
    company: np.ndarray  # positive where the class is there beside another, whichever leads


@dataclass
class _Run:
    """Clips in which one class is there."""

    start: int
    stop: int
    margin: float
    joined: int | None  # the first clip at which another class is there too
    raised: int = 0

    def absorb(self, later: "_Run") -> None:
        self.stop, self.margin = later.stop, max(self.margin, later.margin)
        self.joined = later.joined if self.joined is None else self.joined

    def event(self, label: int, is_over: bool) -> Event:
        event = Event(label, self.start, self.stop)
        event.confidence = 1 / (1 + math.exp(-self.margin))
        event.alone_until = self.stop if self.joined is None else self.joined
        event.raised, event.is_over = self.raised, is_over
        return event


def _leads(cues: Cues) -> np.ndarray:
    """A margin (clips, classes) that is positive for the class that leads, and for any that keep it company."""
    evidence = cues.evidence
    if evidence.shape[1] == 1:
        return np.full_like(evidence, np.inf)
    second, first = np.partition(evidence, -2, 1)[:, -2:].T
    is_leader = np.arange(evidence.shape[1]) == evidence.argmax(1)[:, None]
    return np.maximum(np.where(is_leader, (first - second + 1e-9)[:, None], -1.0), cues.company)


class EventFinder:
    """Follows each class through cues that are averaged over the `span` clips around each moment.

    An event starts where a class's presence passes its entry in `thresholds`, and lasts while it is positive.
    So a background that hovers about the threshold raises one alarm, and not many.
    Runs shorter than half a span are ignored. An event rides over a pause of up to `gap` clips, unless another class
    takes over. `delay` is how many clips arrive after a clip before its cues are known.
    """

    def __init__(self, span: int, gap: int, thresholds: np.ndarray | float = 0.0, delay: int = 0) -> None:
        self.half = span // 2
        self.gap = gap
        self.thresholds = thresholds
        self.delay = delay
        self._followed = 0  # clips
        self._recent: Cues | None = None  # the last half span that was followed, and the clips after it
        self._pending: dict[int, _Run] = {}  # runs that are still too short to count
        self._open: dict[int, _Run] = {}
        self._was_there = set[int]()

    def add(self, cues: Cues | None, last: bool = False) -> list[Event]:
        """Take the next clips' `cues`. Gives each event that starts in them, and again each one that ends."""
        parts = [part for part in (self._recent, cues) if part]
        if not parts:
            return []
        rows = Cues(*map(np.concatenate, zip(*parts, strict=True)))
        first, count = min(self.half, self._followed), len(rows.evidence)
        stop = max(first, count if last else count - self.half)
        places = np.arange(first, stop)
        means = Cues(*(self._around(part, places) for part in rows))
        least = max(1, min(self.half, self._followed + len(places)) if last else self.half)
        changes = self._follow(means, least)
        self._recent = Cues(*(part[max(0, stop - self.half) :].copy() for part in rows))
        return changes + (self._close(list(self._open)) if last else [])

    @property
    def undecided(self) -> int:
        """The first clip at which an event that has not been given yet may start."""
        return min([self._followed, *(run.start for run in self._pending.values())])

    def open_events(self) -> list[Event]:
        """The events that have started and not ended, as if they were over."""
        return [run.event(label, is_over=True) for label, run in self._open.items()]

    def if_ended(self) -> list[Event]:
        """What `add` would give if the clips ended here."""
        return deepcopy(self).add(None, last=True)

    def _around(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The mean of `values` (clips, classes) over the span around each of `places`."""
        if not self.half:
            return values[places]
        sums = np.concatenate([np.zeros((1, values.shape[1])), values.cumsum(0, float)])
        starts, stops = np.maximum(places - self.half, 0), np.minimum(places + self.half + 1, len(values))
        return (sums[stops] - sums[starts]) / (stops - starts)[:, None]

    def _close(self, labels: list[int]) -> list[Event]:
        return [self._open.pop(label).event(label, is_over=True) for label in labels]

    def _follow(self, cues: Cues, least: int) -> list[Event]:
        """Go through the stretches in which the same classes are there."""
        leads, changes = _leads(cues), []
        margins = np.minimum(cues.presence - self.thresholds, leads)
        there, is_clear = np.minimum(cues.presence, leads) > 0, margins > 0
        states = there.astype(int) + is_clear
        edges = [0, *((states[1:] != states[:-1]).any(1).nonzero()[0] + 1).tolist(), len(there)] if len(there) else []
        for start, stop in pairwise(edges):
            labels = [
                label for label in there[start].nonzero()[0].tolist() if is_clear[start, label] or label in self._open
            ]
            first, end = self._followed + start, self._followed + stop
            self._pending = {label: run for label, run in self._pending.items() if label in labels}
            self._was_there.intersection_update(labels)
            for label in labels:
                run = _Run(first, end, float(margins[start:stop, label].max()), first if len(labels) > 1 else None)
                changes += self._extend(label, run, least, labels)
            paused = {label: end - run.stop for label, run in self._open.items()}
            changes += self._close([label for label in paused if label not in labels and paused[label] > self.gap])
        self._followed += len(there)
        return changes

    def _extend(self, label: int, run: _Run, least: int, labels: list[int]) -> list[Event]:
        """Take a `run` of one of the `labels` that are there."""
        if label in self._pending:
            self._pending[label].absorb(run)
            run = self._pending.pop(label)
        if label not in self._was_there and run.stop - run.start < least:
            self._pending[label] = run
            return []
        self._was_there.add(label)
        ended = self._close([other for other in self._open if other not in labels])
        if label in self._open:
            self._open[label].absorb(run)
            return ended
        run.raised = run.start + least + self.half + self.delay
        self._open[label] = run
        return [*ended, run.event(label, is_over=False)]
