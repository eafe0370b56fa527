"""Summaries over time of the regularised log spectrogram, at several window lengths."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from radarid.backend.chunks import constant
from radarid.backend.kernels import can_fuse_frames
from radarid.backend.sorting import ascending, laid_out
from radarid.backend.spectra import magnitude, phase
from radarid.backend.tensors import plus_tiny
from radarid.doppler.spectrogram import regularised_log, regulariser, stft

Block = tuple[int, str]  # a window length, and one of POOLINGS
POOLINGS = ("mean", "spread", "peak", "phase", "lines", "envelope", "power", "slow")
BANDS, RANKS, QUANTILES, RUNGS = 33, 24, 16, 5
SLOW_COSINES, SLOW_BANDS = 64, 16
DEPTH = 1e-4  # of a clip's amplitude: below this, float32 spectra are rounding, which must not be a feature


def window_ladder(samples: int) -> list[int]:
    """Powers of two from 8 samples, for flashes, to two thirds of the clip, and then the clip, for lines."""
    top = max(3, math.floor(math.log2(samples / 1.5)))
    rungs = {2 ** round(3 + (top - 3) * step / (RUNGS - 1)) for step in range(RUNGS)}
    return sorted(rungs | {samples // 4 * 4})


def blocks_for(windows: Sequence[int], poolings: Sequence[str], samples: int) -> list[Block]:
    """Each pooling at each window that suits it. Lines need fine bins, and the rest need several frames."""
    windows = sorted(set(windows))

    def suits(window: int, pooling: str) -> bool:
        if pooling == "slow":  # it takes no window, so it is listed once
            return window == windows[-1]
        if pooling == "lines":
            return window in windows[-3:]
        if window + window // 4 > samples:
            return pooling == "mean" and len(windows) == 1
        return window in windows[:3] or pooling not in ("envelope", "phase")

    return [(window, pooling) for window in windows for pooling in poolings if suits(window, pooling)]


def _widening_edges(count: int, bands: int) -> tuple[int, ...]:
    """Edges of at most `bands` bands over `count` bins: one bin wide at first, then widening steadily."""
    edges = [0]
    for left in range(min(bands, count), 0, -1):
        reached = edges[-1] + 1
        edges.append(max(reached, round(reached * ((count + 1) / reached) ** (1 / left)) - 1))
    return tuple(edges)


@constant
def _bands(count: int, bands: int, two_sided: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A matrix (count, bands) that averages bins into bands, finest at zero Doppler."""
    edges = _widening_edges(count // 2, bands * 5 // 8) if two_sided else _widening_edges(count, bands)
    if two_sided:
        edges = tuple(sorted({count // 2 + side * edge for edge in edges for side in (-1, 1)}))
    bounds, bins = torch.tensor(edges, device=device), torch.arange(count, device=device).unsqueeze(1)
    inside = ((bins >= bounds[:-1]) & (bins < bounds[1:])).to(dtype)
    return inside / inside.sum(0)


def in_bands(spectra: Tensor, bands: int, two_sided: bool) -> Tensor:
    """`spectra` (batch, bins), averaged into a number of bands that doesn't grow with the window."""
    if spectra.shape[-1] <= bands:
        return spectra
    return spectra @ _bands(spectra.shape[-1], bands, two_sided, spectra.dtype, spectra.device)


class OverTime(NamedTuple):
    """Statistics (batch, bins) of log(m + C) and of the phase. Only those that a pooling asked for are set."""

    mean: Tensor
    peak: Any
    variance: Any
    phase_variance: Any
    power: Any  # the mean of m²
    strengths: Any  # (batch, frames): the sum of m² over each frame


def _variance(x: Tensor, mean: Tensor) -> Tensor:
    offsets = x - mean.unsqueeze(1)
    return (offsets * offsets).mean(1)


def over_time(clips: Tensor, window: int, poolings: Sequence[str]) -> OverTime:
    """What `poolings` need of the spectrogram of normalised `clips` (batch, samples), at 75% overlap."""
    hop, depth = window // 4, DEPTH * math.sqrt(window)
    if can_fuse_frames(clips, window):
        from radarid.backend.kernels import spectrogram

        return OverTime(*spectrogram.over_time(clips, window, hop, depth, "phase" in poolings))
    spectra = stft(clips, window, hop)
    magnitudes = laid_out(magnitude(spectra))
    level = regularised_log(magnitudes, regulariser(magnitudes) + depth)
    squares = magnitudes.square() if "power" in poolings or "envelope" in poolings else magnitudes
    mean = level.mean(1)
    angle = laid_out(phase(spectra)) if "phase" in poolings else None
    return OverTime(
        mean,
        level.amax(1) if "peak" in poolings else None,
        _variance(level, mean) if "spread" in poolings or "phase" in poolings else None,
        None if angle is None else _variance(angle, angle.mean(1)),
        squares.mean(1) if "power" in poolings else None,
        squares.sum(2) if "envelope" in poolings else None,
    )


@constant
def _quantile_places(frames: int, device: torch.device) -> Tensor:
    count = min(QUANTILES, frames)
    return torch.tensor([round(step * (frames - 1) / (count - 1)) for step in range(count)], device=device)


@constant
def _cosines(samples: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The first orthonormal DCT vectors (samples, count) after the constant one."""
    orders = torch.arange(1, min(SLOW_COSINES, samples // 3) + 1, dtype=dtype, device=device)
    angles = (torch.arange(samples, dtype=dtype, device=device) + 0.5) * (math.pi / samples)
    return (angles.unsqueeze(1) * orders).cos() * math.sqrt(2 / samples)


def slow_spectrum(clips: Tensor) -> Tensor:
    """The log spectrum (batch, bands) of normalised `clips` near zero Doppler, regularised by their mean power.

    A taper blurs a few cycles of body or wing, and wastes the clip's ends. Cosines need none.
    """
    planes = torch.view_as_real(clips).mT if clips.is_complex() else clips.unsqueeze(1)
    amplitudes = planes.flatten(0, 1) @ _cosines(clips.shape[-1], planes.dtype, clips.device)
    power = amplitudes.square().unflatten(0, (-1, planes.shape[1])).sum(1)
    return (in_bands(power, SLOW_BANDS, False) + 1).log() / 2


def pool(clips: Tensor, window: int, poolings: Sequence[str], phase_weight: float) -> list[Tensor]:
    """One block (batch, size) for each of `poolings`, from normalised `clips` (batch, samples).

    The mean is the zero bin of the paper's transform along time. The spread is the norm of the other bins
    without the phase term, and "phase" is that norm with it.
    """
    if list(poolings) == ["slow"]:  # it needs no spectrogram
        return [slow_spectrum(clips)]
    iq, found = clips.is_complex(), over_time(clips, window, poolings)

    def block(pooling: str) -> Tensor:
        if pooling == "lines":  # bins by strength: how much stands in lines, wherever they are
            return in_bands(ascending(found.mean - math.log(DEPTH)).flip(-1), RANKS, False)
        if pooling == "envelope":  # frames by strength: how much comes in flashes, whenever they are
            places = _quantile_places(found.strengths.shape[-1], clips.device)
            return (ascending(found.strengths).index_select(1, places) / window**2 + 0.01).log()
        if pooling == "power":  # Welch's spectrum: averaging before the logarithm keeps what is faint or brief
            power = in_bands(found.power, BANDS, iq) + DEPTH**2 * window
            return (power + power.log().mean(1, keepdim=True).exp()).log() / 2  # a typical band plays the part of C
        if pooling == "slow":
            return slow_spectrum(clips)
        if pooling in ("mean", "peak"):
            return in_bands(found.mean if pooling == "mean" else found.peak, BANDS, iq)
        variance = plus_tiny(found.variance, DEPTH**2)
        if pooling == "phase":
            variance = variance + phase_weight**2 * plus_tiny(found.phase_variance, DEPTH**2)
        return in_bands(variance.sqrt(), BANDS, iq)

    return [block(pooling) for pooling in poolings]


def bank(clips: Tensor, blocks: Sequence[Block], phase_weight: float) -> list[Tensor]:
    """The features (batch, size) of each of `blocks`, which are grouped by window."""
    windows = dict.fromkeys(window for window, _ in blocks)
    return [
        features
        for window in windows
        for features in pool(clips, window, [name for size, name in blocks if size == window], phase_weight)
    ]
