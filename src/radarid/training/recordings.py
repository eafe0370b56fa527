"""The data module of a Doppler fit: labelled recordings, in batches of clips and dwells."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from radarid.config.schema import ModelOptions
from radarid.decision.labels import check_classes, positive_class
from radarid.decision.recogniser import Segments
from radarid.doppler.dwell import DwellCutter
from radarid.doppler.model import DopplerModel, scored_classes
from radarid.errors import InputError
from radarid.inference.batches import batches_of, joined_runs
from radarid.signal.recording import Recording
from radarid.sources.copies import without_copies
from radarid.sources.examples import simulated_background, simulated_recordings
from radarid.training.data import Batches, TrackData
from radarid.training.front_end import clip_format
from radarid.training.rivals import whole_dwells
from radarid.training.sample import BATCH_NUMBERS, training_clips
from radarid.training.search import Search

MAX_CLASSES = 1000


class ClipBatch(NamedTuple):
    clips: Tensor  # (count, clip_samples)
    powers: Tensor  # (count,)
    labels: Tensor  # (count,), with −1 for a clip that is not fit to learn from
    dwells: list[tuple[Tensor, int]]  # blocks (count, samples) of dwells, with their label
    fingerprints: dict[str, str]  # of the recordings that start in this batch, to their sources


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
        known = self.earlier.classes if self.earlier else []
        if source is not None:
            tracks = self.request.reader.labelled(source, known)
            if (count := len({*known, *(track.label for track in tracks)})) > MAX_CLASSES:
                raise InputError(
                    f"{self.config.data.path or 'labels'}: the model would have {count:,} classes, and the limit is "
                    f"{MAX_CLASSES:,}. Check that each label names a class, and not a recording"
                )
            self._tracks = without_copies(tracks)
        elif self.earlier:
            self._tracks = []
        else:
            self._tracks = simulated_recordings("train")
            if not self.background and self.config.model.method == "search":
                self.background = simulated_background()
        self.dwell_clips = 0  # the fit says how long its dwells are, if it wants any
        self.new_classes = sorted({track.label for track in self.tracks}.difference(known))
        self._classes = [*known, *self.new_classes]
        check_classes(self.classes, self.config.data.path or "labels", bool(self.background or self.earlier))
        kept_positive = self.earlier.positive if self.earlier else None
        self.positive = positive_class(self.classes, self.config.data.positive or kept_positive)
        # The fit of a new model may narrow this.
        self.form = self.earlier.form if self.earlier else clip_format(self.tracks, self.config.data)
        self.check_readable(self.background)
        # A lone class's clips are told from those of the background.
        self.scored = self.tracks + (self.background if len(self.classes) == 1 else [])
        self.check_readable(self.scored)

    @property
    def clips(self) -> int:
        """How many clips a whole pass gives."""
        return sum(map(self.form.count, self.scored))

    @property
    def classes(self) -> list[str]:
        return self._classes

    @property
    def tracks(self) -> list[Recording]:
        return self._tracks

    def check_readable(self, test: Sequence[Recording]) -> None:
        for track in test:
            self.form.count(track)

    def search(self, options: ModelOptions, recordings: Sequence[Recording]) -> Search:
        """The search for a new model of `recordings`, which are these or some of them."""
        return Search(self.classes, self.positive, recordings, self.background, self.config.data, options)

    def _batches(self, recordings: Sequence[Recording], size: int) -> Iterator[ClipBatch]:
        fingerprints: dict[str, str] = {}
        dwells: list[tuple[Tensor, int]] = []

        def cut(recording: Recording) -> Iterator[Segments]:
            label = scored_classes(self.classes).index(recording.label)
            cutter = DwellCutter(self.dwell_clips)
            for clips, powers, good in training_clips(recording, self.form, fingerprints):
                if self.dwell_clips and not recording.burst and label < len(self.classes):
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
