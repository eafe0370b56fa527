"""The names of a cube's axes, however they are spelt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from radarid.errors import InputError

_SPELLINGS = {
    "fast": r"fast(time)?|(adc|fast(time)?)?sample|adc",
    "range": r"range|(range)?(cell|bin|gate)|distance",
    "receiver": r"receiver?|rx|(rx)?(antenna|channel)",
    "transmitter": r"transmit(ter)?|tx(antenna|channel)?",
    "pulse": r"pulse|chirp|slow(time)?|sweep|(chirp)?loop",
    "frame": r"frame",
    "iq": r"iq|complex|reim|realimag(inary)?",
}
Axes = tuple[str, ...]


def _standard_name(name: str) -> str | None:
    letters = re.sub(r"[\W_]", "", str(name).lower())
    matches = (axis for axis, spelling in _SPELLINGS.items() if re.fullmatch(rf"(n|num)?({spelling})s?", letters))
    return next(matches, None)


def shown(axes: Iterable[str]) -> str:
    """`axes` as they are typed on the command line."""
    return f"[{','.join(map(str, axes))}]"


def _fault(names: Sequence[str]) -> str | None:
    """Why `names` can't be those of a cube of pulses."""
    axes = [_standard_name(name) for name in names]
    if None in axes:
        return f"{names[axes.index(None)]!r} is not one of {', '.join(_SPELLINGS)}"
    if twice := [axis for axis in axes if axes.count(axis) > 1]:
        return f"two of them are {twice[0]}"
    if "pulse" not in axes or ("fast" in axes) == ("range" in axes):
        return "one must be pulse, and one either fast or range"
    return None


def standard_axes(names: Sequence[str]) -> Axes:
    """The standard names for those that `data.pulses.axes` gives."""
    if fault := _fault(names):
        raise InputError(f"data.pulses.axes={shown(names)} can't be a cube's axes: {fault}")
    return tuple(filter(None, map(_standard_name, names)))


def axes_in(labels: Any) -> Axes:
    """The standard names for a file's `labels`, a text or a list of texts. Nothing, unless they describe pulses."""
    items = labels.ravel()[:16].tolist() if isinstance(labels, np.ndarray) else labels
    items = items if isinstance(items, list | tuple) else [items]
    texts = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in items]
    if not all(isinstance(text, str) for text in texts):
        return ()
    if len(texts) == 1:
        texts = re.split(r"[,;:]", texts[0]) if re.search(r"[,;:]", texts[0]) else texts[0].split()
    return () if _fault(texts) else standard_axes(texts)


def axes_among(variables: Mapping[str, Any]) -> Axes:
    """The axes that one of a file's `variables` or attributes names, or nothing."""
    named = (axes_in(value) for name, value in variables.items() if name.lower() in ("axes", "dims", "dimensions"))
    return next(filter(None, named), ())


def cube_advice(key: str, shape: Sequence[int]) -> str:
    """What to say of an array of three or more axes that have no names."""
    by_length = ["pulse", "fast", *(["frame"] if len(shape) > 4 else []), "receiver", "transmitter", "iq"]
    ranks = np.argsort(np.argsort([-length for length in shape], kind="stable"))
    example = [by_length[min(rank, len(by_length) - 1)] for rank in ranks]
    return (
        f"{key} {tuple(shape)} has {len(shape)} axes, and doesn't name them. If it holds pulses, name them in "
        f"their true order, perhaps data.pulses.axes={shown(example)} data.pulses.kind=fmcw. "
        f"The names are {', '.join(_SPELLINGS)}"
    )
