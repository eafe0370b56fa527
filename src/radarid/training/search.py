"""Choose a recipe, its calibration and its limits for unknown, by cross-validation over recordings."""

import math
from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import attrgetter
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from radarid.backend.chunks import on_all_cores
from radarid.decision.calibration import fit_softmax
from radarid.doppler.bank import POOLINGS
from radarid.doppler.conditioning import ROLL_OFF, Conditioning
from radarid.doppler.model import DopplerModel
from radarid.doppler.recipes import PooledRecipe, Recipe, SubspaceRecipe
from radarid.doppler.spectrogram import check_window
from radarid.doppler.transform import ComplexLogSpectrum, paper_bins, paper_window
from radarid.errors import InputError
from radarid.io.clips import ClipFormat
from radarid.io.folders import check_classes
from radarid.sources.recordings import Labelled
from radarid.training.candidates import Candidate, Trial, fitting_dims, subspace_candidates
from radarid.training.ensemble import Committee
from radarid.training.error_rates import balanced_error
from radarid.training.options import DopplerOptions
from radarid.training.sample import Sample

MIN_CLIP, MAX_CLIP = 16, 1 << 17  # samples
MAX_SCATTER_BYTES = 4 << 30
MAX_COMPONENTS = 64  # the statistics of their products grow with the fourth power of this
# Of the loss that ranks candidates, the share that is taken on tilted clips. It only breaks ties: the spectrum's
# slope often tells the classes apart, and a share of 0.1 gave that up for twice the errors on new recordings.
TILT_SHARE = 0.01
PHASE_MARGIN = 0.02  # of the loss: the phase term slows a model down, so a mere tie does not earn it a place
# SRA learns each class's own recordings more closely than a pooled covariance does. Where those are few, its narrow
# wins in cross-validation are losses on new recordings.
SRA_MARGIN = 0.2
PAPER_DIMS = (10, 100)  # for the positive class, and for each of the others
LOSS = attrgetter("loss")


def clip_format(data: Sequence[Labelled], options: DopplerOptions) -> ClipFormat:
    """The band that all files share, unless `max_hz` narrows it."""
    rate = 2 * options.max_hz if options.max_hz else min(item.recording.sample_rate for item in data)
    samples = round(rate * options.clip_ms / 1e3)
    if not MIN_CLIP <= samples <= MAX_CLIP:
        raise InputError(
            f"a clip of {options.clip_ms:g} ms at {rate:g} Hz has {samples:,} samples, and must have from "
            f"{MIN_CLIP} to {MAX_CLIP:,}. Change data.clip_ms or data.max_hz"
        )
    for iq in {item.recording.iq for item in data} - {data[0].recording.iq}:
        other = next(item.recording.name for item in data if item.recording.iq == iq)
        raise InputError(
            f"{other} and {data[0].recording.name}: one holds I/Q and the other real samples. "
            "To fit on one channel of each, set data.channel=0"
        )
    return ClipFormat(float(rate), samples, data[0].recording.iq)


def positive_class(classes: Sequence[str], wanted: str | None) -> str:
    """The class to detect: the one asked for, or the one named drone or UAV, or the last."""
    if wanted is None:
        return next((name for name in classes if name.lower() in ("drone", "drones", "uav", "uavs")), classes[-1])
    if wanted not in classes:
        raise InputError(f"data.positive={wanted} is none of the classes: {', '.join(classes)}")
    return wanted


def conditioning_for(data: Sequence[Labelled], form: ClipFormat, options: DopplerOptions) -> Conditioning:
    """Roll the band's top off if some recorders' own filters reach into it and others' don't."""
    rates = [item.recording.sample_rate for item in data]
    mixed = max(rates) > 1.001 * min(rates) and form.sample_rate > ROLL_OFF[1] * min(rates)
    return Conditioning(mixed, form.iq and (options.method == "search" if options.centre is None else options.centre))


