"""Held-out scores of every recipe worth trying. Features and statistics are shared wherever they can be."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import torch
from torch import Tensor

from radarid.chunks import map_chunks, on_all_cores
from radarid.doppler.bank import Block, bank, blocks_for, window_ladder
from radarid.doppler.conditioning import Conditioning
from radarid.doppler.moments import Moments
from radarid.doppler.pooled import Products, discriminants, product_count
from radarid.doppler.recipes import PooledRecipe, Recipe, SubspaceRecipe
from radarid.doppler.spectrogram import chunk_rows
from radarid.doppler.sra import SRA
from radarid.errors import InputError
from radarid.fit.options import DopplerOptions
from radarid.fit.sample import Sample
from radarid.linalg import eigh_descending

POOLING_SETS = (
    ("mean", "spread", "peak", "lines", "envelope"),
    ("mean", "peak", "lines"),
    ("mean", "lines", "envelope"),
    ("mean", "lines", "envelope", "power"),  # power helps in noise and does harm without, so it has its own set
)
SHRINKAGES = (0.003, 0.03, 0.3, 1.0, 3.0)
COMPONENTS = (0, 8, 16, 24)
EQUAL_DIMS = (10, 30, 100)
TILT_DB, TILT_EVERY, NUISANCE_RANK = 10.0, 4, 64


def tilted(clips: Tensor) -> Tensor:
    """`clips` as other receivers would give them: up to TILT_DB louder or softer at the band's edge."""
    decibels = TILT_DB * (2 * torch.rand(len(clips), 1, generator=torch.Generator().manual_seed(0)) - 1)
    padded = torch.cat([clips[:, :1], clips, clips[:, -1:]], 1)
    return clips + (decibels * math.log(10) / 40).tanh() / 2 * (padded[:, :-2] + padded[:, 2:])


class Trial:
    """A sample's clips, and then tilted copies of some of them, which are scored but never fitted on."""

    def __init__(self, sample: Sample) -> None:
        self.clips = torch.cat([sample.clips, tilted(sample.clips[::TILT_EVERY])])
        self.labels, self.folds = (torch.cat([rows, rows[::TILT_EVERY]]) for rows in (sample.labels, sample.folds))
        self.genuine = torch.arange(len(self.clips)) < len(sample.clips)

    def held_out(self) -> list[Tensor]:
        """A mask of each fold's clips."""
        return [self.folds == fold for fold in self.folds.unique()]


@dataclass
class Candidate:
    recipe: Recipe
    scores: Tensor  # (a trial's clips, classes), each clip's from a fit without its fold
    products: Products | None = None
    nuisance: Tensor | None = None


def _block_sets(samples: int, options: DopplerOptions) -> list[tuple[Block, ...]]:
    """All windows, the short and the long; with and without the poolings that are noisy on little data."""
    ladder = options.windows or ([options.window] if options.window else window_ladder(samples))
    poolings: list[Sequence[str]] = list(POOLING_SETS)
    if options.poolings:
        poolings = [options.poolings]
    elif options.phase_weight is None:
        poolings.append([*POOLING_SETS[0], "phase"])
    elif options.phase_weight:
        poolings = [[*names, "phase"] for names in poolings]
    sets = [blocks_for(ladder, names, samples) for names in poolings]
    if not options.windows and len(ladder) > 3:
        sets += [[block for block in sets[0] if block[0] in part] for part in (ladder[:-2], ladder[2:])]
    if not all(sets):
        raise InputError(f"the poolings {options.poolings} need windows shorter than {ladder}")
    return list(dict.fromkeys(map(tuple, sets)))


def _cross_validated(
    features: Tensor, trial: Trial, settings: Sequence[tuple[Tensor, float]], sizes: Sequence[int]
) -> Tensor:
    """Held-out scores (settings, sizes, clips, classes) for each nuisance and shrinkage, from one pass."""
    classes = int(trial.labels.max()) + 1
    width = features.shape[1]
    folds = trial.held_out()
    parts = [Moments.of(features[r & trial.genuine], trial.labels[r & trial.genuine], classes, True) for r in folds]
    scores = features.new_empty(len(features), len(settings) * len(sizes) * classes)

    def score(fold: int) -> None:
        rest = reduce(Moments.add, parts[:fold] + parts[fold + 1 :], Moments.zeros(classes, width, True))
        pairs = [pair for setting in settings for pair in discriminants(rest, *setting, sizes)]
        weights = torch.cat([torch.nn.functional.pad(w, (0, 0, 0, width - len(w))) for w, _ in pairs], 1)
        scores[folds[fold]] = features[folds[fold]] @ weights.float() + torch.cat([b for _, b in pairs]).float()

    on_all_cores(score, range(len(folds)))
    return scores.unflatten(1, (len(settings), len(sizes), classes)).movedim(0, 2)


