"""The threshold at which a site's own background raises a chosen number of alarms an hour."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

TAIL_PEAKS = 20  # the highest ones, to which the tail is fitted
# Margins are in standard deviations, so a tail's scale is roughly known. It counts as this many peaks beside those.
USUAL_SCALE, USUAL_SCALE_PEAKS = 0.4, 40
APART_S = 10.0  # peaks that are closer come from one spell of background, and count once
LEAST_BACKGROUND_S = 30.0
USUAL_PER_HOUR = 1.0
UNASKED_ALARMS = 0.5  # in the whole background: the fewest that a threshold aims for by default
SHOWN_BY_NONE = 3.0  # no alarm in a time T shows, at 95%, that there are fewer than this many for each T


def alarm_peaks(margins: np.ndarray, span: int, step_s: float) -> np.ndarray:
    """The heights, in falling order, of the alarms that `margins` (steps,) could raise.

    Margins are `step_s` seconds apart, and are averaged over `span` of them.
    """
    span = min(span, len(margins) // 2)  # a shorter one errs on the strict side
    gap = max(span, round(APART_S / step_s))
    means = sliding_window_view(margins, span).mean(1)
    around = sliding_window_view(np.pad(means, gap, constant_values=-np.inf), 2 * gap + 1).max(1)
    return -np.sort(-means[means == around])


def alarm_threshold(peaks: np.ndarray, alarms: float) -> float:
    """The level that a background with these held-out `alarm_peaks` is expected to cross `alarms` times.

    The highest peak alone is a matter of luck. So an exponential tail is fitted to the highest few.
    """
    count = max(1, min(TAIL_PEAKS, len(peaks) // 2))
    if alarms >= count:
        return float(peaks[int(alarms)]) if alarms < len(peaks) else -math.inf
    base = float(peaks[min(count, len(peaks) - 1)])
    scale = (float((peaks[:count] - base).sum()) + USUAL_SCALE * USUAL_SCALE_PEAKS) / (count + USUAL_SCALE_PEAKS)
    return base + scale * math.log(count / alarms)


def usual_rate(hours: float) -> float:
    """The false alarms an hour to aim for unasked. Far beyond what `hours` of background show, a site would go deaf."""
    return max(USUAL_PER_HOUR, float(f"{UNASKED_ALARMS / hours:.2g}"))


def support(hours: float, per_hour: float) -> str:
    """How far `hours` of background can vouch for a rate of `per_hour`, in words."""
    lowest = SHOWN_BY_NONE / hours
    shown = f"{60 * hours:.3g} minutes of background can show a rate as low as {lowest:.3g} false alarms an hour"
    if per_hour >= lowest:
        return f"{shown}, which covers the threshold for {per_hour:g}."
    needed = SHOWN_BY_NONE / per_hour
    return f"{shown}. The threshold for {per_hour:g} extrapolates from it: {needed:.3g} hours would show that rate."
