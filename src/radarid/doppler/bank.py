"""Summaries over time of the regularised log spectrogram, at several window lengths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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
RUNGS = 5  # of the ladder of windows
OVER_TIME = ("mean", "peak", "variance", "phase_variance", "power", "frame_power")


@dataclass(frozen=True)
class BankConstants:
    """The numbers that define the features. A checkpoint keeps its own, so the defaults are free to change."""

    hops_per_window: int = 4
    bands: int = 33
    line_bands: int = 24
    envelope_quantiles: int = 16
    envelope_floor: float = 0.01
    slow_cosines: int = 64
    slow_bands: int = 16
    depth: float = 1e-4  # of a clip's amplitude: below this, float32 spectra are rounding, which must not be a feature
    lean: bool = True  # whether the mean of an I/Q clip also says which side of zero its power is on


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


def _variance(x: Tensor, mean: Tensor) -> Tensor:
    offsets = x - mean.unsqueeze(1)
    return (offsets * offsets).mean(1)


def over_time(clips: Tensor, window: int, poolings: Sequence[str], constants: BankConstants) -> dict[str, Tensor]:
    """Those statistics of OVER_TIME that `poolings` need, from normalised `clips` (batch, samples).

    The mean, peak and variance (batch, bins) are those of log(m + C). The power (batch, bins) is the mean of m².
    The frame power (batch, frames) is the sum of m² over each frame.
    """
    hop = window // constants.hops_per_window
    depth = constants.depth * math.sqrt(window)
    if can_fuse_frames(clips, window):
        from radarid.backend.kernels import spectrogram

        return dict(zip(OVER_TIME, spectrogram.over_time(clips, window, hop, depth, "phase" in poolings), strict=True))
    spectra = stft(clips, window, hop)
    magnitudes = laid_out(magnitude(spectra))
    level = regularised_log(magnitudes, regulariser(magnitudes) + depth)
    found = {"mean": level.mean(1)}
    if "peak" in poolings:
        found["peak"] = level.amax(1)
    if "spread" in poolings or "phase" in poolings:
        found["variance"] = _variance(level, found["mean"])
    if "phase" in poolings:
        angle = laid_out(phase(spectra))
        found["phase_variance"] = _variance(angle, angle.mean(1))
    squares = magnitudes.square() if "power" in poolings or "envelope" in poolings else magnitudes
    if "power" in poolings:
        found["power"] = squares.mean(1)
    if "envelope" in poolings:
        found["frame_power"] = squares.sum(2)
    return found


@constant
def _quantile_places(frames: int, quantiles: int, device: torch.device) -> Tensor:
    count = min(quantiles, frames)
    return torch.tensor([round(step * (frames - 1) / (count - 1)) for step in range(count)], device=device)


@constant
def _cosines(samples: int, most: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The first orthonormal DCT vectors (samples, count) after the constant one."""
    orders = torch.arange(1, min(most, samples // 3) + 1, dtype=dtype, device=device)
    angles = (torch.arange(samples, dtype=dtype, device=device) + 0.5) * (math.pi / samples)
    return (angles.unsqueeze(1) * orders).cos() * math.sqrt(2 / samples)


def slow_spectrum(clips: Tensor, constants: BankConstants) -> Tensor:
    """The log spectrum (batch, bands) of normalised `clips` near zero Doppler, regularised by their mean power.

    A taper blurs a few cycles of body or wing, and wastes the clip's ends. Cosines need none.
    """
    planes = torch.view_as_real(clips).mT if clips.is_complex() else clips.unsqueeze(1)
    amplitudes = planes.flatten(0, 1) @ _cosines(clips.shape[-1], constants.slow_cosines, planes.dtype, clips.device)
    power = amplitudes.square().unflatten(0, (-1, planes.shape[1])).sum(1)
    return (in_bands(power, constants.slow_bands, False) + 1).log() / 2


def _lean(level: Tensor) -> Tensor:
    """From −1 if all of the log spectrum `level` (batch, bins) is below zero Doppler, to 1 if above, at any speed."""
    power, middle = (2 * level).exp(), level.shape[-1] // 2
    return (power[:, middle + 1 :].sum(1, True) - power[:, 1:middle].sum(1, True)) / power.sum(1, True)


def pool(
    clips: Tensor, window: int, poolings: Sequence[str], phase_weight: float, constants: BankConstants
) -> list[Tensor]:
    """One block (batch, size) for each of `poolings`, from normalised `clips` (batch, samples).

    The mean is the zero bin of the paper's transform along time. The spread is the norm of the other bins
    without the phase term, and "phase" is that norm with it.
    """
    found = {} if list(poolings) == ["slow"] else over_time(clips, window, poolings, constants)
    depth = constants.depth

    def banded(spectra: Tensor) -> Tensor:
        return in_bands(spectra, constants.bands, clips.is_complex())

    def block(pooling: str) -> Tensor:
        if pooling == "lines":  # bins by strength: how much stands in lines, wherever they are
            return in_bands(ascending(found["mean"] - math.log(depth)).flip(-1), constants.line_bands, False)
        if pooling == "envelope":  # frames by strength: how much comes in flashes, whenever they are
            ordered = ascending(found["frame_power"])
            places = _quantile_places(ordered.shape[-1], constants.envelope_quantiles, clips.device)
            return (ordered.index_select(1, places) / window**2 + constants.envelope_floor).log()
        if pooling == "power":  # Welch's spectrum: averaging before the logarithm keeps what is faint or brief
            power = banded(found["power"]) + depth**2 * window
            return (power + power.log().mean(1, keepdim=True).exp()).log() / 2  # a typical band plays the part of C
        if pooling == "slow":
            return slow_spectrum(clips, constants)
        if pooling == "mean" and constants.lean and clips.is_complex():
            return torch.cat([banded(found["mean"]), _lean(found["mean"])], 1)
        if pooling in ("mean", "peak"):
            return banded(found[pooling])
        variance = plus_tiny(found["variance"], depth**2)
        if pooling == "phase":
            variance = variance + phase_weight**2 * plus_tiny(found["phase_variance"], depth**2)
        return banded(variance.sqrt())

    return [block(pooling) for pooling in poolings]


def bank(clips: Tensor, blocks: Sequence[Block], phase_weight: float, constants: BankConstants) -> list[Tensor]:
    """The features (batch, size) of each of `blocks`, which are grouped by window."""
    features = []
    for window in dict.fromkeys(window for window, _ in blocks):
        poolings = [pooling for size, pooling in blocks if size == window]
        features += pool(clips, window, poolings, phase_weight, constants)
    return features
