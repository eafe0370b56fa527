"""Find the matrix of a pulsed or FMCW radar in a file."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from radarid.errors import InputError
from radarid.io.channels import Channel, join_iq, named_arrays
from radarid.io.contents import Contents, whole
from radarid.io.options import ReadOptions
from radarid.io.rates import find_rate
from radarid.io.signals import find_signal
from radarid.signal.pulses import PulseBlock, PulseFormat


class Pulses(NamedTuple):
    """The pulses in a file, read some at a time."""

    form: PulseFormat
    total: int
    states_rate: bool  # whether the pulse rate is the file's own
    block: Callable[[int, int], PulseBlock]  # from a start and a stop to the pulses between
    notes: tuple[str, ...] = ()  # what was skipped or assumed, in words


def holds_pulses(contents: Contents, options: ReadOptions) -> bool:
    """Whether the keys, or the file itself, say that `contents` are pulses."""
    return bool(options.pulses.kind)


def _matrix(contents: Contents, options: ReadOptions) -> tuple[int, int, Callable[[int, int], np.ndarray]]:
    """The number of pulses, the samples in each, and a reader of them."""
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
    if layout.axis is None and max(matrix.shape) < 4 * min(matrix.shape):
        raise InputError(f"either axis of {matrix.shape} could count pulses. Set data.pulses.axis to 0 or 1")
    axis = int(np.argmax(matrix.shape)) if layout.axis is None else layout.axis
    return matrix.shape[axis], matrix.shape[1 - axis], Channel("", matrix, axis, 0).rows


def find_pulses(contents: Contents, options: ReadOptions) -> Pulses:
    """The pulses among `contents`, and their rate."""
    count, width, read = _matrix(contents, options)
    if contents.sample_rate and options.pulses.fast_time and not options.sample_rate:
        raise InputError(
            f"states only its fast-time rate. Give the pulse rate as data.sample_rate: "
            f"{contents.sample_rate / width:g} if there are no gaps between sweeps"
        )

    layout, rate = options.pulses, find_rate(contents, options, [], pulsed=True)
    assert layout.kind
    form = PulseFormat(
        layout.kind, rate.hertz, width, chirp_samples=layout.chirp_samples, chirp_sweep=layout.chirp_sweep
    )

    def rows(start: int, stop: int) -> PulseBlock:
        block = read(start, stop).reshape(-1, 1, 1, width)
        block = np.array(block, np.complex64 if np.iscomplexobj(block) else np.float32, order="C")
        samples = torch.from_numpy(block.conj() if options.swap_iq else block)
        return PulseBlock(samples, np.arange(start, stop) / rate.hertz)

    return Pulses(form, count, rate.is_stated, rows)
