"""What a model made of labelled data, and the figures that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from radarid.decision.evidence import Evidence
from radarid.doppler.model import DopplerModel
from radarid.errors import InputError
from radarid.hrrp.model import NO_SIGNAL, ProfileModel
from radarid.inference.batches import classify
from radarid.inference.frames import match, running_labels
from radarid.io.clips import form_of
from radarid.io.profiles import Profiles
from radarid.io.recording import Recording
from radarid.sources.recordings import Labelled
from radarid.training.error_rates import detection_rates, wilson_interval
from radarid.training.sample import fingerprint

RESAMPLES = 400
RESAMPLED_ROWS = 4_000_000


@dataclass
class Outcome:
    """A row for each clip or frame that held a signal, and an entry for each recording."""

    unit: str  # "clip" or "frame"
    classes: list[str]
    positive: str | None
    scores: np.ndarray  # (rows, classes)
    labels: np.ndarray  # (rows,)
    sources: np.ndarray  # (rows,): which recording
    places: np.ndarray  # (rows,): which clip or frame of it
    names: list[str]  # of the recordings
    groups: list[str]
    truths: np.ndarray  # (recordings,)
    verdicts: np.ndarray
    duplicates: dict[str, str]  # test recordings, to the training recordings that they copy
    blank: int = 0  # how many clips or frames had no signal
    clip_s: float | None = None

    @property
    def truth(self) -> np.ndarray:
        return self.truths[self.sources]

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
        counts = np.zeros((len(self.classes), len(self.classes) + 1), int)
        np.add.at(counts, (self.truth, self.labels), 1)
        return counts

    def class_accuracy(self) -> dict[int, float]:
        """The share of right labels in each class that is present."""
        return {label: row[label] / row.sum() for label, row in enumerate(self.confusion()) if row.any()}

    def worst(self, count: int) -> list[int]:
        """The rows of the most confident mistakes, at most one from each recording."""
        wrong = np.flatnonzero((self.labels != self.truth) & (self.labels >= 0))
        wrong = wrong[(self.scores[wrong, self.truth[wrong]] - self.scores[wrong, self.labels[wrong]]).argsort()]
        return wrong[np.sort(np.unique(self.sources[wrong], return_index=True)[1])][:count].tolist()


def _rates(outcome: Outcome, rows: np.ndarray | slice, weights: np.ndarray | None = None) -> dict[str, float]:
    rates = {"accuracy": float(np.average((outcome.labels == outcome.truth)[rows], weights=weights))}
    if detection := outcome.detection():
        statistic, is_positive = (part[rows] for part in detection)
        present = is_positive if weights is None else is_positive[weights > 0]
        if present.any() and not present.all():
            rates |= detection_rates(statistic, is_positive, weights)
    return rates


def intervals(outcome: Outcome) -> dict[str, list[float]]:
    """95% intervals, from resampling whole recordings within each class. One recording a class gives none.

    Verdicts are often all right, which resampling would call certain, so theirs is Wilson's.
    """
    _, firsts, group_of = np.unique(outcome.groups, return_index=True, return_inverse=True)
    strata = [np.flatnonzero(outcome.truths[firsts] == label) for label in np.unique(outcome.truths[firsts])]
    if max(map(len, strata)) < 2:
        return {}
    detection = outcome.detection()
    rng = np.random.default_rng(0)
    draws = []
    rows = detection[0].argsort() if detection else np.arange(len(outcome.labels))  # sorted once for all draws
    for _ in range(int(np.clip(RESAMPLED_ROWS // len(rows), 40, RESAMPLES))):
        drawn = np.bincount(np.concatenate([rng.choice(s, len(s)) for s in strata]), minlength=len(firsts))
        if (weights := drawn[group_of[outcome.sources[rows]]]).any():
            draws.append(_rates(outcome, rows, weights))
    keys = {key for draw in draws for key in draw}
    spans = {key: np.quantile([d[key] for d in draws if key in d], [0.025, 0.975]).tolist() for key in sorted(keys)}
    return spans | {"recording_accuracy": wilson_interval(outcome.recording_accuracy, len(firsts))}


def metrics(outcome: Outcome) -> dict[str, Any]:
    """The contents of metrics.json. Unknown counts as a mistake, and `forced_accuracy` is without it."""
    forced = (outcome.scores.argmax(1) == outcome.truth) & (outcome.scores.max(1) > -np.inf)
    return _rates(outcome, slice(None)) | {
        "intervals": intervals(outcome),
        "unknown_rate": float(np.mean(outcome.labels < 0)),
        "forced_accuracy": float(forced.mean()),
        "recording_accuracy": outcome.recording_accuracy,
        "class_accuracy": {outcome.classes[label]: share for label, share in outcome.class_accuracy().items()},
        "confusion": outcome.confusion().tolist(),
        "classes": outcome.classes,
        "positive": outcome.positive,
        "recordings": len(outcome.names),
        f"{outcome.unit}s": len(outcome.labels),
        "without_signal": outcome.blank,
        "duplicates": outcome.duplicates,
    }


def check_labels(classes: Sequence[str], labelled: Sequence[tuple[str, str]]) -> None:
    """Refuse test data, given as names and labels, of a class that the model doesn't have."""
    for name, label in labelled:
        if label not in classes:
            raise InputError(f"{name}: {label!r} is none of the model's classes: {', '.join(classes)}")


