"""What two series side by side are: I and Q, magnitude and phase, one signal, or unrelated."""

import re

import numpy as np

from radarid.errors import InputError
from radarid.io.channels import MAX_CHANNELS, Channel, join_iq, probe_places
from radarid.io.contents import Contents, OnDisk, words
from radarid.io.units import bracketed, degrees_in

IN_PHASE, QUADRATURE = {"i", "re", "real", "inphase"}, {"q", "im", "imag", "imaginary", "quadrature"}
MAGNITUDE, PHASE = {"magnitude", "mag", "amplitude", "amp", "abs", "envelope"}, {"phase", "angle", "arg", "phi"}
# Ratios of power. The I and Q of the radars that we have seen are within 17 dB of each other in every band.
UNLIKE_POWER, UNLIKE_BAND, DEAD_POWER = 100, 1000, 10_000
COPY = 0.999  # of one channel's power that the other explains
STILL = 0.02  # a channel that changes this seldom beside the other is a label or a marker
BANDS = 8
FILE_ADVICE = "Choose one with data.channel=0 or 1, or pair them all the same with data.channel=[0,1]"
ARRAY_ADVICE = "Pass one column, such as x[:, 0], or pair them all the same as a complex array, x[:, 0] + 1j * x[:, 1]"


def _named(channels: list[Channel], contents: Contents, first: set[str], second: set[str]) -> list[Channel]:
    """The one channel with a word of `first` in its title, and the one with a word of `second`; or nothing."""
    titles = [set(words(contents.title(channel.key)).split("_")) for channel in channels]
    others = [channel for channel, title in zip(channels, titles, strict=True) if title & second]
    ones = [channel for channel, title in zip(channels, titles, strict=True) if title & first and not title & second]
    return [*ones, *others] if len(ones) == len(others) == 1 else []


def named_iq(channels: list[Channel], contents: Contents) -> list[Channel]:
    """The two of `channels` that are named as I and as Q, in that order; or nothing."""
    return _named(channels, contents, IN_PHASE, QUADRATURE) or _named(channels, contents, {"r"}, {"i"})


def named_polar(channels: list[Channel], contents: Contents) -> list[Channel]:
    """The same for magnitude and phase."""
    return _named(channels, contents, MAGNITUDE, PHASE)


def _probe(channel: Channel) -> np.ndarray:
    return np.concatenate([channel.values(*place) for place in probe_places(channel.length)]).astype(float)


def _half_turn(phases: np.ndarray) -> float | None:
    """π or 180, if `phases` fill one turn in radians or in degrees, and no more."""
    low, high = np.nanmin(phases), np.nanmax(phases)
    for half in (np.pi, 180.0):
        if any(abs(low - start) < 0.02 * half and abs(high - start - 2 * half) < 0.02 * half for start in (-half, 0)):
            return half
    return None


def from_polar(magnitude: Channel, phase: Channel, contents: Contents) -> Channel:
    """The complex channel that has this `magnitude` and `phase`."""
    degrees = next(filter(None, map(degrees_in, words(contents.title(phase.key)).split("_"))), None)
    if degrees is None and (half := _half_turn(_probe(phase))):
        degrees = 180 / half
    if degrees is None:
        raise InputError(f"{phase.name} has no unit. Name it phase_deg or phase_rad")
    in_decibels = bool(re.search(r"(^|_)db[a-z]*($|_)", words(contents.title(magnitude.key))))

    def read(slices: tuple[slice, ...]) -> np.ndarray:
        start, stop, _ = slices[0].indices(magnitude.length)
        size = magnitude.values(start, stop).astype(float)
        return (10 ** (size / 20) if in_decibels else size) * np.exp(
            1j * np.deg2rad(degrees * phase.values(start, stop))
        )

    return Channel(f"{magnitude.name} and {phase.name}", OnDisk((magnitude.length,), np.dtype(complex), read), 0, 0)


def check_alike(pair: list[Channel], contents: Contents, by_name: bool) -> None:
    """Refuse a `pair` whose units differ or, `by_name`, whose titles speak of different things."""
    titles = [contents.title(channel.key) for channel in pair]
    units = {bracketed(title) for title in titles} - {""}
    # "Channel A" and "Channel B", or "ch1" and "ch2", are one name twice.
    stems = {re.sub(r"\d+|\b(\w|left|right|sin|cos)\b|\W", "", words(title).replace("_", " ")) for title in titles}
    if len(units) > 1 or (by_name and len(stems) > 1):
        _ask(pair, f"their {'units' if len(units) > 1 else 'names'} differ")


def _ask(pair: list[Channel], cause: str, advice: str = FILE_ADVICE) -> None:
    raise InputError(f"{pair[0].name} and {pair[1].name} don't look like I and Q, since {cause}. {advice}")


def settled(pair: list[Channel], contents: Contents, advice: str = FILE_ADVICE) -> list[Channel]:
    """The signal in a `pair` whose names don't say what they are: both as I and Q, or one channel."""
    probes = np.stack([_probe(channel) for channel in pair])
    probes = probes[:, np.isfinite(probes).all(0)]
    changes = np.count_nonzero(np.diff(probes), axis=1)
    if not changes.any():  # silence is no evidence
        return pair
    if changes.min() < STILL * changes.max():
        return [pair[changes.argmax()]]
    for magnitude, phase in ((0, 1), (1, 0)):
        if probes[magnitude].min() >= 0 and _half_turn(probes[phase]):
            return [from_polar(pair[magnitude], pair[phase], contents)]
    check_alike(pair, contents, by_name=True)

    low, high = np.percentile(probes, [0.2, 99.8], axis=1, keepdims=True)  # a glitch is no evidence either
    probes = probes.clip(low, high)
    probes -= probes.mean(1, keepdims=True)
    power = np.square(probes).sum(1)
    on_one_scale = contents.sample_rate is not None  # as a recorder's channels are
    if (probes[0] @ probes[1]) ** 2 > COPY * power.prod() or (on_one_scale and power.max() > DEAD_POWER * power.min()):
        return [pair[power.argmax()]]
    spectra = np.square(np.abs(np.fft.rfft(probes * np.hanning(probes.shape[1]))))
    bands = np.stack([band.sum(1) for band in np.array_split(spectra, BANDS, 1)]) + 1e-8 * spectra.sum()
    if power.max() > UNLIKE_POWER * power.min() or (bands.max(1) > UNLIKE_BAND * bands.min(1)).any():
        _ask(pair, "one is far stronger than the other", advice)
    return pair


def signal_in_columns(columns: np.ndarray, sample_rate: float) -> np.ndarray:
    """The real or complex signal (samples,) in real `columns` (samples, 2), judged as a sound file's channels are."""
    pair = [Channel("column", columns, 0, index) for index in range(2)]
    if len(columns) > MAX_CHANNELS:  # a handful of rows is no evidence
        pair = settled(pair, Contents({"column": columns}, sample_rate), ARRAY_ADVICE)
    return join_iq(pair, 0, len(columns))
