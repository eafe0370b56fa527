"""From labelled tracks to a library's grid, and a sweep for each target."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.hrrp.model import Matching, ProfileModel
from radarid.hrrp.profiles import roughness
from radarid.hrrp.trajectory import Profiles, RangeGrid, joined

NOISELESS = 0.01  # a floor under this share of the peak marks profiles as simulated


class TargetBatch(NamedTuple):
    """All of one target's profiles that hold a signal."""

    label: str
    profiles: Tensor  # (count, bins)
    azimuth_deg: Tensor  # (count,)
    elevation_deg: Tensor


def shared_grid(tracks: Sequence[Profiles]) -> RangeGrid:
    """The grid for a library of `tracks`: the coarsest step, and the widest window."""
    steps = [track.range_step_m for track in tracks if track.range_step_m]
    bins = [track.profiles.shape[1] for track in tracks]
    if len(steps) < len(tracks):
        return RangeGrid(int(torch.tensor(bins).median()), max(steps, default=None))
    widest_m = max(count * step for count, step in zip(bins, steps, strict=True))
    return RangeGrid(round(widest_m / max(steps)), max(steps))


def empty_model(tracks: Sequence[Profiles], frame_deg: float, matching: Matching) -> ProfileModel:
    """A model with no targets yet, for a library of `tracks`."""
    some = [track.profiles[:: 1 + len(track.profiles) // 50] for track in tracks]
    floors = torch.cat([rows.quantile(0.25, 1) / rows.amax(1) for rows in some])
    own_roughness = float(torch.cat([roughness(rows[rows.any(1), None]) for rows in some]).median())
    simulated = bool(floors.nanmedian() < NOISELESS)
    return ProfileModel([], shared_grid(tracks), frame_deg, matching, simulated, own_roughness=own_roughness)


def target_batches(tracks: Sequence[Profiles], grid: RangeGrid) -> list[TargetBatch]:
    """A batch on `grid` for each class of `tracks`."""
    by_class: dict[str, list[Profiles]] = {}
    for track in tracks:
        by_class.setdefault(track.label, []).append(track.on_grid(grid))
    batches = []
    for label, parts in by_class.items():
        sweep = joined(parts)
        sweep = sweep.select(sweep.profiles.amax(1) > sweep.profiles.amin(1))
        if not len(sweep.profiles):
            raise InputError(f"{sweep.source}: every profile is blank")
        batches.append(TargetBatch(label, *sweep.tensors))
    return batches
