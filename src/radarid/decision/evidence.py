"""Sum the evidence of clips over time: a verdict for a recording, and the events within it."""

from collections import Counter
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

LEAST_PROBABILITY = 1e-3  # one freak clip, however sure of itself, can't outvote many
BATCH = 4096  # clips that wait to be summed together
LEAST_SPREAD, PRIOR_RECORDINGS = 0.02, 10  # keep a spread that few recordings show from being trusted


class Verdict(NamedTuple):
    label: int  # −1 if most clips with a signal are unknown, or none has one
    agreement: float  # the share of the clips with a signal that have this label


class Event(NamedTuple):
    label: int
    start: int  # in clips
    stop: int


def _evidence(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(labels[:, None] < 0, 0, np.log(np.maximum(probabilities, LEAST_PROBABILITY)))


def verdict_bias(probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """What to add (classes,) to a recording's mean evidence, from held-out clips of known `labels`.

    Averaging removes the scatter of clips, and leaves that of recordings, which differs between classes.
    This puts the boundary equally many of those standard deviations from each class.
    """
    evidence, classes = _evidence(probabilities, labels), range(probabilities.shape[1])
    leads = []
    for label in classes:
        rows, members = evidence[labels == label], np.unique(groups[labels == label], return_inverse=True)[1]
        means = np.stack([np.bincount(members, column) for column in rows.T]) / np.bincount(members)
        leads.append(means[label] - np.delete(means, label, 0).max(0))
    lead, counts = max(0, np.mean([x.mean() for x in leads])), np.array([len(x) for x in leads])
    variances = np.array([x.var() for x in leads]) + (LEAST_SPREAD * lead) ** 2 + 1e-12
    spreads = np.sqrt((counts * variances + PRIOR_RECORDINGS * variances.mean()) / (counts + PRIOR_RECORDINGS))
    return lead / 2 * (spreads / spreads.mean() - 1)


class Evidence:
    """Takes one recording's decisions in order, in memory that grows only with its events.

    `span` is the number of clips around each moment that decide who leads there. `bias` is a model's
    `calibration.verdict_bias`.
    """

    def __init__(self, span: int = 10, bias: np.ndarray | float = 0.0) -> None:
        self.half, self.bias, self.clips = span // 2, bias, 0
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._counts, self._totals = Counter[int](), np.zeros(1)
        self._silent = self._folded = 0
        self._rows: np.ndarray | None = None  # evidence that the next moments still need
        self._run, self._events = Event(-1, 0, 0), list[Event]()

    def add(self, probabilities: ArrayLike, labels: ArrayLike) -> Self:
        """Take the next clips' `probabilities` (clips, classes) and `labels` (clips,)."""
        probabilities, labels = np.asarray(probabilities), np.asarray(labels)
        self._waiting.append((probabilities, labels))
        self._counts.update(labels.tolist())
        self._silent += int(np.count_nonzero(np.isnan(probabilities[:, 0])))
        self.clips += len(labels)
        if self.clips - self._folded > BATCH or len(self._waiting) > BATCH:
            self._fold()
        return self

    def _margin(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros((self.half, rows.shape[1]))

    def _fold(self) -> None:
        if not self._waiting:
            return
        probabilities, labels = map(np.concatenate, zip(*self._waiting, strict=True))
        rows = np.column_stack([_evidence(probabilities, labels), np.where(labels < 0, -1.0, 1.0)])
        self._totals, self._waiting, self._folded = self._totals + rows[:, :-1].sum(0), [], self.clips
        rows = np.concatenate([self._margin(rows) if self._rows is None else self._rows, rows])
        self._run = self._follow(rows, self._run, self._events)
        self._rows = rows[max(0, len(rows) - 2 * self.half) :].copy()

    def _follow(self, rows: np.ndarray, run: Event, found: list[Event]) -> Event:
        """Carry `run` on through `rows`, closing runs into `found`. Gives the one that is still open."""
        sums, width = np.concatenate([np.zeros_like(rows[:1]), rows.cumsum(0)]), 2 * self.half + 1
        around = sums[width:] - sums[:-width]
        leaders, offset = np.where(around[:, -1] > 0, around[:, :-1].argmax(1), -1), run.stop
        for change in (leaders != np.append(run.label, leaders)[:-1]).nonzero()[0].tolist():
            self._close(run._replace(stop=offset + change), found)
            run = Event(int(leaders[change]), offset + change, 0)
        return run._replace(stop=offset + len(leaders))

    def _close(self, run: Event, found: list[Event]) -> None:
        if run.stop - run.start >= max(1, min(self.half, self.clips)):
            resumes = found and found[-1].label == run.label and run.start - found[-1].stop <= 2 * self.half
            found.append(run._replace(start=found.pop().start) if resumes else run)

    def events(self) -> list[Event]:
        """Stretches so far in which one class leads. A lead under half a span is none, and interrupts none."""
        if len(self._counts) < 2:
            return [Event(label, 0, self.clips) for label in self._counts if label >= 0]
        self._fold()
        assert self._rows is not None
        found, ending = list(self._events), np.concatenate([self._rows, self._margin(self._rows)])
        self._close(self._follow(ending, self._run, found), found)
        return [event for event in found if event.label >= 0]

    def verdict(self) -> Verdict:
        """The class of the recording so far. It is always one that some clip has."""
        heard, known = self.clips - self._silent, self.clips - self._counts[-1]
        if not known or 2 * known < heard:
            return Verdict(-1, 1 - known / max(heard, 1))
        label, *others = (label for label in self._counts if label >= 0)
        if others:
            self._fold()
            label = max([label, *others], key=(self._totals + (known - 1) * self.bias).__getitem__)
        return Verdict(label, self._counts[label] / heard)
