"""The regularised log spectrogram, and its statistics over time. One program takes one clip, a few frames at a time."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

from radarid import constants
from radarid.backend.kernels.butterflies import (
    PI,
    fft,
    half_turn,
    in_order,
    load_tile,
    median,
    places,
    reversed_bits,
    row_sum,
    tile_for,
)
from radarid.backend.kernels.launching import launch, numbers_of

FLOOR, RUN = tl.constexpr(constants.FLOOR), tl.constexpr(512)
SECTOR_FRAMES = 4  # of one bin fill a 32-byte sector of memory. To store fewer at once takes twice as long
INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def _log(x):
    """The hardware's logarithm is good to three units in the last place. The interpreter lacks it."""
    return tl.log(x) if INTERPRETED else libdevice.fast_logf(x)


@triton.jit
def _phase(re, im):
    """Reduced to |t| ≤ tan(π/8), eight terms of the arc tangent's series are exact in float32."""
    re += FLOOR
    small, large = tl.minimum(tl.abs(re), tl.abs(im)), tl.maximum(tl.abs(re), tl.abs(im))
    far = small > 0.41421356 * large
    t = tl.where(far, small - large, small) / tl.where(far, small + large, large)
    series = tl.zeros_like(t)
    for term in tl.static_range(8):
        series = 1.0 / (15 - 2 * term) - t * t * series
    angle = t * series + tl.where(far, PI / 4, 0.0)
    angle = tl.where(tl.abs(im) > tl.abs(re), PI / 2 - angle, angle)
    angle = tl.where(re < 0, PI - angle, angle)
    return tl.where(im < 0, -angle, angle)


@triton.jit
def _samples(clip, at, inside, IQ: tl.constexpr):
    re = load_tile(clip, at * (1 + IQ), inside, 0.0)
    return re, load_tile(clip + 1, at * 2, inside, 0.0) if IQ else tl.zeros_like(re)


@triton.jit
def _mean_and_energy(channel, SAMPLES: tl.constexpr, STEP: tl.constexpr):
    """Of I or Q: its first sample, the mean of what is left without that, and the energy about the mean."""
    run, first = tl.arange(0, RUN), tl.load(channel)
    total, energy = tl.zeros((RUN,), tl.float32), tl.zeros((RUN,), tl.float32)
    for start in range(0, SAMPLES, RUN):
        total += tl.load(channel + (start + run) * STEP, start + run < SAMPLES, first) - first
    mean = tl.sum(total) / SAMPLES
    for start in range(0, SAMPLES, RUN):
        x = tl.load(channel + (start + run) * STEP, start + run < SAMPLES, 0.0) - first - mean
        energy += tl.where(start + run < SAMPLES, x * x, 0.0)
    return first, mean, tl.sum(energy)


@triton.jit
def _normalisation(clip, SAMPLES: tl.constexpr, IQ: tl.constexpr):
    first_re, mean_re, energy = _mean_and_energy(clip, SAMPLES, 1 + IQ)
    first_im, mean_im = 0.0, 0.0
    if IQ:
        first_im, mean_im, more = _mean_and_energy(clip + 1, SAMPLES, 2)
        energy += more
    return first_re, first_im, mean_re, mean_im, tl.where(energy == 0, 0.0, 1 / tl.sqrt(energy / SAMPLES))


@triton.jit
def _log_spectra(re, im, gain, depth, BITS: tl.constexpr, REGULARISE: tl.constexpr):
    """Frames to log(m + C + depth), the spectra, and their power."""
    _, sin = half_turn(places(BITS, re.shape[2]) * (1 / (1 << BITS)))
    taper = gain * sin * sin
    re, im = fft(re * taper, im * taper, BITS)
    power = re * re + im * im
    magnitudes = tl.sqrt(power)
    floor = median(magnitudes, BITS) + (depth + FLOOR) if REGULARISE else FLOOR
    return _log(magnitudes + floor), re, im, power


@triton.jit
def normalise_kernel(clips, normalised, SAMPLES: tl.constexpr, IQ: tl.constexpr):
    offset, run = tl.program_id(0).to(tl.int64) * SAMPLES * (1 + IQ), tl.arange(0, RUN)
    first_re, first_im, mean_re, mean_im, gain = _normalisation(clips + offset, SAMPLES, IQ)
    first, mean = tl.where((run & IQ) != 0, first_im, first_re), tl.where((run & IQ) != 0, mean_im, mean_re)
    for start in range(0, SAMPLES * (1 + IQ), RUN):
        inside = start + run < SAMPLES * (1 + IQ)
        x = tl.load(clips + offset + start + run, inside)
        tl.store(normalised + offset + start + run, (x - first - mean) * gain, inside)


