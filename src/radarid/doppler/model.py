"""A whole Doppler recogniser as one torch module."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from radarid.backend.chunks import Result, map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.backend.tensors import TensorLike, as_float, full_precision
from radarid.decision.calibration import Calibration, log_odds
from radarid.decision.labels import Decided
from radarid.decision.novelty import Novelty
from radarid.decision.options import DecisionOptions
from radarid.decision.recogniser import Recogniser, Segments
from radarid.doppler.band_spectrum import BandSpectrum
from radarid.doppler.classifiers import Classifier
from radarid.doppler.conditioning import Conditioning
from radarid.doppler.recipes import RECIPES, Recipe
from radarid.errors import InputError
from radarid.signal.clips import ClipFormat, fingerprint
from radarid.signal.dropouts import usable
from radarid.signal.recording import Recording

CORE_NUMBERS, GPU_NUMBERS = 1 << 20, 1 << 24  # in a batch: for each core of a CPU, and for a GPU


class _DecisionTensors(NamedTuple):
    scores: Tensor  # (..., classes)
    probabilities: Tensor  # (..., classes), under equal priors
    labels: Tensor  # (...,): an index into the classes, or −1 for unknown


class Decisions(_DecisionTensors, Decided):
    """The scores, probabilities and labels of some clips. The first two are NaN for silent or broken ones.

    The attribute `names` gives each label's class name.
    """

    @property
    def likelihoods(self) -> Tensor:
        return self.probabilities


class DopplerModel(Recogniser[Recording]):
    """Clips (..., clip_samples) at `sample_rate` to scores (..., classes) on a log scale.

    Scores are −log g under SRA, and log probabilities under a pooled covariance. `decide` adds labels.
    An I/Q model takes complex clips, or real ones with a last axis of 2.
    """

    kind = "doppler"
    segment_name = "clip"

    def __init__(
        self,
        classes: Sequence[str],
        form: ClipFormat,
        positive: str,
        conditioning: Conditioning,
        recipe: Recipe,
        band_spectrum: BandSpectrum | None = None,
    ) -> None:
        super().__init__(classes)
        self.form = form
        self.sample_rate, self.clip_samples, self.iq = form.sample_rate, form.clip_samples, form.iq
        self.positive = positive
        self.conditioning = conditioning
        self.recipe = recipe
        self.classifier: Classifier = recipe.build()
        self.band_spectrum = band_spectrum or BandSpectrum()
        self.novelty = Novelty()

    def settings(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            **asdict(self.form),
            "positive": self.positive,
            "conditioning": asdict(self.conditioning),
            "classifier": self.recipe.name,
            "recipe": asdict(self.recipe),
            "band_spectrum": asdict(self.band_spectrum),
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        return cls(
            settings["classes"],
            ClipFormat(settings["sample_rate"], settings["clip_samples"], settings["iq"]),
            settings["positive"],
            Conditioning(**settings["conditioning"]),
            RECIPES[settings["classifier"]].from_settings(**settings["recipe"]),
            BandSpectrum(**settings["band_spectrum"]),
        )

    @property
    def calibration(self) -> Calibration:
        return self.classifier.calibration

    @property
    def verdict_bias(self) -> Tensor:
        return self.calibration.verdict_bias

    def operate_at(self, miss_rate: float | None = None, false_alarm_rate: float | None = None) -> Self:
        """Label as positive so that this share of its clips is missed, or of the others' is accepted."""
        self.threshold = self.calibration.threshold(miss_rate, false_alarm_rate)
        return self

    def operate(self, options: DecisionOptions) -> Self:
        super().operate(options)
        if options.miss_rate or options.false_alarm_rate:
            self.operate_at(options.miss_rate, options.false_alarm_rate)
        return self

    def segments(self, track: Recording) -> Iterator[Segments]:
        return ((clips,) for clips in self.form.read(track))

    def segments_per_batch(self) -> int:
        on_cpu = self.device.type == "cpu"
        return self.form.clips_in(CORE_NUMBERS * max(2, torch.get_num_threads()) if on_cpu else GPU_NUMBERS)

    def fingerprint(self, track: Recording, first_segments: Segments) -> str | None:
        return fingerprint(*first_segments)

    def place_of(self, segment: int) -> str:
        return f"{segment * self.form.seconds:.2f} s"

    def _checked(self, clips: TensorLike) -> Tensor:
        """`clips` as a tensor (..., clip_samples) of the kind that this model takes."""
        clips = as_float(clips, self.device)
        if self.iq and not clips.is_complex() and clips.shape[-2:] == (self.clip_samples, 2):
            clips = torch.complex(clips[..., 0], clips[..., 1])
        if clips.is_complex() != self.iq:
            wanted, given = ("complex", "real") if self.iq else ("real", "complex")
            raise InputError(f"this model takes {wanted} clips, but was given {given} ones")
        if clips.shape[-1:] != (self.clip_samples,):
            raise InputError(f"expected clips (..., {self.clip_samples}); got {tuple(clips.shape)}")
        return clips

    def _in_chunks(self, function: Callable[[Tensor], Result], clips: Tensor) -> Result:
        batch = clips.reshape(-1, self.clip_samples)
        with full_precision(batch):
            return map_chunks(function, batch, rows=chunk_rows(batch) * self.classifier.chunks_at_once)

    def _for_classifier(self, clips: Tensor) -> Tensor:
        return self.conditioning.filtered(clips) if self.classifier.normalises else self.conditioning(clips)

    def _vectors(self, function: Callable[[Tensor], Tensor], clips: TensorLike) -> Tensor:
        """The vector (..., size) that `function` makes of each of `clips`."""
        clips = self._checked(clips)
        rows = self._in_chunks(function, clips)
        return rows.reshape(*clips.shape[:-1], rows.shape[-1])

    def embed(self, clips: TensorLike) -> Tensor:
        """The features (..., D) that the classifier sees."""
        return self._vectors(lambda batch: self.classifier.features(self._for_classifier(batch)), clips)

    def band_spectra(self, clips: TensorLike) -> Tensor:
        """What `novelty` sees (..., 1 + bands)."""
        return self._vectors(lambda batch: self.band_spectrum(self.conditioning(batch)), clips)

    def forward(self, clips: TensorLike) -> Tensor:
        return self._vectors(lambda batch: self.classifier(self._for_classifier(batch)), clips)

    def _likeliest(self, log_probabilities: Tensor) -> Tensor:
        """The label (batch,) of each clip. With a threshold, that alone says whether it is the positive class."""
        if self.threshold is None:
            return log_probabilities.argmax(1)
        positive = self.classes.index(self.positive)
        detected = log_odds(log_probabilities, positive) > self.threshold
        ranking = log_probabilities.clone()
        ranking[:, positive] = torch.where(detected, math.inf, -math.inf)
        return ranking.argmax(1)

    def _decide(self, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        conditioned = self._for_classifier(clips)
        scores = self.classifier(conditioned)
        no_signal = ~(usable(clips) & scores.isfinite().all(-1))
        scores = scores.masked_fill(no_signal.unsqueeze(1), math.nan)
        log_probabilities = self.classifier.log_probabilities(scores)
        unknown = no_signal
        if self.rejects_unknown:
            normalised = self.conditioning.normalised(conditioned) if self.classifier.normalises else conditioned
            unknown = no_signal | self.novelty(self.band_spectrum(normalised))
        return scores, log_probabilities.exp(), self._likeliest(log_probabilities).masked_fill(unknown, -1)

    @torch.no_grad()
    def decide(self, clips: TensorLike) -> Decisions:
        """Scores, probabilities and labels of `clips` (..., clip_samples)."""
        clips = self._checked(clips)
        parts = self._in_chunks(self._decide, clips)
        return Decisions(*(part.reshape(clips.shape[:-1] + part.shape[1:]) for part in parts)).among(self.classes)

    def extra_repr(self) -> str:
        return f"{self.classes}, {self.clip_samples} samples at {self.sample_rate:g} Hz"
