"""The rate of blade flashes or wingbeats, from how the power in each Doppler band repeats over time."""

import math
from functools import partial
from numbers import Real

import torch
from torch import Tensor
from torch.nn.functional import pad

from radarid.backend.chunks import map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.backend.tensors import TensorLike, as_float
from radarid.constants import FLOOR
from radarid.doppler.spectrogram import normalise
from radarid.errors import InputError
from radarid.ranges import HERTZ

BANDS_HZ = (64, 384, 2048)  # narrow bands follow wings, and wide ones follow blades
REACH = 0.36  # the highest rate that a band shows without aliasing, as a share of its width
LONGEST_S = 4.0  # longer signals are cut into stretches, since rates drift
FEWEST_SAMPLES, FEWEST_CYCLES = 128, 3
CLUTTER_HZ = 5.0
TAPER = 0.1  # of a stretch, at each end
LINE_POWER = 0.05  # the most that one bin keeps, as a share of the power of all the noise
LEAST_NOISE = 1e-3  # of the signal's power
NEIGHBOURS = 6  # bins on each side, at least, that give a local level
RARITY, SUBMULTIPLE_RARITY = 18.0, 9.0
HARMONICS = 12
LAG_TOLERANCE = 0.01
OCTAVE_GAIN, OCTAVE_MARGIN = 1.15, 3.0


def _power(z: Tensor) -> Tensor:
    return z.real.square().addcmul_(z.imag, z.imag)


def _taper(count: int, share: float, like: Tensor) -> Tensor:
    """A Tukey window (count,) that rises over `share` of its length. A share of 0.5 is a Hann window."""
    place = (torch.arange(count, device=like.device, dtype=like.real.dtype) + 0.5) / count
    return (torch.minimum(place, 1 - place) / share).clamp(max=1).mul(math.pi / 2).sin().square()


def _limited_spectrum(clips: Tensor, seconds: float) -> Tensor:
    """Spectra (batch, bins) of `clips` (batch, samples), without clutter, and with the strongest lines limited."""
    samples = clips.shape[-1]
    tapered = clips * _taper(samples, TAPER, clips)
    spectra = torch.fft.fftshift(torch.fft.fft(tapered), -1) if clips.is_complex() else torch.fft.rfft(tapered)
    power = _power(spectra)
    noise = (power + LEAST_NOISE * samples).log_().mean(-1, keepdim=True).exp()
    gain = (power / (LINE_POWER * power.shape[-1]) + noise).rsqrt_()
    zero, clutter = samples // 2 * clips.is_complex(), round(CLUTTER_HZ * seconds)
    gain[:, max(zero - clutter, 0) : zero + clutter + 1] = 0
    return spectra * gain


