"""A whole Doppler recogniser as one torch module."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from radarid.backend.chunks import map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.backend.tensors import as_float, full_precision
from radarid.decision.calibration import Calibration, log_odds
from radarid.doppler.conditioning import Conditioning, usable
from radarid.doppler.novelty import Novelty, outline
from radarid.doppler.recipes import RECIPES, PooledRecipe, Recipe
from radarid.doppler.transform import PRODUCT_CHUNKS
from radarid.errors import InputError


class Decisions(NamedTuple):
    """What a model made of some clips. Scores and probabilities are NaN for silent or broken ones."""

    scores: Tensor  # (..., classes)
    probabilities: Tensor  # (..., classes), under equal priors
    labels: Tensor  # (...,): an index into the classes, or −1 for unknown


class DopplerModel(nn.Module):
    """Clips (..., clip_samples) at `sample_rate` to scores (..., classes) on a log scale.

    Scores are −log g under SRA, and log probabilities under a pooled covariance. `decide` adds labels.
    An I/Q model takes complex clips, or real ones with a last axis of 2.
    """

    def __init__(
        self,
        classes: Sequence[str],
        sample_rate: float,
        clip_samples: int,
        iq: bool,
        positive: str,
        conditioning: Conditioning,
        recipe: Recipe,
        threshold: float | None = None,
        rejects_unknown: bool = True,
    ) -> None:
        super().__init__()
        self.classes, self.positive = list(classes), positive
        self.sample_rate, self.clip_samples, self.iq = sample_rate, clip_samples, iq
        self.conditioning, self.recipe = conditioning, recipe
        self.threshold, self.rejects_unknown = threshold, rejects_unknown
        self.features: Any
        self.classifier: Any
        self.features, self.classifier = recipe.build()
        self.calibration, self.novelty = Calibration(), Novelty()

    def settings(self) -> dict[str, Any]:
        """Plain values from which `from_settings` builds an unfitted twin."""
        names = ("classes", "sample_rate", "clip_samples", "iq", "positive", "threshold", "rejects_unknown")
        parts = {"conditioning": asdict(self.conditioning), "recipe": [self.recipe.name, asdict(self.recipe)]}
        return {name: getattr(self, name) for name in names} | parts

    @classmethod
    def from_settings(cls, conditioning: dict[str, bool], recipe: list[Any], **rest: Any) -> Self:
        return cls(conditioning=Conditioning(**conditioning), recipe=RECIPES[recipe[0]](**recipe[1]), **rest)

    def operate_at(self, miss_rate: float | None = None, false_alarm_rate: float | None = None) -> Self:
        """Label as positive so that this share of its clips is missed, or of the others' is accepted."""
        self.threshold = self.calibration.threshold(miss_rate, false_alarm_rate)
        return self

    def _each_clip(self, function: Callable[[Tensor], Tensor], clips: Tensor) -> Tensor:
        if self.iq and not clips.is_complex() and clips.shape[-2:] == (self.clip_samples, 2):
            clips = torch.view_as_complex(as_float(clips).contiguous())
        if clips.is_complex() != self.iq:
            wanted, given = ("complex", "real") if self.iq else ("real", "complex")
            raise InputError(f"this model takes {wanted} clips, but was given {given} ones")
        if clips.shape[-1:] != (self.clip_samples,):
            raise InputError(f"expected clips (..., {self.clip_samples}); got {tuple(clips.shape)}")
        batch = as_float(clips).reshape(-1, self.clip_samples)
        with full_precision(batch):
            rows = map_chunks(function, batch, rows=chunk_rows(batch) * (1 if self._conditions else PRODUCT_CHUNKS))
        return rows.reshape(*clips.shape[:-1], rows.shape[-1])

    @property
    def _conditions(self) -> bool:
        """The paper's transform normalises by itself, so that alone needs no pass of its own."""
        return isinstance(self.recipe, PooledRecipe) or self.conditioning.roll_off or self.conditioning.centre

    def _conditioned(self, clips: Tensor) -> Tensor:
        return self.conditioning(clips) if self._conditions else clips

    def score_conditioned(self, conditioned: Tensor) -> Tensor:
        """Scores of clips (batch, clip_samples) that have been through `conditioning`."""
        if isinstance(self.recipe, PooledRecipe):
            return self.calibration(self.classifier(self.features(conditioned)))
        return self.classifier(conditioned, self.features[0])

    def embed(self, clips: Tensor) -> Tensor:
        """The features (..., D) that the classifier sees."""
        return self._each_clip(lambda batch: self.features(self._conditioned(batch)), clips)

    def outlines(self, clips: Tensor) -> Tensor:
        """What `novelty` sees (..., 1 + bands)."""
        return self._each_clip(lambda batch: outline(self.conditioning(batch)), clips)

    def forward(self, clips: Tensor) -> Tensor:
        return self._each_clip(lambda batch: self.score_conditioned(self._conditioned(batch)), clips)

    def _decide(self, clips: Tensor) -> Tensor:
        conditioned = self._conditioned(clips)
        scores = self.score_conditioned(conditioned)
        valid = usable(clips) & scores.isfinite().all(-1)
        logs = scores if isinstance(self.recipe, PooledRecipe) else self.calibration(scores)
        ranking = logs
        if self.threshold is not None:
            positive = self.classes.index(self.positive)
            ranking = logs.clone()
            ranking[:, positive] = torch.where(log_odds(logs, positive) > self.threshold, math.inf, -math.inf)
        known = valid
        if self.rejects_unknown:
            known = valid & ~self.novelty(outline(conditioned if self._conditions else self.conditioning(clips)))
        numbers = torch.cat([scores, logs.exp()], 1).masked_fill(~valid.unsqueeze(1), math.nan)
        return torch.cat([numbers, ranking.argmax(1).masked_fill(~known, -1).unsqueeze(1).to(numbers)], 1)

    @torch.no_grad()
    def decide(self, clips: Tensor) -> Decisions:
        """Scores, probabilities and labels of `clips` (..., clip_samples)."""
        rows, classes = self._each_clip(self._decide, clips), len(self.classes)
        return Decisions(rows[..., :classes], rows[..., classes:-1], rows[..., -1].long())

    def extra_repr(self) -> str:
        return f"{self.classes}, {self.clip_samples} samples at {self.sample_rate:g} Hz"