def _tilt_nuisance(features: Tensor, trial: Trial) -> Tensor:
    """Rows (rank, D) whose scatter is most of the covariance of what tilting does to the features."""
    changes = features[~trial.genuine] - features[trial.genuine.nonzero()[::TILT_EVERY, 0]]
    variances, axes = eigh_descending(changes.T @ changes / len(changes))
    return (axes * variances.clamp_min(0).sqrt()).T[:NUISANCE_RANK]


def pooled_candidates(trial: Trial, conditioning: Conditioning, options: DopplerOptions) -> Iterator[Candidate]:
    """Each choice of windows and poolings, of products, of shrinkage, and of ignoring tilt."""
    sets = _block_sets(trial.clips.shape[1], options)
    weight = 1 / math.pi if options.phase_weight is None else options.phase_weight
    blocks = sorted({block for chosen in sets for block in chosen})
    widths = [part.shape[1] for part in bank(conditioning(trial.clips[:1]), blocks, weight)]
    whole = map_chunks(
        lambda x: torch.cat(bank(conditioning(x), blocks, weight), 1), trial.clips, chunk_rows(trial.clips)
    )
    columns = dict(zip(blocks, whole.split(widths, 1), strict=True))
    shrinkages = SHRINKAGES if options.shrinkage is None else (options.shrinkage,)
    for chosen in sets:
        features = torch.cat([columns[block] for block in chosen], 1)
        width = features.shape[1]
        counts = (
            [n for n in COMPONENTS if n <= width] if options.components is None else [min(options.components, width)]
        )
        products = Products(max(counts)).fit(features[trial.genuine])
        features = map_chunks(products, features, 1024)
        sizes = [width + product_count(n) for n in counts]
        tilt = _tilt_nuisance(features, trial)
        nuisances = {None: [tilt[:0], tilt], False: [tilt[:0]], True: [tilt]}[options.ignore_tilt]
        settings = list(product(nuisances, shrinkages))
        phase_weight = weight if any(pooling == "phase" for _, pooling in chosen) else 0.0
        for (nuisance, shrinkage), row in zip(
            settings, _cross_validated(features, trial, settings, sizes), strict=True
        ):
            for count, size, scores in zip(counts, sizes, row, strict=True):
                recipe = PooledRecipe(chosen, phase_weight, count, shrinkage, len(nuisance) > 0)
                yield Candidate(recipe, scores, products, nuisance[:, :size])


def fitting_dims(dims: Sequence[int], counts: Tensor, features: int) -> tuple[int, ...]:
    """`dims`, lowered where a class has too few clips, or a clip too few features, to support them."""
    return tuple(max(1, min(size, count // 2, features)) for size, count in zip(dims, counts.tolist(), strict=True))


def subspace_candidates(
    trial: Trial, conditioning: Conditioning, recipe: SubspaceRecipe, vary_dims: bool
) -> Iterator[Candidate]:
    """`recipe` and, if `vary_dims`, the same with subspaces of equal size. One fit for each fold serves all."""
    transform = recipe.build()[0]
    classes = len(recipe.dims)
    features = map_chunks(lambda x: transform(conditioning(x)), trial.clips, chunk_rows(trial.clips))
    folds = trial.held_out()
    fewest = torch.stack([trial.labels[~rows & trial.genuine].bincount(minlength=classes) for rows in folds]).amin(0)
    choices = [recipe.dims] + [
        (size,) * classes for size in EQUAL_DIMS if vary_dims and size <= min(int(fewest.min()) // 2, features.shape[1])
    ]
    largest = fitting_dims([max(sizes) for sizes in zip(*choices, strict=True)], fewest, features.shape[1])
    squares = features.new_empty(len(features), sum(largest))
    for rows in folds:
        squares[rows] = (
            SRA(largest)
            .fit(features[~rows & trial.genuine], trial.labels[~rows & trial.genuine])
            .coordinates(features[rows])
            .square()
        )
    for dims in dict.fromkeys(choices):
        distances = [part[:, :size].sum(1) for part, size in zip(squares.split(largest, 1), dims, strict=True)]
        yield Candidate(replace(recipe, dims=dims), -torch.stack(distances, 1).clamp_min(1e-30).log())
