"""Find the signal, and its sample rate, among the arrays of a file."""

import math
import re
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import Array, Contents, leaf, whole, words
from radarid.io.options import ReadOptions

T = TypeVar("T")
MAX_CHANNELS = 16  # a matrix wider than this is taken for pulses
_RATE = re.compile(r"(f_?s|sr|samp(le|ling)?_?(rate|freq|frequency)|rate)(?:_?(?P<unit>[km]?)hz)?")
_PULSE_RATE = re.compile(r"(prf|(pulse|chirp|sweep)_?(rate|repetition_?frequency))(?:_?(?P<unit>[km]?)hz)?")
_TIME = re.compile(r"(t|times?|time_?stamps?|seconds?|secs?|elapsed)(?:_(?:in_)?(?P<unit>[mun]?)s(ec\w*)?)?")
_COUNTER = re.compile(r"n|index|idx|row|sample(_(index|number|no))?")
_IN_PHASE, _QUADRATURE = {"i", "re", "real", "inphase"}, {"q", "im", "imag", "imaginary", "quadrature"}


@dataclass(frozen=True, eq=False)
class Channel:
    """One series in a file: a vector, or one row or column of a matrix."""

    key: str
    array: Array
    axis: int  # of time
    index: int

    @property
    def length(self) -> int:
        return self.array.shape[self.axis]

    @property
    def is_complex(self) -> bool:
        return self.array.dtype.kind == "c"

    @property
    def name(self) -> str:
        return self.key if math.prod(self.array.shape) == self.length else f"{self.key}[{self.index}]"

    def rows(self, start: int, stop: int) -> np.ndarray:
        """(time, channels) of the whole array that this channel is part of."""
        block = self.array[(slice(None),) * self.axis + (slice(start, stop),)]
        return block.swapaxes(self.axis, 0).reshape(
            -1, math.prod(block.shape[: self.axis] + block.shape[self.axis + 1 :])
        )

    def values(self, start: int, stop: int) -> np.ndarray:
        return self.rows(start, stop)[:, self.index]


def join_iq(channels: list[Channel], start: int, stop: int, swap: bool = False) -> np.ndarray:
    """Samples of one channel, or of an I and Q pair as complex numbers. `swap` exchanges I and Q."""
    rows = channels[0].rows(start, stop)
    samples = rows[:, channels[0].index]
    if len(channels) == 2:
        others = rows if channels[1].array is channels[0].array else channels[1].rows(start, stop)
        samples = samples.astype(np.result_type(rows, others, np.complex64))
        samples.imag = others[:, channels[1].index]
    return 1j * samples.conj() if swap and np.iscomplexobj(samples) else samples


def as_list(value: Any) -> list[Any]:
    """A setting that may be nothing, one value or several."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def named_arrays(contents: Contents, options: ReadOptions) -> dict[str, Array]:
    """The arrays that `data.variable` names or, without it, all that are long enough to be a signal."""
    candidates = {key: array for key, array in contents.arrays.items() if max(array.shape, default=0) > MAX_CHANNELS}
    if not candidates:
        raise InputError(f"holds no signal, or one shorter than a clip: {contents.listing()}")
    if options.variable is None or list(contents.arrays) == ["samples"]:
        return candidates
    keys = [name if name in candidates else contents.find(words(str(name))) for name in as_list(options.variable)]
    if not all(key in candidates for key in keys):
        raise InputError(f"data.variable={options.variable} names no signal in it. It holds {contents.listing()}")
    return {key: candidates[key] for key in keys if key}


def _split(arrays: dict[str, Array]) -> list[Channel]:
    return [
        Channel(key, array, array.shape.index(max(array.shape)), index)
        for key, array in arrays.items()
        if max(array.shape, default=0) > MAX_CHANNELS
        for index in range(math.prod(array.shape) // max(array.shape))
    ]


def _is_clock(channel: Channel) -> bool:
    """Whether a channel is named for time, or climbs evenly as only a clock or a counter does."""
    if channel.is_complex:
        return False
    if _TIME.fullmatch(words(leaf(channel.key))) and channel.name == channel.key:
        return True
    head = channel.values(0, 64).astype(float)
    if not head[-1] > head[0] or not head[1] > head[0]:
        return False
    head = channel.values(0, 4096).astype(float)
    steps = np.diff(head)
    return bool(steps.min() > 0 and np.quantile(steps, 0.9) < 1.5 * np.median(steps))


def _clock_rate(channel: Channel) -> float | None:
    times = channel.values(0, channel.length).astype(float)
    if not np.isfinite(times).all():
        raise InputError(f"{channel.name} has no number for sample {np.isfinite(times).argmin()}")
    step = (times[-1] - times[0]) / (len(times) - 1)
    named = _TIME.fullmatch(words(leaf(channel.key)))
    seconds = step * {"m": 1e-3, "u": 1e-6, "n": 1e-9}.get(named["unit"] if named else "", 1)
    if seconds >= 0.5 or _COUNTER.fullmatch(words(channel.key)):  # it counts samples, or has no known unit
        return None
    count = np.arange(len(times))
    if not step > 0 or not np.abs(times - times[0] - step * count).max() <= 1.01 * step:
        at = int(np.abs(np.diff(times) - step).argmax())
        raise InputError(
            f"the times in {channel.name} are uneven: {times[at]:g} is followed by {times[at + 1]:g}. "
            "If the samples are even, name the signal with data.variable and give data.sample_rate"
        )
    rate = step / seconds / np.polyfit(count, times - times[0], 1)[0]
    return float(round(rate) if abs(rate - round(rate)) < 1e-5 * rate else rate)


def sample_rate(contents: Contents, options: ReadOptions, clocks: list[Channel], pulsed: bool = False) -> float:
    """The rate that the file states, or else the user's. Of pulses, it is their repetition frequency."""
    if contents.sample_rate and not pulsed:
        return contents.sample_rate
    stated = {}
    for pattern in [_PULSE_RATE] if pulsed else [_RATE, _PULSE_RATE]:
        for key, array in contents.arrays.items():
            if (named := pattern.fullmatch(words(leaf(key)))) and len(values := np.unique(whole(array))) == 1:
                stated[key] = float(values[0].real) * {"k": 1e3, "m": 1e6}.get(named["unit"], 1)
    if not stated and not (options.sample_rate and options.variable is not None):
        stated = {clock.name: rate for clock in clocks if (rate := _clock_rate(clock))}
    rates = {rate for rate in stated.values() if 0 < rate < math.inf}
    if len(rates) == 1:
        return rates.pop()
    if options.sample_rate:
        return options.sample_rate
    if rates:
        raise InputError(f"states several rates, {stated}. Choose with data.sample_rate")
    raise InputError(f"doesn't state its {'pulse' if pulsed else 'sample'} rate. Give data.sample_rate, in Hz")


