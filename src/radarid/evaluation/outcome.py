"""What a model made of labelled tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import confusion_matrix

from radarid.config.schema import Config
from radarid.decision.events import Event, ended
from radarid.decision.evidence import MeanEvidence
from radarid.decision.labels import Decided
from radarid.decision.recogniser import Recogniser, Segments
from radarid.doppler.event_rates import RateMeter
from radarid.doppler.model import DopplerModel
from radarid.doppler.watch import EventRule
from radarid.errors import InputError
from radarid.inference.batches import Cut, classify
from radarid.inference.watching import watch_over
from radarid.signal.tracks import Track, TrackT


@dataclass
class Outcome:
    """A row for each clip or frame that held a signal, and an entry for each track."""

    segment_name: str  # "clip" or "frame"
    classes: list[str]
    positive: str | None
    tracks: Sequence[Track]
    verdicts: np.ndarray  # (tracks,)
    scores: np.ndarray  # (rows, classes)
    labels: np.ndarray  # (rows,)
    owners: np.ndarray  # (rows,): which track
    places: np.ndarray  # (rows,): which clip or frame of it
    duplicates: dict[str, str]  # test tracks, to the training tracks that they copy
    blank: int = 0  # how many clips or frames had no signal

    def __post_init__(self) -> None:
        self.truths = np.array([self.classes.index(track.label) for track in self.tracks])
        self.truth = self.truths[self.owners]  # of each row

    @property
    def recording_accuracy(self) -> float:
        return float(np.mean(self.verdicts == self.truths))

    def lead(self, label: int) -> np.ndarray:
        """How far the score of `label` is above the best of the others, in each row."""
        scores = np.nan_to_num(self.scores.astype(float), neginf=-1e30)
        return scores[:, label] - np.delete(scores, label, 1).max(1)

    @property
    def positive_label(self) -> int:
        return self.classes.index(self.positive or self.classes[-1])

    def detection(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The statistic and the truth of each row, if there are two classes and both are present."""
        if len(self.classes) != 2 or len(np.unique(self.truth)) != 2:
            return None
        return self.lead(self.positive_label), self.truth == self.positive_label

    def confusion(self) -> np.ndarray:
        """Counts (classes, classes + 1) by truth and label. The last column is unknown."""
        return confusion_matrix(self.truth, self.labels, labels=[*range(len(self.classes)), -1])[:-1]

    def class_accuracy(self) -> dict[int, float]:
        """The share of right labels in each class that is present."""
        return {label: float(row[label] / row.sum()) for label, row in enumerate(self.confusion()) if row.any()}

    def worst(self, count: int) -> list[int]:
        """The rows of the most confident mistakes, at most one from each track."""
        wrong = np.flatnonzero((self.labels != self.truth) & (self.labels >= 0))
        wrong = wrong[(self.scores[wrong, self.truth[wrong]] - self.scores[wrong, self.labels[wrong]]).argsort()]
        return wrong[np.sort(np.unique(self.owners[wrong], return_index=True)[1])][:count].tolist()


class Result(NamedTuple):
    """What a model made of one track."""

    track: Track
    scores: np.ndarray  # (segments, classes)
    labels: np.ndarray  # (segments,)
    verdict: int
    events: Sequence[Event] = ()
    copy_of: str | None = None  # the training track that it duplicates


def _joined(parts: Sequence[Decided]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([part.scores for part in parts]), np.concatenate([part.labels for part in parts])


def _by_segment(model: Recogniser, tracks: Sequence[Any], config: Config, cut: Cut[Any]) -> Iterator[Result]:
    for track, runs in classify(model, tracks, config.batch_size, cut):
        parts, evidence = [decided for _, decided in runs], MeanEvidence(model.verdict_bias)
        for decided in parts:
            evidence.add(decided.likelihoods, decided.labels)
        yield Result(track, *_joined(parts), evidence.verdict().label)


def _with_dwells(model: DopplerModel, tracks: Sequence[Any], config: Config, cut: Cut[Any]) -> Iterator[Result]:
    rule, meter = EventRule.of(model, config.decision.event_s), RateMeter(model.form)
    for track, watch, settled in watch_over(model, tracks, rule, meter, config.batch_size, cut):
        parts = list(settled)
        events = [event for part in parts for event in ended(part.events)]
        yield Result(track, *_joined(parts), watch.verdict().label, events)
    meter.flush()


def results_of(model: Recogniser[TrackT], tracks: Sequence[TrackT], config: Config | None = None) -> list[Result]:
    """Classify `tracks` as `predict` does. A bad file stops it, since figures without that file would mislead."""
    copies: dict[Track, str] = {}

    def cut(track: TrackT) -> Iterator[Segments]:
        for index, segments in enumerate(model.segments(track)):
            if not index and (mark := model.fingerprint(track, segments)) in model.record.fingerprints:
                copies[track] = model.record.fingerprints[mark]
            yield segments

    follow: Any = _with_dwells if isinstance(model, DopplerModel) else _by_segment
    return [one._replace(copy_of=copies.get(one.track)) for one in follow(model, tracks, config or Config(), cut)]


def outcome_of(model: Recogniser, results: Sequence[Result], positive: str | None = None) -> Outcome:
    """The `results` of tracks of the model's own classes, as one table."""
    tracks, scores, labels, verdicts, _, copies = zip(*results, strict=True)
    all_scores, counts = np.concatenate(scores), list(map(len, labels))
    has_signal = ~np.isnan(all_scores[:, 0])
    if not has_signal.any():
        raise InputError(f"{tracks[0].source}: every test {model.segment_name} is silent or NaN")
    return Outcome(
        model.segment_name,
        model.classes,
        positive,
        tracks,
        np.array(verdicts),
        scores=all_scores[has_signal],
        labels=np.concatenate(labels)[has_signal],
        owners=np.repeat(np.arange(len(tracks)), counts)[has_signal],
        places=np.concatenate([np.arange(count) for count in counts])[has_signal],
        duplicates={track.source: copy for track, copy in zip(tracks, copies, strict=True) if copy},
        blank=int(np.count_nonzero(~has_signal)),
    )
