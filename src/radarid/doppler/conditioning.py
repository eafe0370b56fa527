"""What is taken out of a clip because it tells of the radar or the flight, and not of the target's kind."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from radarid.backend.chunks import constant
from radarid.backend.spectra import phase
from radarid.backend.tensors import from_interleaved, interleaved
from radarid.doppler.spectrogram import normalise

CLUTTER_ORDERS = 3  # a parabola: the notch reaches about one cycle per clip either side of zero
ROLL_OFF = (0.8, 0.9)  # shares of the band where the filter starts to fall, and where it reaches zero


@constant
def _slow_trends(samples: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """An orthonormal basis (2·orders, 2·samples) of low-order polynomials in interleaved I and Q."""
    time = (torch.arange(samples, dtype=dtype, device=device) - (samples - 1) / 2) / samples
    trends = torch.stack([torch.ones_like(time), time, time.square() - time.square().mean()])
    trends = trends / torch.linalg.vector_norm(trends, dim=1, keepdim=True)
    pairs = torch.eye(2, dtype=dtype, device=device)
    return (trends[:, None, :, None] * pairs[None, :, None, :]).reshape(2 * CLUTTER_ORDERS, -1)


def notch_clutter(clips: Tensor) -> Tensor:
    """Complex `clips` (batch, samples) less their slow trend. A regression filter has no start-up transient."""
    numbers = interleaved(clips)
    trends = _slow_trends(clips.shape[-1], numbers.dtype, clips.device)
    return from_interleaved(numbers - numbers @ trends.T @ trends, clips)


@constant
def _unit_circle(samples: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    angle = torch.arange(samples, dtype=dtype, device=device) * (2 * math.pi / samples)
    return torch.stack([angle.cos(), angle.sin()], -1)


def body_doppler(clips: Tensor) -> Tensor:
    """The body's Doppler (batch,) in radians per sample: a circular centroid that favours strong lines."""
    samples = clips.shape[-1]
    circle = _unit_circle(samples, interleaved(clips).dtype, clips.device)
    tapered = torch.view_as_real(clips) * (1 - circle[:, :1]) / samples  # a Hann window
    spectrum = torch.view_as_real(torch.fft.fft(torch.view_as_complex(tapered)))
    power = spectrum[..., 0].square() + spectrum[..., 1].square()
    return phase(torch.view_as_complex(power.square() @ circle))


def centre_body(clips: Tensor) -> Tensor:
    """Complex `clips` (batch, samples) without clutter, shifted so that the body is at zero Doppler."""
    clips = normalise(notch_clutter(clips))
    radians = body_doppler(clips).unsqueeze(-1)
    angle = -radians * torch.arange(clips.shape[-1], dtype=radians.dtype, device=clips.device)
    return clips * torch.complex(angle.cos(), angle.sin())


@constant
def _roll_off_gain(samples: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    n = torch.arange(samples, dtype=dtype, device=device)
    share = 2 * torch.minimum(n, samples - n) / samples
    start, stop = ROLL_OFF
    return torch.cos(((share - start) / (stop - start)).clamp(0, 1) * (math.pi / 2)).square().unsqueeze(-1)


def roll_off(clips: Tensor) -> Tensor:
    """`clips` (batch, samples) without the top of the band, where each recorder's own filter shows."""
    signal = clips if clips.is_complex() else torch.complex(clips, torch.zeros_like(clips))
    spectrum = torch.view_as_real(torch.fft.fft(signal))
    spectrum = spectrum * _roll_off_gain(clips.shape[-1], spectrum.dtype, clips.device)
    filtered = torch.fft.ifft(torch.view_as_complex(spectrum))
    return filtered if clips.is_complex() else torch.view_as_real(filtered)[..., 0]


@dataclass(frozen=True)
class Conditioning:
    """Clips (batch, samples) to normalised clips, after the steps that are switched on."""

    roll_off: bool = False
    centre: bool = False

    def __call__(self, clips: Tensor) -> Tensor:
        clips = normalise(clips)
        if self.roll_off:
            clips = normalise(roll_off(clips))
        return centre_body(clips) if self.centre else clips


def _parts(samples: int) -> int:
    return min(8, max(1, samples // 16))


def surely_usable(signal: np.ndarray, samples: int) -> bool:
    """A quick proof that every clip of `samples` in `signal` is `usable`. A silent part would span four probes."""
    probes = signal[:: max(1, samples // _parts(samples) // 4)]
    same = probes[1:] == probes[:-1]
    return not (same[:-2] & same[1:-1] & same[2:]).any() and bool(np.isfinite(signal).all())


def usable(clips: Tensor) -> Tensor:
    """Which of `clips` (batch, samples) are finite throughout, and silent in none of their eighths."""
    parts = _parts(clips.shape[-1])
    pieces = clips[:, : clips.shape[-1] // parts * parts].unflatten(1, (parts, -1))
    steps = interleaved(pieces[..., 1:] - pieces[..., :-1]).abs().amax(-1)
    return (steps.amin(-1) > 0) & interleaved(clips).sum(-1).isfinite()
