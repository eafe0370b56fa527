"""Divide data by recording. Clips of one recording are near copies, so a split by clip flatters any model."""

from collections.abc import Sequence

import torch
from torch import Tensor

from radarid.signal.tracks import TrackT

FOLDS = 5


def _groups_by_class(labels: Sequence[object], groups: Sequence[object]) -> list[list[object]]:
    found: dict[object, dict[object, None]] = {}
    for label, group in zip(labels, groups, strict=True):
        found.setdefault(label, {})[group] = None
    return sorted(map(list, found.values()), key=len)


def assign_folds(labels: Tensor, groups: Tensor) -> tuple[Tensor, bool]:
    """A fold for each clip, and whether every fold is made of whole groups.

    Folds are runs of neighbouring groups, because files in a row tend to come from one session. A class that
    some fold would leave with nothing to train on is cut by time instead.
    """
    fold_of = torch.full_like(groups.bincount(), -1)
    for members in _groups_by_class(labels.tolist(), groups.tolist()):
        for rank, group in enumerate(torch.tensor(members).tolist()):
            if fold_of[group] < 0:
                fold_of[group] = rank * min(FOLDS, len(members)) // len(members)
    folds = fold_of[groups]
    by_group = True
    for label in labels.unique():
        rows = (labels == label).nonzero()[:, 0]
        if len(rows) - folds[rows].bincount().max() < 3:
            folds[rows] = torch.arange(len(rows)) * FOLDS // len(rows)
            by_group = False
    return folds, by_group


def held_out_groups(labels: Sequence[str], groups: Sequence[str]) -> set[object] | None:
    """The last quarter of each class's groups, or None if some class can't be on both sides."""
    held, kept = set[object](), set[object]()
    for members in _groups_by_class(labels, groups):
        free = [group for group in members if group not in held and group not in kept]
        already = len(held.intersection(members))
        wanted = min(len(free), max(0, max(1, round(len(members) / 4)) - already))
        held.update(free[len(free) - wanted :])
        kept.update(free[: len(free) - wanted])
        if held.isdisjoint(members) or kept.isdisjoint(members):
            return None
    return held


def hold_out(data: Sequence[TrackT]) -> tuple[list[TrackT], list[TrackT]] | None:
    """Tracks to train on and to test on, or None if there can be no honest test."""
    held = held_out_groups([item.label for item in data], [item.group for item in data])
    if held is None:
        return None
    return [item for item in data if item.group not in held], [item for item in data if item.group in held]