def paper_recipe(form: ClipFormat, classes: Sequence[str], positive: str, options: DopplerOptions) -> SubspaceRecipe:
    """The published settings, scaled to the rate, except where the user has set others."""
    window = options.window or min(paper_window(form.sample_rate), 1 << form.clip_samples.bit_length() - 1)
    dims = options.dims or [PAPER_DIMS[name != positive] for name in classes]
    if len(dims) != len(classes):
        raise InputError(f"model.dims needs one size for each of {', '.join(classes)}, in that order")
    weight = 1 / math.pi if options.phase_weight is None else options.phase_weight
    return SubspaceRecipe(window, window if options.max_hz else paper_bins(window), weight, tuple(dims))


def feature_count(recipe: SubspaceRecipe, form: ClipFormat) -> int:
    return recipe.bins * ComplexLogSpectrum(recipe.window).frames(form.clip_samples)


def _families(options: DopplerOptions, paper: SubspaceRecipe, form: ClipFormat) -> set[str]:
    """The classifiers that may win. A setting that belongs to one of them rules the other out."""
    if options.method not in ("search", "paper") or options.classifier not in (None, "pooled", "sra"):
        raise InputError("model.method must be search or paper, and model.classifier pooled or sra")
    for window in options.windows or []:
        check_window(window)
        ComplexLogSpectrum(window).frames(form.clip_samples)
    if set(options.poolings or []) - set(POOLINGS):
        raise InputError(f"model.poolings must be among {', '.join(POOLINGS)}; got {options.poolings}")
    if not 0 <= (options.components or 0) <= MAX_COMPONENTS:
        raise InputError(f"model.components must be from 0 to {MAX_COMPONENTS}; got {options.components}")
    if not 0 <= (options.shrinkage or 0) < math.inf:
        raise InputError(f"model.shrinkage must be a finite number from 0 up; got {options.shrinkage}")
    families = {options.classifier} if options.classifier else {"pooled", "sra"}
    if options.dims or options.method == "paper":
        families.discard("pooled")
    if any(
        value is not None
        for value in (options.windows, options.poolings, options.components, options.shrinkage, options.ignore_tilt)
    ):
        families.discard("sra")
    if not families:
        raise InputError("these model keys belong to different classifiers. See radarid train --help")
    features = feature_count(paper, form)
    if 8 * len(paper.dims) * features**2 > MAX_SCATTER_BYTES:
        families.discard("sra")
        if not families:
            raise InputError(
                f"SRA on {features:,} features in {len(paper.dims)} classes needs more than the limit of "
                f"{MAX_SCATTER_BYTES >> 30} GiB for its statistics. Lower data.clip_ms or data.max_hz"
            )
    return families


@dataclass
class Result:
    candidate: Candidate
    scale: Tensor
    bias: Tensor
    loss: float
    error: float

    def row(self) -> dict[str, Any]:
        return {"recipe": self.candidate.recipe.describe(), "error": self.error, "loss": self.loss}


def _judge_for(sample: Sample, trial: Trial) -> Callable[[Candidate], Result]:
    """Log loss ranks the candidates, since it still tells them apart when mistakes are too few to count."""
    ridge = 0.05 / len(sample.groups.unique())
    count = len(sample.labels)
    tilted_labels = trial.labels[count:]
    balance = 1 / tilted_labels.bincount(minlength=int(sample.labels.max()) + 1).clamp_min(1).double()

    def judge(candidate: Candidate) -> Result:
        recipe = candidate.recipe  # a distance grows with its subspace, which is no evidence
        prior = torch.tensor(recipe.dims if isinstance(recipe, SubspaceRecipe) else [1.0]).log()
        scores = (candidate.scores + prior).double()
        scale, bias, loss = fit_softmax(scores[:count], sample.labels, ridge)
        under_tilt = float(cross_entropy(scores[count:] * scale + bias, tilted_labels, balance))
        under_tilt = min(under_tilt, math.log(len(balance)))  # useless is useless, however confident
        bias = bias + scale * prior
        error = balanced_error((candidate.scores[:count] * scale + bias).numpy(), sample.labels.numpy())
        own = replace(candidate, scores=candidate.scores.clone())  # a view would keep its neighbours' scores alive
        return Result(own, scale, bias, loss + TILT_SHARE * (under_tilt - loss), error)

    return judge


