"""What a dwell of about a second shows and a clip can't: blade lines, and the cadence of flashes and wingbeats.

All of it comes from the regularised log spectrogram. Lines are found by a transform along its Doppler axis, and
cadences by the paper's own transform along time.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

import torch
from torch import Tensor

from radarid.backend.chunks import constant
from radarid.backend.spectra import magnitude
from radarid.doppler.spectrogram import HANN_POWER, regularised_log, regulariser, stft, window_within

ORDER_LAGS = (1 / 64, 1 / 32, 1 / 16, 1 / 8)  # to see the order of movements. Longer ones would learn their tempo


class Axis(Enum):
    """Where zero lies in a spectrum, and what becomes of its two sides."""

    ONE_SIDED = auto()
    FOLDED = auto()  # zero is in the middle, and each band holds both signs
    SIGNED = auto()  # zero is in the middle, and each side has half of the bands


@constant
def _triangles(count: int, bands: int, growth: int, axis: Axis, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A matrix (count, bands) that averages over overlapping bands, whose places grow as their number to the `growth`.

    With sharp edges, a line that moved by one bin could change the features by much.
    """
    shares = (torch.arange(count, dtype=dtype, device=device).unsqueeze(1) + 0.5) / count
    shares = shares if axis is Axis.ONE_SIDED else 2 * shares - 1
    places = shares.abs() ** (1 / growth)
    if axis is Axis.SIGNED:
        places = (places * shares.sign() + 1) / 2
    distances = (bands * places - 0.5).clamp(0, bands - 1) - torch.arange(bands, device=device)
    weights = (1 - distances.abs()).clamp_min(0) + 1e-6 * (-distances.square()).exp() + 1e-30  # so that none is empty
    return weights / weights.sum(0)


def _band_means(x: Tensor, bands: int, axis: Axis = Axis.ONE_SIDED, growth: int = 2) -> Tensor:
    return x @ _triangles(x.shape[-1], bands, growth, axis, x.dtype, x.device)


