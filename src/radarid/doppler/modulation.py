"""The rate of blade flashes or wingbeats, from how the magnitude in each Doppler band repeats over time.

Inside this module a rate is in cycles per stretch, which is also its bin in any spectrum of that stretch.
"""

import math
from functools import partial
from numbers import Real

import torch
from torch import Tensor
from torch.nn.functional import pad

from radarid.backend.chunks import constant, map_chunks
from radarid.backend.spectra import chunk_rows, magnitude
from radarid.backend.tensors import TensorLike, as_float
from radarid.constants import FLOOR
from radarid.doppler.spectrogram import normalise
from radarid.errors import InputError
from radarid.ranges import HERTZ

BANDS_HZ = (64, 384, 2048)  # narrow bands follow wings, and wide ones follow blades
REACH = 0.36  # the highest rate that a band shows without aliasing, as a share of its width
SHORTEST_S, LONGEST_S = 0.1, 4.0  # longer signals are cut into stretches, since rates drift
FEWEST_SAMPLES, FEWEST_CYCLES = 128, 3
QUORUM = 0.25  # of a long signal's stretches must have a rate
CLUTTER_HZ = 5.0
LINE_HZ, LINE_POWER = 6.0, 0.2  # a line's half width, and the most that it keeps of the power of all the noise
LEAST_NOISE = 1e-3  # of the signal's power, so that a clean signal's rounding errors stay small
CADENCE_FLOOR = 0.02  # per bin of spectrum: well under what noise gives, and over a clean tone's distortion
NEIGHBOURHOODS, FEWEST_NEIGHBOURS = (0.2, 0.5), 9  # on each side of a rate: shares of it, and bins
ROTOR_SPREAD = 0.05  # a multicopter's peaks lie this far to each side of their middle
ROUGHNESS = 3.0  # the log spectrum of n independent bands has a squared roughness well under this / n
DETECTED, PRESENT = 17.0, 4.0  # the evidence for the best peak, and for a fundamental below it
PEAKS, HARMONICS, HARMONIC_DECAY = 4, 10, 0.3
LINE_PAIRS = 12  # of a hovering rotor's lines are looked at
LINE_CONTRAST, SURE_CONTRAST = 3.0, 3.5  # in log power: to halve a rate, and to confirm a weak peak


