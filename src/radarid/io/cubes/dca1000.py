"""Captures of TI mmWave radars by a DCA1000 card: 16-bit words, laid out as TI's report SWRA581 describes."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from radarid.errors import InputError
from radarid.io.channels import swapped_iq
from radarid.io.cubes.cube import arranged
from radarid.io.cubes.keys import refuse_keys
from radarid.io.cubes.padding import checked_start, likeliest_start
from radarid.io.cubes.series import Packing, Series
from radarid.io.cubes.sweeps import is_clearly_better, is_noise, is_spliced, mirror_shares, range_power
from radarid.io.cubes.ti_config import TiConfig, read_ti_config
from radarid.io.options import PulseOptions, ReadOptions

NEAR = 1 / 4  # of the range cells
LEAST_MIRROR, UNMIRRORED = 0.02, 0.7  # the share that shows a wrong layout, and how much of that the right one may have
MIRRORED = 10  # times the power at near ranges: an echo this strong at their mirror image means that Q comes first


class Layout(NamedTuple):
    lanes: int  # the I of so many samples comes first, and then their Q
    interleaved: bool  # whether receivers alternate sample by sample, or each has its whole chirp in turn

    def __str__(self) -> str:
        return f"{self.lanes} lanes, {'receivers interleaved' if self.interleaved else 'a receiver after another'}"


TWO_LANES, FOUR_LANES = Layout(2, False), Layout(4, True)


class Reading(NamedTuple):
    layout: Layout
    packing: Packing
    probe: np.ndarray


def ti_config_of(options: ReadOptions) -> TiConfig:
    """The radar's settings, which no other key may contradict."""
    keys = options.pulses
    assert keys.config
    config = read_ti_config(keys.config)
    form = config.form
    refuse_keys(keys, "axes axis stacked chirp_samples chirp_sweep", "with data.pulses.config")
    if options.channel is not None or options.raw_channels != ReadOptions.raw_channels:
        raise InputError("data.channel and data.raw_channels have no effect with data.pulses.config, so leave them out")
    if keys.kind not in (None, form.kind):
        raise InputError(f"data.pulses.config implies fmcw, so leave out data.pulses.kind={keys.kind}")
    given_and_stated = {
        "pulses.fast_time": (keys.fast_time, form.width),
        "pulses.receivers": (keys.receivers, form.receivers),
        "pulses.transmitters": (keys.transmitters, form.transmitters),
        "pulses.frame_rate": (keys.frame_rate, 1 / (form.frame_period_s or config.frame_pulses / form.pulse_rate)),
        "sample_rate": (options.sample_rate, form.pulse_rate),
        "range_step_m": (options.range_step_m, form.range_step_m),
    }
    for key, (given, stated) in given_and_stated.items():
        if given is not None and not math.isclose(given, stated, rel_tol=1e-3):
            raise InputError(f"data.{key}={given:g} contradicts {keys.config}, which gives {stated:g}. Leave it out")
    return config


def _unpacked(config: TiConfig, layout: Layout, slots: int, words: np.ndarray) -> np.ndarray:
    """(pulses, transmitters, slots, width) from the `words` of whole pulses, with `slots` places for receivers."""
    if spare_bits := 16 - config.bits:  # the sign of a shorter number is not extended
        words = (words << spare_bits) >> spare_bits
    if config.is_complex:
        parts = words.reshape(-1, 2, layout.lanes)
        samples = np.empty((len(parts), layout.lanes), np.complex64)
        for lane in range(layout.lanes):  # which is far quicker than one copy with so short a last axis
            samples[:, lane].real, samples[:, lane].imag = parts[:, 0, lane], parts[:, 1, lane]
    else:
        samples = words.astype(np.float32)
    form = config.form
    if layout.interleaved:
        stored = samples.reshape(-1, form.transmitters, form.width, slots)
        return arranged(stored, ("pulse", "transmitter", "fast", "receiver"))
    return samples.reshape(-1, form.transmitters, slots, form.width)


def _reading(series: Series, config: TiConfig, layout: Layout, skip: int | None) -> Reading | None:
    """`series` in `layout`, unless it can't be in that one."""
    form, per_sample = config.form, 1 + config.is_complex
    slots = 4 if layout == FOUR_LANES else form.receivers  # there, a lane with no receiver carries zeros
    if config.is_complex and slots * form.width % layout.lanes:
        return None
    shape = (form.transmitters, form.receivers, form.width)
    size, stride = per_sample * form.transmitters * slots * form.width, per_sample * slots**layout.interleaved
    group = 2 * layout.lanes if config.is_complex else 1
    packing = Packing(shape, size, stride, partial(_unpacked, config, layout, slots), per_sample, group)
    if skip is None:
        packing = likeliest_start(series, packing, config.frame_pulses)
    else:
        packing = replace(packing, skip=skip * per_sample)
    probe = packing.probe(series)
    if slots == form.receivers:
        return Reading(layout, packing, probe)
    is_used = probe.any((0, 1, 3))
    if is_used.sum() > form.receivers:
        return None
    used, unpack = np.sort(np.argsort(~is_used, kind="stable")[: form.receivers]), packing.unpack
    return Reading(layout, replace(packing, unpack=lambda words: unpack(words).take(used, 2)), probe[:, :, used])


