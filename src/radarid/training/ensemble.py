"""Candidates with a pooled covariance, and the model that the best of them make together.

All are cut from one feature vector, so one set of statistics serves them, and their sum is one weight matrix.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from radarid.backend.chunks import map_chunks, on_all_cores
from radarid.backend.linalg import eigh_descending
from radarid.config.schema import ModelOptions
from radarid.doppler.bank import Block
from radarid.doppler.classifiers import PooledClassifier
from radarid.doppler.moments import Moments
from radarid.doppler.pooled import PooledMahalanobis, Products, product_count
from radarid.doppler.recipes import PooledRecipe
from radarid.errors import InputError
from radarid.progress import stage, with_progress
from radarid.training.candidates import CLIPS_AT_ONCE, TILT_EVERY, Candidate, Trial
from radarid.training.cross_validation import SHRINKAGES, CrossValidation
from radarid.training.pruning import Bank, useful_blocks
from radarid.training.weakening import CLIP_LEVELS

LEFT_OUT = (  # by each set of candidates: these poolings are noisy on little data
    (),
    ("power",),
    ("spread", "envelope", "power"),
    ("spread", "peak", "power", "slow"),
    ("spread", "peak"),
)
COMPONENTS = (0, 8, 16, 24)
NUISANCE_RANK = 64
CANDIDATES_PER_MEMBER = 16
WEAKER_CLIPS = 7000  # on which the discriminant for each weaker level is tuned


class Member(NamedTuple):
    """One discriminant of the model, and its calibration."""

    recipe: PooledRecipe
    scale: Tensor
    bias: Tensor


def _block_sets(blocks: Sequence[Block], options: ModelOptions) -> list[tuple[Block, ...]]:
    """The sets of `blocks` that candidates use. The first holds the others, but for a last one with the phase term."""

    def without(*poolings: str) -> tuple[Block, ...]:
        return tuple(sorted({block for block in blocks if block[1] not in poolings}))

    if not blocks:
        raise InputError(f"the poolings {options.poolings} need windows that are shorter than a clip")
    if options.poolings:
        return [without()]
    sets = [without(*names, *([] if options.phase_weight else ["phase"])) for names in LEFT_OUT]
    return list(dict.fromkeys(filter(None, [*sets, without() if options.phase_weight is None else ()])))


def _tilt_nuisance(features: Tensor, trial: Trial) -> Tensor:
    """Rows (rank, D) whose scatter is most of the covariance of what tilting does to the features."""
    changes = features[~trial.genuine] - features[trial.genuine.nonzero()[::TILT_EVERY, 0]]
    variances, axes = eigh_descending(changes.T @ changes / len(changes))
    return (axes * variances.clamp_min(0).sqrt()).T[:NUISANCE_RANK]


class Ensemble:
    """Every feature that a candidate may use, with its statistics for each fold. `prepare` conditions the clips."""

    def __init__(
        self, trial: Trial, prepare: Callable[[Tensor], Tensor], options: ModelOptions, phase_weight: float
    ) -> None:
        self.sets = _block_sets(useful_blocks(trial.sample, prepare, options), options)
        self.bank = Bank({block for chosen in self.sets for block in chosen}, prepare, phase_weight)
        few = trial.sample.thinned(WEAKER_CLIPS)
        with stage("Making features", 3) as step:
            plain = self.bank(trial.clips)
            step()
            weaker = [self.bank(few.in_noise(ratio_db).clips) for ratio_db in CLIP_LEVELS[1:]]
            step()
            source = self._columns(self.sets[0])
            counts = COMPONENTS if options.components is None else [options.components]
            self.counts = sorted({min(count, len(source)) for count in counts})
            self.products = Products(self.counts[-1]).fit(torch.cat([plain[trial.genuine], *weaker]), source)
            features, *weaker = (map_chunks(self.products, part, rows=1024) for part in (plain, *weaker))
            self.levels = [CrossValidation(features, trial.sample, trial)]
            self.levels += [CrossValidation(part, few) for part in weaker]
            self.nuisance = _tilt_nuisance(features, trial)
        self.tilts = (False, True) if options.ignore_tilt is None else (options.ignore_tilt,)
        self.shrinkages = SHRINKAGES if options.shrinkage is None else (options.shrinkage,)
        tried = len(self.sets) * len(self.tilts) * len(self.shrinkages) * len(self.counts)
        self.size = math.ceil(tried / CANDIDATES_PER_MEMBER)

    def _columns(self, blocks: Sequence[Block], components: int = 0) -> Tensor:
        """Where `blocks`, and then the products of that many `components`, stand among the features."""
        return torch.cat([self.bank.columns(blocks), self.bank.widths.sum() + torch.arange(product_count(components))])

    def _sizes(self, blocks: Sequence[Block]) -> list[int]:
        return [len(self._columns(blocks, count)) for count in self.counts]

    def _nuisance(self, ignores_tilt: bool) -> Tensor:
        return self.nuisance[: None if ignores_tilt else 0]

    def _lone(self, blocks: tuple[Block, ...], components: int, shrinkage: float, ignores_tilt: bool) -> PooledRecipe:
        phase_weight = self.bank.phase_weight if any(pooling == "phase" for _, pooling in blocks) else 0.0
        return PooledRecipe(blocks, phase_weight, components, (shrinkage,), (ignores_tilt,))

    def candidates(self) -> Iterator[Candidate]:
        """Each choice of poolings, of ignoring tilt, of shrinkage, and of products, for clips as they were recorded."""
        for blocks in with_progress(self.sets, "Comparing recipes"):
            columns, sizes = self._columns(blocks, self.counts[-1]), self._sizes(blocks)
            for tilt in self.tilts:
                settings = [(self._nuisance(tilt), shrinkage) for shrinkage in self.shrinkages]
                recipes = [self._lone(blocks, n, value, tilt) for value, n in product(self.shrinkages, self.counts)]
                # They are cloned, since a view would keep its neighbours' scores alive.
                yield from map(Candidate, recipes, map(torch.clone, self.levels[0].scores(columns, settings, sizes)))

    def weaker_members(self) -> Iterator[Member]:
        """The best lone discriminant for each level of added noise."""
        blocks, tilt = self.sets[0], self.tilts[0]
        columns, sizes = self._columns(blocks, self.counts[-1]), self._sizes(blocks)
        for level, trial in enumerate(with_progress(self.levels[1:], "Tuning for weaker targets"), 1):
            best = trial.tuned(columns, self.shrinkages, sizes, self._nuisance(tilt))
            recipe = self._lone(blocks, self.counts[sizes.index(best.size)], best.shrinkage, tilt)
            yield Member(replace(recipe, levels=(level,)), best.scale, best.bias)

    def recipe(self, members: Sequence[PooledRecipe]) -> PooledRecipe:
        """One recipe that holds all of `members`, and what their products are made from."""
        components = max(member.components for member in members)
        blocks = {block for member in members for block in member.blocks}.union(self.sets[0] if components else ())
        return replace(
            self._lone(tuple(sorted(blocks)), components, 0, False),
            shrinkages=tuple(member.shrinkages[0] for member in members),
            ignores_tilt=tuple(member.ignores_tilt[0] for member in members),
            levels=tuple(member.levels[0] for member in members),
        )

    def configure(self, classifier: PooledClassifier, members: Sequence[Member]) -> Tensor:
        """Tell a `classifier` built from the `recipe` of `members` what each of them sees, and how much it counts.

        It is solved on the sample, which sets the scale of its scores for good. Gives its held-out scores of the trial.
        """
        recipes, scales, biases = zip(*members, strict=True)
        whole = self.recipe(recipes)
        columns = self._columns(whole.blocks, whole.components)
        seen = torch.stack([torch.isin(columns, self._columns(one.blocks, one.components)) for one in recipes])
        summed = biases[0].new_zeros(classifier.levels, len(biases[0]))
        summed.index_add_(0, torch.tensor(whole.levels), torch.stack(biases))
        classifier.products.adopt(self.products, self._columns(whole.blocks))
        nuisance = self._nuisance(any(whole.ignores_tilt))[:, columns]
        discriminant = classifier.discriminant.set_members(seen, torch.stack(scales), nuisance, summed)
        scores = self._held_out_scores(discriminant, columns)
        discriminant.solve(Moments.stacked([level.whole.select(columns) for level in self.levels]))
        return scores

    def _held_out_scores(self, unsolved: PooledMahalanobis, columns: Tensor) -> Tensor:
        recorded = self.levels[0]
        scores = recorded.features.new_empty(len(recorded.features), recorded.classes)

        def score(fold: int) -> None:
            moments = Moments.stacked([level.others[fold].select(columns) for level in self.levels])
            solved = deepcopy(unsolved).solve(moments)
            for rows in (recorded.folds == fold).nonzero()[:, 0].split(CLIPS_AT_ONCE):
                scores[rows] = solved(recorded.features[rows][:, columns])

        on_all_cores(score, recorded.folds.unique().tolist())
        return scores
