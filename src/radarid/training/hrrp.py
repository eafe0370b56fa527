"""Fit a range-profile model: decompose each target's frames, one target to a batch."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch

from radarid.errors import InputError
from radarid.hrrp.library import Entries
from radarid.hrrp.model import FRAME_DEG, Matching, ProfileModel
from radarid.io.checkpoint import Checkpoint
from radarid.io.folders import check_classes
from radarid.io.profiles import Profiles, joined, on_grid
from radarid.training.trainer import Batches, Gatherer, make_trainer, run

Targets = Mapping[str, Sequence[Profiles]]
NOISELESS = 0.01  # a floor under this share of the peak marks profiles as simulated


def _sweep(model: ProfileModel, parts: Sequence[Profiles]) -> Profiles:
    """All of one target's profiles that hold a signal."""
    for part in parts:
        if not part.has_azimuth:
            raise InputError(f"{part.name}: has no azimuth_deg, which a library needs")
    sweep = joined([on_grid(model, part) for part in parts])
    sweep = sweep.select(sweep.profiles.amax(1) > sweep.profiles.amin(1))
    if not len(sweep.profiles):
        raise InputError(f"{sweep.name}: every profile is blank")
    return sweep


class LibraryFit(Gatherer):
    """Decomposes targets for a model. Every process ends with the entries of all."""

    def __init__(self, model: ProfileModel, sweeps: dict[str, Profiles]) -> None:
        super().__init__()
        self.model, self.sweeps = model, sweeps
        self.entries: dict[str, Entries] = {}

    def train_dataloader(self) -> Batches:
        names = self.share(list(self.sweeps))
        batches = ([name, s.profiles, s.azimuth_deg, s.elevation_deg] for name in names for s in [self.sweeps[name]])
        return self.in_step(batches, len(names))

    def training_step(self, batch: list[Any], index: int) -> None:
        if batch:
            self.entries[batch[0]] = Entries(*(part.cpu() for part in self.model.decompose(*batch[1:])))

    def on_train_end(self) -> None:
        everyone = {name: entries for part in self.from_everyone(self.entries) for name, entries in part.items()}
        self.entries = {name: everyone[name] for name in self.sweeps}


def check_new(classes: Sequence[str], sources: Mapping[str, object]) -> None:
    """Refuse targets, given as names and where each came from, that are among `classes` already."""
    for name, source in sources.items():
        if name in classes:
            raise InputError(f"{source}: the model has a target {name!r} already. Give only new ones")


def extend(earlier: Checkpoint, targets: Targets, trainer: Mapping[str, Any] | None = None) -> Checkpoint:
    """Add `targets` to a fitted model. The others' entries, and the limit for unknown, stay as they are."""
    checkpoint = deepcopy(earlier)
    model: ProfileModel = checkpoint.model
    check_new(model.classes, {name: parts[0].name for name, parts in targets.items()})
    check_classes([*model.classes, *targets], next(iter(targets.values()))[0].name)
    module = LibraryFit(model, {name: _sweep(model, parts) for name, parts in targets.items()})
    run(make_trainer(trainer or {}), module)
    model.cpu().add(module.entries)
    checkpoint.fingerprints |= {part.fingerprint(): part.name for parts in targets.values() for part in parts}
    counts = {name: len(sweep.profiles) for name, sweep in module.sweeps.items()}
    checkpoint.summary["profiles"] = checkpoint.summary.get("profiles", {}) | counts
    model.eval()
    return checkpoint


def empty_model(targets: Targets, frame_deg: float, matching: Matching) -> ProfileModel:
    """A model on the grid that all `targets` share: the coarsest step, and the widest window."""
    parts = [part for parts in targets.values() for part in parts]
    steps = [part.range_step_m for part in parts if part.range_step_m]
    step_m = max(steps, default=None)
    if step_m and len(steps) == len(parts):
        bins = round(max(part.profiles.shape[1] * step for part, step in zip(parts, steps, strict=True)) / step_m)
    else:
        bins = int(torch.tensor([part.profiles.shape[1] for part in parts]).median())
    some = [part.profiles[:: 1 + len(part.profiles) // 50] for part in parts]
    floors = torch.cat([rows.quantile(0.25, 1) / rows.amax(1) for rows in some])
    return ProfileModel([], bins, step_m, frame_deg, matching, simulated=bool(floors.nanmedian() < NOISELESS))


def fit(
    targets: Targets,
    frame_deg: float = FRAME_DEG,
    matching: Matching | None = None,
    trainer: Mapping[str, Any] | None = None,
) -> Checkpoint:
    """A library of `targets`, each a name and its files' profiles. `trainer` holds Lightning's keys."""
    return extend(Checkpoint(empty_model(targets, frame_deg, matching or Matching())), targets, trainer)
