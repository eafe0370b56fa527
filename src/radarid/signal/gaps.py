"""Close the short gaps between a radar's frames.

A target's phase moves on during a gap. Left as it is, that jump would look like a blade's flash in every frame.
So each frame is turned to carry on from the one before, as linear prediction from both sides of the join says.
"""

import numpy as np

CONTEXT, ORDER, OVERLAP = 128, 16, 8  # samples: that a predictor is fitted on, that it uses, and that it predicts


def _predictors(series: np.ndarray, order: int) -> np.ndarray:
    """The prediction-error filters (count, order + 1) of `series` (count, samples), by Burg's method."""
    filters, forward, backward = np.ones((len(series), 1), complex), series[:, 1:], series[:, :-1]
    for _ in range(order):
        energy = (np.vecdot(forward, forward) + np.vecdot(backward, backward)).real
        reflection = (-2 * np.vecdot(backward, forward) / (energy + 1e-300))[:, None]
        filters = np.concatenate([filters, np.zeros_like(reflection)], 1)
        filters = filters + reflection * filters[:, ::-1].conj()
        forward, backward = (forward + reflection * backward)[:, 1:], (backward + reflection.conj() * forward)[:, :-1]
    return filters


def _continued(series: np.ndarray, count: int) -> np.ndarray:
    """The `count` samples that would follow each of `series` (batch, samples)."""
    order = min(ORDER, series.shape[1] // 3)
    weights = -_predictors(series, order)[:, :0:-1]
    longer = np.pad(series[:, series.shape[1] - order :], [(0, 0), (0, count)])
    for step in range(count):
        longer[:, order + step] = (longer[:, step : order + step] * weights).sum(1)
    return longer[:, order:]


def phase_jumps(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The angles (joins,) by which to turn what comes `after` (joins, samples) each join, to follow on `before`."""
    before, after = (np.nan_to_num(side.astype(complex), posinf=0, neginf=0) for side in (before, after))
    count = min(OVERLAP, before.shape[1])
    ahead, behind = np.split(_continued(np.concatenate([before, after[:, ::-1]]), count), 2)
    return np.angle(np.vecdot(after[:, :count], ahead) + np.vecdot(behind[:, ::-1], before[:, -count:]))


class FrameJoiner:
    """Takes a complex signal in pieces of any size. It starts at pulse `first` of frames of `frame_pulses`."""

    def __init__(self, frame_pulses: int, first: int) -> None:
        self.frame_pulses = frame_pulses
        self.context = min(CONTEXT, frame_pulses)
        self._held = np.zeros(self.context, np.complex64)  # as recorded: the last that were given, then those that wait
        self._next = first  # the first pulse that waits
        self._angle = 0.0

    def push(self, samples: np.ndarray, last: bool = False) -> np.ndarray:
        """The next samples, turned. Those just after a join wait until there are enough to judge it by."""
        context, held = self.context, np.concatenate([self._held, samples])
        count = len(held) - context
        joins = np.arange(-self._next % self.frame_pulses, count, self.frame_pulses)
        if not last and len(joins) and joins[-1] + context > count:
            count, joins = int(joins[-1]), joins[:-1]
        jumps = np.zeros(0)
        if len(joins):
            jumps = phase_jumps(*np.split(np.pad(held, (0, context))[joins[:, None] + np.arange(2 * context)], 2, 1))
        angles = self._angle + np.append(0, jumps.cumsum())
        turns = np.exp(1j * angles).astype(np.complex64).repeat(np.diff(joins, prepend=0, append=count))
        self._held, self._next, self._angle = held[count:], self._next + count, float(angles[-1])
        return held[context : context + count] * turns
