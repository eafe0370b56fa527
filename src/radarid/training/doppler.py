"""Fit a Doppler model: choose its settings on a sample, then gather its statistics over everything."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from radarid.config.effect import refuse_unused
from radarid.config.schema import DataOptions, ModelOptions
from radarid.decision.calibration import UNMEASURED, log_odds
from radarid.decision.labels import check_classes, positive_class
from radarid.decision.recogniser import Segments
from radarid.doppler.dwell import DwellCutter
from radarid.doppler.model import NO_BACKGROUND, NO_DWELL_MODEL, DopplerModel, scored_classes
from radarid.doppler.moments import Moments
from radarid.errors import InputError
from radarid.inference.batches import batches_of, joined_runs
from radarid.progress import log
from radarid.signal.clips import ClipFormat
from radarid.signal.recording import Recording
from radarid.sources.copies import without_copies
from radarid.sources.examples import simulated_background, simulated_recordings
from radarid.training.data import Batches, TrackData
from radarid.training.dwells import DwellFit
from radarid.training.module import ENDED_EARLY, StatisticsFit
from radarid.training.rivals import whole_dwells
from radarid.training.sample import Sample, draw_sample, training_clips
from radarid.training.search import Search, admit_weaker, gather_clips, no_moments

MIN_CLIP, MAX_CLIP = 16, 1 << 17  # samples
STRAY_RATE = 0.8  # of the usual rate: a recording that is slower does not set the band unasked
BATCH_NUMBERS = 1 << 21
DWELL, SITE = "dwell_", "site_features"  # among the stored statistics


class ClipBatch(NamedTuple):
    clips: Tensor  # (count, clip_samples)
    powers: Tensor  # (count,)
    labels: Tensor  # (count,), with −1 for a clip that is not fit to learn from
    dwells: list[tuple[Tensor, int]]  # blocks (count, samples) of dwells, with their label
    fingerprints: dict[str, str]  # of the recordings that start in this batch, to their sources


def _shared_rate(recordings: Sequence[Recording]) -> float:
    """The lowest rate, unless only a few strays have it, which would narrow the band of all the others."""
    rates: dict[str, list[float]] = {}
    for recording in recordings:
        rates.setdefault(recording.label, []).append(recording.sample_rate)
    usual = min(sorted(own)[len(own) // 3] for own in rates.values())
    slowest = min(recordings, key=lambda recording: recording.sample_rate)
    if slowest.sample_rate < STRAY_RATE * usual:
        raise InputError(
            f"{slowest.source}: is sampled at {slowest.sample_rate:g} Hz, where most recordings have {usual:g} Hz or "
            f"more. Take it out or, to narrow the model's band to its own, set data.max_hz={slowest.sample_rate / 2:g}"
        )
    return slowest.sample_rate


def clip_format(recordings: Sequence[Recording], options: DataOptions) -> ClipFormat:
    """The band that all `recordings` share, unless `max_hz` narrows it."""
    rate = 2 * options.max_hz if options.max_hz else _shared_rate(recordings)
    samples = round(rate * options.clip_ms / 1e3)
    if not MIN_CLIP <= samples <= MAX_CLIP:
        raise InputError(
            f"a clip of {options.clip_ms:g} ms at {rate:g} Hz has {samples:,} samples, and must have from "
            f"{MIN_CLIP} to {MAX_CLIP:,}. Change data.clip_ms or data.max_hz"
        )
    for recording in recordings:
        if recording.iq != recordings[0].iq:
            raise InputError(
                f"{recording.source} and {recordings[0].source}: one holds I/Q and the other real samples. "
                "To fit on one channel of each, set data.channel=0"
            )
    return ClipFormat(float(rate), samples, recordings[0].iq)


def _classes_in_turn(recordings: Sequence[Recording]) -> list[Recording]:
    """`recordings` with each class spread evenly, so that a pass that is cut short has seen them all."""
    totals = Counter(recording.label for recording in recordings)
    passed = Counter[str]()
    places = []
    for recording in recordings:
        places.append(passed[recording.label] / totals[recording.label])
        passed[recording.label] += 1
    return [recordings[index] for index in sorted(range(len(places)), key=places.__getitem__)]


class DopplerData(TrackData[Recording]):
    """Labelled recordings, in batches of clips. With no data, they are the built-in drones and birds."""

    recogniser = "doppler"
    keys: ClassVar[list[str]] = [*TrackData.keys, "data.background", "data.clip_ms", "data.max_hz"]
    earlier: DopplerModel | None

    def __init__(self, source: Any = None, labels: Any = None, **keywords: Any) -> None:
        super().__init__(source, labels, **keywords)
        source = self.request.source
        self.background = without_copies(self.request.reader.unlabelled(self.request.background))
        if source is not None:
            self._tracks = without_copies(
                self.request.reader.labelled(source, self.earlier.classes if self.earlier else ())
            )
        elif self.earlier:
            self._tracks = []
        else:
            self._tracks = simulated_recordings("train")
            if not self.background and self.config.model.method == "search":
                self.background = simulated_background()
        self.dwell_clips = 0  # the fit says how long its dwells are, if it wants any
        self._classes = self.earlier.classes if self.earlier else sorted({track.label for track in self.tracks})
        check_classes(self.classes, self.config.data.path or "labels", bool(self.background or self.earlier))
        self.positive = positive_class(self.classes, self.config.data.positive)
        self.form = self.earlier.form if self.earlier else clip_format(self.tracks, self.config.data)
        self.check_readable(self.background)
        # A lone class's clips are told from those of the background.
        self.scored = self.tracks + (self.background if len(self.classes) == 1 else [])
        self.clips = sum(map(self.form.count, self.scored))
        for track in self.tracks:
            if track.label not in self.classes:
                raise InputError(f"{track.source}: the model has no class {track.label!r}. A new class needs a new fit")

    @property
    def classes(self) -> list[str]:
        return self._classes

    @property
    def tracks(self) -> list[Recording]:
        return self._tracks

    def check_readable(self, test: Sequence[Recording]) -> None:
        for track in test:
            self.form.count(track)

    def search(self, options: ModelOptions) -> Search:
        """The search for a new model of these recordings."""
        rates = [track.sample_rate for track in self.tracks]
        return Search(self.classes, self.positive, self.form, rates, options, bool(self.config.data.max_hz))

    def _batches(self, recordings: Sequence[Recording], size: int) -> Iterator[ClipBatch]:
        fingerprints: dict[str, str] = {}
        dwells: list[tuple[Tensor, int]] = []

        def cut(recording: Recording) -> Iterator[Segments]:
            label = scored_classes(self.classes).index(recording.label)
            cutter = DwellCutter(self.dwell_clips)
            for clips, powers, good in training_clips(recording, self.form, fingerprints):
                if self.dwell_clips and label < len(self.classes):
                    dwells.append((whole_dwells(cutter, clips, good), label))
                yield clips, powers, torch.where(good, label, -1)

        for runs in batches_of(recordings, cut, size):
            clips, powers, labels = joined_runs(runs)
            yield ClipBatch(clips, powers, labels, list(dwells), dict(fingerprints))
            dwells.clear()
            fingerprints.clear()

    def train_dataloader(self) -> Batches:
        recordings = self._share(_classes_in_turn(self.scored))
        size = self.config.batch_size or max(16, self.form.clips_in(BATCH_NUMBERS))
        return self._in_step(self._batches(recordings, size), -(-sum(map(self.form.count, recordings)) // size))


class DopplerFit(StatisticsFit[DopplerData, DopplerModel]):
    """Adds up the moments of a model's features, batch by batch, and solves for its classifier.

    A model that is added to keeps its settings, and clips like the new ones stop being unknown.
    """

    data_module = DopplerData
    groups: ClassVar[list[str]] = ["model", "decision", "fit"]
    dwell_fit: DwellFit | None = None

    def _new_model(self, data: DopplerData) -> DopplerModel:
        log.info(f"Fitting on {len(data.tracks):,} recordings of {len({t.label for t in data.tracks})} classes")
        if data.background and data.earlier is None and self.config.model.method == "paper":
            refuse_unused("data.background", "with the paper's method, which has no dwells")
        if self.config.decision.false_alarms_per_hour and not (data.background or data.earlier):
            raise InputError(NO_BACKGROUND)
        if data.earlier is None:
            if self.config.fit.afresh:
                refuse_unused("fit.afresh", "without a checkpoint")
            model, _, self.dwell_fit = data.search(self.config.model).design(data.tracks, data.background)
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
            raise InputError("the checkpoint keeps no statistics to add to. They were larger than fit.statistics_mb")
        self.dwell_fit = DwellFit.resumed(model, data.tracks, data.background)
        sample = draw_sample(data.scored, model.scored_classes, model.form, self.config.model.sample_clips, least=0)
        if len(sample.labels):
            self._check_promises(model, sample)
            model.novelty.admit(model.band_spectra(sample.clips), sample.labels, self.config.fit.afresh)
            admit_weaker(model, sample, self.dwell_fit)
        return model

    def _check_promises(self, model: DopplerModel, sample: Sample) -> None:
        """Keep the threshold only if it does what it promised on a `sample` of clips that `model` has not seen."""
        positive = model.classes.index(model.positive)
        odds = log_odds(model.log_probabilities(sample.clips), positive)
        if model.calibration.holds_for(odds, sample.labels == positive, sample.groups, model.threshold):
            return
        if self.config.decision.miss_rate or self.config.decision.false_alarm_rate:
            raise InputError(UNMEASURED)
        if model.threshold is not None:
            log.warning(f"The model's threshold is dropped, and it now gives the likeliest class: {UNMEASURED}")
        model.threshold = None
        model.calibration.forget_odds()

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.dwell_fit = self.trainer.strategy.broadcast(self.dwell_fit)
        self.data.dwell_clips = self.model.dwell_clips if self.dwell_fit else 0

    def on_train_start(self) -> None:
        self.moments = {"": no_moments(self.model)}  # by the prefix that they are stored under
        if self.dwell_fit:
            self.moments[DWELL] = self.dwell_fit.no_moments(self.model.device)
        self.fingerprints: dict[str, str] = {}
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
            part.add(Moments(*(earlier[prefix + name] for name in vars(part))))
        counts = dict(zip(self.model.scored_classes, map(int, self.moments[""].counts), strict=False))
        is_whole = self.clips_seen == self.data.clips
        if missing := [name for name, count in counts.items() if not count]:
            cause = " that are neither silent nor NaN" if is_whole else f". {ENDED_EARLY}"
            raise InputError(f"class {missing[0]!r} has no clips{cause}")
        if not is_whole and self.trainer.is_global_zero:
            log.warning(f"The statistics are of {self.clips_seen:,} of {self.data.clips:,} clips. {ENDED_EARLY}")
        self.model.classifier.solve(self.moments[""])
        statistics = {
            prefix + name: tensor for prefix, part in self.moments.items() for name, tensor in vars(part.cpu()).items()
        }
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
            figures |= {"error": chosen["error"], "loss": chosen["loss"], "paper_error": paper["error"]}
        return figures
