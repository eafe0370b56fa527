"""Choose a recipe, its calibration and its limits for unknown, by cross-validation over recordings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import torch
from torch import Tensor

from radarid.backend.chunks import map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.config.schema import DataOptions, ModelOptions
from radarid.doppler.classifiers import PooledClassifier
from radarid.doppler.model import DopplerModel, scored_classes
from radarid.doppler.moments import Moments
from radarid.doppler.noise_floor import NoiseFloor
from radarid.doppler.recipes import PooledRecipe, Recipe, SubspaceRecipe
from radarid.doppler.transform import ComplexLogSpectrum, paper_bins, paper_window
from radarid.errors import InputError
from radarid.progress import stage, with_progress
from radarid.signal.recording import Recording
from radarid.training.candidates import Candidate, Trial, fitting_dims, subspace_candidates
from radarid.training.dwells import NOISE_DB, SITE_DB, DwellFit
from radarid.training.ensemble import Ensemble, Member
from radarid.training.front_end import usual_front_end
from radarid.training.ranking import Ranking, Result
from radarid.training.sample import Sample, draw_sample
from radarid.training.splits import FOLDS
from radarid.training.survey import Survey
from radarid.training.weakening import CLIP_LEVELS, in_front_of, in_noise, white_noise

MAX_SCATTER_BYTES = 4 << 30
# SRA learns each class's own recordings more closely than a pooled covariance does. Where those are few, its narrow
# wins in cross-validation are losses on new recordings.
SRA_MARGIN = 0.2
MOST_SRA_CLASSES = 16  # for which SRA is tried unasked: each takes an eigendecomposition in each fold
PAPER_DIMS = (10, 100)  # for the positive class, and for each of the others
NOISE_CLIPS = 1000
CLEANEST = 0.02  # the share of training clips that are raised to the noise floor
CLIPS_AT_ONCE = 2048


class Design(NamedTuple):
    model: DopplerModel
    sample: Sample  # of the clips that chose it
    dwell_fit: DwellFit | None


def _scatter_bytes(classes: int, features: int) -> int:
    return 8 * classes * features**2


def check_scatter_size(classes: int, features: int) -> None:
    """Refuse an SRA whose statistics would be too large."""
    if _scatter_bytes(classes, features) > MAX_SCATTER_BYTES:
        raise InputError(
            f"SRA on {features:,} features in {classes} classes needs more than the limit of "
            f"{MAX_SCATTER_BYTES >> 30} GiB for its statistics. Lower data.clip_ms or data.max_hz"
        )


def no_moments(model: DopplerModel) -> Moments:
    """Empty statistics of the features of `model`, on its device."""
    size = len(model.embed(torch.zeros(model.clip_samples, dtype=model.form.dtype, device=model.device)))
    classifier = model.classifier
    return Moments.zeros(len(model.scored_classes), size, classifier.pools_covariance, model.device, classifier.levels)


def gather_clips(
    moments: Moments, model: DopplerModel, clips: Tensor, powers: Tensor, labels: Tensor, weights: Sequence[float] = ()
) -> None:
    """Add `clips` to `moments`, at each level of strength that `model` keeps. A label of −1 leaves a clip out."""
    for level, ratio_db in enumerate(CLIP_LEVELS[: model.classifier.levels]):
        features = model.embed(in_noise(clips, powers, ratio_db))
        good = (labels >= 0) & features.sum(1).isfinite()
        moments.update(features[good], labels[good] + level * len(model.scored_classes), weights)


def admit_weaker(model: DopplerModel, sample: Sample, dwell_fit: DwellFit | None) -> None:
    """Make the spectra of weaker copies of a `sample` known to `model`, in each condition that it is fitted for."""
    few = sample.thinned(NOISE_CLIPS * len(model.classes))
    levels = [*CLIP_LEVELS[: model.classifier.levels], *(NOISE_DB if dwell_fit else ())]
    for ratio_db in filter(None, levels):
        model.novelty.admit_shapes(model.band_spectra(few.in_noise(ratio_db).clips), few.labels)
    if dwell_fit and len(dwell_fit.site.pool):
        clips = in_front_of(few.clips, few.powers, dwell_fit.site.pool.view(-1, model.clip_samples), SITE_DB)
        model.novelty.admit_shapes(model.band_spectra(clips), few.labels)


class Search:
    """Chooses the front end for `recordings` of `classes`, and then searches for the rest.

    `background` is the site's own. What `data` and `options` set is kept.
    """

    def __init__(
        self,
        classes: Sequence[str],
        positive: str,
        recordings: Sequence[Recording],
        background: Sequence[Recording],
        data: DataOptions,
        options: ModelOptions,
    ) -> None:
        self.own_classes = classes
        self.classes = scored_classes(classes)
        self.positive = positive
        self.recordings, self.background = recordings, background
        self.options = options
        self.front, self.survey = usual_front_end(recordings, data, options), None
        if options.method == "search" and len(classes) > 1:  # a lone class would be told from empty sky by its speed
            with torch.no_grad():
                self.front, self.survey = Survey(self.front, recordings, background, classes, data, options).choose()
        self.form, self.conditioning = self.front.form, self.front.conditioning
        self.paper = self._paper_recipe(is_band_set=self.form.sample_rate < self.front.rates[0] or bool(data.max_hz))
        self.classifiers = self._allowed_classifiers()

    def _paper_recipe(self, is_band_set: bool) -> SubspaceRecipe:
        """The published settings, scaled to the rate, except where the user has set others.

        A band that has been set or chosen is kept whole.
        """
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
        if allowed == {"sra"}:
            check_scatter_size(len(self.classes), features)
        elif _scatter_bytes(len(self.classes), features) > MAX_SCATTER_BYTES:
            allowed.discard("sra")
        return allowed

    def _subspace_candidates(self, sample: Sample, trial: Trial) -> Iterator[Candidate]:
        """The paper's recipe comes first, even where SRA may not win."""
        options, paper = self.options, self.paper
        if not options.dims:
            distinct_bins = paper.bins if self.form.iq else paper.bins // 2 + 1  # a real signal's come in equal pairs
            features = distinct_bins * paper.transform().frames(self.form.clip_samples)
            paper = replace(paper, dims=fitting_dims(paper.dims, sample.labels.bincount(), features))
        varies = options.method == "search" and "sra" in self.classifiers
        recipes = [paper, replace(paper, phase_weight=0.0)] if varies and options.phase_weight is None else [paper]
        with stage("Trying SRA", FOLDS * len(recipes)) as step:
            for recipe in recipes:
                yield from subspace_candidates(trial, self.conditioning, recipe, varies and not options.dims, step)

    def _model(self, recipe: Recipe) -> DopplerModel:
        return DopplerModel(self.own_classes, self.form, self.positive, self.conditioning, recipe)

    def _noise_floor(self, sample: Sample) -> NoiseFloor:
        noise = white_noise(self.form.clip_samples, self.form.dtype, sample.clips.device)
        clips = sample.thinned(NOISE_CLIPS * len(self.classes)).clips
        conditioned = map_chunks(self.conditioning, clips, rows=chunk_rows(clips))
        return NoiseFloor().fit(conditioned, self.conditioning(noise[None])[0], CLEANEST)

    def _pooled(self, sample: Sample, trial: Trial, ranking: Ranking) -> tuple[Result, DopplerModel]:
        """The ensemble of the leading pooled candidates, with a discriminant for each weaker level."""
        floor = self._noise_floor(sample)
        ensemble = Ensemble(trial, lambda x: floor(self.conditioning(x)), self.options, self.paper.phase_weight)
        leaders = ranking.leaders(ensemble.candidates(), ensemble.size)
        recipes = [cast(PooledRecipe, result.candidate.recipe) for result in leaders]
        weights = torch.stack([result.scale for result in leaders]) / len(leaders)  # each member's own calibration
        scores = torch.stack([result.candidate.scores for result in leaders], -1) @ weights.float()
        together = ranking.judge(Candidate(ensemble.recipe(recipes), scores))
        members = [
            Member(recipe, weight * together.scale, together.bias / len(leaders))
            for recipe, weight in zip(recipes, weights, strict=True)
        ]
        members += ensemble.weaker_members()
        model = self._model(ensemble.recipe([member.recipe for member in members]))
        model.noise_floor = floor
        with stage("Joining the best recipes"):
            scores = ensemble.configure(cast(PooledClassifier, model.classifier), members)
        return ranking.judge(Candidate(model.recipe, scores[trial.judged], scores)), model

    def _best(self, sample: Sample, trial: Trial, ranking: Ranking) -> tuple[Result, DopplerModel]:
        """The ensemble of pooled candidates, unless one with SRA does clearly better."""
        if "pooled" in self.classifiers and len(self.classes) > MOST_SRA_CLASSES:
            return self._pooled(sample, trial, ranking)
        [best] = ranking.leaders(self._subspace_candidates(sample, trial), 1)
        if "pooled" in self.classifiers:
            pooled, model = self._pooled(sample, trial, ranking)
            if "sra" not in self.classifiers or best.loss >= (1 - SRA_MARGIN) * pooled.loss:
                return pooled, model
        return best, self._model(best.candidate.recipe)

    @torch.no_grad()
    def design(self) -> Design:
        """A model that waits only for the statistics of all the recordings."""
        recordings, background = self.recordings, self.background
        scored = [one for one in (*recordings, *background) if one.label in self.classes]
        with stage("Reading a sample"):
            sample = draw_sample(scored, self.classes, self.form, self.options.sample_clips)
        labels = sample.labels
        trial = Trial(sample)
        ranking = Ranking(sample, trial)
        best, model = self._best(sample, trial, ranking)
        model.record.summary = ranking.summary(best) | {"survey": self.survey}
        model.rejects_unknown = self.options.method == "search"
        assert best.candidate.all_scores is not None
        scores, positive = best.candidate.all_scores[: len(labels)], self.classes.index(self.positive)
        dwell_fit = DwellFit.new(model, self.front, recordings, background)
        with stage("Setting limits", 2) as step:
            model.calibration.keep(best.scale, best.bias, scores, labels, sample.groups, positive)
            shape = min(NOISE_CLIPS, len(labels) + 200), self.form.clip_samples
            noise = torch.randn(shape, dtype=self.form.dtype, generator=torch.Generator().manual_seed(0))
            model.novelty.fit(model.band_spectra(sample.clips), labels, sample.folds, model.band_spectra(noise))
            step()
            admit_weaker(model, sample, dwell_fit)
        return Design(model, sample, dwell_fit)

    @torch.no_grad()
    def fit_on_sample(self) -> DopplerModel:
        """A fit in this process, on the bounded sample of the recordings alone: all there is, unless they are large."""
        model, sample, dwell_fit = self.design()
        moments = no_moments(model)
        for rows in with_progress(torch.arange(len(sample.labels)).split(CLIPS_AT_ONCE), "Gathering clips"):
            gather_clips(moments, model, sample.clips[rows], sample.powers[rows], sample.labels[rows], sample.weights)
        model.classifier.solve(moments)
        if dwell_fit:
            dwell_fit.fit_on(model, self.recordings)
        model.record.fingerprints = sample.fingerprints
        return model.float()