def _keep_heard(outcome: Outcome, heard: np.ndarray) -> Outcome:
    if not heard.any():
        raise InputError(f"{outcome.names[0]}: every test {outcome.unit} is silent or NaN")
    for key in ("scores", "labels", "sources", "places"):
        setattr(outcome, key, getattr(outcome, key)[heard])
    outcome.blank = int(np.count_nonzero(~heard))
    return outcome


def _sources(counts: Sequence[int]) -> np.ndarray:
    return np.repeat(np.arange(len(counts)), counts)


def _places(counts: Sequence[int]) -> np.ndarray:
    return np.concatenate([np.arange(count) for count in counts])


def doppler_outcome(
    model: DopplerModel, data: Sequence[Labelled], fingerprints: Mapping[str, str], batch_size: int | None = None
) -> Outcome:
    """Classify `data`. A bad file stops it, since figures without that file would mislead."""
    check_labels(model.classes, [(item.recording.name, item.label) for item in data])
    duplicates = {}

    def opened(recording: Recording) -> Recording:
        """Opening parses a whole table or short file, so the fingerprint and the scores share one."""
        read = recording.open()
        recording = replace(recording, open=lambda: read)
        if (mark := fingerprint(next(form_of(model).read(recording)))) and mark in fingerprints:
            duplicates[recording.name] = fingerprints[mark]
        return recording

    scores, labels, verdicts = [], [], []
    bias = model.calibration.verdict_bias.numpy(force=True)
    sources = [partial(opened, item.recording) for item in data]
    for _, group in groupby(classify(model, sources, batch_size), lambda piece: piece.source):
        pieces = list(group)
        if pieces[-1].error:
            raise pieces[-1].error
        scores.append(np.concatenate([piece.scores for piece in pieces]))
        labels.append(np.concatenate([piece.labels for piece in pieces]))
        probabilities = np.concatenate([piece.probabilities for piece in pieces])
        verdicts.append(Evidence(bias=bias).add(probabilities, labels[-1]).verdict().label)
    counts = list(map(len, labels))
    outcome = Outcome(
        unit="clip",
        classes=model.classes,
        positive=model.positive,
        scores=np.concatenate(scores),
        labels=np.concatenate(labels),
        sources=_sources(counts),
        places=_places(counts),
        names=[item.recording.name for item in data],
        groups=[item.group for item in data],
        truths=np.array([model.classes.index(item.label) for item in data]),
        verdicts=np.array(verdicts),
        duplicates=duplicates,
        clip_s=model.clip_samples / model.sample_rate,
    )
    return _keep_heard(outcome, ~np.isnan(outcome.scores[:, 0]))


@dataclass
class Trajectory:
    """The frames of one labelled file."""

    label: str
    frames: list[Profiles]
    fingerprint: str

    @property
    def name(self) -> str:
        return self.frames[0].name


def hrrp_outcome(
    model: ProfileModel,
    data: Sequence[Trajectory],
    fingerprints: Mapping[str, str],
    batch_size: int | None = None,
    positive: str | None = None,
) -> Outcome:
    """Match the frames of `data`."""
    check_labels(model.classes, [(item.name, item.label) for item in data])
    matches = match(model, [frame for item in data for frame in item.frames], batch_size)
    counts = [len(item.frames) for item in data]
    outcome = Outcome(
        unit="frame",
        classes=model.classes,
        positive=positive,
        scores=-matches.costs.log().numpy(),
        labels=matches.labels.numpy(),
        sources=_sources(counts),
        places=_places(counts),
        names=[item.name for item in data],
        groups=[item.name for item in data],
        truths=np.array([model.classes.index(item.label) for item in data]),
        verdicts=np.array([int(running_labels(part)[-1]) for part in matches.split(counts)]),
        duplicates={item.name: fingerprints[item.fingerprint] for item in data if item.fingerprint in fingerprints},
    )
    return _keep_heard(outcome, (matches.reasons != NO_SIGNAL).numpy())
