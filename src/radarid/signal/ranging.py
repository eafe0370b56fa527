"""From the pulses of a pulsed or FMCW radar to the slow-time signal of the one target in them."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from radarid.backend.tensors import from_interleaved, interleaved

DWELL_S = 0.02  # the target's cell is found this often. What changes more slowly counts as clutter
MAX_MOVE = 4  # cells per dwell
MOVE_COST = 0.2  # in log power per cell


def fmcw_cells(sweeps: Tensor) -> Tensor:
    """Range cells (pulses, cells) of dechirped `sweeps` (pulses, fast time)."""
    tapered = sweeps * torch.hann_window(sweeps.shape[-1])
    return torch.fft.fft(tapered) if sweeps.is_complex() else torch.fft.rfft(tapered)


def chirp_cells(echoes: Tensor, samples: int, sweep: float) -> Tensor:
    """Range cells of `echoes` (pulses, fast time) of a linear chirp, by its matched filter.

    The chirp lasts `samples`, and sweeps `sweep` times the fast-time rate about zero; down if negative.
    """
    time = torch.arange(samples) - (samples - 1) / 2
    replica = torch.polar(torch.hamming_window(samples, False), math.pi * sweep / samples * time.square())
    size = echoes.shape[-1] + samples
    matched = torch.fft.ifft(torch.fft.fft(echoes, size) * torch.fft.fft(replica, size).conj())
    return matched[:, : echoes.shape[-1]]


def strongest_track(power: np.ndarray) -> np.ndarray:
    """The cell (dwells,) along the path through `power` (dwells, cells) that gathers most, by Viterbi."""
    gains = np.log(power + np.median(power, axis=1, keepdims=True) + 1e-6 * power.mean() + 1e-37)
    moves = np.arange(-MAX_MOVE, MAX_MOVE + 1)
    origins = np.clip(np.arange(power.shape[1])[:, None] + moves, 0, power.shape[1] - 1)
    best, choices = np.zeros(power.shape[1]), np.empty(power.shape, np.int8)
    for dwell, gain in enumerate(gains):
        options = best[origins] - MOVE_COST * np.abs(moves)
        choices[dwell], best = options.argmax(1), options.max(1) + gain
    track = [best.argmax()]
    for choice in choices[:0:-1]:
        track.append(origins[track[-1], choice[track[-1]]])
    return np.array(track[::-1])


def dwell_pulses(pulse_rate: float) -> int:
    """The number of pulses in a dwell."""
    return max(16, round(DWELL_S * pulse_rate))


def follow_target(cells: Callable[[], Iterator[Tensor]], pulse_rate: float) -> Tensor:
    """The slow-time signal (pulses,) of the strongest moving target, without static clutter.

    `cells` is called twice, and yields (pulses, cells) in blocks of whole dwells.
    """

    def dwells() -> Iterator[Tensor]:
        return (dwell for block in cells() for dwell in block.split(dwell_pulses(pulse_rate)))

    means, powers = [], []
    for dwell in dwells():
        means.append(dwell.mean(0))
        powers.append((dwell - means[-1]).abs().square().mean(0).nan_to_num(0, 0, 0))
    track = strongest_track(torch.stack(powers).numpy()).tolist()
    clutter = from_interleaved(interleaved(torch.stack(means)).nanmean(0), means[0])
    pieces, turn = [], torch.ones((), dtype=clutter.dtype)
    for dwell, before, cell in zip(dwells(), track[:1] + track, track, strict=False):
        old, new = (dwell[:, index] - clutter[index] for index in (before, cell))
        overlap = torch.vdot(new, old)
        if before != cell and overlap.abs() > 0:  # neighbouring cells differ in phase: carry it on unbroken
            turn = turn * overlap.sgn()
        pieces.append(new * turn)
    return torch.cat(pieces)
