"""Rank candidate recipes by their calibrated loss on held-out clips."""

import math
from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

from radarid.backend.chunks import on_all_cores
from radarid.decision.calibration import fit_softmax
from radarid.doppler.recipes import SubspaceRecipe
from radarid.training.candidates import Candidate, Trial
from radarid.training.error_rates import balanced_error
from radarid.training.sample import Sample

# Of the loss that ranks candidates, the share that is taken on tilted clips.
# It is a tie-breaker only, since the spectrum's slope often separates the classes.
TILT_SHARE = 0.01
PHASE_MARGIN = 0.02  # of the loss: the phase term slows a model down, so a mere tie does not earn it a place
AT_ONCE = 20  # candidates that are calibrated side by side
REPORTED = 5
LOSS = attrgetter("loss")


@dataclass
class Result:
    """A candidate, its calibration and its loss."""

    candidate: Candidate
    scale: Tensor
    bias: Tensor
    loss: float


def _keep_best(results: list[Result], result: Result, count: int) -> None:
    insort(results, result, key=LOSS)
    del results[count:]


class Ranking:
    """Log loss ranks the candidates, since it still tells them apart when mistakes are too few to count."""

    def __init__(self, sample: Sample, trial: Trial) -> None:
        self.sample = sample
        labels, genuine = trial.labels[trial.judged], trial.genuine[trial.judged]
        self.labels, self.tilted_labels = labels[genuine], labels[~genuine]
        self.balance = 1 / self.tilted_labels.bincount(minlength=int(sample.labels.max()) + 1).clamp_min(1).double()
        self.tried = 0
        self.paper: Result | None = None
        self.best: list[Result] = []

    def judge(self, candidate: Candidate) -> Result:
        """Calibrate `candidate` on its held-out scores."""
        count = len(self.labels)
        offsets = candidate.recipe.score_offsets()
        scores = candidate.scores + offsets
        scale, bias, loss = fit_softmax(scores[:count], self.labels, self.sample.ridge)
        under_tilt = float(cross_entropy(scores[count:].double() * scale + bias, self.tilted_labels, self.balance))
        under_tilt = min(under_tilt, math.log(len(self.balance)))  # cap the loss at chance
        return Result(candidate, scale, bias + scale * offsets, loss + TILT_SHARE * (under_tilt - loss))

    def leaders(self, candidates: Iterator[Candidate], count: int) -> list[Result]:
        """The best `count` of `candidates`, best first."""
        with_phase: list[Result] = []
        without: list[Result] = []
        while batch := list(islice(candidates, AT_ONCE)):
            for result in on_all_cores(self.judge, batch):
                self.tried += 1
                if isinstance(result.candidate.recipe, SubspaceRecipe):
                    self.paper = self.paper or result
                _keep_best(self.best, result, REPORTED)
                _keep_best(with_phase if result.candidate.recipe.phase_weight else without, result, count)
        if without and not (with_phase and with_phase[0].loss < (1 - PHASE_MARGIN) * without[0].loss):
            return without
        return sorted(without + with_phase, key=LOSS)[:count]

    def _row(self, result: Result) -> dict[str, Any]:
        labels = self.labels
        logits = result.candidate.scores[: len(labels)] * result.scale + result.bias
        error = balanced_error(logits.numpy(), labels.numpy())
        return {"recipe": result.candidate.recipe.describe(), "error": error, "loss": result.loss}

    def summary(self, chosen: Result) -> dict[str, Any]:
        """What was tried, for reports. The first candidate with SRA, if there was one, was the paper's."""
        return {
            "chosen": self._row(chosen),
            "paper": self._row(self.paper) if self.paper else None,
            "leaders": [self._row(result) for result in self.best],
            "candidates": self.tried,
            "sample_clips": len(self.sample.labels),
            "by_recording": self.sample.by_group,
        }
