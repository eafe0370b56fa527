"""Sum the evidence of clips or frames over time: a verdict for a track, and the events within it."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from radarid.backend.tensors import TensorLike, as_array
from radarid.decision.events import Cues, Event, EventFinder, ended

LEAST_LIKELIHOOD = 1e-3  # one freak segment, however sure of itself, can't outvote many
SURE = -math.log(LEAST_LIKELIHOOD)  # the margin of what is certain
LEAST_SPREAD, PRIOR_RECORDINGS = 0.02, 10  # keep a spread that few recordings show from being trusted


class Verdict(NamedTuple):
    label: int  # −1 if most segments with a signal are unknown, or none has one
    agreement: float  # the share of the segments with a signal that have this label


def log_evidence(likelihoods: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What each segment says of each class (segments, classes). It is NaN where it says nothing."""
    return np.where(labels[:, None] < 0, np.nan, np.log(np.maximum(likelihoods, LEAST_LIKELIHOOD)))


def verdict_bias(probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """What to add (classes,) to a recording's mean evidence, from held-out clips of known `labels`.

    Averaging removes the scatter of clips, and leaves that of recordings, which differs between classes.
    This puts the boundary equally many of those standard deviations from each class.
    """
    leads = []
    for label in range(probabilities.shape[1]):
        own = labels == label
        rows, members = log_evidence(probabilities[own], labels[own]), np.unique(groups[own], return_inverse=True)[1]
        sums = np.zeros((members.max() + 1, rows.shape[1]))
        np.add.at(sums, members, rows)
        means = sums.T / np.bincount(members)
        leads.append(means[label] - np.delete(means, label, 0).max(0))
    lead, counts = max(0, np.mean([x.mean() for x in leads])), np.array([len(x) for x in leads])
    variances = np.array([x.var() for x in leads]) + (LEAST_SPREAD * lead) ** 2 + 1e-12
    spreads = np.sqrt((counts * variances + PRIOR_RECORDINGS * variances.mean()) / (counts + PRIOR_RECORDINGS))
    return lead / 2 * (spreads / spreads.mean() - 1)


class Accumulator(ABC):
    """Takes one track's decisions in order, in memory that doesn't grow with their number."""

    def __init__(self) -> None:
        self.segments = 0

    def add(self, likelihoods: TensorLike, labels: TensorLike) -> Self:
        """Take the next segments' `likelihoods` (segments, classes), such as probabilities, and `labels` (segments,).

        A likelihood is NaN for a class that could not be compared.
        """
        likelihoods, labels = as_array(likelihoods), as_array(labels)
        if len(labels):
            self.segments += len(labels)
            self._take(likelihoods, labels)
        return self

    @abstractmethod
    def _take(self, likelihoods: np.ndarray, labels: np.ndarray) -> None:
        """Take one or more segments."""


class MeanEvidence(Accumulator):
    """Gives a track the class with the highest mean evidence. `bias` is a model's `verdict_bias`."""

    def __init__(self, bias: TensorLike = 0.0) -> None:
        super().__init__()
        self.bias = as_array(bias)
        self._with_signal = 0
        self._sums = np.zeros(1)  # each of these becomes (classes,)
        self._compared = np.zeros(1, int)
        self._labelled = np.zeros(1, int)

    def _take(self, likelihoods: np.ndarray, labels: np.ndarray) -> None:
        evidence = log_evidence(likelihoods, labels)
        compared = ~np.isnan(evidence)
        self._with_signal += len(labels) - int(np.isnan(likelihoods).all(1).sum())
        self._sums = self._sums + evidence.sum(0, float, where=compared)
        self._compared = self._compared + compared.sum(0)
        self._labelled = self._labelled + np.bincount(labels[labels >= 0], minlength=likelihoods.shape[1])

    def means(self) -> np.ndarray:
        """Each class's mean evidence (classes,) over the segments that it was compared with, and its bias.

        The bias allows for what averaging removes, so a lone segment gets none.
        """
        counts = np.maximum(self._compared, 1)
        return (self._sums + (counts - 1) * self.bias) / counts

    def verdict(self) -> Verdict:
        """The class of the track so far. It is always one that some segment has."""
        known = int(self._labelled.sum())
        if not known or 2 * known < self._with_signal:
            return Verdict(-1, 1 - known / max(self._with_signal, 1))
        label = int(np.where(self._labelled > 0, self.means(), -np.inf).argmax())
        return Verdict(label, int(self._labelled[label]) / self._with_signal)


def clip_cues(likelihoods: np.ndarray, labels: np.ndarray) -> Cues:
    """What clips alone say: a class is there where most clips are known, and their evidence favours it."""
    evidence = np.nan_to_num(log_evidence(likelihoods, labels))
    presence = np.where(labels[:, None] < 0, -SURE, np.full_like(evidence, SURE))
    return Cues(evidence, presence, np.full_like(evidence, -SURE))


class Evidence(MeanEvidence):
    """Gives both the verdict on a recording and its events, from the decisions on its clips alone.

    `span` is the number of clips around each moment that decide who leads there. `bias` is a model's `verdict_bias`.
    """

    def __init__(self, span: int = 10, bias: TensorLike = 0.0) -> None:
        super().__init__(bias)
        self._finder = EventFinder(span, gap=span // 2 * 2)
        self._events: list[Event] = []

    def _take(self, likelihoods: np.ndarray, labels: np.ndarray) -> None:
        super()._take(likelihoods, labels)
        self._events += ended(self._finder.add(clip_cues(likelihoods, labels)))

    def events(self) -> list[Event]:
        """The stretches so far in which one class leads, counted in clips."""
        return self._events + ended(self._finder.if_ended())
