"""The one order of axes that every layout is brought into."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from radarid.io.axes import Axes

ORDER = ("frame", "pulse", "transmitter", "receiver", "fast", "iq")


class Cube(NamedTuple):
    """Pulses with no times yet."""

    shape: tuple[int, ...]  # pulses, transmitters, receivers, width
    read: Callable[[int, int], np.ndarray]  # from a start and a stop to the pulses between, in that shape
    frame_pulses: int | None = None
    notes: tuple[str, ...] = ()


def with_fast(axes: Axes) -> Axes:
    """`axes`, with range cells called fast time. The two are laid out alike."""
    return tuple("fast" if axis == "range" else axis for axis in axes)


def arranged(values: np.ndarray, axes: Axes) -> np.ndarray:
    """`values`, which have `axes`, as (pulses, transmitters, receivers, width) in float32 or complex64."""
    axes = with_fast(axes)
    missing = tuple(axis for axis in ORDER if axis not in axes)
    values = values.reshape(values.shape + (1,) * len(missing))
    values = values.transpose([(axes + missing).index(axis) for axis in ORDER])
    values = np.array(values, np.complex64 if np.iscomplexobj(values) else np.float32, order="C")
    values = values.view(np.complex64) if "iq" in axes else values
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:5])