def _is_copy(channel: Channel, other: Channel) -> bool:
    return (
        channel.key != other.key
        and channel.length == other.length
        and all(
            np.array_equal(channel.values(at, at + 65536), other.values(at, at + 65536), equal_nan=True)
            for at in range(0, channel.length, 65536)
        )
    )


def _role(channel: Channel) -> int:
    """−1 if the channel is named as I, 1 as Q, and otherwise 0."""
    parts = set(words(leaf(channel.key)).split("_"))
    return bool(parts & _QUADRATURE) - bool(parts & _IN_PHASE)


def pick(channels: list[T], wanted: list[Any]) -> list[T]:
    """The one or two `channels` that `data.channel` names."""
    if len(wanted) > 2 or not all(type(index) is int and 0 <= index < len(channels) for index in wanted):
        raise InputError(f"data.channel={wanted} doesn't fit its {len(channels)} channel(s), counted from 0")
    return [channels[index] for index in wanted]


def find_signal(contents: Contents, options: ReadOptions) -> tuple[list[Channel], float]:
    """The one channel, or the I and Q pair, that holds the signal, and its sample rate."""
    arrays = named_arrays(contents, options)
    narrow = {
        key: a for key, a in contents.arrays.items() if math.prod(a.shape) <= MAX_CHANNELS * max(a.shape, default=0)
    }
    if options.channel is None and (wide := [key for key in arrays if key not in narrow]):
        raise InputError(
            f"{wide[0]} {arrays[wide[0]].shape} is a matrix. If it holds pulses, set data.pulses.kind. Otherwise "
            f"choose with data.variable or data.channel from {contents.listing()}"
        )
    is_recorder_output = contents.sample_rate is not None  # such formats hold nothing but samples
    clocks = [] if is_recorder_output else [channel for channel in _split(narrow) if _is_clock(channel)]
    skipped = {clock.name for clock in clocks}
    channels = [c for c in _split(arrays) if c.name not in skipped and not _RATE.fullmatch(words(leaf(c.key)))]
    if not contents.is_table:  # a workspace often holds one vector under two names
        channels = [c for i, c in enumerate(channels) if not any(_is_copy(c, other) for other in channels[:i])]
    pair = sorted((channel for channel in channels if _role(channel)), key=_role)
    if options.channel is not None:
        channels = pick(pair if len(pair) == len(channels) == 2 else channels, as_list(options.channel))
    elif options.variable is None and [_role(channel) for channel in pair] == [-1, 1]:
        channels = pair
    together = contents.is_table or len({c.key for c in channels}) == 1 or channels == pair
    together = together or options.variable is not None or options.channel is not None
    is_pair = len(channels) == 2 and together and channels[0].length == channels[1].length
    if len(channels) != 1 and not (is_pair and not any(channel.is_complex for channel in channels)):
        names = ", ".join(f"{index}: {channel.name}" for index, channel in enumerate(channels[:MAX_CHANNELS]))
        raise InputError(
            f"{len(channels)} series could be the signal ({names or contents.listing()}). "
            "Choose one, or an I and Q pair, with data.variable=NAME or [I,Q], or with data.channel=0 or [0,1]"
        )
    return channels, sample_rate(contents, options, [c for c in clocks if c.length == channels[0].length])
