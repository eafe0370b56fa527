"""The tables that `predict` gives: their columns, and their rows for each decision."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np

from radarid.constants import UNKNOWN
from radarid.decision.evidence import Evidence, MeanEvidence
from radarid.decision.labels import Decided
from radarid.decision.options import DecisionOptions
from radarid.decision.recogniser import Recogniser
from radarid.doppler.model import Decisions, DopplerModel
from radarid.hrrp.geometry import frame_aspects
from radarid.hrrp.model import NO_SIGNAL, NOT_COVERED, UNLIKE, Matches, ProfileModel
from radarid.inference.batches import Run
from radarid.io.tables import Columns

TEXT, COUNT, SECONDS, SCORE, SHARE = "%s", "%d", "%.10g", "%.7g", "%.4f"  # how a CSV file writes each kind of column
REASONS = {
    NO_SIGNAL: "no signal",
    NOT_COVERED: "the library does not cover this aspect",
    UNLIKE: "unlike every target in the library",
}
MOST_NAMED = 10  # of the targets that a frame could not be compared with
Rows = tuple[str, Columns]  # a table's name, and some of its rows


class Tables(ABC):
    """Turns the decisions on one track after another into rows."""

    main: ClassVar[str]  # the table with a row for each segment
    formats: dict[str, dict[str, str]]  # for each table, its columns in order

    def __init__(self, model: Recogniser, options: DecisionOptions) -> None:
        self.classes = model.classes
        self.names = np.array([*model.classes, UNKNOWN], object)
        self.bias = model.verdict_bias.numpy(force=True)
        self.score_formats = {f"score_{name}": SCORE for name in model.classes}

    def _rows(self, table: str, file: str, *columns: Iterable) -> Rows:
        """Rows of `table` for one `file`, from the other `columns` in order."""
        vectors = [np.asarray(column) for column in columns]
        return table, dict(zip(self.formats[table], [np.full(len(vectors[0]), file, object), *vectors], strict=True))

    def _verdict_row(self, file: str, length: float, evidence: MeanEvidence) -> Rows:
        label, agreement = evidence.verdict()
        return self._rows("recordings", file, [length], self.names[[label]], [agreement])

    @abstractmethod
    def rows(self, file: str, runs: Iterable[tuple[Run, Decided]]) -> Iterator[Rows]:
        """The rows of every table for one track. Those of the main table come as each of its `runs` does."""


class ClipTables(Tables):
    """Rows for clips, recordings and events."""

    main = "clips"

    def __init__(self, model: DopplerModel, options: DecisionOptions) -> None:
        super().__init__(model, options)
        self.form = model.form
        self.span = max(1, round(options.event_s / model.form.seconds))
        stretch = {"file": TEXT, "start_s": SECONDS, "end_s": SECONDS, "label": TEXT}
        self.formats = {
            "clips": stretch | self.score_formats | {f"p_{name}": SHARE for name in model.classes},
            "recordings": {"file": TEXT, "seconds": SECONDS, "label": TEXT, "agreement": SHARE},
            "events": stretch,
        }

    def _seconds(self, clips: np.ndarray) -> np.ndarray:
        return clips * self.form.clip_samples / self.form.sample_rate

    def clip_rows(self, file: str, first: int, decisions: Decisions) -> Rows:
        """The rows of some consecutive clips, from clip `first` on."""
        scores, probabilities, labels = (part.numpy(force=True) for part in decisions)
        edges = self._seconds(np.arange(first, first + len(labels) + 1))
        return self._rows("clips", file, edges[:-1], edges[1:], self.names[labels], *scores.T, *probabilities.T)

    def rows(self, file: str, runs: Iterable[tuple[Run, Decisions]]) -> Iterator[Rows]:  # type: ignore[override]
        evidence = Evidence(self.span, self.bias)
        for run, decisions in runs:
            evidence.add(decisions.likelihoods, decisions.labels)
            yield self.clip_rows(file, run.first, decisions)
        yield self._verdict_row(file, float(self._seconds(np.array(evidence.segments))), evidence)
        labels, starts, stops = np.array(evidence.events(), int).reshape(-1, 3).T
        yield self._rows("events", file, self._seconds(starts), self._seconds(stops), self.names[labels])


class FrameTables(Tables):
    """Rows for frames, and for whole trajectories."""

    main = "frames"

    def __init__(self, model: ProfileModel, options: DecisionOptions) -> None:
        super().__init__(model, options)
        leading = {"file": TEXT, "frame": COUNT, "azimuth_deg": SCORE, "label": TEXT, "margin": SCORE}
        self.formats = {
            "frames": leading | self.score_formats | {"track_label": TEXT, "reason": TEXT},
            "recordings": {"file": TEXT, "frames": COUNT, "label": TEXT, "agreement": SCORE},
        }

    def _reason(self, code: int, costs: np.ndarray) -> str:
        """Why a frame is unknown or, if it isn't, which targets it could not be compared with."""
        absent = self.names[:-1][np.isinf(costs)]
        more = f" and {len(absent) - MOST_NAMED} more" if len(absent) > MOST_NAMED else ""
        listed = " / ".join(absent[:MOST_NAMED]) + more
        return REASONS.get(code, f"not compared at this aspect: {listed}" if listed else "")

    def rows(self, file: str, runs: Iterable[tuple[Run, Matches]]) -> Iterator[Rows]:  # type: ignore[override]
        evidence = MeanEvidence(self.bias)
        for run, matches in runs:
            costs, margins, labels, codes = (part.numpy() for part in matches)
            one_by_one = zip(matches.likelihoods.numpy()[:, None], labels[:, None], strict=True)
            so_far = [evidence.add(*frame).verdict().label for frame in one_by_one]
            reasons = np.array(list(map(self._reason, codes.tolist(), costs)), object)
            azimuth_deg = frame_aspects(*run.segments)[:, 0].numpy()
            leading = np.arange(run.size) + run.first, azimuth_deg, self.names[labels], margins
            yield self._rows("frames", file, *leading, *matches.scores.numpy().T, self.names[so_far], reasons)
        yield self._verdict_row(file, evidence.segments, evidence)


TABLES: dict[str, type[Tables]] = {"doppler": ClipTables, "hrrp": FrameTables}
