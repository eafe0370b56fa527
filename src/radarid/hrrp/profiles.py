"""Make range profiles, and ready them for matching."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from radarid.backend.sorting import ascending
from radarid.backend.tensors import TensorLike, as_float
from radarid.constants import SPEED_OF_LIGHT
from radarid.errors import InputError
from radarid.hrrp.geometry import wrap_deg
from radarid.ranges import HERTZ, between, check_ranges, one_of

MAX_BINS = 16_384
WINDOWS: dict[str, Callable[[int, bool], Tensor]] = {
    "hamming": torch.hamming_window,
    "hann": torch.hann_window,
    "blackman": torch.blackman_window,
    "none": lambda count, periodic: torch.ones(count),
}


@dataclass
class Radar:
    """A stepped-frequency radar. `conf/config.yaml` explains each key."""

    carrier_hz: float = 3.1e9
    bandwidth_hz: float = 450e6
    bins: int = 324
    window: str = "hamming"
    polarisation: str = "HH"
    edge_diffraction: bool = False

    def __post_init__(self) -> None:
        check_ranges(self, "radar.", carrier_hz=HERTZ, bandwidth_hz=HERTZ, bins=between(8, MAX_BINS))
        check_ranges(self, "radar.", window=one_of(WINDOWS), polarisation=one_of(["HH", "VV"]))
        if self.bandwidth_hz >= 2 * self.carrier_hz:
            raise InputError("radar.bandwidth_hz must be under twice radar.carrier_hz")

    @property
    def range_step_m(self) -> float:
        return SPEED_OF_LIGHT / (2 * self.bandwidth_hz)

    def frequencies_hz(self) -> Tensor:
        """The steps (bins,), centred on the carrier."""
        steps = torch.arange(self.bins, dtype=torch.float64) - (self.bins - 1) / 2
        return self.carrier_hz + steps * (self.bandwidth_hz / self.bins)


def compensate_motion(
    field: Tensor, frequencies_hz: Tensor, velocity_mps: Tensor | float, pulse_interval_s: float
) -> Tensor:
    """`field` (..., K), in the order of sending, as a still target would have returned it.

    One that recedes at `velocity_mps` (...,) moves between the steps, which shifts and smears its profile.
    """
    frequencies_hz = frequencies_hz.to(field.device).double()
    time_s = torch.arange(field.shape[-1]).to(frequencies_hz) * pulse_interval_s
    moved_m = torch.as_tensor(velocity_mps, dtype=torch.float64).to(field.device).unsqueeze(-1) * time_s
    return field * torch.exp(4j * math.pi / SPEED_OF_LIGHT * frequencies_hz * moved_m).to(field.dtype)


def range_profiles(field: TensorLike, window: str = "hamming") -> Tensor:
    """Complex profiles (..., K) from `field` (..., K) at evenly rising frequencies. Range 0 is bin K // 2."""
    if window not in WINDOWS:
        raise InputError(f"the window must be one of {', '.join(WINDOWS)}; got {window!r}")
    field = as_float(field)
    return torch.fft.fftshift(torch.fft.ifft(field * WINDOWS[window](field.shape[-1], False).to(field)), -1)


def unit_energy(profiles: TensorLike) -> Tensor:
    """`profiles` (..., bins) at unit L2 norm, as magnitudes if they are complex. Zeros stay zeros."""
    profiles = as_float(profiles)
    profiles = profiles.abs() if profiles.is_complex() else profiles
    norms = torch.linalg.vector_norm(profiles, dim=-1, keepdim=True)
    return profiles / norms.masked_fill(norms == 0, 1)


def delay(spectra: Tensor, bins: Tensor, size: int) -> Tensor:
    """Real-FFT `spectra` (..., size // 2 + 1) of profiles, moved away from the radar by `bins` (...,)."""
    cycles = torch.arange(spectra.shape[-1], dtype=bins.dtype, device=bins.device)
    angle = bins.unsqueeze(-1) * (cycles * (-2 * math.pi / size))
    return spectra * torch.complex(angle.cos(), angle.sin())


def shifted(profiles: Tensor, bins: Tensor) -> Tensor:
    """`profiles` (..., size) moved round the range window by any number of `bins` (...,)."""
    size = profiles.shape[-1]
    return torch.fft.irfft(delay(torch.fft.rfft(profiles), bins.to(profiles), size), size)


