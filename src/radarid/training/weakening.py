"""Copies of training signals as they would be from further away, in front of something else, or through a filter.

Every draw follows from the signal itself. So a copy is the same in any batch, process or later fit.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from radarid.backend.chunks import constant
from radarid.backend.tensors import interleaved
from radarid.signal.clutter import CLUTTER_DEGREE, notch_clutter

Decibels = tuple[float, float]  # a range of the signal's power over what is added
# The levels of clips: as recorded, and in two ranges of noise. With more, a clip is too often put in the wrong one.
CLIP_LEVELS: tuple[Decibels | None, ...] = (None, (4.0, 18.0), (-4.0, 4.0))
NEIGHBOURS = 21  # clips over which a target's power is taken, since a wingbeat's own swings are part of its signature
MARK_BITS, DRAWS = 60, 3
CORNERS, FILTER_ORDER = (0.02, 0.1), 4  # of a Butterworth high-pass, as shares of the band
NOISE_SAMPLES = 1 << 20


def clip_powers(clips: Tensor) -> Tensor:
    """The power (count,) of `clips` (count, samples), without their offset or, in I/Q, their clutter."""
    moving = notch_clutter(clips, CLUTTER_DEGREE if clips.is_complex() else 0)
    return interleaved(moving).double().square().sum(1).nan_to_num(0, 0) / clips.shape[1]


def target_powers(clips: Tensor) -> Tensor:
    """The mean power (count,) around each of consecutive `clips` (count, samples)."""
    return avg_pool1d(clip_powers(clips)[None], NEIGHBOURS, 1, NEIGHBOURS // 2, count_include_pad=False)[0]


@constant
def _multipliers(ratio_db: Decibels, device: torch.device) -> Tensor:
    rng = torch.Generator().manual_seed(round(1000 * ratio_db[1] + ratio_db[0]))  # each range has draws of its own
    return torch.randint(1 << 40, (MARK_BITS, DRAWS), generator=rng).to(device)


def _draws(signals: Tensor, ratio_db: Decibels) -> Tensor:
    """Numbers (DRAWS, batch) from 0 to 1 that look random. They come from where each of `signals` rises and falls."""
    numbers = interleaved(signals)
    step = max(1, numbers.shape[1] // MARK_BITS)
    rises = (numbers[:, 2::step] > numbers[:, :-2:step])[:, :MARK_BITS]
    sums = (rises.unsqueeze(2) * _multipliers(ratio_db, signals.device)[: rises.shape[1]]).sum(1)
    return (sums.T % (1 << 24)) / (1 << 24)


def _plus(signals: Tensor, powers: Tensor, others: Tensor, ratio_db: Decibels, places: Tensor) -> Tensor:
    """`signals` of `powers` (batch,) plus `others` of unit power, in their place. `places` lie along `ratio_db`."""
    decibels = ratio_db[0] + (ratio_db[1] - ratio_db[0]) * places
    return others.mul_((powers.sqrt() * 10 ** (-decibels / 20)).float().unsqueeze(1)).add_(signals)


@constant
def white_noise(samples: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The same `samples` of unit power at every call."""
    return torch.randn(samples, dtype=dtype, generator=torch.Generator().manual_seed(0)).to(device)


def in_noise(signals: Tensor, powers: Tensor, ratio_db: Decibels | None) -> Tensor:
    """`signals` (batch, samples) of `powers` (batch,), in white noise. With no ratio, they are left as they are."""
    if ratio_db is None:
        return signals
    samples, places = signals.shape[1], _draws(signals, ratio_db)
    stretches = white_noise(NOISE_SAMPLES + samples, signals.dtype, signals.device).unfold(0, samples, 1)
    first, second = (places[:2] * NOISE_SAMPLES).long()  # a sum of two stretches hardly ever comes twice
    return _plus(signals, powers, stretches[first].add_(stretches[second]).mul_(0.5**0.5), ratio_db, places[2])


def high_passed(signals: Tensor) -> Tensor:
    """`signals` (batch, samples) as a receiver with a clutter filter would give them."""
    lowest, highest = CORNERS
    corners = lowest * (highest / lowest) ** _draws(signals, (0, 1))[0].unsqueeze(1)
    shares = 2 * torch.fft.fftfreq(signals.shape[1], device=signals.device).abs()
    ramp = torch.linspace(0, 1, signals.shape[1], device=signals.device)
    joined = signals - torch.lerp(signals[:, :1], signals[:, -1:], ramp.to(signals))  # the filter is circular
    filtered = torch.fft.ifft(torch.fft.fft(joined) * (1 + (corners / shares).pow(2 * FILTER_ORDER)).rsqrt())
    return filtered if signals.is_complex() else filtered.real.contiguous()


def one_for_each(signals: Tensor, pool: Tensor, ratio_db: Decibels = (0, 0)) -> Tensor:
    """A row of `pool` (count, samples) for each of `signals`."""
    return pool[(_draws(signals, ratio_db)[0] * len(pool)).long().to(pool.device)].to(signals.device)


def in_front_of(signals: Tensor, powers: Tensor, others: Tensor, ratio_db: Decibels) -> Tensor:
    """Each of `signals` (batch, samples) of `powers`, plus one of `others` (count, samples), which have unit power."""
    return _plus(signals, powers, one_for_each(signals, others, ratio_db), ratio_db, _draws(signals, ratio_db)[2])
