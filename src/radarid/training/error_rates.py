"""Error rates of scores."""

import numpy as np
from sklearn.metrics import roc_curve


def detection_curve(
    statistic: np.ndarray, is_positive: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Miss and false-alarm rates as a threshold on `statistic` rises through each of its values."""
    alarms, hits, _ = roc_curve(is_positive, statistic, sample_weight=weights, drop_intermediate=False)
    return 1 - hits[::-1], alarms[::-1]


def detection_rates(
    statistic: np.ndarray, is_positive: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """The equal error rate, and the false-alarm rate at which no more than 1% are missed."""
    misses, alarms = detection_curve(statistic, is_positive, weights)
    return {
        "eer": float(np.interp(0, misses - alarms, misses)),
        "far_at_frr1": float(alarms[misses <= 0.01 + 1e-12][-1]),
    }


def balanced_error(scores: np.ndarray, labels: np.ndarray) -> float:
    """The equal error rate of two classes, or the mean share of mistakes in each of more."""
    if scores.shape[1] == 2:
        return detection_rates(scores[:, 1] - scores[:, 0], labels == 1)["eer"]
    counts = np.bincount(labels)
    return float(np.mean(np.bincount(labels, scores.argmax(1) != labels)[counts > 0] / counts[counts > 0]))