def peak_lag(correlations: Tensor) -> tuple[Tensor, Tensor]:
    """The heights (...,) of circular `correlations` (..., size), and their lags to a fraction of a bin."""
    size, top = correlations.shape[-1], correlations.argmax(-1, keepdim=True)
    before, at, after = (correlations.gather(-1, (top + step) % size)[..., 0] for step in (-1, 0, 1))
    offset = (after - before) / (2 * (2 * at - before - after)).clamp_min(1e-30)  # the top of a parabola
    return at + offset * (after - before) / 4, (top[..., 0] + size // 2) % size - size // 2 + offset


def align(frames: TensorLike, passes: int = 3) -> Tensor:
    """`frames` (..., profiles, bins) with each profile moved onto the others, to a fraction of a bin.

    Each pass matches every profile with the sum of all the rest, the first with the most typical one.
    The frame as a whole stays where it was, and rows of zeros stay so.
    The shifts count as constants for gradients.
    """
    frames = as_float(frames)
    size, spectra = frames.shape[-1], torch.fft.rfft(frames)
    with torch.no_grad():
        shapes = torch.fft.rfft(unit_energy(frames - frames.mean(-1, keepdim=True)))
        magnitudes = torch.view_as_real(shapes).square().sum(-1).sqrt()  # the same at any shift
        typical = (magnitudes * magnitudes.sum(-2, keepdim=True)).sum(-1, keepdim=True).argmax(-2, keepdim=True)
        reference = shapes.gather(-2, typical.expand(*typical.shape[:-1], shapes.shape[-1]))
        for _ in range(passes):
            lags = peak_lag(torch.fft.irfft(reference * shapes.conj(), size))[1]
            moved = delay(shapes, lags, size)
            reference = moved.sum(-2, keepdim=True) - moved / 2  # half of itself damps swapping places
        filled = magnitudes.sum(-1).sign()
        lags = lags - (lags * filled).sum(-1, keepdim=True) / filled.sum(-1, keepdim=True).clamp_min(1)
    return torch.fft.irfft(delay(spectra, lags, size), size)


def roughness(frames: Tensor) -> Tensor:
    """A measure (batch,) of the noise in `frames` (batch, profiles, bins): about 0.4 of its share of the power.

    It is the median squared step from bin to bin, so a target and smooth clutter hardly count. Nor do rows of zeros.
    """
    with torch.no_grad():
        steps = ascending(unit_energy(frames).diff().square()) * frames.shape[-1]
        return steps[..., steps.shape[-1] // 2].sum(-1) / (frames != 0).any(-1).sum(-1).clamp_min(1)


def stretched(frames: Tensor, factors: Tensor) -> Tensor:
    """`frames` (batch, profiles, bins) made longer by `factors` (batch,), about the middle of their strong echoes."""
    bins = frames.shape[-1]
    places, weights = torch.arange(bins).to(frames), unit_energy(frames.detach()).square().sum(1).square()
    middle = (weights @ places / weights.sum(1).clamp_min(1e-30)).round().unsqueeze(1)
    sources = (middle + (places - middle) / factors.unsqueeze(1)).unsqueeze(1).expand_as(frames)
    below = sources.floor()
    low, high = (frames.gather(-1, (below.long() + step) % bins) for step in (0, 1))
    return torch.lerp(low, high, sources - below)


def target_window(frames: Tensor, bins: int) -> Tensor:
    """The start (...,) of the window of that many `bins` that best holds the target of `frames` (..., profiles, N).

    A level weight keeps whatever is over an empty surround, and a peaked one puts the target in the middle.
    """
    level = unit_energy(frames.detach()).square().sum(-2).sqrt()
    weights = 1 + torch.hann_window(bins, False).to(level)
    return (level.unfold(-1, bins, 1) @ weights).argmax(-1)


def resample(profiles: Tensor, step_m: float, new_step_m: float, new_bins: int) -> Tensor:
    """Magnitude `profiles` (..., bins) on another range grid with the same middle.

    Coarser bins take the root mean square of what falls in them. Past the ends lies the noise floor.
    """
    if new_bins == profiles.shape[-1] and math.isclose(step_m, new_step_m, rel_tol=1e-4):
        return profiles
    bins, ratio = profiles.shape[-1], new_step_m / step_m
    places = (torch.arange(new_bins).to(profiles) - new_bins // 2) * ratio + bins // 2
    weights = (1 - (torch.arange(bins).to(profiles).unsqueeze(1) - places).abs() / max(1, ratio)).clamp_min(0)
    power = profiles.square() @ (weights / weights.sum(0).clamp_min(1e-12))
    return torch.where(weights.any(0), power.sqrt(), profiles.quantile(0.25, -1, keepdim=True))


def cut_frames(azimuth_deg: TensorLike, elevation_deg: TensorLike | None, frame_deg: float) -> list[slice]:
    """Cut a trajectory, from its first profile on, into runs that span at most `frame_deg` in each angle."""
    azimuth_deg = as_float(azimuth_deg)
    turned = torch.cat([azimuth_deg[:1], wrap_deg(azimuth_deg.diff())]).double().cumsum(0).tolist()
    raised = [0.0] * len(turned) if elevation_deg is None else as_float(elevation_deg).tolist()
    starts, box = [], (math.inf, -math.inf, math.inf, -math.inf)
    for index, (a, e) in enumerate(zip(turned, raised, strict=True)):
        box = (min(box[0], a), max(box[1], a), min(box[2], e), max(box[3], e))
        if not index or max(box[1] - box[0], box[3] - box[2]) > frame_deg + 1e-4:
            starts.append(index)
            box = (a, a, e, e)
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(turned)], strict=True)]
