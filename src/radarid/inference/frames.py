"""Run a range-profile model over the frames of trajectories."""

from collections.abc import Sequence

import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.hrrp.model import NO_SIGNAL, NOT_COVERED, UNLIKE, Matches, ProfileModel
from radarid.io.profiles import PER_PROFILE, Profiles, on_grid

REASONS = {
    NO_SIGNAL: "no signal",
    NOT_COVERED: "the library does not cover this aspect",
    UNLIKE: "unlike every target in the library",
}


def frames_of(model: ProfileModel, trajectory: Profiles, frame_deg: float | None, most_profiles: int) -> list[Profiles]:
    """The frames of `trajectory`, on the range grid of `model`."""
    if not trajectory.has_azimuth and not model.searches:
        raise InputError(f"{trajectory.name}: has no azimuth_deg, which the paper's method needs")
    return on_grid(model, trajectory).frames(frame_deg or model.frame_deg, most_profiles)


def stacked(frames: Sequence[Profiles], device: torch.device) -> tuple[Tensor, ...]:
    """The model's arguments for `frames` of equal size."""
    return tuple(torch.stack([getattr(frame, key) for frame in frames]).to(device) for key in PER_PROFILE)


def match(model: ProfileModel, frames: Sequence[Profiles], batch_size: int | None = None) -> Matches:
    """Decisions, on the CPU, on `frames` of any sizes. Those of one size go through together."""
    kinds: dict[tuple[int, bool], list[int]] = {}
    for index, frame in enumerate(frames):
        kinds.setdefault((len(frame.profiles), frame.has_azimuth), []).append(index)
    batches = [rows for kind in kinds.values() for rows in torch.tensor(kind).split(batch_size or 256)]
    device = model.library.vectors.device
    order = torch.cat(batches).argsort()
    found = [model.decide(*stacked([frames[i] for i in rows.tolist()], device)) for rows in batches]
    return Matches(*(torch.cat(parts).cpu()[order] for parts in zip(*found, strict=True)))


def reason(model: ProfileModel, code: int, costs: Tensor) -> str:
    """Why a frame is unknown or, if it isn't, which targets it could not be compared with."""
    absent = [model.classes[index] for index in costs.isinf().nonzero().flatten().tolist()]
    listed = " / ".join(absent[:10]) + (f" and {len(absent) - 10} more" if len(absent) > 10 else "")
    return REASONS.get(code, f"not compared at this aspect: {listed}" if absent else "")


def running_labels(matches: Matches) -> Tensor:
    """The label (frames,) after each frame of one trajectory, on the mean evidence up to there.

    A frame's evidence for a target is how far its score falls short of the best, so a target is neither
    helped nor hurt by frames at aspects that it lacks. The label is −1 while most frames are unknown.
    """
    known = matches.labels >= 0
    compared = matches.costs.isfinite() & known.unsqueeze(1)
    shortfall = (matches.costs.amin(1, keepdim=True) / matches.costs).log().masked_fill(~compared, 0)
    means = (shortfall.cumsum(0) / compared.cumsum(0)).nan_to_num(-torch.inf)
    doubtful = known.cumsum(0) < (matches.reasons == UNLIKE).cumsum(0).clamp_min(1)
    return means.argmax(1).masked_fill(doubtful, -1)
