"""The matcher of López-Rodríguez et al. 2015, for one aspect."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from radarid.backend.chunks import map_chunks
from radarid.backend.fitted import Fitted
from radarid.backend.projections import captured, holds_every_cosine, working_values
from radarid.backend.tensors import TensorLike, as_float, as_tensor, full_precision
from radarid.errors import InputError
from radarid.hrrp import subspace
from radarid.hrrp.profiles import unit_energy
from radarid.ranges import NOT_NEGATIVE, Range, check_ranges, one_of

ENERGY = Range(lambda energy: 0 < energy <= 1, "above 0 and at most 1")
CHUNK_VALUES = 1_050_000  # of frames, for one CPU core at a time


def margin(costs: TensorLike) -> Tensor:
    """By how much (...,) the second lowest of `costs` (..., targets) exceeds the lowest."""
    lowest = as_tensor(costs).topk(2, largest=False).values
    return lowest[..., 1] - lowest[..., 0]


class SubspaceMatcher(Fitted):
    """Frames (..., profiles, bins) to costs (..., targets) in radians. The lowest cost wins.

    `metric` is "f1" or "f2", and `energy` is the paper's η. Each target gets its best whole shift, round
    the range window, of up to `max_shift` bins. Profiles are scaled to unit energy, but not aligned.
    A frame that is all zeros, or not finite, gets NaN.
    """

    vectors: Tensor  # (rank, targets, bins): rank comes first, so that the leading K are one matrix
    values: Tensor  # (targets, rank)

    def __init__(self, metric: str = "f2", energy: float = 0.85, max_shift: int = 0) -> None:
        super().__init__("vectors", "values")
        self.metric, self.energy, self.max_shift = metric, energy, max_shift
        check_ranges(self, "", metric=one_of(subspace.METRICS), energy=ENERGY, max_shift=NOT_NEGATIVE)

    @torch.no_grad()
    def fit(self, library: TensorLike) -> Self:
        """Decompose `library` (targets, profiles, bins). Pad targets that have fewer profiles with zeros."""
        library = as_float(library)
        if library.ndim != 3 or not library.numel():
            raise InputError(f"expected a library (targets, profiles, bins); got {tuple(library.shape)}")
        shape = (len(library), min(library.shape[1:]))
        values, vectors = (library.real.new_empty(shape), library.real.new_empty(*shape[::-1], library.shape[-1]))
        for start in range(0, len(library), 32):
            part = library[start : start + 32]
            if not part.isfinite().all() or not part.flatten(1).any(1).all():
                raise InputError("a target in the library has NaN or infinite values, or is all zeros")
            values[start : start + 32], rows = subspace.library_bases(unit_energy(part))
            vectors[:, start : start + 32] = rows.transpose(0, 1)
        rank = int((values > 0).sum(1).max())
        self.values, self.vectors = values[:, :rank], vectors[:rank]
        return self

    def _terms(self, frames: Tensor) -> Tensor:
        """(batch, profiles, bins) to the terms (batch, targets, K) of each target's cost at its best shift."""
        frames = unit_energy(frames)
        frames = frames.masked_fill(~frames.sum((1, 2), keepdim=True).isfinite(), 0)
        signal, kept = subspace.signal_subspace(frames, self.energy, self.metric, self.values)
        rank, bins = min(kept.shape[-1], len(self.vectors)), frames.shape[-1]
        if reach := min(self.max_shift, bins // 2):
            signal = torch.cat([signal[..., -reach:], signal, signal[..., :reach]], -1)
        signal = signal.unfold(-1, bins, 1).transpose(1, 2).contiguous()  # (batch, shifts, K, bins)

        def against(vectors: Tensor, values: Tensor) -> Tensor:
            angles = subspace.angles(captured(signal, kept, vectors.to(signal)))
            terms = subspace.METRICS[self.metric](angles, values.to(angles) * kept[:, None, None, :rank])
            return subspace.cheapest(terms.transpose(1, 2))

        held = signal.shape[: 3 if holds_every_cosine(signal) else 2].numel()
        step = max(1, working_values(frames.device) // (rank * max(bins // 8, held)))
        parts = zip(self.vectors[:rank].split(step, 1), self.values[:, :rank].split(step), strict=True)
        return torch.cat([against(*part) for part in parts], 1).masked_fill(~kept[:, :1, None], torch.nan)

    def _each_frame(self, summary: Callable[[Tensor], Tensor], frames: TensorLike) -> Tensor:
        self.require(self.vectors)
        frames = as_float(frames, self.vectors.device)
        if frames.ndim < 2 or frames.shape[-1] != self.vectors.shape[-1] or not frames.shape[-2]:
            raise InputError(f"expected frames (..., profiles, {self.vectors.shape[-1]}); got {tuple(frames.shape)}")
        batch = frames.reshape(-1, *frames.shape[-2:])
        rows = max(1, CHUNK_VALUES // (batch.shape[1] * batch.shape[2] * (1 + self.max_shift // 2)))
        with full_precision(batch):
            results = map_chunks(lambda chunk: summary(self._terms(chunk)), batch, rows=rows)
        return results.reshape(*frames.shape[:-2], *results.shape[1:])

    def forward(self, frames: TensorLike) -> Tensor:
        return self._each_frame(lambda terms: terms.sum(-1), frames)

    def curves(self, frames: TensorLike) -> Tensor:
        """The cumulative costs F(k) (..., targets, rank). Each stays level from the frame's K on."""
        return self._each_frame(lambda t: pad(t, (0, len(self.vectors) - t.shape[-1])).cumsum(-1), frames)

    def margin(self, frames: TensorLike) -> Tensor:
        """The gap (...,) in cost between the best two targets."""
        return margin(self(frames))
