"""The series in a file: its vectors, and the rows or columns of its narrow matrices."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import Array, Contents, words
from radarid.io.options import ReadOptions

T = TypeVar("T")
MAX_CHANNELS = 16  # a matrix wider than this is taken for pulses
PROBES, PROBE_SAMPLES = 4, 1024


@dataclass(frozen=True, eq=False)
class Channel:
    """One series in a file: a vector, or one row or column of a matrix."""

    key: str
    array: Array
    axis: int  # of time
    index: int

    @property
    def length(self) -> int:
        return self.array.shape[self.axis]

    @property
    def is_complex(self) -> bool:
        return self.array.dtype.kind == "c"

    @property
    def name(self) -> str:
        return self.key if math.prod(self.array.shape) == self.length else f"{self.key}[{self.index}]"

    def rows(self, start: int, stop: int) -> np.ndarray:
        """(time, channels) of the whole array that this channel is part of."""
        block = self.array[(slice(None),) * self.axis + (slice(start, stop),)]
        return block.swapaxes(self.axis, 0).reshape(
            -1, math.prod(block.shape[: self.axis] + block.shape[self.axis + 1 :])
        )

    def values(self, start: int, stop: int) -> np.ndarray:
        return self.rows(start, stop)[:, self.index]


def long_axes(array: Array) -> list[int]:
    """The axes of `array` whose length is not 1."""
    return [axis for axis, length in enumerate(array.shape) if length != 1]


def swapped_iq(samples: np.ndarray) -> np.ndarray:
    """`samples` with I and Q exchanged, if they have both."""
    return 1j * samples.conj() if np.iscomplexobj(samples) else samples


def join_iq(channels: list[Channel], start: int, stop: int, swap: bool = False) -> np.ndarray:
    """Samples of one channel, or of an I and Q pair as complex numbers. `swap` exchanges I and Q."""
    rows = channels[0].rows(start, stop)
    samples = rows[:, channels[0].index]
    if len(channels) == 2:
        others = rows if channels[1].array is channels[0].array else channels[1].rows(start, stop)
        samples = samples.astype(np.result_type(rows, others, np.complex64))
        samples.imag = others[:, channels[1].index]
    return swapped_iq(samples) if swap else samples


def as_list(value: Any) -> list[Any]:
    """A setting that may be nothing, one value or several."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def named_arrays(contents: Contents, options: ReadOptions) -> dict[str, Array]:
    """The arrays that `data.variable` names or, without it, all that are long enough to be a signal."""
    candidates = {key: array for key, array in contents.arrays.items() if max(array.shape, default=0) > MAX_CHANNELS}
    if not candidates:
        raise InputError(f"holds no signal, or one shorter than a clip: {contents.listing()}")
    if options.variable is None or list(contents.arrays) == ["samples"]:
        return candidates
    keys = [name if name in candidates else contents.find(words(str(name))) for name in as_list(options.variable)]
    if not all(key in candidates for key in keys):
        raise InputError(f"data.variable={options.variable} names no signal in it. It holds {contents.listing()}")
    return {key: candidates[key] for key in keys if key}


def channels_of(arrays: dict[str, Array]) -> list[Channel]:
    return [
        Channel(key, array, array.shape.index(max(array.shape)), index)
        for key, array in arrays.items()
        if max(array.shape, default=0) > MAX_CHANNELS
        for index in range(math.prod(array.shape) // max(array.shape))
    ]


def pick(channels: list[T], wanted: list[Any]) -> list[T]:
    """The one or two `channels` that `data.channel` names."""
    if len(wanted) > 2 or not all(type(index) is int and 0 <= index < len(channels) for index in wanted):
        raise InputError(f"data.channel={wanted} doesn't fit its {len(channels)} channel(s), counted from 0")
    return [channels[index] for index in wanted]


def probe_places(length: int) -> list[tuple[int, int]]:
    """Starts and stops of a few stretches through a series, by which it is judged. Its start may be silent."""
    if length <= PROBES * PROBE_SAMPLES:
        return [(0, length)]
    starts = [(length - PROBE_SAMPLES) * index // (PROBES - 1) for index in range(PROBES)]
    return [(start, start + PROBE_SAMPLES) for start in starts]
