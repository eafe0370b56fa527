"""The bounded sample of training clips on which settings and thresholds are chosen."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.signal.clips import ClipFormat, fingerprint
from radarid.signal.dropouts import usable
from radarid.signal.recording import Recording
from radarid.training.splits import FOLDS, assign_folds
from radarid.training.weakening import Decibels, in_noise, target_powers

MAX_NUMBERS, BATCH_NUMBERS = 32_000_000, 1 << 21  # in a sample, and in a batch whose statistics are gathered
FULLY_JUDGED_CLASSES, FEWEST_JUDGED = 4, 2000  # see `Sample.judged`
GOLDEN_RATIO = 0.618034


def training_clips(
    recording: Recording, form: ClipFormat, fingerprints: dict[str, str]
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Blocks of clips, the target's power at each, and which of them are fit to learn from.

    The neighbours of a silent or broken clip are not, since they may hold the ends of that stretch.
    The recording is entered in `fingerprints`.
    """
    for index, clips in enumerate(form.read(recording)):
        if not index and (mark := fingerprint(clips)):
            fingerprints[mark] = recording.source
        good = torch.nn.functional.pad(usable(clips), (1, 1), value=True)
        yield clips, target_powers(clips), good[:-2] & good[1:-1] & good[2:]


@dataclass
class Sample:
    """Clips in the order of their recordings."""

    clips: Tensor  # (N, clip_samples)
    powers: Tensor  # (N,)
    labels: Tensor
    groups: Tensor
    folds: Tensor
    by_group: bool  # whether no group was split between folds
    weights: list[float]  # for each class, how many clips of the data one of these stands for
    fingerprints: dict[str, str]  # of the recordings that the clips come from, to their sources

    @property
    def ridge(self) -> float:
        """How firmly a calibration's biases are held back. Few recordings say little about them."""
        return 0.05 / len(self.groups.unique())

    def judged(self) -> Tensor:
        """The rows whose held-out scores compare settings, in order. Every row is still fitted on.

        Each has a score for every class. So beyond a few classes they are thinned, to keep that work level.
        """
        counts = self.labels.bincount(minlength=len(self.weights)).tolist()
        most = max(FEWEST_JUDGED, len(self.labels) * FULLY_JUDGED_CLASSES // len(counts))
        if most >= len(self.labels):
            return torch.arange(len(self.labels))
        kept = []
        for label, rows in enumerate(self.labels.argsort(stable=True).split(counts)):
            wanted = min(len(rows), math.ceil(most / len(counts)))
            start = int(label * GOLDEN_RATIO % 1 * len(rows))  # or all classes would give the same folds
            kept.append(rows.roll(start)[_evenly(len(rows), wanted)])
        return torch.cat(kept).sort().values

    def thinned(self, most: int) -> "Sample":
        """About `most` of the clips, evenly spaced. A small class keeps all of its own."""
        counts = self.labels.bincount(minlength=len(self.weights)).tolist()
        quotas = equal_quotas(counts, most)
        kept = [
            (self.labels == label).nonzero()[_evenly(count, quotas[label]), 0] for label, count in enumerate(counts)
        ]
        rows = torch.cat(kept)
        if torch.equal(rows, torch.arange(len(self.labels))):
            return self
        parts: dict[str, Any] = {name: value[rows] for name, value in vars(self).items() if isinstance(value, Tensor)}
        weights = [
            weight * count / max(quota, 1) for weight, count, quota in zip(self.weights, counts, quotas, strict=True)
        ]
        return replace(self, weights=weights, **parts)

    def in_noise(self, ratio_db: Decibels | None) -> "Sample":
        """The clips in white noise."""
        return replace(self, clips=in_noise(self.clips, self.powers, ratio_db))


def equal_quotas(counts: Sequence[int], total: int) -> list[int]:
    """Equal shares of `total`, with what small classes can't use passed on to the larger."""
    quotas = [0] * len(counts)
    least = min(4 * FOLDS, max(FOLDS, 2 * total // len(counts)))  # enough to split, even if that exceeds the total
    for rank, index in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        quotas[index] = min(counts[index], max(least, (total - sum(quotas)) // (len(counts) - rank)))
    return quotas


def proportional_quotas(counts: Sequence[int], total: int) -> list[int]:
    """Shares of `total` in the classes' own ratio. Only a class that would be too small to split gets more."""
    return [min(count, max(4 * FOLDS, count * total // sum(counts))) for count in counts]


def _evenly(count: int, wanted: int) -> Tensor:
    return torch.arange(wanted) * count // max(wanted, 1)


def check_counts(
    labels: Tensor, classes: Sequence[str], data: Sequence[Recording], names: Collection[str], least: int = FOLDS
) -> None:
    """Refuse any of `names` with fewer than `least` of the clips drawn from `data`, whose `labels` index `classes`."""
    for name, count in zip(classes, labels.bincount(minlength=len(classes)).tolist(), strict=True):
        if count < least and name in names:
            example = next(item.source for item in data if item.label == name)
            raise InputError(
                f"{example}: class {name!r} has {count} clips that are neither silent nor NaN, and a fit needs {least}"
            )


def draw_sample(
    data: Sequence[Recording],
    classes: Sequence[str],
    form: ClipFormat,
    most: int,
    least: int = FOLDS,
    share_out: Callable[[Sequence[int], int], list[int]] = equal_quotas,
) -> Sample:
    """Up to `most` good clips, evenly spaced through each class, which must have `least` of them.

    `share_out` divides `most` among the classes. The sample depends on nothing but the data.
    """
    lengths = [form.count(item) for item in data]
    label_of, totals = {name: label for label, name in enumerate(classes)}, [0] * len(classes)
    for item, length in zip(data, lengths, strict=True):
        totals[label_of[item.label]] += length
    quotas = share_out(totals, min(most, form.clips_in(MAX_NUMBERS)))
    wanted = [_evenly(total, quota) for total, quota in zip(totals, quotas, strict=True)]
    clips = torch.empty(sum(quotas), form.clip_samples, dtype=form.dtype)
    powers = torch.empty(sum(quotas), dtype=torch.float64)
    labels, groups = list[int](), list[int]()
    passed = [0] * len(classes)
    numbers: dict[str, int] = {}
    fingerprints: dict[str, str] = {}
    for item, length in zip(data, lengths, strict=True):
        label = label_of[item.label]
        start = passed[label]
        picks = wanted[label]
        passed[label] += length
        if not ((picks >= start) & (picks < start + length)).any():
            continue
        for block, own_powers, good in training_clips(item, form, fingerprints):
            rows = picks[(picks >= start) & (picks < start + len(block))] - start
            rows = rows[good[rows]]
            start += len(block)
            clips[len(labels) : len(labels) + len(rows)] = block[rows]
            powers[len(labels) : len(labels) + len(rows)] = own_powers[rows]
            labels += [label] * len(rows)
            groups += [numbers.setdefault(item.group, len(numbers))] * len(rows)
    labelled, grouped = torch.tensor(labels, dtype=torch.long), torch.tensor(groups, dtype=torch.long)
    check_counts(labelled, classes, data, classes, least)
    weights = [total / max(quota, 1) for total, quota in zip(totals, quotas, strict=True)]
    folds, by_group = assign_folds(labelled, grouped)
    return Sample(
        clips[: len(labels)], powers[: len(labels)], labelled, grouped, folds, by_group, weights, fingerprints
    )
