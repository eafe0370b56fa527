"""The units in the names of columns and arrays, however they are spelt."""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import Contents, leaf, words

_SECONDS = {
    r"s|secs?|seconds?|sekunden?": 1.0,
    r"ms|msecs?|millis(e[ck][a-z]*)?": 1e-3,
    r"us|usecs?|mi[ck]ros(e[ck][a-z]*)?": 1e-6,
    r"ns|nsecs?|nanos(e[ck][a-z]*)?": 1e-9,
    r"ps|picosec[a-z]*": 1e-12,
    r"mins?|minutes?": 60.0,
    r"h|hrs?|hours?": 3600.0,
}
_PREFIXES = {"": 1.0, "k": 1e3, "kilo": 1e3, "m": 1e6, "mega": 1e6, "g": 1e9, "giga": 1e9, "t": 1e12}
_RATE_UNIT = re.compile(rf"(?:in)?({'|'.join(_PREFIXES)})(?:hz|hertz|sps|1s|sa?s|samples(?:per)?s(?:ec|econd)?)")
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0}
_SPELT_METRES = re.compile(r"(c|m|k|)(?:enti|illi|ilo)?(?:m|met(?:er|re)s?)")


def squashed(name: str) -> str:
    """`name` with nothing but its letters and digits: "StartTime" and "start_time" are the same."""
    return words(name).replace("_", "")


@lru_cache(maxsize=1024)
def seconds_in(unit: str) -> float | None:
    """The length of the `squashed` unit of time, or None if that is not one. No unit at all is a second."""
    unit = re.sub(r"^in|since.*", "", unit)
    return next((size for spelling, size in _SECONDS.items() if re.fullmatch(spelling, unit or "s")), None)


def hertz_in(unit: str) -> float | None:
    """The same for a frequency or a rate of samples."""
    named = _RATE_UNIT.fullmatch(unit or "hz")
    return _PREFIXES[named[1]] if named else None


def metres_in(unit: str) -> float | None:
    """The same for a length."""
    named = _SPELT_METRES.fullmatch(unit or "m")
    return _METRES[f"{named[1]}m"] if named else None


def degrees_in(unit: str) -> float | None:
    """The same for an angle, which has no usual unit."""
    if re.fullmatch(r"(in)?deg(s|rees?)?", unit):
        return 1.0
    return math.degrees(1) if re.fullmatch(r"(in)?rad(s|ians?)?", unit) else None


def _are_round(values: np.ndarray) -> bool:
    return bool(np.abs(values * 100 - np.round(values * 100)).max() < 0.01)


def check_not_radians(azimuth_deg: np.ndarray, name: str, states_unit: bool, stem: str = "azimuth") -> None:
    """Refuse azimuths that are likely to be in radians. They lie within 2π, and are not round numbers as they stand.

    Where they are said to be degrees, it takes more: they fill that range, or are round once they are converted.
    """
    values = np.unique(azimuth_deg[np.isfinite(azimuth_deg)])
    if not len(values) or np.abs(values).max() > 2 * np.pi + 1e-6 or _are_round(values):
        return
    if not states_unit:
        raise InputError(f"{name} lies within 2π, so it may be in radians. Name it {stem}_deg or {stem}_rad")
    fills_a_turn = 0.98 * 2 * np.pi < np.ptp(values) <= 2 * np.pi + 1e-6 and not _are_round(values * 8)
    if fills_a_turn or (len(values) > 3 and _are_round(np.rad2deg(values))):
        raise InputError(f"{name} looks like radians. Give degrees or, in a file, name it {stem}_rad")


def bracketed(name: str) -> str:
    """The unit in brackets at the end of `name`, or nothing."""
    found = re.search(r"[(\[]([^()\[\]]*)[)\]]\s*$", name)
    return found[1].strip() if found else ""


def unit_after(stem: str, name: str) -> str | None:
    """What follows the pattern `stem` in the `squashed` `name`, or None if it doesn't start so."""
    found = re.fullmatch(rf"(?:{stem})(?P<unit>.*)", squashed(name))
    return found["unit"] if found else None


def find_quantity(
    contents: Contents, stems: Sequence[str], size_of: Callable[[str], float | None]
) -> tuple[str, str, float] | None:
    """The first array that is named by one of `stems` and a unit that `size_of` knows: its key, unit and that size.

    Where both its name and its attributes give a unit, the attributes count.
    """
    for stem in stems:
        for key in contents.arrays:
            unit = unit_after(stem, key if contents.is_table else leaf(key))
            if unit is not None and size_of(unit):
                unit = squashed(contents.units.get(key, unit))
                if not (size := size_of(unit)):
                    raise InputError(f"{key} is in {contents.units[key]!r}, which is no unit that is known for it")
                return key, unit, size
    return None
