"""Find moving targets in range-Doppler maps, at a constant false-alarm rate.

The cube root of noise power is close to Gaussian, however many channels are summed (Wilson & Hilferty 1931).
So a threshold is the local median times a factor that follows from a normal quantile.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from radarid.signal.clutter import notch_clutter

FALSE_ALARMS_PER_LOOK = 0.01
NOISE_REACH = 8  # cells either side, over which the noise level is a median
NOISE_BINS = 64  # of a cell's Doppler bins, which are enough for its noise level
SPREAD_OF_ONE_CHANNEL = 0.375  # of that cube root, over its median
BANDS, LEAST_BAND_FACTOR = 4, 2.0  # blades with no body line show only in broad bands of Doppler
REFERENCE_CELLS = np.arange(3, 11)  # how far they lie on either side of a cell under test
REFERENCE_GAIN = 2.0  # for what those cells hold beyond the noise, since so few measure it poorly
SIDELOBES = 1e-4  # of the strongest echo at the same Doppler
DEPTH, ROUNDING = 1e-6, 1e-10  # the least noise, as shares of the strongest moving echo and of the strongest of all
SEPARATION = 3  # cells, within which two echoes are one target
MOST_TARGETS = 32


class Detection(NamedTuple):
    cell: float
    power: float
    channels: np.ndarray  # (channels,): its amplitude in each
    cell_turn: complex  # its phase is that from one range cell to the next


def doppler_spectra(cells: Tensor) -> Tensor:
    """The spectra (looks, channels, cells, Doppler bins) of `cells` (looks, pulses, channels, cells), less clutter."""
    series = cells.permute(0, 2, 3, 1).reshape(-1, cells.shape[1])
    spectra = torch.fft.fft(notch_clutter(series) * torch.hann_window(cells.shape[1]))
    return spectra.view(len(cells), *cells.shape[2:], -1)


def summed_power(spectra: Tensor) -> np.ndarray:
    """The range-Doppler maps (looks, cells, Doppler bins), summed over channels. A look with NaN in it is empty."""
    parts = torch.view_as_real(spectra).square().sum(1)
    return (parts[..., 0] + parts[..., 1]).nan_to_num(0, 0).numpy()


def _noise(power: np.ndarray, reach: int) -> np.ndarray:
    """The median (looks, cells, 1) over Doppler, and then over nearby cells, since blades can fill a whole cell."""
    own = np.median(power[..., :: max(1, power.shape[2] // NOISE_BINS)], 2)
    padded = np.pad(own, [(0, 0), (reach, reach)], "symmetric")
    return np.median(sliding_window_view(padded, 2 * reach + 1, 1), 2, keepdims=True)


def _spread(power: np.ndarray, noise: np.ndarray, channels: int) -> np.ndarray:
    """The relative spread (looks, 1, 1) of the noise's cube root. It is measured, since channels may share noise."""
    if channels == 1:
        return np.full((len(power), 1, 1), SPREAD_OF_ONE_CHANNEL)
    ratios = power[..., :: max(1, power.shape[2] // NOISE_BINS)] / noise
    measured = np.cbrt(np.quantile(ratios, NormalDist().cdf(1), (1, 2), keepdims=True)) - 1
    return measured.clip(1 / (3 * math.sqrt(channels)), SPREAD_OF_ONE_CHANNEL)


def _reference(power: np.ndarray, look: np.ndarray, cell: np.ndarray, doppler: np.ndarray, scale: int) -> np.ndarray:
    """The greatest median along range: nearer, further or over all. Rain, spurs and sidelobes spread that way."""
    sides = cell[:, None, None] + scale * np.stack([-REFERENCE_CELLS, REFERENCE_CELLS])
    cells = power.shape[1]
    is_inside = ((sides >= 0) & (sides < cells)).all(2) | (cells > scale * (2 * REFERENCE_CELLS[-1] + SEPARATION))
    levels = power[look[:, None, None], sides % cells, doppler[:, None, None]]  # sidelobes wrap round in an FFT
    overall = np.median(power[look, :, doppler], 1) * is_inside.any(1)
    return np.maximum((np.median(levels, 2) * is_inside).max(1), overall)


def _peaks(power: np.ndarray, noise: np.ndarray, factor: np.ndarray, scale: int) -> np.ndarray:
    """The look, cell and bin (3, peaks) of each peak in range that stands `factor` (looks, 1, 1) over its surround."""
    is_high = power > (factor * noise).astype(power.dtype)
    look, cell, doppler = places = np.stack(np.unravel_index(np.flatnonzero(is_high), power.shape))
    before, own, after = (power[look, (cell + side) % power.shape[1], doppler] for side in (-1, 0, 1))
    look, cell, doppler = places = places[:, (own >= before) & (own >= after)]
    clutter = _reference(power, look, cell, doppler, scale) - REFERENCE_GAIN * noise[look, cell, 0]
    least = factor[look, 0, 0] * REFERENCE_GAIN * clutter
    return places[:, power[look, cell, doppler] > np.maximum(least, SIDELOBES * power.max(1)[look, doppler])]


def _fine_cell(power: np.ndarray, look: np.ndarray, cell: np.ndarray, doppler: np.ndarray) -> np.ndarray:
    """Where between cells each peak lies, from a parabola through its logarithm."""
    peak = power[look, cell, doppler].astype(float)
    last = power.shape[1] - 1
    before, after = (
        np.log(power[look, (cell + side).clip(0, last), doppler] / peak + 1e-3).clip(max=0) for side in (-1, 1)
    )
    offset = (before - after) / (2 * (before + after) - 1e-9)
    return cell + np.where((cell > 0) & (cell < last), offset, 0)


def _candidates(power: np.ndarray, least_noise: np.ndarray, channels: int, scale: int) -> tuple[np.ndarray, np.ndarray]:
    """The look, cell and bin (3, count) of lines and then of broad bands, and where between cells (count,) they lie."""
    _, cells, bins = power.shape
    noise = np.maximum(_noise(power, NOISE_REACH * scale), least_noise)
    spread = _spread(power, noise, channels) * -NormalDist().inv_cdf(FALSE_ALARMS_PER_LOOK / (cells * bins))
    lines = _peaks(power, noise, (1 + spread) ** 3, scale)
    width = max(1, bins // BANDS)
    in_bands = power[..., : bins // width * width].reshape(*power.shape[:2], -1, width)
    bands = in_bands.mean(3)
    # The taper makes neighbouring bins alike, so half of them count. The mean of noise lies over its median.
    factor = np.maximum((1 + spread / math.sqrt(width / 2)) ** 3, LEAST_BAND_FACTOR)
    broad = _peaks(bands, noise / math.log(2), factor, scale)
    fine = np.concatenate([_fine_cell(power, *lines), _fine_cell(bands, *broad)])
    broad[2] = broad[2] * width + in_bands[tuple(broad)].argmax(1)
    return np.concatenate([lines, broad], 1), fine


def detect(cells: Tensor, scale: int = 1) -> list[list[Detection]]:
    """The targets in each look of `cells` (looks, pulses, channels, cells), strongest first.

    `scale` is the number of cells that a small target spans.
    """
    size = cells[:, 0].abs().amax((1, 2)).nan_to_num(0, 0).double().numpy()
    gain = 2.0 ** -np.frexp(size)[1]  # so that squares neither overflow nor vanish, at any level of recording
    spectra = doppler_spectra(cells * torch.from_numpy(gain).float().view(-1, 1, 1, 1))
    power = summed_power(spectra)
    least_noise = np.maximum(DEPTH * power.max((1, 2), keepdims=True), ROUNDING * cells.shape[1] ** 2)
    places, fine = _candidates(power, least_noise, cells.shape[2], scale)
    order = np.argsort(-power[tuple(places)], kind="stable")
    order = order[np.sort(np.unique(places[0, order] * power.shape[1] + places[1, order], return_index=True)[1])]
    look, cell, doppler = places[:, order]
    before, own, after = (
        spectra.numpy()[look, :, (cell + side).clip(0, power.shape[1] - 1), doppler] / gain[look, None]
        for side in (-1, 0, 1)
    )
    turns = (after * own.conj() * (cell[:, None] < power.shape[1] - 1) + own * before.conj() * (cell[:, None] > 0)).sum(
        1
    )
    powers = power[look, cell, doppler] / gain[look] ** 2
    found: list[list[Detection]] = [[] for _ in cells]
    for index, *values in zip(look.tolist(), fine[order].tolist(), powers.tolist(), own, turns.tolist(), strict=True):
        new, others = Detection(*values), found[index]
        if len(others) < MOST_TARGETS and all(abs(new.cell - other.cell) > SEPARATION * scale for other in others):
            others.append(new)
    return found
