"""What is taken out of a clip because it tells of the radar or the flight, and not of the target's kind."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from radarid.backend.chunks import constant
from radarid.backend.spectra import phase
from radarid.backend.tensors import from_interleaved, interleaved
from radarid.doppler.spectrogram import normalise
from radarid.signal.clutter import notch_clutter

ROLL_OFF = (0.8, 0.9)  # shares of the band where the filter starts to fall, and where it reaches zero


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
    """Complex `clips` (batch, samples), shifted so that the body is at zero Doppler."""
    radians = body_doppler(clips).unsqueeze(-1)
    angle = -radians * torch.arange(clips.shape[-1], dtype=radians.dtype, device=clips.device)
    return clips * torch.complex(angle.cos(), angle.sin())


@constant
def _roll_off_gain(samples: int, start: float, stop: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    n = torch.arange(samples, dtype=dtype, device=device)
    share = 2 * torch.minimum(n, samples - n) / samples
    return torch.cos(((share - start) / (stop - start)).clamp(0, 1) * (math.pi / 2)).square().unsqueeze(-1)


def roll_off(clips: Tensor, start: float, stop: float) -> Tensor:
    """`clips` (batch, samples) without the top of the band, where each recorder's own filter shows."""
    signal = clips if clips.is_complex() else torch.complex(clips, torch.zeros_like(clips))
    spectrum = torch.view_as_real(torch.fft.fft(signal))
    spectrum = spectrum * _roll_off_gain(clips.shape[-1], start, stop, spectrum.dtype, clips.device)
    filtered = torch.fft.ifft(torch.view_as_complex(spectrum))
    return filtered if clips.is_complex() else torch.view_as_real(filtered)[..., 0]


@dataclass(frozen=True)
class Conditioning:
    """Clips (batch, samples) to normalised clips, after the steps that are switched on."""

    roll_off: tuple[float, float] | None = None  # as in ROLL_OFF
    clutter_degree: int | None = None  # of the polynomial trend that is subtracted
    centre: bool = False

    def filtered(self, clips: Tensor) -> Tensor:
        """`clips` after the steps, at any gain and offset: for features that normalise by themselves."""
        if self.roll_off:
            clips = roll_off(normalise(clips), *self.roll_off)
        if self.clutter_degree:
            clips = notch_clutter(clips, self.clutter_degree)
        return centre_body(normalise(clips)) if self.centre else clips

    def normalised(self, filtered: Tensor) -> Tensor:
        """`filtered` clips at unit power. Centred ones are so already, and their mean is the body."""
        return filtered if self.centre else normalise(filtered)

    def of_dwells(self, dwells: Tensor, clips: int) -> Tensor:
        """The same steps for `dwells` (batch, samples) of that many `clips`.

        A notch in each clip would put lines at the clips' own rate, so a filter of the same width takes its place.
        """
        if self.clutter_degree:
            dwells = notch_clutter(normalise(dwells), self.clutter_degree)
            cycle_per_clip = 2 * clips / dwells.shape[-1]  # as a share of the band
            slow = roll_off(dwells, cycle_per_clip / 2, cycle_per_clip)
            dwells = from_interleaved(interleaved(dwells) - interleaved(slow), dwells)
        return replace(self, clutter_degree=None)(dwells)

    def __call__(self, clips: Tensor) -> Tensor:
        return self.normalised(self.filtered(clips))
