"""Fit a Doppler model: choose its settings on a sample, then gather its statistics over everything."""

from copy import deepcopy
from typing import ClassVar

import torch

from radarid.config.effect import refuse_unused
from radarid.decision.calibration import UNMEASURED, log_odds
from radarid.doppler.model import NO_BACKGROUND, NO_DWELL_MODEL, DopplerModel, scored_classes
from radarid.doppler.moments import Moments
from radarid.errors import InputError
from radarid.progress import log, stage
from radarid.training.dwells import DWELL, SITE, DwellFit, check_long_enough
from radarid.training.module import ENDED_EARLY, StatisticsFit
from radarid.training.new_classes import add_classes, finish_classes
from radarid.training.recordings import ClipBatch, DopplerData
from radarid.training.sample import Sample, check_counts, draw_sample
from radarid.training.search import admit_weaker, gather_clips, no_moments
from radarid.training.survey import near_chance


class DopplerFit(StatisticsFit[DopplerData, DopplerModel]):
    """Adds up the moments of a model's features, batch by batch, and solves for its classifier.

    A model that is added to keeps its settings, and clips like the new ones stop being unknown. It may gain classes.
    """

    data_module = DopplerData
    groups: ClassVar[list[str]] = ["model", "decision", "fit"]
    dwell_fit: DwellFit | None = None
    added: Sample | None = None  # of the new classes' clips, in the first process

    def _new_model(self, data: DopplerData) -> DopplerModel:
        self.added = None
        log.info(f"Fitting on {len(data.tracks):,} recordings of {len({t.label for t in data.tracks})} classes")
        if data.background and data.earlier is None and self.config.model.method == "paper":
            refuse_unused("data.background", "with the paper's method, which has no dwells")
        if self.config.decision.false_alarms_per_hour and not (data.background or data.earlier):
            raise InputError(NO_BACKGROUND)
        if data.earlier is None:
            if self.config.fit.afresh:
                refuse_unused("fit.afresh", "without a checkpoint")
            model, _, self.dwell_fit = data.search(self.config.model, data.tracks).design()
            log.info(f"Chose {model.describe_front_end()}")
            if warning := near_chance(model.record.summary, len(model.scored_classes)):
                log.warning(warning)
        else:
            model = self._resumed(data, data.earlier)
        if data.background and not model.dwell:
            cause = NO_DWELL_MODEL if data.earlier else "some class has too little signal for four dwells"
            raise InputError(f"data.background can't be used: {cause}")
        return model

    def _resumed(self, data: DopplerData, earlier: DopplerModel) -> DopplerModel:
        """A copy of the `earlier` model, to which `data` can be added."""
        model = deepcopy(earlier).cpu()
        summary = model.record.summary
        model.record.summary = {"first_fit": summary.get("first_fit", summary)}  # its errors are not the new model's
        if self.config.fit.afresh:
            model.record.statistics = None
            model.record.fingerprints = {}
        elif model.record.statistics is None:
            raise InputError(
                "the checkpoint keeps no statistics to add to. They were larger than fit.statistics_mb. "
                "Fit anew on all the recordings"
            )
        with stage("Reading a sample"):
            classes = scored_classes(data.classes)
            sample = draw_sample(data.scored, classes, model.form, self.config.model.sample_clips, least=0)
        if data.new_classes:
            self._add_classes(model, data, sample)
        elif len(sample.labels):
            self._check_promises(model, sample)
        with stage("Learning backgrounds"):
            self.dwell_fit = DwellFit.resumed(model, data.tracks, data.background)
        if len(sample.labels):
            model.novelty.admit(model.band_spectra(sample.clips), sample.labels, self.config.fit.afresh)
            admit_weaker(model, sample, self.dwell_fit)
        return model

    def _add_classes(self, model: DopplerModel, data: DopplerData, sample: Sample) -> None:
        """Make room for the new classes. No error rate was ever measured against them."""
        check_counts(sample.labels, data.classes, data.tracks, data.new_classes)
        self._drop_promises(model)
        add_classes(model, data.classes, data.positive, sample)
        check_long_enough(model, data.tracks, data.new_classes)
        log.info(f"New classes: {', '.join(data.new_classes)}. The class to detect is {model.positive}")
        if model.recipe.name == "sra":
            log.warning("With SRA, a new class may take clips from an old one. Test on recordings of the old classes")
        self.added = sample

    def _check_promises(self, model: DopplerModel, sample: Sample) -> None:
        """Keep the threshold only if it does what it promised on a `sample` of clips that `model` has not seen."""
        positive = model.classes.index(model.positive)
        odds = log_odds(model.log_probabilities(sample.clips), positive)
        if not model.calibration.holds_for(odds, sample.labels == positive, sample.groups, model.threshold):
            self._drop_promises(model)

    def _drop_promises(self, model: DopplerModel) -> None:
        if self.config.decision.miss_rate or self.config.decision.false_alarm_rate:
            raise InputError(UNMEASURED)
        if model.threshold is not None:
            log.warning(f"The model's threshold is dropped, and it now gives the likeliest class: {UNMEASURED}")
        model.threshold = None
        model.calibration.forget_odds()

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.dwell_fit = self.trainer.strategy.broadcast(self.dwell_fit)
        self.data.form = self.model.form
        self.data.dwell_clips = self.model.dwell_clips if self.dwell_fit else 0

    def on_train_start(self) -> None:
        self.moments = {"": no_moments(self.model)}  # by the prefix that they are stored under
        if self.dwell_fit:
            self.moments[DWELL] = self.dwell_fit.no_moments(self.model.device)
        self.fingerprints = dict(self.dwell_fit.site.fingerprints) if self.dwell_fit else {}
        self.clips_seen = 0

    def _gather(self, batch: ClipBatch) -> None:
        gather_clips(self.moments[""], self.model, batch.clips, batch.powers, batch.labels)
        if self.dwell_fit and self.model.dwell and batch.dwells:
            dwells = torch.cat([block for block, _ in batch.dwells])
            labels = torch.cat([batch.labels.new_full((len(block),), label) for block, label in batch.dwells])
            self.dwell_fit.gather(self.moments[DWELL], self.model.dwell, dwells, labels)
        self.fingerprints |= batch.fingerprints
        self.clips_seen += len(batch.clips)

    def _join_processes(self) -> None:
        own = {prefix: part.cpu() for prefix, part in self.moments.items()}, self.fingerprints, self.clips_seen
        self.on_train_start()
        for moments, fingerprints, clips_seen in self._from_everyone(own):
            for prefix, part in moments.items():
                self.moments[prefix].add(part)
            self.fingerprints |= fingerprints
            self.clips_seen += clips_seen

    def _solve(self) -> dict[str, float]:
        if self.trainer.world_size > 1:
            self._join_processes()
        record = self.model.record
        if again := [source for mark, source in self.fingerprints.items() if mark in record.fingerprints]:
            raise InputError(f"{again[0]}: the model has been fitted on this recording already. Give only new ones")
        earlier = record.statistics or {}
        for prefix, part in self.moments.items() if earlier else ():
            part.add(Moments.from_stored(earlier, prefix))
        counts = dict(zip(self.model.scored_classes, map(int, self.moments[""].counts), strict=False))
        is_whole = self.clips_seen == self.data.clips
        if missing := [name for name, count in counts.items() if not count]:
            cause = " that are neither silent nor NaN" if is_whole else f". {ENDED_EARLY}"
            raise InputError(f"class {missing[0]!r} has no clips{cause}")
        if not is_whole and self.trainer.is_global_zero:
            log.warning(f"The statistics are of {self.clips_seen:,} of {self.data.clips:,} clips. {ENDED_EARLY}")
        self.model.classifier.solve(self.moments[""])
        if self.data.earlier and self.data.new_classes:
            finish_classes(self.model, self.data.new_classes, self.moments[""], self.added)
            self.added = None
        statistics = {name: value for key, part in self.moments.items() for name, value in part.to_stored(key).items()}
        if self.dwell_fit:
            statistics[SITE] = torch.cat([earlier.get(SITE, torch.empty(0)), self.dwell_fit.site.features])
            self.dwell_fit.solve(self.model, self.moments[DWELL].cpu(), statistics[SITE])
        if self.model.false_alarms_per_hour and not self.model.alarms_per_hour:
            log.warning("The rate of false alarms is dropped, with the background that set it. Give data.background")
            self.model.false_alarms_per_hour = None
        size_mb = sum(tensor.nbytes for tensor in statistics.values()) / 2**20
        record.statistics = statistics if size_mb <= self.config.fit.statistics_mb else None
        record.fingerprints |= self.fingerprints
        record.summary |= {"clips": counts, "statistics_mb": size_mb}
        figures: dict[str, float] = {"clips": sum(counts.values())}
        if self.data.earlier is None:  # adding to a model measures nothing anew
            chosen, paper = record.summary["chosen"], record.summary["paper"]
            figures |= {"error": chosen["error"], "loss": chosen["loss"]}
            figures |= {"paper_error": paper["error"]} if paper else {}
        return figures
