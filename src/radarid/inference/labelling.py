"""Label files or arrays. A bad one is named, and the rest are still labelled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from radarid.decision.recogniser import Recogniser, Segments
from radarid.doppler.model import DopplerModel
from radarid.errors import InputError
from radarid.inference.drift import DRIFT, drift_message
from radarid.inference.models import for_run
from radarid.inference.tables import TABLES, Rows
from radarid.inference.workers import over_files
from radarid.io.tables import Columns
from radarid.signal.tracks import Track
from radarid.sources.request import Request

T = TypeVar("T")
Render = Callable[[str, Columns], T]  # from a table's name and some rows to what is kept of them


class Labelling:
    """One run of `predict`."""

    def __init__(self, model: Recogniser, request: Request) -> None:
        source = request.source
        assert source is not None
        self.model = for_run(model, request.config)
        self.reader = request.reader
        self.batch_size = request.config.batch_size
        self.files: list[Path] = []
        self.arrays: list[Track] = []
        self.names: dict[str, str] = {}  # of the files, in the tables
        if isinstance(source, Path):
            self.files = self.reader.files(source)
            self.names = {str(f): "/".join(f.parts[len(source.parts) :]) or f.as_posix() for f in self.files}
        else:
            self.arrays = self.reader.from_arrays(source)
        self.reader.check_keys_are_used(self.arrays or self._previews())
        self.tables = TABLES[model.kind](self.model, request.config.decision, self.reader.has_ranges(self.files))
        self.inputs = len(self.files) + len({track.source for track in self.arrays})
        self.labelled = 0  # tracks
        self.drift: str | None = None  # a warning, once all results have been given
        self.failures: list[str] = []

    def _previews(self) -> Iterator[Track]:
        for file in self.files:
            with suppress(InputError):  # it is named when it is labelled
                yield from self.reader.preview(file)

    def _opened(self, files: Sequence[Path], errors: list[InputError]) -> Iterator[Track]:
        for file in files:
            try:
                for track in self.reader.open(file):  # an archive's tracks add their own names to the file's
                    if track.has_range and not self.tables.has_ranges:
                        raise InputError(f"{file}: holds pulses, unlike the first file of its kind. Label it apart")
                    self.names[track.source] = self.names[str(file)] + track.source.removeprefix(str(file))
                    yield track
            except InputError as error:
                errors.append(error)

    def _rows(self, tracks: Iterable[Track], errors: list[InputError]) -> Iterator[Rows]:
        """A track that fails part of the way keeps its rows in the main table, and gets no verdict."""
        failed = set[str]()

        def cut(track: Track) -> Iterator[Segments]:
            try:
                yield from self.model.segments(track)
            except InputError as error:
                errors.extend([] if track.source in failed else [error])  # a cube's tracks all fail alike
                failed.add(track.source)

        def name_of(track: Track) -> str:
            return self.names.get(track.source, track.source)

        for track, (table, columns) in self.tables.rows(tracks, name_of, self.batch_size, cut):
            if table == self.tables.main or track.source not in failed:
                yield table, columns

    def results(self, render: Render[T], report: Callable[[str], None]) -> Iterator[tuple[str, T]]:
        """Each table's name with some of its rows, rendered, in the order of the inputs.

        The message of each input that fails goes to `report`. If all do, that is an `InputError`.
        """

        def work(files: Sequence[Path]) -> Iterator[tuple[str, Any] | InputError]:
            errors: list[InputError] = []
            for table, columns in self._rows(self.arrays or self._opened(files, errors), errors):
                while errors:
                    yield errors.pop(0)
                yield table, columns["counts"] if table == DRIFT else render(table, columns)
            yield from errors

        familiarity = np.zeros(2, int)
        for result in over_files(work, self.files, self.model.device.type == "cpu"):
            if isinstance(result, InputError):
                self.failures.append(str(result))
                if self.inputs > 1:
                    report(str(result))
            elif result[0] == DRIFT:
                familiarity += result[1]
            else:
                self.labelled += result[0] == "recordings"
                yield result
        if not self.labelled:
            raise InputError(
                self.failures[0] if self.inputs == 1 else f"none of the {self.inputs} inputs could be labelled"
            )
        for failure in self.failures if self.inputs == 1 else []:
            report(failure)
        if isinstance(self.model, DopplerModel):
            self.drift = drift_message(self.model, *familiarity.tolist())
