"""Compress the pulses of a pulsed or FMCW radar in range."""

import math

import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.signal.pulses import PulseFormat


def fmcw_cells(sweeps: Tensor) -> Tensor:
    """Range cells (..., cells) of dechirped `sweeps` (..., fast time)."""
    tapered = sweeps * torch.hann_window(sweeps.shape[-1])
    return torch.fft.fft(tapered) if sweeps.is_complex() else torch.fft.rfft(tapered)


def chirp_cells(echoes: Tensor, samples: int, sweep: float) -> Tensor:
    """Range cells of `echoes` (..., fast time) of a linear chirp, by its matched filter.

    The chirp lasts `samples`, and sweeps `sweep` times the fast-time rate about zero; down if negative.
    """
    time = torch.arange(samples) - (samples - 1) / 2
    replica = torch.polar(torch.hamming_window(samples, False), math.pi * sweep / samples * time.square())
    size = echoes.shape[-1] + samples
    matched = torch.fft.ifft(torch.fft.fft(echoes, size) * torch.fft.fft(replica, size).conj())
    return matched[..., : echoes.shape[-1]]


def range_cells(samples: Tensor, form: PulseFormat) -> Tensor:
    """Range cells (..., cells) of pulses (..., width) of any kind. They are real only if they were recorded so."""
    if form.kind != "chirp":
        return fmcw_cells(samples) if form.kind == "fmcw" else samples
    if not (form.chirp_samples and form.chirp_sweep):
        raise InputError("data.pulses.kind=chirp needs data.pulses.chirp_samples and chirp_sweep")
    return chirp_cells(samples, form.chirp_samples, form.chirp_sweep)
