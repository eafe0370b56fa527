"""Error rates."""

import numpy as np


def detection_curve(
    statistic: np.ndarray, is_positive: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Miss and false-alarm rates as a threshold on `statistic` rises through each of its values."""
    order = statistic.argsort(kind="stable")
    weights = np.ones(len(order)) if weights is None else weights[order]
    ends = np.append(statistic[order][1:] != statistic[order][:-1], True)  # ties fall together
    missed, rejected = (
        np.append(0, (weights * kind).cumsum()[ends]) for kind in (is_positive[order], ~is_positive[order])
    )
    return missed / missed[-1], 1 - rejected / rejected[-1]


def detection_rates(
    statistic: np.ndarray, is_positive: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """The equal error rate, and the false-alarm rate at which no more than 1% are missed."""
    misses, alarms = detection_curve(statistic, is_positive, weights)
    return {
        "eer": float(np.interp(0, misses - alarms, misses)),
        "far_at_frr1": float(alarms[misses <= 0.01 + 1e-12][-1]),
    }


def wilson_interval(share: float, count: int) -> list[float]:
    """The 95% interval of a `share` of `count` independent trials. It has a width even if none went wrong."""
    z = 1.96
    middle, half = share + z**2 / (2 * count), z * (share * (1 - share) / count + (z / (2 * count)) ** 2) ** 0.5
    return np.clip(np.array([middle - half, middle + half]) / (1 + z**2 / count), 0, 1).tolist()


def balanced_error(scores: np.ndarray, labels: np.ndarray) -> float:
    """The equal error rate of two classes, or the mean share of mistakes in each of more."""
    if scores.shape[1] == 2:
        return detection_rates(scores[:, 1] - scores[:, 0], labels == 1)["eer"]
    return float(np.mean(np.bincount(labels, scores.argmax(1) != labels) / np.bincount(labels)))
