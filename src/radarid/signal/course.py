"""When each pulse was sent, and where a target was then."""

from array import array
from dataclasses import dataclass, field

import numpy as np

from radarid.signal.pulses import PulseFormat


class PulseClock:
    """The time of each pulse so far. It stores only where they depart from the radar's usual rhythm."""

    def __init__(self, form: PulseFormat) -> None:
        self.form = form
        self.pulses = 0
        self._changes = array("d", [0])  # the pulses from which on each of these delays holds
        self._delays_s = array("d", [0])

    def add(self, times_s: np.ndarray) -> None:
        """Take the times of the next pulses."""
        delays_s = (times_s - self.form.times_s(self.pulses + np.arange(len(times_s)))).round(6)
        changes = np.flatnonzero(np.diff(delays_s, prepend=self._delays_s[-1]))
        self._changes.extend((self.pulses + changes).tolist())
        self._delays_s.extend(delays_s[changes].tolist())
        self.pulses += len(times_s)

    def starts_s(self, pulses: np.ndarray) -> np.ndarray:
        """When each of `pulses` starts. They need not be whole numbers."""
        latest = np.searchsorted(np.frombuffer(self._changes), pulses, "right") - 1
        return self.form.times_s(pulses) + np.frombuffer(self._delays_s)[latest]

    def ends_s(self, stops: np.ndarray) -> np.ndarray:
        """When the pulse before each of `stops` ends, which is before any gap that follows it."""
        return self.starts_s(np.maximum(stops - 1, 0)) + np.minimum(stops, 1) / self.form.pulse_rate


@dataclass(eq=False)
class Course:
    """One target's way through range. Targets are numbered from 1 as they appear, and 0 stands for none."""

    clock: PulseClock
    number: int = 0
    first: int = 0  # the pulse at which it starts
    stop: int = 0  # and, so far, ends. That is soon after its last detection, unless it outlasts the recording
    energy: float = 0.0  # the sum of its detections' powers
    _pulses: array = field(default_factory=lambda: array("d"))
    _cells: array = field(default_factory=lambda: array("d"))

    def add(self, pulse: int, cell: float) -> None:
        """Note that the target is in `cell` at `pulse`."""
        self._pulses.append(pulse)
        self._cells.append(cell)

    def cells_at(self, pulses: np.ndarray) -> np.ndarray:
        """The range cell at each of `pulses`, or NaN if there is no target."""
        if not self._pulses:
            return np.full(np.shape(pulses), np.nan)
        return np.interp(pulses, np.frombuffer(self._pulses), np.frombuffer(self._cells))

    def ranges_m(self, cells: np.ndarray) -> np.ndarray:
        """`cells` in metres, or NaN if their size is not known."""
        return self.clock.form.first_range_m + cells * self.clock.form.range_step_m
