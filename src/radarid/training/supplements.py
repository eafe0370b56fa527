"""Add a few frames from another source, such as measured ones to a simulated target, without upsetting the rest.

A measured frame matches measured entries better than simulated ones, whatever its target. So such entries get a
handicap, from how much better they match each other than they match the target's other entries.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import torch

from radarid.hrrp.geometry import wrap_deg
from radarid.hrrp.library import Entries, Library, joined
from radarid.hrrp.model import ProfileModel
from radarid.hrrp.trajectory import Profiles
from radarid.training.library import TargetBatch, target_batches

MAIN_TIMES = 3  # a target's main sweep has at least this many times the profiles of any file that adds to it
HANDICAP_POWER = 0.7  # the whole ratio would leave them little to add
MOST_FRAMES = 16


def _lies_within(track: Profiles, main: Profiles, frame_deg: float) -> bool:
    """Whether most of `track` is at aspects that `main` has too."""
    some = slice(None, None, 1 + len(track.profiles) // 50)
    turned = wrap_deg(track.azimuth_deg[some, None] - main.azimuth_deg).abs()
    raised = (track.elevation_deg[some, None] - main.elevation_deg).abs()
    return bool(((turned <= frame_deg / 2) & ~(raised > frame_deg)).any(1).float().mean() > 0.5)


def split_off_supplements(tracks: Sequence[Profiles], frame_deg: float) -> tuple[list[Profiles], list[Profiles]]:
    """The main `tracks`, and the small ones that repeat aspects of their target's largest."""
    largest = {track.label: track for track in sorted(tracks, key=lambda track: len(track.profiles))}
    main, supplements = list[Profiles](), list[Profiles]()
    for track in tracks:
        sweep = largest[track.label]
        is_small = MAIN_TIMES * len(track.profiles) <= len(sweep.profiles)
        (supplements if is_small and _lies_within(track, sweep, frame_deg) else main).append(track)
    return main, supplements


def _typical_cost(model: ProfileModel, entries: Entries, batch: TargetBatch) -> float:
    """The median cost of the frames of `batch` against `entries` alone. It is NaN if those lack their aspects."""
    alone = deepcopy(model, {id(model.library): Library()})
    alone.classes, alone.constants = [], replace(model.constants, wider_lead=0.0)
    alone.threshold = torch.inf  # so that none is worked out
    frames = alone.add({"": entries}).frames(Profiles(batch.label, *batch[1:], model.range_step_m))
    costs = torch.stack([alone.curves(*one.tensors)[0, -1] for one in frames[:: 1 + len(frames) // MOST_FRAMES]])
    return float(costs[costs.isfinite()].median()) if costs.isfinite().any() else torch.nan


def _handicap(model: ProfileModel, main: Entries, batch: TargetBatch) -> float:
    if not model.searches or len(batch.profiles) < 2:
        return 1.0
    even, odd = (TargetBatch(batch.label, *(part[start::2] for part in batch[1:])) for start in (0, 1))
    ratio = _typical_cost(model, main, odd) / _typical_cost(model, model.decompose(*even[1:]), odd)
    return ratio**HANDICAP_POWER if ratio > 1 else 1.0


@torch.no_grad()
def add_supplements(model: ProfileModel, tracks: Sequence[Profiles]) -> None:
    """Add `tracks` to the targets of their labels, which `model` has."""
    targets = dict(zip(model.classes, model.library.targets(), strict=True))
    for batch in target_batches(tracks, model.grid):
        own = targets[batch.label]
        main = Entries(*(part[own.handicaps == 1] for part in own))
        added = model.decompose(*batch[1:])
        targets[batch.label] = joined(own, added._replace(handicaps=added.handicaps * _handicap(model, main, batch)))
    if tracks:
        model.add(targets)
