"""Raw samples or pulses from a pipe, as soon as they arrive."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from radarid.errors import InputError
from radarid.io.channels import Channel, as_list, join_iq, pick
from radarid.io.contents import Contents
from radarid.io.cubes.dca1000 import ti_config_of, ti_packing
from radarid.io.cubes.keys import kind_of
from radarid.io.cubes.padding import leading_run, past_padding
from radarid.io.cubes.series import Packing, Series, flat_packing, series_axes, series_cube
from radarid.io.cubes.turns import LEAST_PULSES, refuse_turns
from radarid.io.formats.raw import check_plausible, sample_type
from radarid.io.options import ReadOptions
from radarid.io.pulses import pulse_block, pulse_format
from radarid.progress import log
from radarid.signal.pulses import PulseBlock, PulseFormat

CHECKED_FRAMES = 4096
LONGEST_PADDING = 1 << 24  # numbers. A stream that is constant for longer is taken as it comes


def raw_chunks(pipe: Any, options: ReadOptions, iq: bool) -> Iterator[tuple[np.ndarray, bool]]:
    """Chunks of real or `iq` samples from the binary `pipe`, and whether each is the last."""
    dtype = sample_type(options)
    width = options.raw_channels
    wanted = pick(list(range(width)), as_list(options.channel)) if options.channel is not None else list(range(width))
    if len(wanted) != 1 + iq:
        raise InputError(
            f"the model takes {'I and Q' if iq else 'one real channel'}. Set data.raw_channels or data.channel"
        )

    def chunks() -> Iterator[tuple[np.ndarray, bool]]:
        rest = b""
        first_rows = np.empty((0, width), dtype)
        last = False
        while not last:
            arrived = pipe.read1(1 << 20)
            rest += arrived
            last = not arrived
            frames = len(rest) // (width * dtype.itemsize)
            rows = np.frombuffer(rest, dtype, frames * width).reshape(frames, width)
            rest = rest[frames * width * dtype.itemsize :]
            if len(first_rows) < CHECKED_FRAMES and not options.pulses.config:
                first_rows = np.concatenate([first_rows, rows[:CHECKED_FRAMES]], dtype=dtype)
                check_plausible(first_rows)
            yield join_iq([Channel("", rows, 0, index) for index in wanted], 0, frames, options.swap_iq), last

    return chunks()


def _head(chunks: Iterator[np.ndarray], size: int, skip: int) -> Series:
    """The start of a stream: `size` numbers beyond both `skip` and any padding, or all of it if it ends before."""
    parts, length, needed = [], 0, skip + size
    for chunk in chunks:
        parts.append(chunk)
        length += len(chunk)
        if length >= needed:
            parts = [np.concatenate(parts)]
            needed = size + min(leading_run(_as_series(parts[0])), LONGEST_PADDING)
            if length >= needed:
                break
    return _as_series(np.concatenate(parts))


def _as_series(numbers: np.ndarray) -> Series:
    return Series(len(numbers), lambda start, stop: numbers[start:stop], is_whole=False)


def _blocks(
    chunks: Iterator[np.ndarray], form: PulseFormat, options: ReadOptions, find_packing: Callable[[Series], Packing]
) -> Iterator[PulseBlock]:
    per_sample = 2 if options.pulses.config else 1
    size = per_sample * form.samples_per_pulse
    head = _head(chunks, LEAST_PULSES * size, per_sample * (options.pulses.skip or 0))
    if head.length < size // per_sample:
        return
    packing = find_packing(head)
    for note in packing.notes:
        log.info(f"standard input: {note}")
    rest, start = head.read(packing.skip, head.length), 0
    while True:
        if count := len(rest) // packing.size:
            yield pulse_block(packing.unpack(rest[: count * packing.size]), start, form, options)
            rest, start = rest[count * packing.size :], start + count
        if (chunk := next(chunks, None)) is None:
            break
        rest = np.concatenate([rest, chunk])
    if len(rest):
        log.info(f"standard input: left out the last {packing.samples(len(rest)):,} samples, which fill no pulse")


def _checked_flat_packing(head: Series, kind: str, options: ReadOptions) -> Packing:
    packing = past_padding(head, flat_packing(options.pulses), kind, options.pulses.skip)
    if options.pulses.transmitters is None:
        refuse_turns(series_cube(head, packing), kind)
    return packing


def pulse_blocks(pipe: Any, options: ReadOptions) -> tuple[PulseFormat, Iterator[PulseBlock]]:
    """The format of the pulses on the binary `pipe`, and the pulses as they arrive.

    The first few dozen come together, since they must show the padding and the layout. Notes on those are logged.
    """
    keys = options.pulses
    if keys.config:
        config = ti_config_of(options)
        form, find_packing = config.form, partial(ti_packing, config=config, options=options)
        numbers = replace(options, raw_channels=1, swap_iq=False)
    elif keys.fast_time:
        axes = series_axes(keys)
        kind = kind_of(keys, axes)
        form, _ = pulse_format(kind, flat_packing(keys).shape, axes, Contents({}), options)
        find_packing = partial(_checked_flat_packing, kind=kind, options=options)
        numbers = replace(options, swap_iq=False)
    else:
        raise InputError("pulses on a pipe need data.pulses.fast_time, the samples in each, or data.pulses.config")
    channels = len(as_list(numbers.channel)) or numbers.raw_channels
    if channels > 2:
        raise InputError(
            f"choose one or two of data.raw_channels={channels} with data.channel. "
            "For several receivers, set data.pulses.receivers"
        )
    chunks = (samples for samples, _ in raw_chunks(pipe, numbers, iq=channels == 2))
    return form, _blocks(chunks, form, options, find_packing)
