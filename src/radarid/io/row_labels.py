"""The labels that a file gives to its rows."""

import re
from unicodedata import normalize

import numpy as np

from radarid.io.contents import LABEL_NAMES, Contents, leaf, whole, words


def label_keys(contents: Contents) -> list[str]:
    """The arrays that are named as labels are, the likeliest first. Beside an x of its shape, y is a coordinate."""
    arrays = contents.arrays | contents.texts
    keys = [key for name in LABEL_NAMES for key in arrays if words(leaf(key)) == name]
    x, y = contents.find("x"), contents.find("y")
    if x and y and contents.arrays[x].shape == contents.arrays[y].shape:
        keys.remove(y)
    return keys


def _as_text(value: object) -> str:
    """A label as it is written, but for padding, how accents are encoded and a whole number's ".0". NaN is no label."""
    if value != value:
        return ""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return re.sub(r"^(-?\d+)\.0$", r"\1", normalize("NFC", text).strip(" \0"))


def row_labels(contents: Contents, count: int) -> list[str]:
    """A label for each of `count` rows, or else one for the whole file, or else none. An empty one is missing."""
    arrays = contents.arrays | contents.texts
    for size in (count, 1):
        for key in label_keys(contents):
            if [length for length in arrays[key].shape if length != 1] != [size] * (size != 1):
                continue
            values = whole(arrays[key]).ravel()
            is_measurement = values.dtype.kind == "f" and (np.nan_to_num(values) % 1).any()
            if values.dtype.kind != "c" and not is_measurement:
                return [_as_text(value) for value in values.tolist()]
    return []
