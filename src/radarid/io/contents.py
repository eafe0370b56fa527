"""What every format comes down to: named arrays, some of which stay on disk until they are sliced."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from radarid.errors import InputError

MAX_WHOLE_BYTES = 4 << 30  # for formats that can only be read whole
HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9, "thz": 1e12}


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
    check_size(int(np.prod(array.shape)) * array.dtype.itemsize)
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
    notes: dict[str, Any] = field(default_factory=dict)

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
    return "_".join(re.findall(r"[^\W_]+", re.sub("[µμ]", "u", name.lower())))


def leaf(key: str) -> str:
    """The last part of a nested name such as "capture.radar.fs"."""
    return key.rpartition(".")[2].rpartition("/")[2]


def flattened(value: Any, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The numeric arrays inside nested mappings, lists and records, under dotted names."""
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
