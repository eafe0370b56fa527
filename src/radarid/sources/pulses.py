"""From the pulses in a file to the slow-time signal of their target."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from torch import Tensor

from radarid.errors import InputError
from radarid.io.options import PulseOptions
from radarid.io.pulses import Pulses
from radarid.signal import ranging

BLOCK = 1 << 21  # samples


def _range_compression(layout: PulseOptions) -> Callable[[Tensor], Tensor]:
    if layout.kind != "chirp":
        return ranging.fmcw_cells if layout.kind == "fmcw" else lambda cells: cells
    if not (layout.chirp_samples and layout.chirp_sweep):
        raise InputError("data.pulses.kind=chirp needs data.pulses.chirp_samples and chirp_sweep")
    return partial(ranging.chirp_cells, samples=layout.chirp_samples, sweep=layout.chirp_sweep)


def slow_time(pulses: Pulses, layout: PulseOptions) -> np.ndarray:
    """The strongest moving target's signal, with one sample for each pulse."""
    compress = _range_compression(layout)
    dwell = ranging.dwell_pulses(pulses.form.pulse_rate)
    if pulses.total < dwell:
        raise InputError(f"{pulses.total} pulses are shorter than a clip")
    step = max(1, BLOCK // (dwell * pulses.form.width)) * dwell

    def cells() -> Iterator[Tensor]:
        for start in range(0, pulses.total, step):
            yield compress(pulses.block(start, min(start + step, pulses.total)).samples[:, 0, 0])

    return ranging.follow_target(cells, pulses.form.pulse_rate).numpy()
