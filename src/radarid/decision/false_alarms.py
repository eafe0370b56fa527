"""The threshold at which a site's own background raises a chosen number of alarms an hour."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from radarid.errors import InputError

TAIL_PEAKS = 40  # the highest ones, to which the tail is fitted
LEAST_PEAKS = 4
LEAST_BACKGROUND_S = 30.0
USUAL_PER_HOUR = 1.0
UNASKED_ALARMS = 0.5  # in the whole background: the fewest that a threshold aims for by default
SHOWN_BY_NONE = 3.0  # no alarm in a time T shows, at 95%, that there are fewer than this many for each T
TOO_SHORT = "the background is too short to set a rate of false alarms at this decision.event_s. Give more of it"


def alarm_peaks(margins: np.ndarray, span: int, gap: int) -> np.ndarray:
    """The heights, in falling order, of the alarms that `margins` (steps,) could raise.

    Margins are averaged over `span` steps, and crossings within `gap` steps of each other are one alarm.
    """
    if len(margins) < span:
        return margins[:0]
    means = sliding_window_view(margins, span).mean(1)
    around = sliding_window_view(np.pad(means, gap, constant_values=-np.inf), 2 * gap + 1).max(1)
    return -np.sort(-means[means == around])


def alarm_threshold(peaks: np.ndarray, alarms: float) -> float:
    """The level that a background with these held-out `alarm_peaks` is expected to cross `alarms` times.

    The highest peak alone is a matter of luck. So an exponential tail is fitted to the highest few.
    """
    if len(peaks) <= LEAST_PEAKS:
        raise InputError(TOO_SHORT)
    count = min(max(LEAST_PEAKS, min(TAIL_PEAKS, len(peaks) // 4)), len(peaks) - 1)
    if alarms >= count:
        return float(peaks[min(int(alarms), len(peaks) - 1)])
    scale = float(peaks[:count].mean() - peaks[count])
    return float(peaks[count]) + scale * math.log(count / alarms)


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