def _cadence(spectra: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The spectrum (batch, rates) of the power over time in bands of `width` bins, and how many bands count."""
    hann = _taper(width, 0.5, spectra)
    bands = pad(spectra, (width // 4, width * 3 // 4 - 1)).unfold(-1, width, width // 2) * hann
    envelopes = _power(torch.fft.ifft(bands))
    mean = (envelopes @ hann / hann.sum()).unsqueeze(-1) + FLOOR
    cadence = _power(torch.fft.rfft(envelopes.sub_(mean).mul_(hann)))
    count = mean.sum(1).square() / mean.square().sum(1)
    return (cadence / mean).sum(1) + FLOOR, count


def _surprise(cadence: Tensor, count: Tensor) -> Tensor:
    """About −log of the chance (batch, rates) that a mean of `count` noise spectra stands so far above its level."""
    rate = torch.arange(cadence.shape[-1], device=cadence.device)
    side = (rate // 3).clamp(min=NEIGHBOURS)
    low, high = (rate - side).clamp(min=1), (rate + side + 1).clamp(max=len(rate))
    logs = cadence.log()
    sums = pad(logs.cumsum(-1), (1, 0))
    level = (sums[:, high] - sums[:, low]) / (high - low) + count.log() - count.digamma()
    excess = (logs - level).clamp_(min=0)
    return count * (excess.exp() - 1 - excess)


def _fundamental(spectra: Tensor, seconds: float) -> Tensor:
    """Cycles per stretch (batch,) of the strongest peak of cadence, or of its lowest submultiple that is a peak."""
    surprises, places, strengths = [], [], []
    first = FEWEST_CYCLES
    for hertz in BANDS_HZ:
        width = 16 * math.ceil(min(hertz * seconds, 2 * spectra.shape[-1]) / 16)
        last = max(first, int(REACH * width))
        cadence, count = _cadence(spectra, width)
        below, logs, above = cadence[:, first - 1 : last + 1].log().unfold(-1, last - first, 1).unbind(1)
        is_peak = (logs > below) & (logs >= above)
        surprises.append(_surprise(cadence, count)[:, first:last] * is_peak)
        places.append(0.5 * (above - below) / (2 * logs - below - above))
        first = last
    surprise, shift = (pad(torch.cat(parts, -1), (FEWEST_CYCLES, 1)) for parts in (surprises, places))
    best, place = surprise.max(-1, keepdim=True)
    cycles = (place + shift.gather(-1, place)) / torch.arange(1, HARMONICS + 1, device=spectra.device)
    found = surprise.gather(-1, cycles.nan_to_num(0, 0, 0).round().long().clamp(0, first)) > SUBMULTIPLE_RARITY
    lowest = cycles.where(found, math.inf).amin(-1)
    return lowest.where((best[:, 0] > RARITY) & lowest.isfinite(), math.nan)


def _has_lines_between(spectra: Tensor, cycles: Tensor) -> Tensor:
    """Whether (batch,) the lines of a real signal's `spectra` are half as far apart as `cycles` (batch,)."""
    logs = _power(spectra).log1p_()
    size = 4 * (logs.shape[-1] - 1)
    cepstrum = torch.fft.rfft(logs - logs.mean(-1, keepdim=True), size)
    steps = torch.linspace(-LAG_TOLERANCE, LAG_TOLERANCE, 65, device=logs.device) + 1
    lags = size / cycles.nan_to_num(size).unsqueeze(-1) * steps
    once, twice = (cepstrum.gather(-1, (lags * times).round().long().clamp(max=size // 2)) for times in (1, 2))
    noise = logs.std(-1) * logs.shape[-1] ** 0.5
    return twice.real.amax(-1) > OCTAVE_GAIN * once.abs().amax(-1) + OCTAVE_MARGIN * noise * 0.3


def _rates(clips: Tensor, seconds: float) -> Tensor:
    """The rate in Hz (batch,) of each of `clips` (batch, samples), which last `seconds`."""
    spectra = _limited_spectrum(normalise(clips), seconds)
    cycles = _fundamental(spectra, seconds)
    if not clips.is_complex():
        cycles = cycles.where(~_has_lines_between(spectra, cycles), cycles / 2)
    return cycles / seconds


def modulation_rate(signal: TensorLike, sample_rate: float) -> Tensor:
    """The rate in Hz (...) of blade flashes or wingbeats in a real or complex `signal` (..., samples), or NaN."""
    if not isinstance(sample_rate, Real) or not HERTZ.holds(sample_rate):
        raise InputError(f"sample_rate={sample_rate!r} is out of range: it must be {HERTZ.words}")
    samples = as_float(signal).detach()
    stretches = max(1, math.ceil(samples.shape[-1] / sample_rate / LONGEST_S))
    length = samples.shape[-1] // stretches
    if length < FEWEST_SAMPLES or length / sample_rate < 0.05:
        return samples.real.new_full(samples.shape[:-1], math.nan)
    clips = samples[..., : stretches * length].reshape(-1, length)
    rates = map_chunks(partial(_rates, seconds=length / sample_rate), clips, rows=chunk_rows(clips))
    return rates.reshape(*samples.shape[:-1], stretches).nanmedian(-1).values