def _is_spliced(reading: Reading) -> bool:
    """Whether receivers that come one after another were read as interleaved, which joins their chirps end to end."""
    return reading.layout.interleaved and is_spliced(reading.probe, reading.probe.shape[2])


def _best_with_lanes(series: Series, config: TiConfig, usual: Layout, skip: int | None) -> Reading | None:
    """The reading in the `usual` layout, unless both adcbufCfg and the samples have the receivers the other way."""
    reading = _reading(series, config, usual, skip)
    if config.interleaved in (None, usual.interleaved) or config.form.receivers < usual.lanes:
        return reading
    other = _reading(series, config, Layout(usual.lanes, not usual.interleaved), skip)
    if not reading or not other or _is_spliced(other) or (usual.interleaved and not _is_spliced(reading)):
        return reading
    return other if is_clearly_better(other.probe, reading.probe) else reading


def _shown_by_samples(two: Reading | None, four: Reading | None, config: TiConfig) -> Reading | None:
    """Which of the readings in `two` and in `four` lanes is right, if the samples tell."""
    if not two or not four:
        return two or four
    if config.form.receivers < 4:  # the spare lanes are empty, or `four` would have been ruled out
        return four if four.probe.any() else None
    if not config.is_complex:  # real tones are still tones in the wrong layout
        return None
    for in_two, in_four in zip(mirror_shares(two.probe), mirror_shares(four.probe), strict=True):
        less, more = np.sort([in_two, in_four])
        if more > LEAST_MIRROR and less < UNMIRRORED * more:
            return two if in_two < in_four else four
    if is_clearly_better(four.probe, two.probe):
        return None if _is_spliced(four) else four
    return two if is_clearly_better(two.probe, four.probe) or _is_spliced(four) else None


def _chosen(series: Series, config: TiConfig, keys: PulseOptions) -> tuple[Reading, str]:
    """The right reading, and what says so."""
    if lanes := keys.lanes or config.lanes:
        source = "data.pulses.lanes" if keys.lanes else "the platform in the .cfg"
        if reading := _best_with_lanes(series, config, TWO_LANES if lanes == 2 else FOUR_LANES, keys.skip):
            return reading, f"as {source} says"
        raise InputError(f"{source} says {lanes} lanes, but its samples don't fit them. Set data.pulses.lanes")
    two, four = (_best_with_lanes(series, config, layout, keys.skip) for layout in (TWO_LANES, FOUR_LANES))
    if reading := _shown_by_samples(two, four, config):
        return reading, "as the samples show"
    if not two or not four:
        raise InputError(f"its samples fit neither layout of a DCA1000. Check that {keys.config} belongs to it")
    if is_noise(two.probe) and is_noise(four.probe):
        return two, "though its samples show only noise; data.pulses.lanes=4 is the other layout"
    raise InputError(
        "neither its samples nor the .cfg tell its layout. Set data.pulses.lanes=2 for an xWR16xx, xWR18xx or "
        "xWR68xx, or data.pulses.lanes=4 for an xWR12xx or xWR14xx"
    )


def _is_mirrored(pulses: np.ndarray) -> bool:
    """Whether the near echoes in `pulses` lie at negative ranges, as they do when I and Q are exchanged."""
    power = range_power(pulses)
    near = np.arange(2, max(3, round(NEAR * len(power))))
    return len(power) > 2 and bool(power[-near].max() > MIRRORED * power[near].max())


def ti_packing(series: Series, config: TiConfig, options: ReadOptions) -> Packing:
    """How the pulses lie in `series`, the words of a capture."""
    (layout, packing, probe), reason = _chosen(series, config, options.pulses)
    packing = replace(packing, notes=(f"read as {layout}, {reason}",))
    if options.pulses.skip is None:
        packing = checked_start(series, packing)
    if not config.is_complex or options.swap_iq:
        return packing
    # Captures with this flag come in both orders. The near echoes tell which, and a radar's own leakage is one.
    unpack, is_mirrored = packing.unpack, _is_mirrored(probe)
    if config.q_first and is_mirrored:
        packing = replace(packing, unpack=lambda words: swapped_iq(unpack(words)))
        note = "took Q before I, as adcbufCfg and the samples say; if I is first, set its sample swap to 0"
    elif config.q_first:
        note = "took I before Q despite adcbufCfg, since no near echo is mirrored; data.swap_iq=true exchanges them"
    elif is_mirrored:
        note = "its strongest echoes lie at the far end of its range; if Q comes before I, set data.swap_iq=true"
    else:
        return packing
    return replace(packing, notes=(*packing.notes, note))