@constant
def _hann(count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A symmetric Hann window (count,) without the zeros at its ends."""
    return torch.sin((torch.arange(count, dtype=dtype, device=device) + 0.5) * (math.pi / count)).square()


def _at(values: Tensor, places: Tensor) -> Tensor:
    """Each row of `values` (batch, bins) at the bins nearest to `places` (batch, ...), or at its last."""
    bins = places.nan_to_num().clamp(0, values.shape[-1] - 1).round().long()
    return values.gather(-1, bins.flatten(1)).view_as(places)


def _local_mean(values: Tensor, side: Tensor) -> Tensor:
    """The mean of `values` (batch, bins) over `side` (bins,) bins to each side."""
    place = torch.arange(len(side), device=values.device)
    low, high = (place - side).clamp(min=0), (place + side + 1).clamp(max=len(side))
    sums = pad(values.cumsum(-1), (1, 0))
    return (sums.gather(-1, high.expand_as(values)) - sums.gather(-1, low.expand_as(values))) / (high - low)


def _limited_spectra(clips: Tensor, seconds: float) -> tuple[Tensor, Tensor]:
    """Spectra (batch, bins) of `clips` in units of their noise, and their log power.

    Clutter is removed. Strong lines are limited, so that the body doesn't outweigh what moves on it.
    """
    samples = clips.shape[-1]
    tapered = normalise(clips) * _hann(samples, clips.real.dtype, clips.device)
    spectra = torch.fft.fftshift(torch.fft.fft(tapered), -1) if clips.is_complex() else torch.fft.rfft(tapered)
    zero, clutter = samples // 2 if clips.is_complex() else 0, round(CLUTTER_HZ * seconds)
    spectra[:, max(zero - clutter, 0) : zero + clutter + 1] = 0
    power = magnitude(spectra).square_()
    logs = (power + LEAST_NOISE * samples).log_()
    side, bins = round(LINE_HZ * seconds), power.shape[-1]
    shifted = pad(power, (side, side)).unfold(-1, bins, 1).unbind(1)
    limit = logs.mean(-1, keepdim=True).exp().repeat(1, bins)
    for neighbours, weight in zip(shifted, _hann(len(shifted), power.dtype, power.device), strict=True):
        limit.addcmul_(neighbours, weight, value=1 / (LINE_POWER * bins))
    return spectra * limit.rsqrt_(), logs


def _cadence(spectra: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The log spectrum (batch, rates) of the envelopes of bands of `width` bins, and their effective number."""
    hann = _hann(width, spectra.real.dtype, spectra.device)
    bands = pad(spectra, (width // 4, width * 3 // 4 - 1)).unfold(-1, width, width // 2) * hann
    envelopes = magnitude(torch.fft.ifft(bands, norm="ortho"))  # each still has the Hann shape of its clip
    mean = envelopes.sum(-1, keepdim=True) * (2 / width)
    cadence = magnitude(torch.fft.rfft(envelopes.addcmul_(mean, hann, value=-1))).square_().sum(1)
    logs = (cadence + CADENCE_FLOOR * spectra.shape[-1]).log_()
    logs[:, 0] = logs[:, 1]  # subtracting the mean left a hole
    power = mean.square() + FLOOR
    # Clicks move all bands together, and leave their sum as rough as one band alone.
    roughness = (logs[:, 2:] - logs[:, :-2]).abs().mean(-1, keepdim=True)
    return logs, torch.minimum(power.sum(1).square() / power.square().sum(1), ROUGHNESS / roughness**2).clamp(min=1)


def _evidence(logs: Tensor, count: Tensor) -> Tensor:
    """About −log of the chance (batch, rates) that noise in `count` (batch, 1) bands gives such peaks in `logs`."""

    def gamma_tail(log_ratio: Tensor) -> Tensor:  # Chernoff's bound, for one band
        return log_ratio.clamp_(min=0).exp() - 1 - log_ratio

    rate = torch.arange(logs.shape[-1], device=logs.device)
    near, far = (_local_mean(logs, (rate * share).long().clamp(min=FEWEST_NEIGHBOURS)) for share in NEIGHBOURHOODS)
    level = near.maximum(far)  # two bands of noise beat in a broad hump, which only the near level follows
    bias = count.log() - count.digamma()  # a mean of logs is this far below the log of the mean
    spread = (rate * ROTOR_SPREAD).long()  # about 4 bins of a Hann window's spectrum are one independent look
    return count * (gamma_tail(logs - level - bias) + spread / 2 * gamma_tail(_local_mean(logs, spread) - level))


def _peaks(spectra: Tensor, seconds: float) -> tuple[Tensor, Tensor, Tensor]:
    """The evidence (batch, rates) in the best width of band, and its top peaks' heights and rates (batch, peaks)."""
    evidence = heights = rates = spectra.real[:, :0]
    for hertz in BANDS_HZ:
        width = 16 * math.ceil(min(hertz * seconds, 2 * spectra.shape[-1]) / 16)
        logs, count = _cadence(spectra, width)
        last = int(REACH * width)
        new = _evidence(logs, count)[:, FEWEST_CYCLES:last]
        below, here, above = (logs[:, FEWEST_CYCLES + step : last + step] for step in (-1, 0, 1))
        shift = (above - below) / (4 * here - 2 * (below + above))  # to the top of a parabola
        height = new * ((here > below) & (here >= above))
        evidence, heights, rates = (pad(old, (0, new.shape[-1] - old.shape[-1])) for old in (evidence, heights, rates))
        rates = (torch.arange(FEWEST_CYCLES, last, device=logs.device) + shift).where(height > heights, rates)
        evidence, heights = evidence.maximum(new), heights.maximum(height)
    heights, places = heights.topk(PEAKS)
    return pad(evidence, (FEWEST_CYCLES, 1)), heights, rates.gather(-1, places)


def _fundamental(evidence: Tensor, heights: Tensor, rates: Tensor) -> Tensor:
    """Of the peaks and their submultiples, the rate (batch,) whose harmonics have the most evidence."""
    orders = torch.arange(1, HARMONICS + 1, device=rates.device)
    candidates = (
        rates.where(heights >= heights[:, :1].clamp(max=DETECTED / 2), math.nan).unsqueeze(-1).div(orders).flatten(1)
    )
    harmonics = _at(evidence, candidates.unsqueeze(-1) * orders)
    # A missing harmonic counts against a candidate, unless no later one is there.
    scores = ((harmonics.log1p() - 1) * orders**-HARMONIC_DECAY).cumsum(-1).amax(-1)
    best = scores.where(harmonics[..., 0] > PRESENT, -math.inf).argmax(-1, keepdim=True)
    return candidates.gather(-1, best)[:, 0]


def _line_contrast(spacing: Tensor, logs: Tensor) -> Tensor:
    """How far (batch,) `logs` (batch, bins) stand out at odd or at even multiples of `spacing`, whichever is less."""
    halves = torch.arange(1, 4 * LINE_PAIRS + 2, device=logs.device) / 2
    values = _at(logs, spacing.unsqueeze(-1) * halves)
    contrast = values[:, 1::2] - values[:, :-1:2].maximum(values[:, 2::2])
    pairs = torch.arange(1, LINE_PAIRS + 1, device=logs.device).unsqueeze(-1)
    return (contrast.unflatten(-1, (-1, 2)).cumsum(1) / pairs.sqrt()).amax(1).amin(-1)


def _rates_hz(clips: Tensor, seconds: float) -> Tensor:
    """The rate (batch,) of each of `clips` (batch, samples), which last `seconds`."""
    spectra, logs = _limited_spectra(clips, seconds)
    evidence, heights, peaks = _peaks(spectra, seconds)
    rates, is_found = _fundamental(evidence, heights, peaks), heights[:, 0] > DETECTED
    if not clips.is_complex():
        # Doppler has no sign here, so an odd number of blades flashes twice as often as its lines show.
        whole, half = _line_contrast(rates, logs), _line_contrast(rates / 2, logs)
        rates = torch.where(half > LINE_CONTRAST, rates / 2, rates)
        is_found |= (heights[:, 0] > PRESENT) & (whole.maximum(half) > SURE_CONTRAST)  # few lines beat weakly
    return (rates / seconds).where(is_found, math.nan)


def modulation_rate(signal: TensorLike, sample_rate: float) -> Tensor:
    """The rate in Hz (...) of blade flashes or wingbeats in a real or complex `signal` (..., samples), or NaN.

    A rotor's rate is the spacing of its spectral lines: blades × revolutions a second. Rates from 3 cycles in
    the signal up to about 730 Hz are found. A signal over 4 s long gives the median of its stretches' rates.
    """
    if not isinstance(sample_rate, Real) or not HERTZ.holds(sample_rate):
        raise InputError(f"sample_rate={sample_rate!r} is out of range: it must be a number {HERTZ.words}")
    samples, sample_rate = as_float(signal).detach(), float(sample_rate)
    if samples.ndim == 0:
        raise InputError("expected a signal (..., samples), but got one number")
    stretches = max(1, math.ceil(samples.shape[-1] / sample_rate / LONGEST_S))
    length = samples.shape[-1] // stretches
    if length < max(FEWEST_SAMPLES, SHORTEST_S * sample_rate):
        return samples.real.new_full(samples.shape[:-1], math.nan)
    clips = samples[..., : stretches * length].reshape(-1, length)
    rates = map_chunks(partial(_rates_hz, seconds=length / sample_rate), clips, rows=chunk_rows(clips))
    rates = rates.reshape(*samples.shape[:-1], stretches)
    is_found = (rates.isfinite().sum(-1) >= QUORUM * stretches) & samples.sum(-1).isfinite()
    return rates.nanmedian(-1).values.where(is_found, math.nan)