@constant
def _doppler_weights(bins: int, iq: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Columns (bins, 1 or 2) that measure a spectrum's width and, for I/Q, which side it leans to."""
    shares = torch.arange(bins, dtype=dtype, device=device) / bins
    shares = 2 * shares - 1 if iq else shares
    return torch.stack([shares.abs(), shares.sign() * shares.abs().sqrt()][: 1 + iq], 1) / bins


def _moving_mean(x: Tensor, reach: int) -> Tensor:
    """The mean of `x` (batch, bins) over `reach` bins either side. Its ends are repeated."""
    padded = torch.cat([x[:, :1].expand(-1, reach + 1), x, x[:, -1:].expand(-1, reach)], 1)
    sums = padded.cumsum(1)
    return (sums[:, 2 * reach + 1 :] - sums[:, : x.shape[1]]) / (2 * reach + 1)


def _powers(x: Tensor) -> Tensor:
    """The power spectrum of real `x` (..., N), without zero frequency. Unit white noise gives 1."""
    return magnitude(torch.fft.rfft(x))[..., 1:].square() / x.shape[-1]


@dataclass(frozen=True)
class DwellFeatures:
    """Normalised dwells (batch, samples) to features (batch, D). A checkpoint keeps its own constants."""

    shape_bands: int = 24
    power_bands: int = 16
    floor_share: float = 0.25  # of the paper's C: lines in a faint band would sink under all of it
    depth: float = 1e-3  # of a dwell's amplitude
    smoothing_bins: int = 10  # either side, for the level that lines stand over
    saturation: float = 0.5  # nepers at which a line levels off, so that one strong tone can't outweigh a comb
    line_bands: int = 8
    comb_shares: tuple[int, ...] = (8, 3, 1)  # combs are sought in the lowest eighth, third and whole of the band
    lag_bands: int = 14
    frames: tuple[int, ...] = (120, 30)  # that fit in a dwell, for flashes and for wingbeats
    envelope_bands: int = 4
    cadence_bands: int = 10
    order_lags: tuple[float, ...] = ()  # shares of a dwell, over which it is seen what follows what: see ORDER_LAGS
    order_frames: int = 16
    course_cosines: int = 6

    def _spectrum(self, dwells: Tensor) -> tuple[Tensor, Tensor]:
        """The amplitude (batch, bins) over frames of up to half a dwell, and the floor (batch, 1) of its logarithm."""
        samples = dwells.shape[-1]
        window = window_within(samples / 2)
        hop = (samples - window) // round(2 * (samples - window) / window)
        amplitudes = (magnitude(stft(dwells, window, hop)).square().mean(1) / (HANN_POWER * window)).sqrt()
        return amplitudes, self.floor_share * regulariser(amplitudes) + self.depth

    def _lines(self, level: Tensor, iq: bool) -> list[Tensor]:
        """How far lines stand out of the log spectrum `level` (batch, bins), and how evenly they are spaced."""
        lines = ((level - _moving_mean(level, self.smoothing_bins)) / self.saturation).tanh()
        axis = Axis.FOLDED if iq else Axis.ONE_SIDED
        contrast = _band_means(lines.square(), self.line_bands, axis)
        peaks = _band_means((4 * lines).exp(), self.line_bands, axis)
        found = [(contrast + self.depth).log() / 2, peaks.log() / 2]
        for share in self.comb_shares:
            count = max(16, window_within(lines.shape[1]) // share)
            first = (lines.shape[1] - count) // 2 if iq else 0
            part = lines[:, first : first + count]
            cepstrum = _powers(torch.cat([part, torch.zeros_like(part)], 1)) / (
                part.square().mean(1, True) + self.depth
            )
            found.append((_band_means(cepstrum.square().square(), self.lag_bands) + self.depth).log() / 8)
        return found

    def _cadences(self, dwells: Tensor, frames: int) -> list[Tensor]:
        """How the level in a few bands varies over time, and at which rates."""
        window = window_within(dwells.shape[-1] / frames)
        power = magnitude(stft(dwells, window, window // 2)).square() / (HANN_POWER * window)
        axis = Axis.FOLDED if dwells.is_complex() else Axis.ONE_SIDED
        envelopes = (_band_means(power, self.envelope_bands, axis) + self.depth**2).log().mT / 2
        swings = envelopes - envelopes.mean(-1, True)
        spread = (swings.square().mean(-1, True) + self.depth).sqrt()
        standard = swings / spread
        squares = standard.square()
        skew, kurtosis = (squares * standard).mean(-1), squares.square().mean(-1)
        cadences = _band_means(_powers(standard).square(), self.cadence_bands)
        return [spread.log()[..., 0], skew.tanh(), (kurtosis + 1).log(), (cadences + self.depth).log().flatten(1) / 4]

    def _order(self, dwells: Tensor) -> list[Tensor]:
        """How the power, the width and the sign of the Doppler follow each other, wherever in the dwell that is.

        Every other feature is the same for a movement and for its reverse.
        """
        window = window_within(dwells.shape[-1] / self.order_frames)
        magnitudes = magnitude(stft(dwells, window, window // 2)) / (HANN_POWER * window) ** 0.5
        floor = 2 * regulariser(magnitudes).mean(1, True) + self.depth
        above_noise = ((magnitudes / floor).square() + 1).log()
        moments = above_noise @ _doppler_weights(above_noise.shape[-1], dwells.is_complex(), floor.dtype, floor.device)
        series = torch.cat([(magnitudes.square().mean(-1, True) + self.depth**2).log(), moments], -1)
        swings, frames = series - series.mean(1, True), series.shape[1]
        standard = swings / (swings.square().mean(1, True) + self.depth**2).sqrt()
        lags = sorted({max(1, round(share * frames)) for share in self.order_lags})
        found = [(standard[:, lag:].mT @ standard[:, :-lag]).flatten(1) / frames for lag in lags]
        return found + (self._course(*moments.unbind(-1)) if dwells.is_complex() else [])

    def _course(self, width: Tensor, lean: Tensor) -> list[Tensor]:
        """Which way a target goes at each stage of its movement, at any tempo. Both series are (batch, frames)."""
        motion = (width - width.mean(1, True) / 2).clamp_min(0)
        found = []
        for progress, direction in ((motion, lean), (lean.square(), lean * lean.abs())):
            done = (progress.cumsum(1) - progress / 2) / (progress.sum(1, True) + self.depth**2)
            orders = torch.arange(1, self.course_cosines + 1, dtype=done.dtype, device=done.device)
            shares = direction / (direction.abs().sum(1, True) + self.depth**2)
            found.append((shares.unsqueeze(2) * (math.pi * orders * done.unsqueeze(2)).cos()).sum(1))
        return found

    def __call__(self, dwells: Tensor) -> Tensor:
        """The features start with the log flatness, and then `shape_bands` levels: what `Novelty` takes."""
        iq = dwells.is_complex()
        axis = Axis.SIGNED if iq else Axis.ONE_SIDED
        amplitudes, floor = self._spectrum(dwells)
        level = regularised_log(amplitudes, floor)
        power = (_band_means(amplitudes.square(), self.power_bands, axis, 3) + floor.square()).log() / 2
        found = [level.mean(1, True), _band_means(level, self.shape_bands, axis, 3), power, *self._lines(level, iq)]
        found += [part for frames in self.frames for part in self._cadences(dwells, frames)]
        return torch.cat(found + (self._order(dwells) if self.order_lags else []), 1)
