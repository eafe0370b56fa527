"""What every format comes down to: named arrays, some of which stay on disk until they are sliced."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from radarid.errors import InputError
from radarid.io.axes import Axes, axes_among

MAX_WHOLE_BYTES = 4 << 30  # for formats that can only be read whole
LABEL_NAMES = ("labels", "label", "class", "targets", "target", "y")


@dataclass(frozen=True)
class OnDisk:
    """An array that is read a slice at a time, and holds no file open in between."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], np.ndarray]

    def __getitem__(self, slices: tuple[slice, ...]) -> np.ndarray:
        return self.read(slices)


Array = np.ndarray | OnDisk


def whole(array: Array) -> np.ndarray:
    """All of `array`, in memory."""
    if isinstance(array, np.ndarray):
        return array
    check_size(math.prod(array.shape) * array.dtype.itemsize)
    return array[(slice(None),) * len(array.shape)]


def check_size(size: int) -> None:
    """Refuse to hold `size` bytes of one file at once, if that is past the limit."""
    if size > MAX_WHOLE_BYTES:
        raise InputError(
            f"{size / 2**30:.1f} GiB must be read at once, and the limit is {MAX_WHOLE_BYTES >> 30} GiB. "
            "WAV, FLAC, .npy, HDF5, SigMF and raw recordings may have any length"
        )


@dataclass
class Contents:
    """The numbers in one file."""

    arrays: dict[str, Array]
    sample_rate: float | None = None  # if the format itself has a place for it
    is_table: bool = False  # whether the arrays are columns side by side
    units: dict[str, str] = field(default_factory=dict)  # of the arrays whose names don't hold them
    remarks: dict[str, float] = field(default_factory=dict)  # named numbers from the lines above a table
    stretches: list[tuple[str, int, int]] = field(default_factory=list)  # labels, with their first and end samples
    members: list[str] = field(default_factory=list)  # of an archive. Its arrays are those of the one that is chosen
    doubtful_line: int | None = None  # the first of many empty rows that were left out, and may have been samples
    axes: dict[str, Axes] = field(default_factory=dict)  # of the arrays of pulses whose axes the file names
    notes: tuple[str, ...] = ()  # what was assumed about those pulses
    texts: dict[str, Array] = field(default_factory=dict)  # the arrays that are named as labels, as they are written

    def title(self, key: str) -> str:
        """The own name of the array at `key`, with its unit in brackets."""
        name = key if self.is_table and not key.startswith("samples.") else leaf(key)
        return f"{name} ({self.units[key]})" if key in self.units else name

    def find(self, *names: str) -> str | None:
        """The key of the first array that goes by one of `names`, however it is spelt or nested."""
        keys = (key for name in names for key in self.arrays if name in (words(key), words(leaf(key))))
        return next(keys, None)

    def listing(self) -> str:
        """The arrays and their shapes, for a message."""
        shown = [f"{key} {tuple(array.shape)}" for key, array in list(self.arrays.items())[:12]]
        return ", ".join(shown) + (", …" if len(self.arrays) > 12 else "") or "no numbers"


@lru_cache(maxsize=1024)
def words(name: str) -> str:
    """`name` in lower case with underscores: "Time (µs)" and "TIME_us" are the same."""
    return "_".join(re.findall(r"[^\W_]+", re.sub("[µμ]", "u", name.lower()).replace("°", " deg")))


def leaf(key: str) -> str:
    """The last part of a nested name such as "capture.radar.fs"."""
    return key.rpartition(".")[2].rpartition("/")[2]


def has_parts(dtype: np.dtype, dimensions: int) -> bool:
    """Whether an array of records is complex. A vector's `real` and `imag` stay columns, which keys can choose."""
    return dtype.names == ("r", "i") or (dtype.names == ("real", "imag") and dimensions > 1)


def from_parts(pairs: np.ndarray) -> np.ndarray:
    """Records of a real and an imaginary part, of any type, as complex numbers."""
    real, imaginary = (pairs[name] for name in pairs.dtype.names or ())
    return real.astype(np.result_type(real, np.complex64)) + np.complex64(1j) * imaginary


def flattened(value: Any, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The numeric arrays inside nested mappings, lists and records, under dotted names."""
    if isinstance(value, np.ndarray) and has_parts(value.dtype, value.ndim):
        value = from_parts(value)
    if isinstance(value, Mapping):
        children = list(value.items())
    elif isinstance(value, np.ndarray) and value.dtype.names:
        children = [(key, value[key]) for key in value.dtype.names]
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        children = list(enumerate(np.atleast_1d(value) if isinstance(value, np.ndarray) else value))
    else:
        if np.asarray(value).dtype.kind in "iufc":
            yield name, np.asarray(value)
        return
    for key, child in children:
        yield from flattened(child, f"{name}.{key}" if name else str(key))


def labels_among(value: Any, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The text and the cell arrays that are named as labels inside nested mappings and records, under dotted names."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {key: value[key] for key in value.dtype.names}
    if isinstance(value, Mapping):
        for key, child in value.items():
            yield from labels_among(child, f"{name}.{key}" if name else str(key))
    elif words(leaf(name)) in LABEL_NAMES:
        if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
            cells = [np.ravel("" if cell is None else np.asarray(cell, object)) for cell in value]
            if all(len(cell) <= 1 for cell in cells):
                yield name, np.array([cell[0] if len(cell) else "" for cell in cells], object)
        elif np.asarray(value).dtype.kind in "USb":
            yield name, np.asarray(value)


def contents_of(variables: Mapping[str, Any]) -> Contents:
    """The numbers among a workspace's `variables`, one of which may name the axes of its largest arrays."""
    contents = Contents(dict(flattened(variables)), texts=dict(labels_among(variables)))
    if axes := axes_among(variables):
        sizes = {key: math.prod(array.shape) for key, array in contents.arrays.items()}
        largest = max(sizes.values(), default=0)
        contents.axes = {key: axes for key, size in sizes.items() if size == largest}
    return contents
