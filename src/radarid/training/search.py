"""Choose a recipe, its calibration and its limits for unknown, by cross-validation over recordings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import torch

from radarid.config.schema import ModelOptions
from radarid.doppler.classifiers import PooledClassifier
from radarid.doppler.conditioning import ROLL_OFF, Conditioning
from radarid.doppler.model import DopplerModel
from radarid.doppler.moments import Moments
from radarid.doppler.recipes import PooledRecipe, Recipe, SubspaceRecipe
from radarid.doppler.transform import ComplexLogSpectrum, paper_bins, paper_window
from radarid.errors import InputError
from radarid.signal.clips import ClipFormat
from radarid.signal.clutter import CLUTTER_DEGREE
from radarid.signal.recording import Recording
from radarid.training.candidates import Candidate, Trial, fitting_dims, subspace_candidates
from radarid.training.ensemble import Ensemble
from radarid.training.ranking import Ranking, Result
from radarid.training.sample import Sample, draw_sample

MAX_SCATTER_BYTES = 4 << 30
# SRA learns each class's own recordings more closely than a pooled covariance does. Where those are few, its narrow
# wins in cross-validation are losses on new recordings.
SRA_MARGIN = 0.2
PAPER_DIMS = (10, 100)  # for the positive class, and for each of the others
NOISE_CLIPS = 1000
CLIPS_AT_ONCE = 2048


def conditioning_for(rates: Sequence[float], form: ClipFormat, options: ModelOptions) -> Conditioning:
    """The steps for recordings at these `rates`.

    The top of the band is rolled off if some recorders' own filters reach into it and others' don't.
    The paper removes clutter without saying how, so it gets the notch that centring needs too.
    """
    mixed = max(rates) > 1.001 * min(rates) and form.sample_rate > ROLL_OFF[1] * min(rates)
    centre = form.iq and (options.method == "search" if options.centre is None else options.centre)
    notch = centre or options.method == "paper"
    return Conditioning(ROLL_OFF if mixed else None, CLUTTER_DEGREE if notch else None, centre)


def no_moments(model: DopplerModel) -> Moments:
    """Empty statistics of the features of `model`, on its device."""
    size = len(model.embed(torch.zeros(model.clip_samples, dtype=model.form.dtype, device=model.device)))
    return Moments.zeros(len(model.classes), size, model.classifier.pools_covariance, model.device)


class Search:
    """The settings that the data fix, checked before any long work, and the search for the rest.

    `rates` are those of the recordings. `is_band_set` says that the user has chosen the band, so all of it is kept.
    """

    def __init__(
        self,
        classes: Sequence[str],
        positive: str,
        form: ClipFormat,
        rates: Sequence[float],
        options: ModelOptions,
        is_band_set: bool,
    ) -> None:
        self.classes = classes
        self.positive = positive
        self.form = form
        self.options = options
        self.conditioning = conditioning_for(rates, form, options)
        self.paper = self._paper_recipe(is_band_set)
        self.classifiers = self._allowed_classifiers()

    def _paper_recipe(self, is_band_set: bool) -> SubspaceRecipe:
        """The published settings, scaled to the rate, except where the user has set others."""
        options = self.options
        longest_window = 1 << self.form.clip_samples.bit_length() - 1
        window = options.window or min(paper_window(self.form.sample_rate), longest_window)
        dims = options.dims or [PAPER_DIMS[name != self.positive] for name in self.classes]
        if len(dims) != len(self.classes):
            raise InputError(f"model.dims needs one size for each of {', '.join(self.classes)}, in that order")
        weight = 1 / math.pi if options.phase_weight is None else options.phase_weight
        return SubspaceRecipe(window, window if is_band_set else paper_bins(window), weight, tuple(dims))

    def _allowed_classifiers(self) -> set[str]:
        for window in self.options.windows or []:
            ComplexLogSpectrum(window).frames(self.form.clip_samples)  # which refuses one longer than a clip
        allowed = self.options.classifiers()
        features = self.paper.bins * self.paper.transform().frames(self.form.clip_samples)
        if 8 * len(self.classes) * features**2 > MAX_SCATTER_BYTES:
            allowed.discard("sra")
        if not allowed:
            raise InputError(
                f"SRA on {features:,} features in {len(self.classes)} classes needs more than the limit of "
                f"{MAX_SCATTER_BYTES >> 30} GiB for its statistics. Lower data.clip_ms or data.max_hz"
            )
        return allowed

    def _subspace_candidates(self, sample: Sample, trial: Trial) -> Iterator[Candidate]:
        """The paper's recipe comes first, and always."""
        options, paper = self.options, self.paper
        if not options.dims:
            distinct_bins = paper.bins if self.form.iq else paper.bins // 2 + 1  # a real signal's come in equal pairs
            features = distinct_bins * paper.transform().frames(self.form.clip_samples)
            paper = replace(paper, dims=fitting_dims(paper.dims, sample.labels.bincount(), features))
        varies = options.method == "search" and "sra" in self.classifiers
        yield from subspace_candidates(trial, self.conditioning, paper, varies and not options.dims)
        if varies and options.phase_weight is None:
            yield from subspace_candidates(trial, self.conditioning, replace(paper, phase_weight=0.0), not options.dims)

    def _model(self, recipe: Recipe) -> DopplerModel:
        return DopplerModel(self.classes, self.form, self.positive, self.conditioning, recipe)

    def _best(self, sample: Sample, trial: Trial, ranking: Ranking) -> tuple[Result, DopplerModel]:
        """The ensemble of pooled candidates, unless one with SRA does clearly better."""
        [best] = ranking.leaders(self._subspace_candidates(sample, trial), 1)
        if "pooled" in self.classifiers:
            ensemble = Ensemble(trial, self.conditioning, self.options, self.paper.phase_weight)
            leaders = ranking.leaders(ensemble.candidates(), ensemble.size)
            members = [cast(PooledRecipe, result.candidate.recipe) for result in leaders]
            weights = torch.stack([result.scale for result in leaders]) / len(leaders)  # each member's own calibration
            scores = torch.stack([result.candidate.scores for result in leaders], -1) @ weights.float()
            together = ranking.judge(Candidate(ensemble.recipe(members), scores))
            if "sra" not in self.classifiers or best.loss >= (1 - SRA_MARGIN) * together.loss:
                model = self._model(together.candidate.recipe)
                ensemble.configure(cast(PooledClassifier, model.classifier), members, weights, ensemble.whole)
                return together, model
        return best, self._model(best.candidate.recipe)

    @torch.no_grad()
    def design(self, recordings: Sequence[Recording]) -> tuple[DopplerModel, Sample]:
        """A model that waits only for the statistics of all clips, and the sample of `recordings` that chose it."""
        sample = draw_sample(recordings, self.classes, self.form, self.options.sample_clips)
        labels = sample.labels
        trial = Trial(sample)
        ranking = Ranking(sample, trial)
        best, model = self._best(sample, trial, ranking)
        model.record.summary = ranking.summary(best)
        model.rejects_unknown = self.options.method == "search"
        scores, positive = best.candidate.scores[: len(labels)], self.classes.index(self.positive)
        model.calibration.keep(best.scale, best.bias, scores, labels, sample.groups, positive)
        shape = min(NOISE_CLIPS, len(labels) + 200), self.form.clip_samples
        noise = torch.randn(shape, dtype=self.form.dtype, generator=torch.Generator().manual_seed(0))
        model.novelty.fit(model.band_spectra(sample.clips), labels, sample.folds, model.band_spectra(noise))
        return model, sample

    @torch.no_grad()
    def fit_on_sample(self, recordings: Sequence[Recording]) -> DopplerModel:
        """A fit in this process, on the bounded sample of `recordings` alone: all there is, unless they are large."""
        model, sample = self.design(recordings)
        moments = no_moments(model)
        for clips, labels in zip(sample.clips.split(CLIPS_AT_ONCE), sample.labels.split(CLIPS_AT_ONCE), strict=True):
            moments.update(model.embed(clips), labels, sample.weights)
        model.classifier.solve(moments)
        model.record.fingerprints = sample.fingerprints
        return model.float()
