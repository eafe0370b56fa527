"""Find a file's sample rate: in a header, a named number or a column of times."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from radarid.errors import InputError
from radarid.io.channels import Channel
from radarid.io.contents import Contents, whole, words
from radarid.io.options import ReadOptions
from radarid.io.units import bracketed, hertz_in, seconds_in, squashed, unit_after

_RATE = r"samp(?:le|ling)?(?:rate|frequency|freq)|fs|sr|rate"
_PULSE_RATE = r"prf|(?:pulse|chirp|sweep)(?:rate|repetitionfrequency)"
_INTERVAL = r"x?incr(?:ement)?|sampl(?:e|ing)(?:interval|period)|timestep|deltat|dt"
_TIME = r"elapsed(?:time)?|time(?:stamps?|elapsed)?|t"
_COUNTER = re.compile(r"n|index|idx|row|sequence|sample(_(index|number|no))?")
LONGEST_STEP_S = 0.5  # a longer one counts samples, or is in a unit that the file doesn't state


class Rate(NamedTuple):
    hertz: float
    is_stated: bool  # by the file, and not by `data.sample_rate`


def _hertz_per_unit(title: str, stem: str) -> float | None:
    unit = unit_after(stem, title)
    return None if unit is None else hertz_in(unit)


def is_named_for_rate(title: str) -> bool:
    return _hertz_per_unit(title, _RATE) is not None


def is_named_for_time(title: str) -> bool:
    """Whether `title` is a word for time, a unit of time, or one after the other."""
    unit = unit_after(_TIME, title)
    if unit is None:
        return len(squashed(title)) > 1 and seconds_in(squashed(title)) is not None
    return seconds_in(unit) is not None or (unit == squashed(bracketed(title)) and words(title)[:2] != "t_")


def is_clock(channel: Channel, contents: Contents) -> bool:
    """Whether a channel is named for time, or climbs evenly as only a clock or a counter does."""
    if channel.is_complex:
        return False
    if is_named_for_time(contents.title(channel.key)) and channel.name == channel.key:
        return True
    head = channel.values(0, 64).astype(float)
    if not head[-1] > head[0] or not head[1] > head[0]:
        return False
    head = channel.values(0, 4096).astype(float)
    steps = np.diff(head[np.isfinite(head)])
    return bool(steps.min() > 0 and np.quantile(steps, 0.9) < 1.5 * np.median(steps))


def _clock_unit_s(title: str) -> float | None:
    """The unit of the clock called `title`. With none, it is a second. One that is not known gives None."""
    if unit := bracketed(title):
        return seconds_in(squashed(unit))
    units = [unit_after(_TIME, title), *reversed(words(title).split("_"))]
    return next((size for unit in units if unit and (size := seconds_in(unit))), 1.0)


def _rounded(rate: float) -> float:
    return float(round(rate) if abs(rate - round(rate)) < 1e-5 * rate else rate)


def _clock_rate(clock: Channel, title: str) -> float | None:
    times = clock.values(0, clock.length).astype(float)
    count = np.flatnonzero(np.isfinite(times))  # a lost sample may have no time either
    if 2 * len(count) < len(times):
        raise InputError(f"{clock.name} has no number for sample {np.isfinite(times).argmin()}")
    times, count = times[count], count - count[0]
    step = (times[-1] - times[0]) / count[-1]
    unit_s = _clock_unit_s(title)
    if unit_s is None or step * unit_s >= LONGEST_STEP_S or _COUNTER.fullmatch(words(clock.key)):
        return None
    if not step > 0 or not np.abs(times - times[0] - step * count).max() <= 1.01 * step:
        at = int(np.abs(np.diff(times) - step * np.diff(count)).argmax())
        raise InputError(
            f"the times in {clock.name} are uneven: {times[at]:g} is followed by {times[at + 1]:g}. "
            "If the samples are even, name the signal with data.variable and give data.sample_rate"
        )
    return _rounded(1 / (unit_s * np.polyfit(count, times - times[0], 1)[0]))


def _constants(contents: Contents, stems: Iterable[str]) -> dict[str, float]:
    """The arrays that hold one value, and whose titles start with one of `stems`."""
    found = {}
    for key, array in contents.arrays.items():
        title = contents.title(key)
        if math.prod(array.shape) < 1 << 24 and unit_after("|".join(stems), title) is not None:
            values = whole(array).real
            if len(values := values[~np.isnan(values)]) and values.min() == values.max():
                found[title] = float(values[0])
    return found


def _named_rates(numbers: Mapping[str, float], stems: Iterable[str]) -> dict[str, float]:
    stem = "|".join(stems)
    return {title: value * size for title, value in numbers.items() if (size := _hertz_per_unit(title, stem))}


def _hinted_rates(contents: Contents) -> dict[str, float]:
    """Rates from an interval between samples, or from the lines above a table. Their units are less sure."""
    rates = _named_rates(contents.remarks, [_RATE])
    for title, value in (_constants(contents, [_INTERVAL]) | contents.remarks).items():
        unit = unit_after(_INTERVAL, title)
        if unit is not None and (size := seconds_in(unit)) and 0 < value * size < LONGEST_STEP_S:
            rates[title] = _rounded(1 / (value * size))
    return rates


def find_rate(contents: Contents, options: ReadOptions, clocks: list[Channel], pulsed: bool = False) -> Rate:
    """The rate that the file states, or else the user's. Of pulses, it is their repetition frequency."""
    if contents.sample_rate and 0 < contents.sample_rate < math.inf and not pulsed:
        return Rate(contents.sample_rate, True)
    stems = [_PULSE_RATE] if pulsed else [_RATE, _PULSE_RATE]
    stated = _named_rates(_constants(contents, stems), stems)
    if not stated and not (options.sample_rate and options.variable is not None):
        stated = {clock.name: rate for clock in clocks if (rate := _clock_rate(clock, contents.title(clock.key)))}
    if not stated and not options.sample_rate and not pulsed:
        stated = _hinted_rates(contents)
    rates = {rate for rate in stated.values() if 0 < rate < math.inf}
    if len(rates) == 1:
        return Rate(rates.pop(), True)
    if options.sample_rate:
        return Rate(options.sample_rate, False)
    if rates:
        raise InputError(f"states several rates, {stated}. Choose with data.sample_rate")
    raise InputError(f"doesn't state its {'pulse' if pulsed else 'sample'} rate. Give data.sample_rate, in Hz")
