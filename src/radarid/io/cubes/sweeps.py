"""Measures of whether samples were cut into the right sweeps. A true sweep is a sum of a few unbroken tones."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LEAST_WIDTH = 16  # of a sweep that can be judged
MOST_SAMPLES = 1 << 16  # that are searched for a break
CLEARLY = 0.05  # a share of a spectrum's concentration
SLIGHT_BREAK, PLAIN_BREAK = 2, 48  # strengths. A slight one counts only at a place where one is expected
OVER_NOISE = 16  # times the median, over which a bin of a range-Doppler map is an echo
MOST_ORDER = 16  # of linear prediction


def _rows(pulses: np.ndarray) -> np.ndarray:
    """The sweeps (sweeps, width) among `pulses` (..., width) that hold finite numbers, without their offsets."""
    rows = pulses.reshape(-1, pulses.shape[-1])
    rows = rows[np.isfinite(rows).all(1)].astype(np.result_type(rows, float))
    rows -= rows.mean(1, keepdims=True)
    return rows[rows.any(1)]


def range_power(pulses: np.ndarray) -> np.ndarray:
    """The power (width,) of `pulses` (..., width) at each beat frequency, summed over them."""
    rows = _rows(pulses)
    return np.square(np.abs(np.fft.fft(rows * np.hanning(rows.shape[1])))).sum(0)


def _unevenness(pulses: np.ndarray) -> float:
    """The symmetric Kullback-Leibler divergence of the range spectrum from a flat one."""
    power = range_power(pulses)[2:-1]
    if not power.any():
        return 0.0
    power = power / power.mean() + 1e-2
    return float(((power - 1) * np.log(power)).mean())


def _concentration(pulses: np.ndarray) -> np.ndarray:
    """How few ranges hold the power of `pulses`, and how few hold that of what moves. Noise has about 0 for both."""
    return np.array([_unevenness(pulses), _unevenness(pulses - pulses.sum(0) / max(1, len(pulses)))])


def _noise_level(pulses: np.ndarray) -> float:
    return 0.02 + 8 * pulses.shape[-1] / max(1, pulses.size)


def is_noise(pulses: np.ndarray) -> bool:
    """Whether the range spectrum of `pulses` is as flat as that of so many sweeps of noise."""
    return bool(_concentration(pulses).sum() < _noise_level(pulses))


def is_clearly_better(pulses: np.ndarray, others: np.ndarray) -> bool:
    """Whether `pulses` have a clearly more concentrated spectrum than `others`, a second reading of their samples."""
    scores = _concentration(pulses)
    gains = scores - _concentration(others)
    # Dense clutter can look more concentrated when it is misread. What moves is seldom dense, so it counts first.
    if abs(gains[1]) > CLEARLY * scores[1] + _noise_level(pulses):
        return bool(gains[1] > 0)
    return bool(scores.sum() > _noise_level(pulses) and gains.sum() > CLEARLY * scores.sum())


def mirror_shares(pulses: np.ndarray) -> np.ndarray:
    """How much of what moves, and of what stands still, also shows at the opposite range and Doppler. NaN if none.

    An echo has no such mirror image in complex `pulses` (pulses, transmitters, receivers, width), unless I and Q are
    wrongly paired. The image is then locked to it in phase, which a second echo that happens to lie there is not.
    """
    spectra = np.fft.fft2(np.nan_to_num(pulses) * np.hanning(pulses.shape[-1]), axes=(0, 3))
    power = np.square(np.abs(spectra)).mean((1, 2), keepdims=True)
    echoes = spectra * (power > OVER_NOISE * max(np.median(power), 1e-9 * power.max()))
    echoes[0, ..., [0, 1, -1]] = 0  # the receivers' own offsets
    products = echoes * np.roll(echoes[::-1, ..., ::-1], 1, (0, 3))
    parts = slice(1, None), slice(0, 1)
    with np.errstate(invalid="ignore"):
        return np.array([np.abs(products[at].sum(0)).sum() / np.vdot(echoes[at], echoes[at]).real for at in parts])


def break_strengths(pulses: np.ndarray) -> np.ndarray:
    """How much each sample (width,) of `pulses` (..., width) looks like the first of another sweep.

    A strength is the error of linear prediction that a break there adds, in that of so many ordinary samples.
    """
    rows = _rows(pulses)
    rows = rows[:: max(1, rows.size // MOST_SAMPLES)]
    if len(rows) < 2 or rows.shape[1] < LEAST_WIDTH:
        return np.zeros(rows.shape[1])
    width = rows.shape[1]
    order = min(MOST_ORDER, width // 6)
    windows = sliding_window_view(rows, order + 1, axis=1).transpose(1, 2, 0)
    products = windows @ windows.conj().transpose(0, 2, 1)
    sums = np.concatenate([np.zeros_like(products[:1]), products.cumsum(0)])
    # For each place, the covariance of the windows that don't straddle it. None straddles place 0.
    first, end = (np.clip(np.arange(width) - back, 0, len(products)) for back in (order, 0))
    covariances = (sums[-1] - sums[end] + sums[first]) / (len(products) - end + first)[:, None, None]
    precisions = np.linalg.inv(covariances + 1e-3 * np.square(np.abs(rows)).sum(0).mean() * np.eye(order + 1))
    errors = 1 / precisions[:, 0, 0].real + 1 / precisions[:, -1, -1].real  # backward and forward
    return width * (errors[0] / errors - 1)


def is_spliced(pulses: np.ndarray, pieces: int) -> bool:
    """Whether the sweeps of `pulses` break just where they would, were each made of so many equal `pieces`."""
    strengths = break_strengths(pulses)
    joints = strengths[np.arange(1, pieces) * len(strengths) // pieces]
    least = max(SLIGHT_BREAK, 0.9 * strengths.max())
    return pieces > 1 and bool(joints.max() > least and np.median(joints) > np.median(strengths))
