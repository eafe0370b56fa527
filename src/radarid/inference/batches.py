"""Stream any number of recordings through a Doppler model, in full batches and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from radarid.doppler.model import Decisions, DopplerModel
from radarid.errors import InputError
from radarid.io.clips import form_of
from radarid.io.recording import Recording

T = TypeVar("T")
CORE_NUMBERS, GPU_NUMBERS = 1 << 20, 1 << 24  # in a batch: for each core of a CPU, and for a GPU


class Piece(NamedTuple):
    """The decisions on a run of clips from one recording, or why there will be no more of them."""

    source: int  # the recording's place in the list
    first: int  # the first clip's place in the recording
    scores: np.ndarray
    probabilities: np.ndarray
    labels: np.ndarray
    error: InputError | None = None


Run = tuple[int, int, int, InputError | None]  # a source, its first clip, how many, and any error


def _batches(
    model: DopplerModel, sources: Iterable[Callable[[], Recording]], size: int, pin: bool
) -> Iterator[tuple[Tensor, list[Run]]]:
    form = form_of(model)

    def empty() -> tuple[Tensor, np.ndarray, list[Run], int]:
        batch = torch.empty(size, model.clip_samples, dtype=form.dtype, pin_memory=pin)
        return batch, batch.numpy(), [], 0

    batch, rows, runs, held = empty()
    for source, open_source in enumerate(sources):
        first = 0
        try:
            for block in form.read(open_source()):
                clips = block.numpy()
                while count := min(len(clips), size - held):
                    rows[held : held + count], clips = clips[:count], clips[count:]
                    runs.append((source, first, count, None))
                    first, held = first + count, held + count
                    if held == size:
                        yield batch, runs
                        batch, rows, runs, held = empty()
        except InputError as error:
            runs.append((source, first, 0, error))
    if runs:
        yield batch[:held], runs


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    """`items`, with the next one being made in another thread."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _pieces(decisions: Decisions, runs: list[Run]) -> Iterator[Piece]:
    (scores, probabilities, labels), start = (part.numpy(force=True) for part in decisions), 0
    for source, first, count, error in runs:
        rows = slice(start, start := start + count)
        yield Piece(source, first, scores[rows], probabilities[rows], labels[rows], error)


def classify(
    model: DopplerModel, sources: Iterable[Callable[[], Recording]], batch_size: int | None = None
) -> Iterator[Piece]:
    """Decisions on each of `sources`, in order. A source that fails gives a piece with its error."""
    device = model.calibration.scale.device
    numbers = GPU_NUMBERS if device.type == "cuda" else CORE_NUMBERS * max(2, torch.get_num_threads())
    size = batch_size or form_of(model).clips_in(numbers)
    batches = _batches(model, sources, size, pin=device.type == "cuda")
    if device.type == "cpu":  # the model has every core already
        for clips, runs in batches:
            yield from _pieces(model.decide(clips), runs)
        return
    # While the GPU works on one batch, the next is read and the one before is handed on.
    earlier: list[Piece] = []
    for clips, runs in _one_ahead(batches):
        decisions = model.decide(clips.to(device, non_blocking=True))
        yield from earlier
        earlier = list(_pieces(decisions, runs))
    yield from earlier
