"""Candidates with a pooled covariance, and the model that the best of them make together.

All are cut from one feature vector, so one set of statistics serves them, and their sum is one weight matrix.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product

import torch
from torch import Tensor

from radarid.backend.chunks import map_chunks, on_all_cores
from radarid.backend.linalg import eigh_descending
from radarid.backend.spectra import chunk_rows
from radarid.config.schema import ModelOptions
from radarid.doppler.bank import BankConstants, Block, bank, blocks_for, window_ladder
from radarid.doppler.classifiers import PooledClassifier
from radarid.doppler.conditioning import Conditioning
from radarid.doppler.moments import Moments
from radarid.doppler.pooled import Products, discriminants, product_count
from radarid.doppler.recipes import PooledRecipe
from radarid.errors import InputError
from radarid.training.candidates import TILT_EVERY, Candidate, Trial

POOLING_SETS = (  # the first holds the others
    ("mean", "spread", "peak", "lines", "envelope", "power", "slow"),
    ("mean", "spread", "peak", "lines", "envelope", "slow"),
    ("mean", "peak", "lines", "slow"),
    ("mean", "lines", "envelope"),
    ("mean", "lines", "envelope", "power", "slow"),
)
SHRINKAGES = (0.003, 0.03, 0.3, 1.0, 3.0)
COMPONENTS = (0, 8, 16, 24)
NUISANCE_RANK = 64
CANDIDATES_PER_MEMBER = 16


def _block_sets(samples: int, options: ModelOptions) -> list[tuple[Block, ...]]:
    """All windows, the short and the long; with and without the poolings that are noisy on little data."""
    ladder = options.windows or ([options.window] if options.window else window_ladder(samples))
    poolings: list[Sequence[str]] = list(POOLING_SETS)
    if options.poolings:
        poolings = [options.poolings]
    elif options.phase_weight is None:
        poolings.append([*POOLING_SETS[0], "phase"])
    elif options.phase_weight:
        poolings = [[*names, "phase"] for names in poolings]
    sets = [tuple(sorted(set(blocks_for(ladder, names, samples)))) for names in poolings]
    if not options.windows and len(ladder) > 3:
        sets += [tuple(block for block in sets[0] if block[0] in part) for part in (ladder[:-2], ladder[2:])]
    if not sets[0]:
        raise InputError(f"the poolings {options.poolings} need windows shorter than {ladder}")
    return list(dict.fromkeys(filter(None, sets)))


def _tilt_nuisance(features: Tensor, trial: Trial) -> Tensor:
    """Rows (rank, D) whose scatter is most of the covariance of what tilting does to the features."""
    changes = features[~trial.genuine] - features[trial.genuine.nonzero()[::TILT_EVERY, 0]]
    variances, axes = eigh_descending(changes.T @ changes / len(changes))
    return (axes * variances.clamp_min(0).sqrt()).T[:NUISANCE_RANK]


class Ensemble:
    """Every feature that a candidate may use, with its statistics for each fold."""

    def __init__(self, trial: Trial, conditioning: Conditioning, options: ModelOptions, phase_weight: float) -> None:
        self.sets = _block_sets(trial.clips.shape[1], options)
        self.blocks = sorted({block for chosen in self.sets for block in chosen})
        self.phase_weight = phase_weight

        def summaries(clips: Tensor) -> list[Tensor]:
            return bank(conditioning(clips), self.blocks, self.phase_weight, BankConstants())

        self.widths = torch.tensor([part.shape[1] for part in summaries(trial.clips[:1])])
        plain = map_chunks(lambda clips: torch.cat(summaries(clips), 1), trial.clips, rows=chunk_rows(trial.clips))
        source = self._columns(self.sets[0])
        counts = COMPONENTS if options.components is None else [options.components]
        self.counts = sorted({min(count, len(source)) for count in counts})
        self.products = Products(self.counts[-1]).fit(plain[trial.genuine], source)
        self.features = map_chunks(self.products, plain, rows=1024)
        self.nuisance = _tilt_nuisance(self.features, trial)
        tilts = (False, True) if options.ignore_tilt is None else (options.ignore_tilt,)
        self.settings = list(product(tilts, SHRINKAGES if options.shrinkage is None else (options.shrinkage,)))
        self.size = math.ceil(len(self.sets) * len(self.settings) * len(self.counts) / CANDIDATES_PER_MEMBER)
        self.folds, self.classes = trial.held_out(), int(trial.labels.max()) + 1
        nothing = partial(Moments.zeros, self.classes, self.features.shape[1], True)
        parts = [  # weighted, or the classes would share the covariance more evenly than in the final model
            Moments.of(self.features[rows], trial.labels[rows], self.classes, True, trial.weights)
            for rows in (fold & trial.genuine for fold in self.folds)
        ]
        self.whole = reduce(Moments.add, parts, nothing())
        self.others = [  # for each fold, the statistics of all the rest
            reduce(Moments.add, parts[:k] + parts[k + 1 :], nothing()) for k in range(len(parts))
        ]

    def _columns(self, blocks: Sequence[Block], components: int = 0) -> Tensor:
        """Where `blocks`, and then the products of that many `components`, stand among the features."""
        wanted = torch.tensor([block in blocks for block in self.blocks]).repeat_interleave(self.widths)
        return torch.cat([wanted.nonzero()[:, 0], len(wanted) + torch.arange(product_count(components))])

    def _cross_validated(self, blocks: Sequence[Block]) -> Tensor:
        """Held-out scores (settings × counts, clips, classes) with `blocks`."""
        columns = self._columns(blocks, self.counts[-1])
        sizes, nuisance = [len(self._columns(blocks, count)) for count in self.counts], self.nuisance[:, columns]
        scores = self.features.new_empty(len(self.features), len(self.settings) * len(sizes) * self.classes)

        def score(fold: int) -> None:
            moments, rows = self.others[fold].select(columns), self.folds[fold]
            pairs = [
                pair
                for tilt, shrinkage in self.settings
                for pair in discriminants(moments, nuisance if tilt else nuisance[:0], shrinkage, sizes)
            ]
            weights = scores.new_zeros(self.features.shape[1], len(pairs), self.classes)
            for index, (part, _) in enumerate(pairs):
                weights[columns[: len(part)], index] = part.float()
            scores[rows] = self.features[rows] @ weights.flatten(1) + torch.cat([b for _, b in pairs]).float()

        on_all_cores(score, range(len(self.folds)))
        return scores.unflatten(1, (-1, self.classes)).movedim(0, 1)

    def _phase_weight(self, blocks: Sequence[Block]) -> float:
        return self.phase_weight if any(pooling == "phase" for _, pooling in blocks) else 0.0

    def candidates(self) -> Iterator[Candidate]:
        """Each choice of windows and poolings, of ignoring tilt, of shrinkage, and of products."""
        for blocks in self.sets:
            choices = product(self.settings, self.counts)
            for ((tilt, shrinkage), count), scores in zip(choices, self._cross_validated(blocks), strict=True):
                yield Candidate(PooledRecipe(blocks, self._phase_weight(blocks), count, (shrinkage,), (tilt,)), scores)

    def recipe(self, members: Sequence[PooledRecipe]) -> PooledRecipe:
        """One recipe that holds all of `members`, and what their products are made from."""
        components = max(member.components for member in members)
        blocks = {block for member in members for block in member.blocks}.union(self.sets[0] if components else ())
        ordered = tuple(sorted(blocks))
        shrinkages = tuple(value for member in members for value in member.shrinkages)
        tilts = tuple(value for member in members for value in member.ignores_tilt)
        return PooledRecipe(ordered, self._phase_weight(ordered), components, shrinkages, tilts)

    def configure(
        self, classifier: PooledClassifier, members: Sequence[PooledRecipe], weights: Tensor, moments: Moments
    ) -> None:
        """Tell a `classifier` built from the `recipe` of `members` what each of them sees, and how much it counts.

        It is solved on `moments` of every feature, which set the scale of its scores for good.
        """
        whole = self.recipe(members)
        columns = self._columns(whole.blocks, whole.components)
        seen = torch.stack([torch.isin(columns, self._columns(one.blocks, one.components)) for one in members])
        classifier.products.adopt(self.products, self._columns(whole.blocks))
        nuisance = self.nuisance if any(whole.ignores_tilt) else self.nuisance[:0]
        classifier.discriminant.set_members(seen, weights, nuisance[:, columns]).solve(moments.select(columns))