def _leaders(
    candidates: Iterator[Candidate], judge: Callable[[Candidate], Result], count: int, rows: list[dict[str, Any]]
) -> list[Result]:
    """The best `count` of `candidates`, best first. Each one adds its row to `rows`."""
    with_phase, without = list[Result](), list[Result]()
    while batch := list(islice(candidates, 24)):
        for result in on_all_cores(judge, batch):
            rows.append(result.row())
            kept = with_phase if result.candidate.recipe.phase_weight else without
            insort(kept, result, key=LOSS)
            del kept[count:]
    if without and not (with_phase and with_phase[0].loss < (1 - PHASE_MARGIN) * without[0].loss):
        return without
    return sorted(without + with_phase, key=LOSS)[:count]


class Search:
    """The settings that the data fix, checked before any long work, and the search for the rest."""

    def __init__(self, data: Sequence[Labelled], options: DopplerOptions) -> None:
        self.options = options
        self.classes = sorted({item.label for item in data})
        check_classes(self.classes, data[0].recording.name if data else "the data")
        self.form = clip_format(data, options)
        self.positive = positive_class(self.classes, options.positive)
        self.conditioning = conditioning_for(data, self.form, options)
        self.paper = paper_recipe(self.form, self.classes, self.positive, options)
        self.families = _families(options, self.paper, self.form)

    def _subspace_candidates(self, sample: Sample, trial: Trial) -> Iterator[Candidate]:
        """The paper's recipe comes first, and always."""
        options, paper = self.options, self.paper
        if not options.dims:
            paper = replace(
                paper, dims=fitting_dims(paper.dims, sample.labels.bincount(), feature_count(paper, self.form))
            )
        varies = options.method == "search" and "sra" in self.families
        yield from subspace_candidates(trial, self.conditioning, paper, varies and not options.dims)
        if varies and options.phase_weight is None:
            yield from subspace_candidates(trial, self.conditioning, replace(paper, phase_weight=0.0), not options.dims)

    def _model(self, recipe: Recipe) -> DopplerModel:
        form = self.form
        return DopplerModel(
            self.classes, form.sample_rate, form.clip_samples, form.iq, self.positive, self.conditioning, recipe
        )

    def _best(self, sample: Sample, rows: list[dict[str, Any]]) -> tuple[Result, DopplerModel]:
        """The committee of pooled candidates, unless one with SRA does clearly better."""
        trial = Trial(sample)
        judge = _judge_for(sample, trial)
        [best] = _leaders(self._subspace_candidates(sample, trial), judge, 1, rows)
        if "pooled" in self.families:
            committee = Committee(trial, self.conditioning, self.options, self.paper.phase_weight)
            seated = _leaders(committee.candidates(), judge, committee.seats, rows)
            members = [cast(PooledRecipe, result.candidate.recipe) for result in seated]
            votes = torch.stack([result.scale for result in seated]) / len(seated)  # each as sure as it proved to be
            scores = torch.stack([result.candidate.scores for result in seated], -1) @ votes.float()
            together = judge(Candidate(committee.recipe(members), scores))
            if "sra" not in self.families or best.loss >= (1 - SRA_MARGIN) * together.loss:
                model = self._model(together.candidate.recipe)
                committee.seat(model, members, votes, committee.whole)
                return together, model
        return best, self._model(best.candidate.recipe)

    @torch.no_grad()
    def run(self, sample: Sample) -> tuple[DopplerModel, dict[str, Any]]:
        """A model that only waits for the statistics of all clips, and a summary of the choice."""
        rows: list[dict[str, Any]] = []
        best, model = self._best(sample, rows)
        model.rejects_unknown = self.options.method == "search"
        form, labels = self.form, sample.labels
        scores, positive = best.candidate.scores[: len(labels)], self.classes.index(self.positive)
        model.calibration.keep(best.scale, best.bias, scores, labels, sample.groups, positive)
        rng = torch.Generator().manual_seed(0)
        noise = torch.randn(min(1000, len(labels) + 200), form.clip_samples, dtype=sample.clips.dtype, generator=rng)
        model.novelty.fit(model.outlines(sample.clips), sample.labels, sample.folds, model.outlines(noise))
        leaders = sorted(rows, key=lambda row: row["loss"])[:5]
        return model, {
            "chosen": best.row(),
            "paper": rows[0],
            "leaders": leaders,
            "candidates": len(rows),
            "sample_clips": len(labels),
            "by_recording": sample.by_group,
        }
