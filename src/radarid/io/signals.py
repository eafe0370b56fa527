"""Find the signal among the arrays of a file."""

import math
import re

import numpy as np

from radarid.errors import InputError
from radarid.io.axes import cube_advice
from radarid.io.channels import MAX_CHANNELS, Channel, as_list, channels_of, long_axes, named_arrays, pick, probe_places
from radarid.io.contents import Array, Contents, words
from radarid.io.options import ReadOptions
from radarid.io.pairs import check_alike, from_polar, named_iq, named_polar, settled
from radarid.io.rates import Rate, find_rate, is_clock, is_named_for_rate

_LABEL = re.compile(r"(\w+_)?(labels?|class(es)?|category|marker|annotation|trigger|flag)(_(id|index|no))?")
COMPARED = 65_536  # samples at a time


def _is_copy(channel: Channel, other: Channel) -> bool:
    if channel.key == other.key or channel.length != other.length:
        return False
    places = ((start, start + COMPARED) for start in range(0, channel.length, COMPARED))
    return all(np.array_equal(channel.values(*place), other.values(*place), equal_nan=True) for place in places)


def _is_narrow(array: Array) -> bool:
    return math.prod(array.shape) <= MAX_CHANNELS * max(array.shape, default=0)


def _without_copies(channels: list[Channel]) -> list[Channel]:
    """A workspace often holds one vector under two names. Only those that agree in a few places are compared."""
    if len({channel.key for channel in channels}) < 2:
        return channels
    kept = []
    alike: dict[tuple[int, bytes], list[Channel]] = {}
    for channel in channels:
        if _is_narrow(channel.array):
            probe = np.concatenate([channel.values(*place) for place in probe_places(channel.length)])
            others = alike.setdefault((channel.length, (np.nan_to_num(probe.astype(complex)) + 0).tobytes()), [])
            if any(_is_copy(channel, other) for other in others):
                continue
            others.append(channel)
        kept.append(channel)
    return kept


def _refuse_cubes(arrays: dict[str, Array], contents: Contents) -> None:
    for key, array in arrays.items():
        if len(long_axes(array)) > 2:
            others = f". Or choose with data.variable from {contents.listing()}" if len(arrays) > 1 else ""
            raise InputError(cube_advice(key, array.shape) + others)


def _candidates(contents: Contents, options: ReadOptions) -> tuple[list[Channel], list[Channel]]:
    """The series that could be the signal, and those that tell the time."""
    arrays = named_arrays(contents, options)
    narrow = {key: array for key, array in contents.arrays.items() if _is_narrow(array)}
    if options.channel is None and (wide := [key for key in arrays if key not in narrow]):
        _refuse_cubes(arrays, contents)
        raise InputError(
            f"{wide[0]} {arrays[wide[0]].shape} is a matrix. If it holds pulses, set data.pulses.kind. Otherwise "
            f"choose with data.variable or data.channel from {contents.listing()}"
        )
    is_recorder_output = contents.sample_rate is not None  # such formats hold nothing but samples
    clocks = [] if is_recorder_output else [channel for channel in channels_of(narrow) if is_clock(channel, contents)]
    clock_names = {clock.name for clock in clocks}
    channels = [c for c in channels_of(arrays) if c.name not in clock_names]
    channels = [c for c in channels if not is_named_for_rate(contents.title(c.key))]
    return channels if contents.is_table else _without_copies(channels), clocks


def _is_real_pair(channels: list[Channel]) -> bool:
    lengths = {channel.length for channel in channels}
    return len(channels) == 2 and len(lengths) == 1 and not any(channel.is_complex for channel in channels)


def _chosen(channels: list[Channel], contents: Contents, options: ReadOptions) -> list[Channel]:
    """The one channel, or the I and Q pair, that the user's keys, the names or the samples point to."""
    iq = named_iq(channels, contents)
    if options.channel is not None:
        channels = pick(iq if len(iq) == len(channels) else channels, as_list(options.channel))
    elif options.variable is None:
        channels = iq or [c for c in channels if not _LABEL.fullmatch(words(contents.title(c.key)))] or channels
    if not iq and _is_real_pair(polar := named_polar(channels, contents)):
        return [from_polar(polar[0], polar[1], contents)]
    is_users_pair = options.channel is not None or len(as_list(options.variable)) == 2
    if len(channels) == 1 or (_is_real_pair(channels) and is_users_pair):
        return channels
    if _is_real_pair(channels) and channels == iq:
        check_alike(iq, contents, by_name=False)
        return iq
    if _is_real_pair(channels) and (contents.is_table or channels[0].key == channels[1].key):
        return settled(channels, contents)
    if options.channel is None:
        _refuse_cubes({channel.key: channel.array for channel in channels}, contents)
    names = ", ".join(f"{index}: {channel.name}" for index, channel in enumerate(channels[:MAX_CHANNELS]))
    raise InputError(
        f"{len(channels)} series could be the signal ({names or contents.listing()}). "
        "Choose one, or an I and Q pair, with data.variable=NAME or [I,Q], or with data.channel=0 or [0,1]"
    )


def find_signal(contents: Contents, options: ReadOptions) -> tuple[list[Channel], Rate]:
    """The one channel, or the I and Q pair, that holds the signal, and its sample rate."""
    channels, clocks = _candidates(contents, options)
    channels = _chosen(channels, contents, options)
    clocks = [clock for clock in clocks if clock.length == channels[0].length]
    if contents.doubtful_line and not clocks:
        raise InputError(
            f"line {contents.doubtful_line} and many more are empty, and may be lost samples or mere spacing. "
            "Write nan for a lost sample, or delete the empty rows"
        )
    return channels, find_rate(contents, options, clocks)
