"""A whole Doppler recogniser as one torch module."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor

from radarid.backend.chunks import Result, map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.backend.tensors import TensorLike, as_float, from_interleaved, full_precision, interleaved
from radarid.constants import UNKNOWN
from radarid.decision.calibration import Calibration, log_odds
from radarid.decision.false_alarms import LEAST_BACKGROUND_S, usual_rate
from radarid.decision.novelty import Novelty
from radarid.decision.options import DecisionOptions
from radarid.decision.recogniser import Recogniser, Segments
from radarid.doppler.band_spectrum import BandSpectrum
from radarid.doppler.classifiers import Classifier
from radarid.doppler.conditioning import Conditioning
from radarid.doppler.decisions import BACKGROUND, BARE_NOISE, KNOWN, NO_SIGNAL, TOO_CLEAN, UNLIKE, Decisions, Dwells
from radarid.doppler.dwell import DWELL_S, MAX_DWELL_SAMPLES, DwellModel, DwellRecipe, hop_of
from radarid.doppler.noise_floor import NoiseFloor
from radarid.doppler.recipes import RECIPES, Recipe
from radarid.errors import InputError
from radarid.signal.clips import ClipFormat, fingerprint
from radarid.signal.dropouts import usable
from radarid.signal.recording import Recording

CORE_NUMBERS, GPU_NUMBERS = 1 << 20, 1 << 24  # in a batch: for each core of a CPU, and for a GPU
NO_DWELL_MODEL = "this model has no statistics of dwells. Fit anew with experiment=doppler, on recordings of a second"
NO_BACKGROUND = (
    "decision.false_alarms_per_hour is set from the site's own background. "
    f"Fit anew with data.background, which needs over {LEAST_BACKGROUND_S:g} s of it"
)


def scored_classes(classes: Sequence[str]) -> list[str]:
    """`classes`, and after a lone one the background."""
    return [*classes, UNKNOWN] if len(classes) == 1 else list(classes)


class DopplerModel(Recogniser[Recording]):
    """Clips (..., clip_samples) at `sample_rate` to scores (..., classes) on a log scale.

    Scores are −log g under SRA, and log probabilities under a pooled covariance. `decide` adds labels.
    An I/Q model takes complex clips, or real ones with a last axis of 2.
    A lone class is scored against the site's background. `dwell`, if there is one, sees about a second at a time.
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
        self.noise_floor = NoiseFloor()
        self.recipe = recipe
        self.classifier: Classifier = recipe.build()
        self.band_spectrum = band_spectrum or BandSpectrum()
        self.novelty = Novelty()
        self.dwell: DwellModel | None = None
        self.false_alarms_per_hour: float | None = None

    def settings(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            **asdict(self.form),
            "positive": self.positive,
            "conditioning": asdict(self.conditioning),
            "classifier": self.recipe.name,
            "recipe": asdict(self.recipe),
            "band_spectrum": asdict(self.band_spectrum),
            "dwell": asdict(self.dwell.recipe) if self.dwell else None,
            "dwell_conditioning": asdict(self.dwell.conditioning) if self.dwell else None,
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        model = cls(
            settings["classes"],
            ClipFormat(settings["sample_rate"], settings["clip_samples"], settings["iq"]),
            settings["positive"],
            Conditioning(**settings["conditioning"]),
            RECIPES[settings["classifier"]].from_settings(**settings["recipe"]),
            BandSpectrum(**settings["band_spectrum"]),
        )
        if settings["dwell"]:
            recipe = DwellRecipe.from_settings(**settings["dwell"])
            conditioning = Conditioning(**settings["dwell_conditioning"])
            model.dwell = DwellModel(recipe, conditioning, model.classes.index(model.positive))
        return model

    def get_extra_state(self) -> Tensor:
        state = super().get_extra_state()
        return torch.cat([state, state.new_tensor([self.false_alarms_per_hour or 0])])

    def set_extra_state(self, state: Tensor) -> None:
        super().set_extra_state(state[:-1])
        self.false_alarms_per_hour = float(state[-1]) or None

    @property
    def scored_classes(self) -> list[str]:
        """What the classifier of clips tells apart."""
        return scored_classes(self.classes)

    @property
    def dwell_clips(self) -> int:
        """The number of clips in a dwell."""
        if self.dwell:
            return self.dwell.recipe.clips
        return max(1, min(round(DWELL_S / self.form.seconds), MAX_DWELL_SAMPLES // self.clip_samples))

    @property
    def alarms_per_hour(self) -> float | None:
        """The rate of false alarms that events aim for, if there is enough background to set one.

        Unless `false_alarms_per_hour` says, it is the usual rate, or as near as a short background reaches.
        """
        if 3600 * self.background_hours < LEAST_BACKGROUND_S:
            return None
        return self.false_alarms_per_hour or usual_rate(self.background_hours)

    @property
    def background_hours(self) -> float:
        """How much of the site's background the model was given."""
        dwells = len(self.dwell.background_margins) if self.dwell else 0
        return dwells * hop_of(self.dwell_clips) * self.form.seconds / 3600

    @property
    def calibration(self) -> Calibration:
        return self.classifier.calibration

    @property
    def verdict_bias(self) -> Tensor:
        return self.calibration.verdict_bias[: len(self.classes)]

    def operate_at(self, miss_rate: float | None = None, false_alarm_rate: float | None = None) -> Self:
        """Label as positive so that this share of its clips is missed, or of the others' is accepted."""
        self.threshold = self.calibration.threshold(miss_rate, false_alarm_rate)
        return self

    def operate(self, options: DecisionOptions) -> Self:
        super().operate(options)
        if options.miss_rate or options.false_alarm_rate:
            self.operate_at(options.miss_rate, options.false_alarm_rate)
        if options.false_alarms_per_hour:
            if not self.alarms_per_hour:
                raise InputError(NO_BACKGROUND)
            self.false_alarms_per_hour = options.false_alarms_per_hour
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

    def _checked(self, clips: TensorLike, samples: int | None = None) -> Tensor:
        """`clips` as a tensor (..., samples) of the kind that this model takes. By default they are a clip long."""
        samples = samples or self.clip_samples
        clips = as_float(clips, self.device)
        if self.iq and not clips.is_complex() and clips.shape[-2:] == (samples, 2):
            clips = torch.complex(clips[..., 0], clips[..., 1])
        if clips.is_complex() != self.iq:
            wanted, given = ("complex", "real") if self.iq else ("real", "complex")
            raise InputError(f"this model takes {wanted} clips, but was given {given} ones")
        if clips.shape[-1:] != (samples,):
            raise InputError(f"expected clips (..., {samples}); got {tuple(clips.shape)}")
        return clips

    def _in_chunks(self, function: Callable[[Tensor], Result], clips: Tensor) -> Result:
        batch = clips.reshape(-1, clips.shape[-1])
        with full_precision(batch):
            return map_chunks(function, batch, rows=chunk_rows(batch) * self.classifier.chunks_at_once)

    def conditioned(self, clips: Tensor) -> Tensor:
        """`clips` (batch, clip_samples) at unit power, after every step that comes before the features."""
        return self.noise_floor(self.conditioning(clips))

    def _for_classifier(self, clips: Tensor) -> Tensor:
        return self.conditioning.filtered(clips) if self.classifier.normalises else self.conditioned(clips)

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

    def _scores(self, clips: TensorLike) -> Tensor:
        """The score (..., scored classes) of each class."""
        return self._vectors(lambda batch: self.classifier(self._for_classifier(batch)), clips)

    def forward(self, clips: TensorLike) -> Tensor:
        return self._scores(clips)[..., : len(self.classes)]

    def log_probabilities(self, clips: TensorLike) -> Tensor:
        """The log probability (..., scored classes) of each class."""
        return self.classifier.log_probabilities(self._scores(clips))

    def likeliest(self, log_probabilities: Tensor) -> Tensor:
        """The label (batch,) of each clip. With a threshold, that alone says whether it is the positive class."""
        if self.threshold is None:
            return log_probabilities.argmax(1)
        positive = self.classes.index(self.positive)
        detected = log_odds(log_probabilities, positive) > self.threshold
        is_positive = torch.arange(log_probabilities.shape[1], device=detected.device) == positive
        return torch.where(detected, positive, log_probabilities.masked_fill(is_positive, -math.inf).argmax(1))

    def decide_batch(self, clips: Tensor) -> tuple[Tensor, ...]:
        """The `parts` of the decisions on checked `clips` (batch, clip_samples), all at once."""
        filtered = self.conditioning.filtered(clips)
        normalised = (
            self.conditioning.normalised(filtered)
            if self.rejects_unknown or not self.classifier.normalises
            else filtered
        )
        lacking = self.noise_floor.lacking(normalised)
        scores = self.classifier(
            filtered if self.classifier.normalises else self.noise_floor(normalised, None, lacking)
        )
        no_signal = ~(usable(clips) & scores.isfinite().all(-1))
        scores = scores.masked_fill(no_signal.unsqueeze(1), math.nan)
        log_probabilities = self.classifier.log_probabilities(scores)
        labels, classes = self.likeliest(log_probabilities), len(self.classes)
        reasons = torch.full_like(labels, KNOWN)
        if self.rejects_unknown:
            is_flat, is_unlike = self.novelty.causes(self.band_spectrum(normalised))
            reasons = reasons.masked_fill(labels == classes, BACKGROUND).masked_fill(is_unlike, UNLIKE)
            reasons = reasons.masked_fill(is_unlike & self.noise_floor.is_far_cleaner(lacking), TOO_CLEAN)
            reasons = reasons.masked_fill(is_flat, BARE_NOISE)
        reasons = reasons.masked_fill(no_signal, NO_SIGNAL)
        labels = labels.clamp_max(classes - 1).masked_fill(reasons != KNOWN, -1)
        return scores[:, :classes], log_probabilities[:, :classes].exp(), labels, reasons

    @torch.no_grad()
    def _decisions(self, decide_batch: Callable[[Tensor], tuple[Tensor, ...]], signals: Tensor) -> Decisions:
        parts = self._in_chunks(decide_batch, signals)
        return Decisions.of([part.reshape(signals.shape[:-1] + part.shape[1:]) for part in parts], self.classes)

    def decide(self, clips: TensorLike) -> Decisions:
        """Scores, probabilities and labels of `clips` (..., clip_samples), each from that clip alone."""
        return self._decisions(self.decide_batch, self._checked(clips))

    def _judge_batch(self, clips: Tensor, probabilities: Tensor, reason_codes: Tensor) -> tuple[Tensor, ...]:
        assert self.dwell
        return tuple(self.dwell.judge(clips, probabilities, reason_codes, self.verdict_bias, self.rejects_unknown))

    @torch.no_grad()
    def judge(self, clips: Tensor, probabilities: Tensor, reason_codes: Tensor) -> Dwells:
        """`DwellModel.judge` for any number of dwells, on the model's device. The result is on the CPU."""
        batches = [part.to(self.device) for part in (clips, probabilities, reason_codes)]
        with full_precision(batches[0]):
            parts = map_chunks(self._judge_batch, *batches, rows=chunk_rows(clips.flatten(1)))
        return Dwells(*(part.cpu() for part in parts))

    def decide_dwell_batch(self, dwells: Tensor) -> tuple[Tensor, ...]:
        """The `parts` of the decisions on checked `dwells` (batch, dwell_clips × clip_samples), all at once."""
        numbers, shape = interleaved(dwells), (-1, self.dwell_clips)
        rows = numbers.reshape(-1, numbers.shape[1] // self.dwell_clips)
        _, probabilities, _, codes = (
            part.unflatten(0, shape) for part in self.decide_batch(from_interleaved(rows, dwells))
        )
        clips = from_interleaved(rows.unflatten(0, shape), dwells)
        evidence, _, _, reasons, _ = self._judge_batch(clips, probabilities, codes)
        scores = evidence.log_softmax(1).masked_fill((reasons == NO_SIGNAL).unsqueeze(1), math.nan)
        return scores, scores.exp(), evidence.argmax(1).masked_fill(reasons != KNOWN, -1), reasons

    def decide_dwells(self, dwells: TensorLike) -> Decisions:
        """One decision for each of `dwells` (..., dwell_clips × clip_samples). Empty sky is unknown here."""
        if not self.dwell:
            raise InputError(NO_DWELL_MODEL)
        return self._decisions(self.decide_dwell_batch, self._checked(dwells, self.dwell_clips * self.clip_samples))

    def describe_front_end(self) -> str:
        """The band, the clips, the treatment of I/Q and the dwells, in words."""
        parts = [f"Doppler up to {self.sample_rate / 2:g} Hz", f"clips of {1e3 * self.form.seconds:.4g} ms"]
        if self.iq:
            parts.append("the body's Doppler " + ("centred" if self.conditioning.centre else "kept as it is"))
        parts.append(f"dwells of {self.dwell_clips * self.form.seconds:.3g} s" if self.dwell else "no dwells")
        if self.dwell and self.dwell.recipe.features.order_lags:
            parts[-1] += " that see the order of movements"
        return ", ".join(parts)

    def extra_repr(self) -> str:
        return f"{self.classes}, {self.clip_samples} samples at {self.sample_rate:g} Hz"
