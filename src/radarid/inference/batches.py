"""Stream any number of tracks through a model, in full batches and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from radarid.decision.labels import Decided
from radarid.decision.recogniser import Recogniser, Segments
from radarid.signal.tracks import Track, TrackT

T = TypeVar("T")
Cut = Callable[[TrackT], Iterable[Segments]]


class Run(NamedTuple):
    """Some consecutive clips or frames of one track."""

    track: Track
    first: int  # the place of the first in its track
    segments: Segments

    @property
    def size(self) -> int:
        return self.segments[0].shape[0]


def batches_of(tracks: Iterable[TrackT], cut: Cut[TrackT], size: int) -> Iterator[list[Run]]:
    """The segments that `cut` makes of `tracks`, in batches of `size` that span tracks. The last may be smaller."""
    batch: list[Run] = []
    held = 0
    for track in tracks:
        first = 0
        for segments in cut(track):
            while count := min(segments[0].shape[0], size - held):
                batch.append(Run(track, first, tuple(part[:count] for part in segments)))
                segments = tuple(part[count:] for part in segments)
                first += count
                held += count
                if held == size:
                    yield batch
                    batch, held = [], 0
    if batch:
        yield batch


def joined_runs(runs: list[Run], pin: bool = False) -> Segments:
    """The segments of `runs`, which have one shape, end to end. Pinned memory goes to a GPU without waiting."""

    def join(parts: tuple[Tensor, ...]) -> Tensor:
        if not pin:  # glibc is poor at reusing torch's aligned blocks, so memory would creep up in a long run
            return torch.from_numpy(np.concatenate([part.numpy() for part in parts]))
        shape = sum(run.size for run in runs), *parts[0].shape[1:]
        return torch.cat(parts, out=torch.empty(shape, dtype=parts[0].dtype, pin_memory=True))

    return tuple(map(join, zip(*(run.segments for run in runs), strict=True)))


class _Batch:
    """Runs, joined into one input for each shape among them. Frames differ in their number of profiles."""

    def __init__(self, runs: list[Run], pin: bool) -> None:
        self.runs = runs
        by_shape: dict[torch.Size, list[int]] = {}
        for index, run in enumerate(runs):
            by_shape.setdefault(run.segments[0].shape[1:], []).append(index)
        self.members = list(by_shape.values())
        self.inputs = [joined_runs([runs[index] for index in members], pin) for members in self.members]

    def decide(self, model: Recogniser) -> list[Decided]:
        """The decisions on each input. A GPU is still at work on them when this returns."""
        return [model.decide(*(part.to(model.device, non_blocking=True) for part in parts)) for parts in self.inputs]

    def by_run(self, decided: list[Decided]) -> list[tuple[Run, Decided]]:
        """Each run, with its share of what `decide` gave."""
        shares: dict[int, Decided] = {}
        for members, decisions in zip(self.members, decided, strict=True):
            shares.update(zip(members, decisions.split([self.runs[index].size for index in members]), strict=True))
        return [(run, shares[index]) for index, run in enumerate(self.runs)]


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    """`items`, with the next one being made in another thread."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _decided_runs(model: Recogniser, batches: Iterator[list[Run]]) -> Iterator[tuple[Run, Decided]]:
    joined = (_Batch(runs, pin=model.device.type == "cuda") for runs in batches)
    if model.device.type == "cpu":  # the model has every core already
        for batch in joined:
            yield from batch.by_run(batch.decide(model))
        return
    # While the GPU works on one batch, the next is read and the one before is handed on.
    earlier: list[tuple[Run, Decided]] = []
    for batch in _one_ahead(joined):
        decided = batch.decide(model)
        yield from earlier
        earlier = batch.by_run(decided)
    yield from earlier


def classify(
    model: Recogniser[TrackT], tracks: Iterable[TrackT], batch_size: int | None = None, cut: Cut[TrackT] | None = None
) -> Iterator[tuple[Track, Iterator[tuple[Run, Decided]]]]:
    """Each of `tracks` in order, with its runs and their decisions. `cut` stands in for `model.segments`."""
    batches = batches_of(tracks, cut or model.segments, batch_size or model.segments_per_batch())
    return groupby(_decided_runs(model, batches), lambda pair: pair[0].track)
