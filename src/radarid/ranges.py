"""The values that a setting may take. Each dataclass of settings checks its own with these."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from radarid.errors import InputError


class Range(NamedTuple):
    """A test of one value, and the same in words."""

    holds: Callable[[Any], bool]
    words: str


POSITIVE = Range(lambda value: 0 < value < math.inf, "finite and positive")
NOT_NEGATIVE = Range(lambda value: 0 <= value < math.inf, "a finite number from 0 up")
FINITE = Range(math.isfinite, "finite")
HERTZ = Range(lambda value: 1e-3 <= value <= 1e13, "from 0.001 Hz to 10 THz")
FRACTION = Range(lambda value: 0 < value < 1, "a fraction between 0 and 1")


def between(least: float, most: float) -> Range:
    """The numbers from `least` to `most`, with both ends."""
    return Range(lambda value: least <= value <= most, f"from {least:,} to {most:,}")


def one_of(choices: Collection[object]) -> Range:
    """The listed `choices`."""
    return Range(lambda value: value in choices, "one of " + ", ".join(map(str, choices)))


def check_ranges(settings: object, prefix: str, **ranges: Range) -> None:
    """Refuse any of the named `settings` that is out of its range. None passes, and a list is checked item by item.

    `prefix` goes before the name in the message, as in "data.".
    """
    for name, allowed in ranges.items():
        value = getattr(settings, name)
        items = value if isinstance(value, list) else [value]
        if value is not None and not all(map(allowed.holds, items)):
            raise InputError(f"{prefix}{name}={value} is out of range: it must be {allowed.words}")
