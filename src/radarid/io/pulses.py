"""Find the matrix of a pulsed or FMCW radar in a file, and reduce it to one slow-time signal."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.io.channels import Channel, find_signal, join_iq, named_arrays, sample_rate
from radarid.io.contents import Contents, whole
from radarid.io.options import PulseOptions, ReadOptions
from radarid.signal import ranging

BLOCK = 1 << 21  # samples
Pulses = tuple[int, int, Callable[[int, int], np.ndarray]]  # pulses, samples in each, and a reader of rows


def _matrix(contents: Contents, options: ReadOptions) -> Pulses:
    layout = options.pulses
    if width := layout.fast_time:
        channels, _ = find_signal(contents, replace(options, sample_rate=1.0))
        return channels[0].length // width, width, lambda a, b: join_iq(channels, a * width, b * width)
    if contents.is_table and len(contents.arrays) > 1:
        contents = Contents({"table": np.column_stack([whole(a) for a in contents.arrays.values()])})
    matrices = [a for a in named_arrays(contents, options).values() if len(a.shape) == 2 and min(a.shape) > 1]
    if len(matrices) != 1:
        raise InputError(
            f"expected one matrix of pulses, but it holds {contents.listing()}. Choose with data.variable or, "
            "if the pulses follow each other in one series, give data.pulses.fast_time"
        )
    [matrix] = matrices
    if layout.stacked:
        if matrix.shape[0] % layout.stacked:
            raise InputError(f"{matrix.shape[0]} rows don't divide into data.pulses.stacked={layout.stacked} cells")
        rows = whole(matrix).reshape(layout.stacked, -1, matrix.shape[1]).T.reshape(-1, layout.stacked)
        return len(rows), layout.stacked, lambda a, b: rows[a:b]
    if layout.axis not in (0, 1) and (layout.axis is not None or max(matrix.shape) < 4 * min(matrix.shape)):
        raise InputError(f"either axis of {matrix.shape} could count pulses. Set data.pulses.axis to 0 or 1")
    axis = int(np.argmax(matrix.shape)) if layout.axis is None else layout.axis
    return matrix.shape[axis], matrix.shape[1 - axis], Channel("", matrix, axis, 0).rows


def _compressor(layout: PulseOptions) -> Callable[[Tensor], Tensor]:
    if layout.kind == "chirp" and layout.chirp_samples and layout.chirp_sweep:
        return partial(ranging.chirp_cells, samples=layout.chirp_samples, sweep=layout.chirp_sweep)
    if layout.kind not in ("fmcw", "range"):
        raise InputError(
            "data.pulses.kind must be fmcw, range, or chirp with data.pulses.chirp_samples and chirp_sweep"
        )
    return ranging.fmcw_cells if layout.kind == "fmcw" else lambda cells: cells


def slow_time(contents: Contents, options: ReadOptions) -> tuple[np.ndarray, float]:
    """The target's signal, one sample per pulse, and the pulse rate."""
    compress = _compressor(options.pulses)
    count, width, rows = _matrix(contents, options)
    if contents.sample_rate and options.pulses.fast_time and not options.sample_rate:
        raise InputError(
            f"states only its fast-time rate. Give the pulse rate as data.sample_rate: "
            f"{contents.sample_rate / width:g} if there are no gaps between sweeps"
        )
    rate = sample_rate(contents, options, [], pulsed=True)
    dwell = ranging.dwell_pulses(rate)
    if count < dwell:
        raise InputError(f"{count} pulses are shorter than a clip")
    step = max(1, BLOCK // (dwell * width)) * dwell

    def cells() -> Iterator[Tensor]:
        for start in range(0, count, step):
            block = rows(start, min(start + step, count)).reshape(-1, width)
            block = np.array(block, np.complex64 if np.iscomplexobj(block) else np.float32, order="C")
            yield compress(torch.from_numpy(block.conj() if options.swap_iq else block))

    return ranging.follow_target(cells, rate).numpy(), rate
