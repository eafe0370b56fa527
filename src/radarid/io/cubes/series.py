"""Pulses that follow each other in one series of numbers, in a file or on a pipe."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radarid.errors import InputError
from radarid.io.axes import Axes, shown, standard_axes
from radarid.io.cubes.cube import Cube, arranged, with_fast
from radarid.io.cubes.keys import refuse_keys
from radarid.io.options import PulseOptions

PROBES, PROBE_PULSES, PROBE_NUMBERS = 4, 16, 1 << 15


class Series(NamedTuple):
    """A row of real or complex numbers."""

    length: int
    read: Callable[[int, int], np.ndarray]
    is_whole: bool = True  # or only the start of a stream


@dataclass(frozen=True)
class Packing:
    """How pulses lie in a series."""

    shape: tuple[int, ...]  # of a pulse: transmitters, receivers, width
    size: int  # numbers in a pulse
    stride: int  # numbers from one sample of fast time to the next
    unpack: Callable[[np.ndarray], np.ndarray]  # from the numbers of whole pulses to (pulses, *shape)
    per_sample: int = 1  # 2 where I and Q are separate numbers
    group: int = 1  # numbers that are unpacked together
    skip: int = 0  # numbers before the first pulse
    notes: tuple[str, ...] = ()

    def count(self, series: Series) -> int:
        """The number of whole pulses in `series`."""
        return max(0, series.length - self.skip) // self.size

    def pulses(self, series: Series, start: int, stop: int) -> np.ndarray:
        numbers = series.read(self.skip + start * self.size, self.skip + stop * self.size)
        if len(numbers) < (stop - start) * self.size:
            raise InputError("it was cut short while it was being read")
        return self.unpack(numbers)

    def probe(self, series: Series) -> np.ndarray:
        """Some pulses from all through `series`, by which it is judged."""
        count, run = self.count(series), min(PROBE_PULSES, max(2, PROBE_NUMBERS // self.size))
        if count <= PROBES * run:
            return self.pulses(series, 0, count)
        starts = [(count - run) * (index + 1) // PROBES for index in range(PROBES)]
        return np.concatenate([self.pulses(series, start, start + run) for start in starts])

    def samples(self, numbers: int) -> int:
        """So many `numbers`, counted as `data.pulses.skip` counts them."""
        return -(-numbers // self.per_sample)


def series_axes(keys: PulseOptions) -> Axes:
    """The order of a flat series, from what changes most slowly to what changes fastest."""
    refuse_keys(keys, "axis stacked frame_rate", "with data.pulses.fast_time")
    axes = standard_axes(keys.axes) if keys.axes else ("pulse", "receiver", "fast")
    if axes[0] != "pulse" or {"frame", "iq"} & set(axes):
        raise InputError(
            f"data.pulses.axes={shown(axes)} doesn't fit one series. Start with pulse, end with what changes "
            "fastest, and leave out frame and iq, as in [pulse,fast,receiver]"
        )
    for axis, count in (("receiver", keys.receivers), ("transmitter", keys.transmitters)):
        if keys.axes and axis in axes and not count:
            raise InputError(f"a series doesn't say how many {axis}s it has. Set data.pulses.{axis}s")
    if (keys.receivers or 1) > 1 and "receiver" not in axes:
        raise InputError(f"data.pulses.receivers={keys.receivers} needs a receiver in data.pulses.axes")
    return axes


def flat_packing(keys: PulseOptions) -> Packing:
    """The packing that `data.pulses.fast_time` and its companions describe."""
    assert keys.fast_time
    axes = with_fast(series_axes(keys))
    if "transmitter" not in axes:
        axes = ("pulse", "transmitter", *axes[1:])
    sizes = {"transmitter": keys.transmitters or 1, "receiver": keys.receivers or 1, "fast": keys.fast_time}
    stored = [sizes[axis] for axis in axes[1:]]
    size, stride = math.prod(stored), math.prod(stored[axes.index("fast") :])
    return Packing(tuple(sizes.values()), size, stride, lambda numbers: arranged(numbers.reshape(-1, *stored), axes))


def series_cube(series: Series, packing: Packing, frame_pulses: int | None = None) -> Cube:
    """The whole pulses in `series`."""
    count, notes = packing.count(series), packing.notes
    if not count:
        raise InputError(
            f"holds no whole pulse: one takes {packing.samples(packing.size):,} samples, and it has "
            f"{packing.samples(max(0, series.length - packing.skip)):,} after any padding"
        )
    if rest := packing.samples((series.length - packing.skip) % packing.size):
        advice = "" if packing.skip else f"; if a header is the cause, set data.pulses.skip={rest}"
        notes += (f"left out the last {rest:,} samples, which fill no pulse{advice}",)
    if frame_pulses and count % frame_pulses:
        notes += (f"the last frame has {count % frame_pulses:,} of its {frame_pulses:,} pulses",)
    return Cube((count, *packing.shape), lambda start, stop: packing.pulses(series, start, stop), frame_pulses, notes)
