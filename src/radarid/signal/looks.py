"""Cut pulses into looks: the short runs over which range-Doppler maps are taken."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from radarid.signal.pulses import PulseBlock, PulseFormat
from radarid.signal.ranging import range_cells

LOOK_S, LEAST_PULSES = 0.05, 32
FEWEST_PULSES = 8  # in a look that a short frame has to hold
CLUTTER_S = 1.0  # over which the echo of what stands still is averaged


class Looks(NamedTuple):
    """Some consecutive looks. A channel is one receiver with one transmitter, in the order of the transmitters."""

    cells: Tensor  # (looks, pulses, channels, cells)
    times_s: np.ndarray  # (looks, pulses)
    clutter: Tensor  # (looks + 1, channels, cells): the static echo as each look starts, and as the last one ends


def look_pulses(form: PulseFormat) -> int:
    """The number of pulses in a look. None spans a long gap between frames."""
    usual = max(LEAST_PULSES, round(LOOK_S * form.pulse_rate))
    if not form.burst:
        return usual
    sizes = [size for size in range(FEWEST_PULSES, form.burst + 1) if form.burst % size == 0]
    return min(sizes or [usual], key=lambda size: abs(math.log(size / usual)))


class LookCutter:
    """Turns blocks of any size into whole looks. The last look of all is filled up with NaN."""

    def __init__(self, form: PulseFormat) -> None:
        self.form = form
        self.pulses = look_pulses(form)
        self._rest: tuple[Tensor, np.ndarray] | None = None  # the cells and times of a look that is not whole yet
        self._clutter: np.ndarray | None = None
        self._looks = 0

    def _static_echoes(self, cells: Tensor) -> Tensor:
        """A running mean over the looks so far. The taper keeps a moving target out of it."""
        taper = torch.hann_window(self.pulses).to(cells.dtype) / (self.pulses / 2)
        means = (taper @ cells.flatten(2)).unflatten(1, cells.shape[2:]).numpy()
        least_share = min(1, self.pulses / self.form.pulses_per_second / CLUTTER_S)
        echoes = [np.nan_to_num(means[0], posinf=0, neginf=0) if self._clutter is None else self._clutter]
        for mean, is_finite in zip(means, np.isfinite(means).all((1, 2)).tolist(), strict=True):
            self._looks += is_finite
            share = max(1 / self._looks, least_share) if is_finite else 0
            echoes.append(echoes[-1] + share * (mean - echoes[-1]) if share else echoes[-1])
        self._clutter = echoes[-1]
        return torch.from_numpy(np.stack(echoes))

    def _whole_looks(self, cells: Tensor, times_s: np.ndarray) -> Looks | None:
        end = len(cells) // self.pulses * self.pulses
        self._rest = (cells[end:].clone(), times_s[end:]) if end < len(cells) else None
        if not end:
            return None
        cells = cells[:end].unflatten(0, (-1, self.pulses))
        return Looks(cells, times_s[:end].reshape(-1, self.pulses), self._static_echoes(cells))

    def push(self, block: PulseBlock) -> Looks | None:
        """The looks that `block` completes, if any."""
        if not len(block.times_s):
            return None
        cells, times_s = range_cells(block.samples.flatten(1, 2), self.form), block.times_s
        if self._rest:
            cells, times_s = torch.cat([self._rest[0], cells]), np.concatenate([self._rest[1], times_s])
        return self._whole_looks(cells, times_s)

    def flush(self) -> Looks | None:
        """The last look, if some of its pulses are waiting."""
        if not self._rest:
            return None
        cells, times_s = self._rest
        missing = self.pulses - len(cells)
        cells = torch.cat([cells, cells.new_full((missing, *cells.shape[1:]), math.nan)])
        later_s = times_s[-1] + np.arange(1, missing + 1) / self.form.pulse_rate
        return self._whole_looks(cells, np.concatenate([times_s, later_s]))