def normalise(clips: Tensor) -> Tensor:
    """The same as `doppler.spectrogram.normalise`."""
    normalised, samples = clips.new_empty(clips.shape), clips.shape[-1]
    arguments = numbers_of(clips), numbers_of(normalised), samples, int(clips.is_complex())
    launch(normalise_kernel, (clips.numel() // samples,), *arguments, num_warps=1 if samples < 2048 else 4)
    return normalised


@triton.jit
def complex_log_kernel(
    clips,
    logs,
    phase_weight,
    SAMPLES: tl.constexpr,
    HOP: tl.constexpr,
    BINS: tl.constexpr,
    IQ: tl.constexpr,
    REGULARISE: tl.constexpr,
    BITS: tl.constexpr,
    LANES: tl.constexpr,
    ROWS: tl.constexpr,
):
    FRAMES: tl.constexpr = (SAMPLES - (1 << BITS)) // HOP + 1
    row, place = tl.program_id(0).to(tl.int64), places(BITS, LANES)
    clip, logs = clips + row * SAMPLES * (1 + IQ), logs + row * BINS * FRAMES
    first_re, first_im, mean_re, mean_im, gain = _normalisation(clip, SAMPLES, IQ)
    kept = (tl.arange(0, 1 << BITS)[None, :] + BINS // 2) & ((1 << BITS) - 1)
    for first in range(0, FRAMES, ROWS):
        frames = first + tl.arange(0, ROWS)[:, None]
        re, im = _samples(clip, frames[None] * HOP + place, frames[None] < FRAMES, IQ)
        level, re, im, _ = _log_spectra(re - first_re - mean_re, im - first_im - mean_im, gain, 0.0, BITS, REGULARISE)
        low = level.to(tl.uint32, bitcast=True).to(tl.int64)  # as one word, a complex value takes one store
        high = (phase_weight * _phase(re, im)).to(tl.uint32, bitcast=True).to(tl.int64)
        tl.store(logs + kept * FRAMES + frames, in_order(low | (high << 32), BITS), (frames < FRAMES) & (kept < BINS))


def complex_log(clips: Tensor, window: int, hop: int, bins: int, phase_weight: float, regularise: bool) -> Tensor:
    """log(m + C) + j·w·θ, as (batch, bins, frames), of `clips` (batch, samples) that need not be normalised."""
    count, samples = clips.shape
    logs = clips.new_empty(count, bins, (samples - window) // hop + 1, dtype=torch.int64)
    arguments = numbers_of(clips), logs, float(phase_weight), samples, hop, bins, int(clips.is_complex()), regularise
    launch(complex_log_kernel, (count,), *arguments, **tile_for(window, SECTOR_FRAMES))
    return logs.view(torch.complex64)


@triton.jit
def _take_in(mean, scatter, x, share):
    """Welford's update. A `share` of zero changes nothing."""
    gap = x - mean
    return mean + gap * share, scatter + gap * gap * tl.where(share == 0, 0.0, 1 - share)


@triton.jit
def _join_rows(mean, scatter, seen, FRAMES: tl.constexpr):
    """The mean and variance over all frames, from rows that have each `seen` some of them."""
    whole = tl.sum(mean * seen, 1, keep_dims=True) / FRAMES
    return whole, tl.sum(scatter + (mean - whole) * (mean - whole) * seen, 1, keep_dims=True) / FRAMES


@triton.jit
def over_time_kernel(
    clips,
    by_bin,
    strengths,
    depth,
    SAMPLES: tl.constexpr,
    HOP: tl.constexpr,
    IQ: tl.constexpr,
    PHASE: tl.constexpr,
    BITS: tl.constexpr,
    LANES: tl.constexpr,
    ROWS: tl.constexpr,
):
    WINDOW: tl.constexpr = 1 << BITS
    FRAMES: tl.constexpr = (SAMPLES - WINDOW) // HOP + 1
    BINS: tl.constexpr = WINDOW if IQ else WINDOW // 2 + 1
    row, place, rows = tl.program_id(0).to(tl.int64), places(BITS, LANES), tl.arange(0, ROWS)[None, :, None]
    kept = reversed_bits(place, BITS) ^ (IQ * WINDOW // 2)
    zeros = tl.zeros((WINDOW // LANES, ROWS, LANES), tl.float32)
    mean, scatter, phase_mean, phase_scatter, energy = zeros, zeros, zeros, zeros, zeros
    peak = zeros - float("inf")
    for turn in range((FRAMES + ROWS - 1) // ROWS):
        frame = turn * ROWS + rows
        re, im = _samples(clips + row * SAMPLES * (1 + IQ), frame * HOP + place, frame < FRAMES, IQ)
        level, re, im, power = _log_spectra(re, im, 1.0, depth, BITS, True)
        share = tl.where(frame < FRAMES, 1 / (turn + 1.0), 0.0)
        mean, scatter = _take_in(mean, scatter, level, share)
        if PHASE:
            phase_mean, phase_scatter = _take_in(phase_mean, phase_scatter, _phase(re, im), share)
        peak = tl.maximum(peak, level)  # past the last frame is silence, which is never above a frame
        energy += power
        tl.store(strengths + row * FRAMES + frame, row_sum(tl.where(kept < BINS, power, 0.0)), frame < FRAMES)
    seen, target = (FRAMES - rows + ROWS - 1) // ROWS, by_bin + row * 5 * BINS + kept
    mean, variance = _join_rows(mean, scatter, seen, FRAMES)
    tl.store(target, mean, kept < BINS)
    tl.store(target + BINS, tl.max(peak, 1, keep_dims=True), kept < BINS)
    tl.store(target + 2 * BINS, variance, kept < BINS)
    if PHASE:
        tl.store(target + 3 * BINS, _join_rows(phase_mean, phase_scatter, seen, FRAMES)[1], kept < BINS)
    tl.store(target + 4 * BINS, tl.sum(energy, 1, keep_dims=True) / FRAMES, kept < BINS)


def over_time(clips: Tensor, window: int, hop: int, depth: float, with_phase: bool) -> tuple[Tensor, ...]:
    """The fields of `doppler.bank.OverTime`, for normalised `clips` (batch, samples)."""
    (count, samples), iq = clips.shape, clips.is_complex()
    numbers = numbers_of(clips)
    by_bin = numbers.new_empty(count, 5, window if iq else window // 2 + 1)
    strengths = numbers.new_empty(count, (samples - window) // hop + 1)
    sizes = samples, hop, int(iq), with_phase
    launch(over_time_kernel, (count,), numbers, by_bin, strengths, depth, *sizes, **tile_for(window))
    return *by_bin.unbind(1), strengths
