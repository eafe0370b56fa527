"""Summaries over time of the regularised log spectrogram, at several window lengths."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from radarid.chunks import constant
from radarid.doppler.spectrogram import ascending, magnitude, noise_floor, phase, regularised_log, stft

Block = tuple[int, str]  # a window length, and one of POOLINGS
POOLINGS = ("mean", "spread", "peak", "phase", "lines", "envelope", "power")
BANDS, RANKS, QUANTILES, RUNGS = 33, 24, 16, 5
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


def _variance_over_time(x: Tensor) -> Tensor:
    offsets = x - x.mean(0)
    return (offsets * offsets).mean(0) + DEPTH**2


def pool(clips: Tensor, window: int, poolings: Sequence[str], phase_weight: float) -> list[Tensor]:
    """One block (batch, size) for each of `poolings`, from normalised `clips` (batch, samples).

    The mean is the zero bin of the paper's transform along time. The spread is the norm of the other bins
    without the phase term, and "phase" is that norm with it.
    """
    iq, spectra = clips.is_complex(), stft(clips, window, window // 4)
    magnitudes = magnitude(spectra)
    level = regularised_log(magnitudes, noise_floor(magnitudes) + DEPTH * math.sqrt(window))
    level = level.transpose(0, 1).contiguous()  # with time first, each sum over it runs along whole rows
    mean = level.mean(0)

    def block(pooling: str) -> Tensor:
        if pooling == "lines":  # bins by strength: how much stands in lines, wherever they are
            return in_bands(ascending(mean - math.log(DEPTH)).flip(-1), RANKS, False)
        if pooling == "envelope":  # frames by strength: how much comes in flashes, whenever they are
            strength = ascending(torch.linalg.vector_norm(magnitudes, dim=-1))
            count = min(QUANTILES, strength.shape[-1])
            picks = [round(step * (strength.shape[-1] - 1) / (count - 1)) for step in range(count)]
            return (strength[:, picks].square() / window**2 + 0.01).log()
        if pooling == "power":  # Welch's spectrum: averaging before the logarithm keeps what is faint or brief
            return (in_bands(magnitudes.square().mean(1), BANDS, iq) + DEPTH**2 * window).log() / 2
        if pooling in ("mean", "peak"):
            return in_bands(mean if pooling == "mean" else level.amax(0), BANDS, iq)
        variance = _variance_over_time(level)
        if pooling == "phase":
            variance = variance + phase_weight**2 * _variance_over_time(phase(spectra).transpose(0, 1).contiguous())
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
