"""The bounded sample of training clips on which settings and thresholds are chosen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.signal.clips import ClipFormat, fingerprint
from radarid.signal.dropouts import usable
from radarid.signal.recording import Recording
from radarid.training.splits import FOLDS, assign_folds

MAX_NUMBERS = 32_000_000


def training_clips(
    recording: Recording, form: ClipFormat, fingerprints: dict[str, str]
) -> Iterator[tuple[Tensor, Tensor]]:
    """Blocks of clips, and which of them are fit to learn from. The recording is entered in `fingerprints`.

    The neighbours of a silent or broken clip are not, since they may hold the ends of that stretch.
    """
    for index, clips in enumerate(form.read(recording)):
        if not index and (mark := fingerprint(clips)):
            fingerprints[mark] = recording.source
        good = torch.nn.functional.pad(usable(clips), (1, 1), value=True)
        yield clips, good[:-2] & good[1:-1] & good[2:]


@dataclass
class Sample:
    """Clips in the order of their recordings."""

    clips: Tensor  # (N, clip_samples)
    labels: Tensor  # (N,)
    groups: Tensor
    folds: Tensor
    by_group: bool  # whether no group was split between folds
    weights: list[float]  # for each class, how many clips of the data one of these stands for
    fingerprints: dict[str, str]  # of the recordings that the clips come from, to their sources


def equal_quotas(counts: Sequence[int], total: int) -> list[int]:
    """Equal shares of `total`, with what small classes can't use passed on to the larger."""
    quotas = [0] * len(counts)
    for rank, index in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        quotas[index] = min(counts[index], max(4 * FOLDS, (total - sum(quotas)) // (len(counts) - rank)))
    return quotas


def proportional_quotas(counts: Sequence[int], total: int) -> list[int]:
    """Shares of `total` in the classes' own ratio. Only a class that would be too small to split gets more."""
    return [min(count, max(4 * FOLDS, count * total // sum(counts))) for count in counts]


def _evenly(count: int, wanted: int) -> Tensor:
    return torch.arange(wanted) * count // max(wanted, 1)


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
    totals = [sum(n for n, item in zip(lengths, data, strict=True) if item.label == name) for name in classes]
    quotas = share_out(totals, min(most, form.clips_in(MAX_NUMBERS)))
    wanted = [_evenly(total, quota) for total, quota in zip(totals, quotas, strict=True)]
    clips = torch.empty(sum(quotas), form.clip_samples, dtype=form.dtype)
    labels, groups = list[int](), list[int]()
    passed = [0] * len(classes)
    numbers: dict[str, int] = {}
    fingerprints: dict[str, str] = {}
    for item, length in zip(data, lengths, strict=True):
        label = classes.index(item.label)
        start = passed[label]
        picks = wanted[label]
        passed[label] += length
        if not ((picks >= start) & (picks < start + length)).any():
            continue
        for block, good in training_clips(item, form, fingerprints):
            rows = picks[(picks >= start) & (picks < start + len(block))] - start
            rows = rows[good[rows]]
            start += len(block)
            clips[len(labels) : len(labels) + len(rows)] = block[rows]
            labels += [label] * len(rows)
            groups += [numbers.setdefault(item.group, len(numbers))] * len(rows)
    for label, name in enumerate(classes):
        if labels.count(label) < least:
            example = next(item.source for item in data if item.label == name)
            raise InputError(
                f"{example}: class {name!r} has {labels.count(label)} clips that are neither silent nor NaN, "
                f"and a fit needs {least}"
            )
    labelled, grouped = torch.tensor(labels, dtype=torch.long), torch.tensor(groups, dtype=torch.long)
    weights = [total / max(quota, 1) for total, quota in zip(totals, quotas, strict=True)]
    return Sample(clips[: len(labels)], labelled, grouped, *assign_folds(labelled, grouped), weights, fingerprints)
