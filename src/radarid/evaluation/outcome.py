"""What a model made of labelled tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import confusion_matrix

from radarid.decision.evidence import MeanEvidence
from radarid.decision.recogniser import Recogniser, Segments
from radarid.errors import InputError
from radarid.inference.batches import classify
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


def check_labels(classes: Sequence[str], tracks: Sequence[Track]) -> None:
    """Refuse test `tracks` of a class that the model doesn't have."""
    for track in tracks:
        if track.label not in classes:
            raise InputError(f"{track.source}: {track.label!r} is none of the model's classes: {', '.join(classes)}")


def outcome_of(
    model: Recogniser[TrackT], tracks: Sequence[TrackT], positive: str | None = None, batch_size: int | None = None
) -> Outcome:
    """Classify labelled `tracks`. A bad file stops it, since figures without that file would mislead."""
    check_labels(model.classes, tracks)
    duplicates = {}

    def cut(track: TrackT) -> Iterator[Segments]:
        for index, segments in enumerate(model.segments(track)):
            if not index and (mark := model.fingerprint(track, segments)) in model.record.fingerprints:
                duplicates[track.source] = model.record.fingerprints[mark]
            yield segments

    scores, labels, counts, verdicts = [], [], [], []
    bias = model.verdict_bias.numpy(force=True)
    for _, runs in classify(model, tracks, batch_size, cut):
        evidence = MeanEvidence(bias)
        for _, decided in runs:
            evidence.add(decided.likelihoods, decided.labels)
            scores.append(decided.scores.numpy())
            labels.append(decided.labels.numpy())
        counts.append(evidence.segments)
        verdicts.append(evidence.verdict().label)
    all_scores = np.concatenate(scores)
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
        duplicates=duplicates,
        blank=int(np.count_nonzero(~has_signal)),
    )
