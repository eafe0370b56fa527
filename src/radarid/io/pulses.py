"""Find the pulses of a pulsed or FMCW radar in a file."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from radarid.errors import InputError
from radarid.io.axes import Axes
from radarid.io.channels import Channel, join_iq, long_axes, swapped_iq
from radarid.io.contents import Contents, whole
from radarid.io.cubes.arrays import array_cube, candidate_keys
from radarid.io.cubes.cube import Cube
from radarid.io.cubes.dca1000 import ti_config_of, ti_packing
from radarid.io.cubes.keys import kind_of, refuse_keys
from radarid.io.cubes.padding import past_padding
from radarid.io.cubes.series import Series, flat_packing, series_axes, series_cube
from radarid.io.cubes.timing import framed
from radarid.io.cubes.turns import refuse_turns, separated
from radarid.io.options import PulseOptions, ReadOptions
from radarid.io.rates import find_rate
from radarid.io.signals import find_signal
from radarid.io.units import find_quantity, metres_in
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
    return options.pulses != PulseOptions() or any(key in contents.axes for key in candidate_keys(contents, options))


def _metres(contents: Contents, stem: str) -> float | None:
    found = find_quantity(contents, [stem], metres_in)
    return float(whole(contents.arrays[found[0]]).flat[0]) * found[2] if found else None


def pulse_format(
    kind: str, shape: tuple[int, ...], axes: Axes, contents: Contents, options: ReadOptions
) -> tuple[PulseFormat, bool]:
    """The format of pulses of `shape` that were stored along `axes`, and whether `contents` state their rate."""
    transmitters, receivers, width = shape
    rate = find_rate(contents, options, [], pulsed=True)
    step_m = _metres(contents, "rangestep")
    if step_m is not None and not 0 < step_m < math.inf:
        raise InputError(f"range_step_m must be positive; got {step_m}")
    form = PulseFormat(
        kind,
        rate.hertz if "transmitter" in axes else rate.hertz / transmitters,  # the rate is that along the pulse axis
        width,
        transmitters,
        receivers,
        first_range_m=_metres(contents, "firstrange") or 0.0,
        range_step_m=step_m or options.range_step_m or math.nan,
        chirp_samples=options.pulses.chirp_samples,
        chirp_sweep=options.pulses.chirp_sweep,
    )
    return form, rate.is_stated


def pulse_block(
    samples: np.ndarray, start: int, form: PulseFormat, options: ReadOptions, frame_starts_s: np.ndarray | None = None
) -> PulseBlock:
    """`samples` with their times. The first is pulse number `start`."""
    times_s = form.times_s(start + np.arange(len(samples)), frame_starts_s)
    return PulseBlock(torch.from_numpy(swapped_iq(samples) if options.swap_iq else samples), times_s)


def _pulses(
    cube: Cube, form: PulseFormat, states_rate: bool, options: ReadOptions, frame_starts_s: np.ndarray | None = None
) -> Pulses:
    def block(start: int, stop: int) -> PulseBlock:
        return pulse_block(cube.read(start, min(stop, cube.shape[0])), start, form, options, frame_starts_s)

    return Pulses(form, cube.shape[0], states_rate, block, cube.notes)


def _ti_pulses(contents: Contents, options: ReadOptions) -> Pulses:
    config = ti_config_of(options)
    words = contents.arrays.get("samples")
    if words is None or words.dtype != np.int16 or long_axes(words) != [0]:
        raise InputError(
            f"data.pulses.config describes the 16-bit words that a DCA1000 writes, but this holds {contents.listing()}."
            " For an array of pulses, give data.pulses.axes and data.pulses.kind in its place"
        )
    series = Series(words.shape[0], Channel("", words, 0, 0).values)
    cube = series_cube(series, ti_packing(series, config, options), config.frame_pulses)
    if 0 < config.frames * config.frame_pulses < cube.shape[0]:
        note = f"holds more than the {config.frames:,} frames that frameCfg asks for; check that the .cfg is its own"
        cube = cube._replace(notes=(*cube.notes, note))
    return _pulses(cube, config.form, True, options)


def _flat_cube(contents: Contents, options: ReadOptions) -> tuple[Cube, Axes]:
    keys = options.pulses
    arrays = [contents.arrays[key] for key in candidate_keys(contents, options) if key in contents.arrays]
    if options.channel is None and any(len(long_axes(array)) > 2 for array in arrays):
        refuse_keys(keys, "fast_time", "on a cube, whose shape gives it")
    axes, packing = series_axes(keys), flat_packing(keys)
    channels, _ = find_signal(contents, replace(options, sample_rate=1.0))
    if contents.sample_rate and not options.sample_rate:
        raise InputError(
            f"states only its fast-time rate. Give the pulse rate as data.sample_rate: "
            f"{contents.sample_rate / packing.shape[-1]:g} if there are no gaps between sweeps"
        )
    series = Series(channels[0].length, partial(join_iq, channels))
    return series_cube(series, past_padding(series, packing, kind_of(keys, axes), keys.skip)), axes


def _with_transmitters(cube: Cube, axes: Axes, kind: str, keys: PulseOptions) -> Cube:
    """`cube`, with any transmitters that take turns along its pulse axis separated."""
    if keys.transmitters in (None, cube.shape[1]):
        if keys.transmitters is None and "transmitter" not in axes:
            refuse_turns(cube, kind)
        return cube
    if "transmitter" in axes:
        raise InputError(f"its transmitter axis has {cube.shape[1]}, so leave out data.pulses.transmitters")
    return separated(cube, keys.transmitters or 1)


def find_pulses(contents: Contents, options: ReadOptions) -> Pulses:
    """The pulses among `contents`, and their timing."""
    keys = options.pulses
    if keys.config:
        return _ti_pulses(contents, options)
    cube, axes = (_flat_cube if keys.fast_time else array_cube)(contents, options)
    kind = kind_of(keys, axes)
    if kind != "range" and cube.shape[-1] <= 2:
        raise InputError(
            f"its pulses would have only {cube.shape[-1]} samples of fast time. "
            "If they follow each other in one series, give the samples in each as data.pulses.fast_time"
        )
    cube = _with_transmitters(cube, axes, kind, keys)
    form, states_rate = pulse_format(kind, cube.shape[1:], axes, contents, options)
    if not cube.frame_pulses:
        refuse_keys(keys, "frame_rate", "without a frame axis")
        return _pulses(cube, form, states_rate, options)
    form, starts_s, notes = framed(form, cube.shape[0] // cube.frame_pulses, cube.frame_pulses, contents, keys)
    return _pulses(cube._replace(notes=contents.notes + cube.notes + notes), form, states_rate, options, starts_s)
