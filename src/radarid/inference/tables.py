"""The tables that `predict` gives: their columns, and their rows for each decision."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, ClassVar, Generic, cast

import numpy as np

from radarid.constants import UNKNOWN
from radarid.decision.events import Event, ended
from radarid.decision.evidence import MeanEvidence, Verdict
from radarid.decision.labels import Decided
from radarid.decision.options import DecisionOptions
from radarid.doppler.decisions import Decisions
from radarid.doppler.event_rates import RateMeter
from radarid.doppler.model import DopplerModel
from radarid.doppler.watch import EventRule, Watch
from radarid.hrrp.geometry import frame_aspects
from radarid.hrrp.matches import NO_SIGNAL, NOT_COVERED, UNLIKE, Matches
from radarid.hrrp.model import ProfileModel
from radarid.inference.batches import Cut, Run, classify
from radarid.inference.drift import DRIFT
from radarid.inference.models import ModelT
from radarid.inference.watching import watch_over
from radarid.io.tables import Columns
from radarid.signal.recording import Recording
from radarid.signal.timeline import Timeline
from radarid.signal.tracks import Track

# How a CSV file writes each kind of column.
TEXT, COUNT, SECONDS, SCORE, SHARE, RATE, RANGE = "%s", "%d", "%.10g", "%.7g", "%.4f", "%.5g", "%.3f"
REASONS = {
    NO_SIGNAL: "no signal",
    NOT_COVERED: "the library does not cover this aspect",
    UNLIKE: "unlike every target in the library",
}
HELD_TRACKS = 256  # whose events wait to have their rates measured together
MOST_NAMED = 10  # of the targets that a frame could not be compared with
Rows = tuple[str, Columns]  # a table's name, and some of its rows


class Tables(ABC, Generic[ModelT]):
    """Turns the decisions on one track after another into rows."""

    main: ClassVar[str]  # the table with a row for each segment
    formats: dict[str, dict[str, str]]  # for each table, its columns in order

    def __init__(self, model: ModelT, options: DecisionOptions, has_ranges: bool = False) -> None:
        self.model = model
        self.has_ranges = has_ranges
        self.names = np.array([*model.classes, UNKNOWN], object)
        self.score_formats = {f"score_{name}": SCORE for name in model.classes}

    def _rows(self, table: str, file: str, *columns: Iterable) -> Rows:
        """Rows of `table` for one `file`, from the other `columns` in order."""
        vectors = [np.asarray(column) for column in columns]
        return table, dict(zip(self.formats[table], [np.full(len(vectors[0]), file, object), *vectors], strict=True))

    def _verdict_row(self, file: str, length: float, verdict: Verdict, *more: Iterable) -> Rows:
        return self._rows("recordings", file, [length], self.names[[verdict.label]], [verdict.agreement], *more)

    @abstractmethod
    def rows(
        self, tracks: Iterable[Any], name_of: Callable[[Track], str], batch_size: int | None, cut: Cut[Any]
    ) -> Iterator[tuple[Track, Rows]]:
        """The rows of every table, for each of `tracks` in turn. Those of the main table come as they are decided."""


class ClipTables(Tables[DopplerModel]):
    """Rows for clips, recordings and events. With ranges, each row also says which track it is about, and where."""

    main = "clips"

    def __init__(self, model: DopplerModel, options: DecisionOptions, has_ranges: bool = False) -> None:
        super().__init__(model, options, has_ranges)
        self.rule = EventRule.of(model, options.event_s)
        stretch = {"file": TEXT, "start_s": SECONDS, "end_s": SECONDS, "label": TEXT}
        formats = {
            "clips": stretch | self.score_formats | {f"p_{name}": SHARE for name in model.classes} | {"reason": TEXT},
            "recordings": {"file": TEXT, "seconds": SECONDS, "label": TEXT, "agreement": SHARE, "reason": TEXT},
            "events": stretch | {"confidence": SHARE, "rate_hz": RATE},
        }
        place = {"track": COUNT, "range_m": RANGE, "range_cell": RANGE} if has_ranges else {}
        self.formats = {table: columns | place for table, columns in formats.items()}

    def _place(self, timeline: Timeline, starts: np.ndarray, stops: np.ndarray) -> list[np.ndarray]:
        """The columns for the track and the range of spans of clips, if the tables have them."""
        if not self.has_ranges:
            return []
        number = timeline.course.number if timeline.course else 0
        return [np.full(len(starts), number or np.nan), *timeline.ranges(starts, stops)]

    def clip_rows(self, file: str, timeline: Timeline, first: int, decisions: Decisions, reason: str = "") -> Rows:
        """The rows of some consecutive clips, from clip `first` on. A `reason` takes the place of their own."""
        scores, probabilities, labels = (part.numpy(force=True) for part in decisions)
        starts = np.arange(first, first + len(labels))
        leading = *timeline.times_s(starts, starts + 1), self.names[labels]
        reasons = np.full(len(labels), reason, object) if reason else decisions.reasons
        place = self._place(timeline, starts, starts + 1)
        return self._rows("clips", file, *leading, *scores.T, *probabilities.T, reasons, *place)

    def event_rows(self, file: str, timeline: Timeline, events: Sequence[Event]) -> Rows:
        """A row for each of `events`. One that is not over has no end."""
        values = [(*event, event.is_over, event.confidence, event.rate_hz) for event in events]
        labels, starts, stops, is_over, *rest = np.array(values, float).reshape(-1, 6).T
        starts_s, ends_s = timeline.times_s(starts, stops)
        leading = starts_s, np.where(is_over, ends_s, np.nan), self.names[labels.astype(int)]
        return self._rows("events", file, *leading, *rest, *self._place(timeline, starts, stops))

    def _recording_row(self, file: str, timeline: Timeline, watch: Watch, reason: str) -> Rows:
        span = np.array([0]), np.array([watch.settled])
        [start_s], [end_s] = timeline.times_s(*span)
        reasons = [reason or watch.reason()]
        return self._verdict_row(file, end_s - start_s, watch.verdict(), reasons, *self._place(timeline, *span))

    def rows(
        self, tracks: Iterable[Any], name_of: Callable[[Track], str], batch_size: int | None, cut: Cut[Any]
    ) -> Iterator[tuple[Track, Rows]]:
        meter, held = RateMeter(self.model.form), list[tuple[Track, Timeline, list[Event]]]()

        def held_events() -> Iterator[tuple[Track, Rows]]:
            meter.flush()
            for track, timeline, events in held:
                yield track, self.event_rows(name_of(track), timeline, events)
            held.clear()

        for track, watch, settled in watch_over(self.model, tracks, self.rule, meter, batch_size, cut):
            file, events = name_of(track), list[Event]()
            timeline = Timeline(self.model.form.clipper(track), track.course, track.first)
            reason = _why_blank(track, timeline)
            for decisions in settled:
                events += ended(decisions.events)
                yield track, self.clip_rows(file, timeline, watch.settled - len(decisions.labels), decisions, reason)
            yield track, self._recording_row(file, timeline, watch, reason)
            yield track, (DRIFT, {"counts": np.array(watch.familiarity())})
            held.append((track, timeline, sorted(events, key=attrgetter("start"))))
            if len(held) >= HELD_TRACKS:
                yield from held_events()
        yield from held_events()


def _why_blank(track: Recording, timeline: Timeline) -> str:
    """Why a recording from pulses has nothing to classify, or an empty string."""
    if track.course and not track.course.number:
        return "no target detected"
    return "" if timeline.clipper.count(track.samples) else "shorter than a clip"


class FrameTables(Tables[ProfileModel]):
    """Rows for frames, and for whole trajectories."""

    main = "frames"

    def __init__(self, model: ProfileModel, options: DecisionOptions, has_ranges: bool = False) -> None:
        super().__init__(model, options, has_ranges)
        leading = {"file": TEXT, "frame": COUNT, "azimuth_deg": SCORE, "label": TEXT, "margin": SCORE}
        shares = {f"p_{name}": SHARE for name in model.classes}
        why = dict.fromkeys(("matched_azimuth_deg", "elevation_error_deg", "shift_bins"), SCORE)
        self.formats = {
            "frames": leading | self.score_formats | {"track_label": TEXT, "reason": TEXT} | shares | why,
            "recordings": {"file": TEXT, "frames": COUNT, "label": TEXT, "agreement": SCORE},
        }

    def _reason(self, code: int, costs: np.ndarray) -> str:
        """Why a frame is unknown or, if it isn't, which targets it could not be compared with."""
        absent = self.names[:-1][np.isinf(costs)]
        more = f" and {len(absent) - MOST_NAMED} more" if len(absent) > MOST_NAMED else ""
        listed = " / ".join(absent[:MOST_NAMED]) + more
        return REASONS.get(code, f"not compared at this aspect: {listed}" if listed else "")

    def rows(
        self, tracks: Iterable[Any], name_of: Callable[[Track], str], batch_size: int | None, cut: Cut[Any]
    ) -> Iterator[tuple[Track, Rows]]:
        for track, runs in classify(self.model, tracks, batch_size, cut):
            yield from ((track, rows) for rows in self._track_rows(name_of(track), runs))

    def _track_rows(self, file: str, runs: Iterable[tuple[Run, Decided]]) -> Iterator[Rows]:
        evidence = MeanEvidence(self.model.verdict_bias)
        for run, decided in runs:
            matches = cast(Matches, decided)
            costs, margins, labels, codes = (part.numpy() for part in matches)
            one_by_one = zip(matches.likelihoods.numpy()[:, None], labels[:, None], strict=True)
            so_far = [evidence.add(*frame).verdict().label for frame in one_by_one]
            reasons = np.array(list(map(self._reason, codes.tolist(), costs)), object)
            azimuth_deg, elevation_deg = frame_aspects(*run.segments[:3]).numpy().T
            matched_deg = matches.aspects.numpy().T
            why = matched_deg[0], elevation_deg - matched_deg[1], matches.shifts.numpy()
            later = self.names[so_far], reasons, *matches.probabilities.numpy().T, *why
            leading = np.arange(run.size) + run.first, azimuth_deg, self.names[labels], margins
            yield self._rows("frames", file, *leading, *matches.scores.numpy().T, *later)
        yield self._verdict_row(file, evidence.segments, evidence.verdict())


TABLES: dict[str, type[Tables]] = {"doppler": ClipTables, "hrrp": FrameTables}
