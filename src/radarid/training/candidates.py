"""The clips on which recipes are tried, and the held-out scores of those that use SRA."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torchaudio.functional import convolve

from radarid.backend.chunks import map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.doppler.conditioning import Conditioning
from radarid.doppler.recipes import Recipe, SubspaceRecipe
from radarid.doppler.sra import SRA
from radarid.training.sample import Sample

EQUAL_DIMS = (10, 30, 100)
CLIPS_AT_ONCE = 1024
TILT_DB, TILT_EVERY = 10.0, 4


def tilted(clips: Tensor) -> Tensor:
    """`clips` as other receivers would give them: up to TILT_DB louder or softer at the band's edge."""
    decibels = TILT_DB * (2 * torch.rand(len(clips), 1, generator=torch.Generator().manual_seed(0)) - 1)
    side = (decibels * math.log(10) / 40).tanh() / 2
    taps = torch.cat([side, torch.ones_like(side), side], 1).to(clips)
    return convolve(torch.cat([clips[:, :1], clips, clips[:, -1:]], 1), taps, "valid")


class Trial:
    """A sample's clips, and then tilted copies of some of them, which are scored but never fitted on.

    `judged` are the rows that rank candidates.
    """

    def __init__(self, sample: Sample) -> None:
        self.clips = torch.cat([sample.clips, tilted(sample.clips[::TILT_EVERY])])
        self.labels, self.folds = (torch.cat([rows, rows[::TILT_EVERY]]) for rows in (sample.labels, sample.folds))
        self.genuine = torch.arange(len(self.clips)) < len(sample.clips)
        self.sample = sample
        own, copies = sample.judged(), torch.arange(len(sample.clips), len(self.clips))
        self.judged = torch.cat([own, copies[:: max(1, len(sample.clips) // len(own))]])

    def held_out(self) -> list[Tensor]:
        """A mask of each fold's clips."""
        return [self.folds == fold for fold in self.folds.unique()]


@dataclass
class Candidate:
    recipe: Recipe
    scores: Tensor  # (a trial's judged clips, classes), each clip's from a fit without its fold
    all_scores: Tensor | None = None  # the same for all its clips, if this may become the model as it is


def fitting_dims(dims: Sequence[int], counts: Tensor, features: int) -> tuple[int, ...]:
    """`dims`, lowered where a class has too few clips, or a clip too few features, to support them."""
    return tuple(max(1, min(size, count // 2, features)) for size, count in zip(dims, counts.tolist(), strict=True))


def subspace_candidates(
    trial: Trial, conditioning: Conditioning, recipe: SubspaceRecipe, vary_dims: bool, after_fold: Callable[[], None]
) -> Iterator[Candidate]:
    """`recipe` and, if `vary_dims`, the same with subspaces of equal size. One fit for each fold serves all."""
    transform = recipe.transform()
    classes = len(recipe.dims)
    features = map_chunks(lambda x: transform(conditioning(x)).flatten(1), trial.clips, rows=chunk_rows(trial.clips))
    folds = trial.held_out()
    fewest = torch.stack([trial.labels[~rows & trial.genuine].bincount(minlength=classes) for rows in folds]).amin(0)
    choices = [recipe.dims] + [
        (size,) * classes for size in EQUAL_DIMS if vary_dims and size <= min(int(fewest.min()) // 2, features.shape[1])
    ]
    largest = fitting_dims([max(sizes) for sizes in zip(*choices, strict=True)], fewest, features.shape[1])
    distances = {dims: features.new_empty(len(features), classes) for dims in choices}
    for held in folds:
        sra = SRA(largest).fit(features[~held & trial.genuine], trial.labels[~held & trial.genuine])
        for rows in held.nonzero()[:, 0].split(CLIPS_AT_ONCE):
            squares = sra.coordinates(features[rows]).square().split(largest, 1)
            for dims, own in distances.items():
                own[rows] = torch.stack([part[:, :size].sum(1) for part, size in zip(squares, dims, strict=True)], 1)
        after_fold()
    for dims, own in distances.items():
        scores = -own.clamp_min(1e-30).log()
        yield Candidate(replace(recipe, dims=dims), scores[trial.judged], scores)
