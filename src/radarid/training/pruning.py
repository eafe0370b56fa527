"""Choose the few windows and poolings that lower the held-out loss, since each one costs time on every clip."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cache

import torch
from torch import Tensor

from radarid.backend.chunks import map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.config.schema import ModelOptions
from radarid.doppler.bank import POOLINGS, BankConstants, Block, bank, blocks_for, window_ladder
from radarid.progress import stage
from radarid.training.cross_validation import CrossValidation
from radarid.training.sample import Sample
from radarid.training.weakening import CLIP_LEVELS

MOST_WINDOWS = 3
LEAST_GAIN = 0.01  # of the loss, that a window or a pooling must bring
NEGLIGIBLE_LOSS = 0.02  # added to each loss, so that a few clips of an easy problem don't decide
PRUNING_CLIPS = 5000
LEVELS = (CLIP_LEVELS[0], CLIP_LEVELS[-1])  # as recorded, and in noise of about the target's own power
SHRINKAGE = 0.1
DROPPED_FIRST = ("spread", "peak", "envelope", "power", "lines", "slow")


class Bank:
    """The features of `blocks`, from clips that `prepare` conditions."""

    def __init__(self, blocks: Collection[Block], prepare: Callable[[Tensor], Tensor], phase_weight: float) -> None:
        self.blocks = sorted(blocks)
        self.prepare = prepare
        self.phase_weight = phase_weight
        self.widths = torch.empty(0, dtype=torch.long)

    def _joined(self, clips: Tensor) -> Tensor:
        parts = bank(self.prepare(clips), self.blocks, self.phase_weight, BankConstants())
        self.widths = torch.tensor([part.shape[1] for part in parts])
        return torch.cat(parts, 1)

    def __call__(self, clips: Tensor) -> Tensor:
        return map_chunks(self._joined, clips, rows=chunk_rows(clips))

    def columns(self, blocks: Collection[Block]) -> Tensor:
        """Where `blocks` stand among the features, once some have been made."""
        return torch.tensor([block in blocks for block in self.blocks]).repeat_interleave(self.widths).nonzero()[:, 0]


def _among(blocks: Sequence[Block], windows: Collection[int], poolings: Collection[str]) -> tuple[Block, ...]:
    """Those of `blocks` with these `windows` and `poolings`. The slow spectrum takes no window."""
    return tuple((size, name) for size, name in blocks if name in poolings and (size in windows or name == "slow"))


def useful_blocks(sample: Sample, prepare: Callable[[Tensor], Tensor], options: ModelOptions) -> list[Block]:
    """Add the best window until none helps, and then drop each pooling that doesn't. What `options` set is kept."""
    samples = sample.clips.shape[1]
    given = options.windows or ([options.window] if options.window else [])
    ladder = given or window_ladder(samples)
    blocks = blocks_for(ladder, sorted(set(options.poolings or POOLINGS)), samples)
    if not blocks or (given and options.poolings):
        return blocks
    with stage("Choosing windows", MOST_WINDOWS * len(ladder) + len(DROPPED_FIRST)) as step:
        return _pruned(sample, prepare, options, blocks, ladder, step)


def _pruned(
    sample: Sample,
    prepare: Callable[[Tensor], Tensor],
    options: ModelOptions,
    blocks: Sequence[Block],
    ladder: Sequence[int],
    step: Callable[[], None],
) -> list[Block]:
    """Those of `blocks` that help. `ladder` holds their windows, and `step` is called for each set that is tried."""
    given = ladder if options.windows or options.window else []
    poolings = set(options.poolings or POOLINGS)
    # Whether the phase term pays is left to the ensemble.
    features = Bank([block for block in blocks if block[1] != "phase" or options.poolings], prepare, 1 / math.pi)
    few = sample.thinned(PRUNING_CLIPS)
    trials = [CrossValidation(features(few.in_noise(level).clips), few) for level in LEVELS]

    @cache
    def log_loss(chosen: tuple[Block, ...]) -> float:
        step()
        if not len(columns := features.columns(chosen)):
            return math.inf
        return sum(math.log(one.tuned(columns, [SHRINKAGE]).loss + NEGLIGIBLE_LOSS) for one in trials) / len(trials)

    windows, loss = set(given), math.inf
    for _ in range(0 if given else min(MOST_WINDOWS, len(ladder))):
        lowest, best = min((log_loss(_among(blocks, windows | {size}, poolings)), size) for size in ladder)
        if lowest > loss - LEAST_GAIN:
            break
        windows, loss = windows | {best}, lowest
    loss = log_loss(_among(blocks, windows, poolings))
    for name in () if options.poolings else DROPPED_FIRST:
        if log_loss(_among(blocks, windows, poolings - {name})) < loss + LEAST_GAIN:
            poolings.remove(name)
    return [(max(windows) if name == "slow" else size, name) for size, name in _among(blocks, windows, poolings)]
