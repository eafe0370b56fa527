"""Range profiles with their aspects, and the range grid that they lie on."""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from radarid.errors import InputError, error_context
from radarid.hrrp.profiles import cut_frames, resample, target_window
from radarid.signal.tracks import Track

FRAME_PROFILES = 256


@dataclass(frozen=True)
class RangeGrid:
    """What a model takes: a number of range bins and, if it is known, their spacing."""

    bins: int
    range_step_m: float | None

    def resampled(self, profiles: Tensor, range_step_m: float | None) -> Tensor:
        """Magnitude `profiles` (..., any bins), whose own step is `range_step_m`, on this grid with the same middle."""
        bins = profiles.shape[-1]
        if range_step_m and self.range_step_m:
            return resample(profiles, range_step_m, self.range_step_m, self.bins)
        if bins != self.bins:
            raise InputError(
                f"has {bins} range bins where the library has {self.bins}. "
                "To resample, both need a range_step_m. Profiles are rows, and range bins are columns"
            )
        return profiles

    def span(self, bins: int, range_step_m: float | None) -> int:
        """How many of this grid's bins a window of `bins` covers. Without both steps, it must be as wide as this."""
        return round(bins * range_step_m / self.range_step_m) if range_step_m and self.range_step_m else self.bins

    def around_target(
        self, frames: Tensor, range_step_m: float | None, further: Tensor | int = 0
    ) -> tuple[Tensor, Tensor]:
        """The same for `frames` (..., profiles, any bins), but a wider window is cut around each frame's target.

        Each cut is then moved `further` (...,) bins. Also gives how many bins (...,) it lies beyond the middle.
        """
        if (span := self.span(frames.shape[-1], range_step_m)) <= self.bins:
            return self.resampled(frames, range_step_m), frames.new_zeros(frames.shape[:-2])
        wide = replace(self, bins=span).resampled(frames, range_step_m)
        first = (target_window(wide, self.bins) + further).clamp(0, span - self.bins)
        kept = (first[..., None, None] + torch.arange(self.bins, device=first.device)).expand(*wide.shape[:-1], -1)
        return wide.gather(-1, kept), (first + self.bins // 2 - span // 2).to(frames)


@dataclass(frozen=True, eq=False)
class Profiles(Track):
    """A trajectory or a sweep. Angles that are not known are NaN."""

    profiles: Tensor  # (count, bins) magnitudes
    azimuth_deg: Tensor  # (count,)
    elevation_deg: Tensor
    range_step_m: float | None
    frame_deg: float | None = None  # the widest span of its frames, if that is not left to the model
    frame_profiles: int | None = None  # the most in one of its frames, likewise

    @property
    def has_azimuth(self) -> bool:
        return not self.azimuth_deg.isnan().any()

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        """The profiles, azimuths and elevations, as a model takes them."""
        return self.profiles, self.azimuth_deg, self.elevation_deg

    @property
    def shape_key(self) -> Hashable:
        return (
            self.profiles.shape,
            self.azimuth_deg.float().numpy().tobytes(),
            self.elevation_deg.float().numpy().tobytes(),
        )

    def numbers(self) -> Iterator[np.ndarray]:
        yield self.profiles.numpy().ravel()

    def holding(self, profiles: Tensor, azimuth_deg: Tensor, elevation_deg: Tensor) -> Self:
        """The same track with other profiles."""
        return replace(self, profiles=profiles, azimuth_deg=azimuth_deg, elevation_deg=elevation_deg)

    def select(self, rows: slice | Tensor | list[int]) -> Self:
        """The profiles at `rows` alone."""
        return self.holding(*(tensor[rows] for tensor in self.tensors))

    def on_grid(self, grid: RangeGrid) -> Self:
        """The same profiles on another range `grid`."""
        with error_context(self.source):
            profiles, _ = grid.around_target(self.profiles, self.range_step_m)
        return replace(self, profiles=profiles, range_step_m=grid.range_step_m)

    def frames(self, default_deg: float, default_profiles: int = FRAME_PROFILES) -> list[Self]:
        """The trajectory in frames, by aspect. Those with too many profiles are cut into equal parts."""
        spans = cut_frames(
            self.azimuth_deg.nan_to_num(), self.elevation_deg.nan_to_num(), self.frame_deg or default_deg
        )
        runs = [torch.arange(span.start, span.stop) for span in spans]
        most = self.frame_profiles or default_profiles
        return [self.select(part) for run in runs for part in run.tensor_split(-(-len(run) // most))]

    def fingerprint(self) -> str:
        """The same for copies of these profiles, at any gain."""
        return hashlib.sha256((self.profiles.diff() > 0).numpy().tobytes()).hexdigest()[:24]


def joined(parts: Sequence[Profiles]) -> Profiles:
    """`parts`, which share a range grid, end to end."""
    return parts[0].holding(*(torch.cat(tensors) for tensors in zip(*(part.tensors for part in parts), strict=True)))


def stacked(frames: Sequence[Profiles]) -> tuple[Tensor, ...]:
    """A model's arguments (frames, profiles, ...) for `frames` of equal size."""
    return tuple(torch.stack(tensors) for tensors in zip(*(frame.tensors for frame in frames), strict=True))
