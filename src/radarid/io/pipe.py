"""Raw samples from a pipe, as soon as they arrive."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from radarid.errors import InputError
from radarid.io.channels import Channel, as_list, join_iq, pick
from radarid.io.formats.raw import check_plausible, sample_type
from radarid.io.options import ReadOptions

CHECKED_FRAMES = 4096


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
            if len(first_rows) < CHECKED_FRAMES:
                first_rows = np.concatenate([first_rows, rows[:CHECKED_FRAMES]], dtype=dtype)
                check_plausible(first_rows)
            yield join_iq([Channel("", rows, 0, index) for index in wanted], 0, frames, options.swap_iq), last

    return chunks()
