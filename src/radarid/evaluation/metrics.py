"""The figures that follow from an outcome, with their intervals."""

from typing import Any

import numpy as np
from scipy.stats import binomtest

from radarid.evaluation.outcome import Outcome
from radarid.training.error_rates import detection_rates

RESAMPLES = 400
RESAMPLED_ROWS = 4_000_000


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
    _, firsts, group_of = np.unique([track.group for track in outcome.tracks], return_index=True, return_inverse=True)
    strata = [np.flatnonzero(outcome.truths[firsts] == label) for label in np.unique(outcome.truths[firsts])]
    if max(map(len, strata)) < 2:
        return {}
    detection = outcome.detection()
    rng = np.random.default_rng(0)
    draws = []
    rows = detection[0].argsort() if detection else np.arange(len(outcome.labels))  # sorted once for all draws
    for _ in range(int(np.clip(RESAMPLED_ROWS // len(rows), 40, RESAMPLES))):
        drawn = np.bincount(np.concatenate([rng.choice(s, len(s)) for s in strata]), minlength=len(firsts))
        if (weights := drawn[group_of[outcome.owners[rows]]]).any():
            draws.append(_rates(outcome, rows, weights))
    keys = {key for draw in draws for key in draw}
    spans = {key: np.quantile([d[key] for d in draws if key in d], [0.025, 0.975]).tolist() for key in sorted(keys)}
    verdicts = binomtest(round(outcome.recording_accuracy * len(firsts)), len(firsts)).proportion_ci(method="wilson")
    return spans | {"recording_accuracy": [float(verdicts.low), float(verdicts.high)]}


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
        "recordings": len(outcome.tracks),
        f"{outcome.segment_name}s": len(outcome.labels),
        "without_signal": outcome.blank,
        "duplicates": outcome.duplicates,
    }
