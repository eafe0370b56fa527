"""Fit a Doppler model: choose its settings on a sample, then gather its statistics over everything."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, cast

import torch
from torch import Tensor

from radarid.doppler.model import DopplerModel
from radarid.doppler.moments import Moments
from radarid.doppler.recipes import PooledRecipe
from radarid.errors import InputError
from radarid.io.checkpoint import Checkpoint
from radarid.io.clips import form_of
from radarid.sources.recordings import Labelled
from radarid.training.options import DopplerOptions
from radarid.training.sample import Sample, draw_sample, training_clips
from radarid.training.search import Search
from radarid.training.trainer import Batches, Gatherer, is_main_process, make_trainer, run

BATCH_NUMBERS = 1 << 21


def _no_moments(model: DopplerModel, device: torch.device | str = "cpu") -> Moments:
    clip = torch.zeros(model.clip_samples, dtype=form_of(model).dtype, device=device)
    return Moments.zeros(len(model.classes), len(model.embed(clip)), isinstance(model.recipe, PooledRecipe), device)


class DopplerFit(Gatherer):
    """Adds up the moments of a model's features, batch by batch, and solves for its classifier."""

    def __init__(self, data: Sequence[Labelled], checkpoint: Checkpoint | None) -> None:
        super().__init__()
        self.data = list(data)
        self.start = checkpoint

    def setup(self, stage: str) -> None:
        self.checkpoint: Checkpoint = cast(Checkpoint, self.trainer.strategy.broadcast(self.start))
        self.model: DopplerModel = self.checkpoint.model
        self.fingerprints: dict[str, str] = {}

    def _batches(self, data: list[Labelled], size: int) -> Iterator[list[Tensor]]:
        clips, labels = list[Tensor](), list[Tensor]()
        held = 0
        for item in data:
            for block, good in training_clips(item.recording, form_of(self.model), self.fingerprints):
                clips.append(block)
                labels.append(torch.where(good, self.model.classes.index(item.label), -1))
                held += len(block)
                while held >= size:
                    joined = [torch.cat(clips), torch.cat(labels)]
                    clips, labels = [joined[0][size:]], [joined[1][size:]]
                    held -= size
                    yield [part[:size] for part in joined]
        if held:
            yield [torch.cat(clips), torch.cat(labels)]

    def train_dataloader(self) -> Batches:
        data = self.share(self.data)
        size = max(16, form_of(self.model).clips_in(BATCH_NUMBERS))
        total = sum(form_of(self.model).count(item.recording) for item in data)
        return self.in_step(self._batches(data, size), -(-total // size))

    def on_train_start(self) -> None:
        self.moments = _no_moments(self.model, self.device)

    @torch.no_grad()
    def training_step(self, batch: list[Tensor], index: int) -> None:
        if batch:
            features, labels = self.model.embed(batch[0]), batch[1]
            good = (labels >= 0) & features.sum(1).isfinite()
            self.moments.update(features[good], labels[good])

    def on_train_end(self) -> None:
        if self.trainer.world_size > 1:
            own = Moments(*(tensor.cpu() for tensor in vars(self.moments).values())), self.fingerprints
            self.moments = _no_moments(self.model, self.device)
            self.fingerprints = {}
            for moments, fingerprints in self.from_everyone(own):
                self.moments.add(moments)
                self.fingerprints |= fingerprints
        if not self.trainer.is_global_zero:
            return
        if earlier := self.checkpoint.statistics:
            if again := [name for mark, name in self.fingerprints.items() if mark in self.checkpoint.fingerprints]:
                raise InputError(f"{again[0]}: the model has been fitted on this recording already. Give only new ones")
            self.moments.add(Moments(**earlier))
        if missing := [name for name, count in zip(self.model.classes, self.moments.counts, strict=True) if not count]:
            raise InputError(f"class {missing[0]!r} has no clips that are neither silent nor NaN")
        self.model.classifier.solve(self.moments)
        self.checkpoint.statistics = {name: tensor.cpu() for name, tensor in vars(self.moments).items()}
        self.checkpoint.fingerprints |= self.fingerprints
        self.checkpoint.summary["clips"] = dict(zip(self.model.classes, map(int, self.moments.counts), strict=True))


def _gather(data: Sequence[Labelled], start: Checkpoint | None, trainer: Any) -> Checkpoint:
    module = DopplerFit(data, start)
    run(trainer, module)
    module.model.float().cpu().eval()
    return module.checkpoint


def _design(search: Search, data: Sequence[Labelled]) -> tuple[Checkpoint, Sample]:
    """A model with all its settings chosen but no statistics kept yet, and the sample that chose them."""
    sample = draw_sample(data, search.classes, search.form, search.options.sample_clips)
    model, summary = search.run(sample)
    return Checkpoint(model, summary=summary), sample


@torch.no_grad()
def fit_on_sample(search: Search, data: Sequence[Labelled]) -> Checkpoint:
    """A fit in this process, on the bounded sample of `data` alone: all there is, unless they are large."""
    checkpoint, sample = _design(search, data)
    model = checkpoint.model
    if not isinstance(model.recipe, PooledRecipe):  # a committee is solved on the sample when it is seated
        moments = _no_moments(model)
        for clips, labels in zip(sample.clips.split(2048), sample.labels.split(2048), strict=True):
            moments.update(model.embed(clips), labels, sample.weights)
        model.classifier.solve(moments)
    model.float()
    checkpoint.fingerprints = sample.fingerprints
    return checkpoint


def fit(
    data: Sequence[Labelled], options: DopplerOptions | None = None, trainer: Mapping[str, Any] | None = None
) -> Checkpoint:
    """Fit on `data`. `trainer` holds Lightning's keys. Only the main process gets the fitted model."""
    lightning_trainer = make_trainer(trainer or {})
    start = _design(Search(data, options or DopplerOptions()), data)[0] if is_main_process() else None
    return _gather(data, start, lightning_trainer)


@torch.no_grad()
def _admit(model: DopplerModel, data: Sequence[Labelled], afresh: bool) -> None:
    sample = draw_sample(data, model.classes, form_of(model), DopplerOptions.sample_clips, least=0)
    if len(sample.labels):
        model.cpu().novelty.admit(model.outlines(sample.clips), sample.labels, afresh)


def refit(
    earlier: Checkpoint, data: Sequence[Labelled], afresh: bool = False, trainer: Mapping[str, Any] | None = None
) -> Checkpoint:
    """Add `data` to a fitted model or, `afresh`, fit on `data` alone. Settings and thresholds are kept.

    Clips like those of `data` are no longer unknown.
    """
    start = deepcopy(earlier)
    for item in data:
        form_of(start.model).count(item.recording)
        if item.label not in start.model.classes:
            raise InputError(
                f"{item.recording.name}: the model has no class {item.label!r}. A new class needs a new fit"
            )
    if afresh:
        start.statistics = None
        start.fingerprints = {}
    elif start.statistics is None:
        raise InputError("the checkpoint keeps no statistics to add to. They were larger than fit.statistics_mb")
    lightning_trainer = make_trainer(trainer or {})
    if is_main_process():
        _admit(start.model, data, afresh)
    return _gather(data, start, lightning_trainer)
