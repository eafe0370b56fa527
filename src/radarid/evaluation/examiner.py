"""Test a model and report on it. What differs between the recognisers is left to a subclass for each."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, cast

from radarid.config.schema import Config
from radarid.errors import InputError
from radarid.evaluation.outcome import Outcome, Result, outcome_of, results_of
from radarid.evaluation.report.page import Report, report_on
from radarid.evaluation.report.sections import Section
from radarid.evaluation.unfamiliar import add_unfamiliar
from radarid.inference.models import ModelT, for_run, on_device
from radarid.progress import heading, with_progress
from radarid.signal.tracks import TrackT
from radarid.training.splits import hold_out

TRACKS_PER_STEP = 64  # of the progress bar


class Examiner(ABC, Generic[ModelT, TrackT]):
    """Reports on `model`, with the config's thresholds. Those that are fitted give it their `data` module too."""

    tracks_name: ClassVar[str]  # what a report calls them

    def __init__(self, model: ModelT, config: Config, data: Any = None) -> None:
        self._running = for_run(model, config)
        self.model = on_device(self._running, "cpu")  # for pictures
        self.config = config
        self.data = data

    @abstractmethod
    def _positive(self) -> str | None:
        """The class to detect, if there is one."""

    @abstractmethod
    def _views(self, shown: Sequence[TrackT]) -> list[Section]:
        """What was chosen for the model, and what it sees in the tracks that are `shown`."""

    @abstractmethod
    def _report_on_simulation(self) -> Report | None:
        """A test on more simulated data, if that is what the model was fitted on."""

    @abstractmethod
    def _fit_without(self, kept: list[TrackT], held: list[TrackT]) -> tuple[ModelT, list[TrackT]]:
        """A second model that is fitted on `kept` alone, and what of `held` it can be tested on."""

    def _add_test_results(self, report: Report, tested: ModelT, tracks: Sequence[TrackT], outcome: Outcome) -> None:
        """Add whatever else this recogniser shows of a test."""

    def _add_alarms(self, report: Report, tested: ModelT, results: Sequence[Result]) -> None:
        """Add what this recogniser shows of events."""

    def _add_fit_results(self, report: Report) -> None:
        """Add whatever else this recogniser shows of a fit."""

    def report(self, tracks: Sequence[TrackT], tested_on: str = "", stand_in: ModelT | None = None) -> Report:
        """The report on labelled `tracks`, which `tested_on` describes. A `stand_in` gives the figures, if set."""
        tested = self._running if stand_in is None else for_run(stand_in, self.config)
        parts = [tracks[start : start + TRACKS_PER_STEP] for start in range(0, len(tracks), TRACKS_PER_STEP)]
        results = [one for part in with_progress(parts, "Testing") for one in results_of(tested, part, self.config)]
        if known := [result for result in results if result.track.label in tested.classes]:
            outcome = outcome_of(tested, known, self._positive())
            report = report_on(outcome, tested_on or f"test {self.tracks_name}", tested.place_of)
            self._add_test_results(
                report, on_device(tested, "cpu"), [cast(TrackT, one.track) for one in known], outcome
            )
        else:
            report = Report.untested(f"None of the {self.tracks_name} is of the model's own classes.")
        self._add_alarms(report, tested, results)
        add_unfamiliar(report, tested, results)
        return self._described(report, tracks)

    def _described(self, report: Report, shown: Sequence[TrackT]) -> Report:
        report.details += self._views(shown)
        report.metrics["selection"] = self.model.record.summary
        return report

    def _untested(self, verdict: str) -> Report:
        return self._described(Report.untested(verdict), self.data.tracks or self.data.background)

    def _report_on_held_out(self) -> Report:
        if self.data.earlier:
            return self._untested("The model is added to, with its settings kept. Give data.test_path to test it.")
        if (split := hold_out(self.data.tracks)) is None:
            return self._untested(
                f"The model is fitted but untested: a class has too few {self.tracks_name} for any to be held out."
            )
        try:
            with heading("Held-out fit"):
                stand_in, held = self._fit_without(*split)
            return self.report(held, f"held-out {self.tracks_name}", stand_in)
        except InputError as error:  # too little is left on one side, which is no reason to lose the model
            return self._untested(f"The model is fitted but untested, since with {self.tracks_name} held out: {error}")

    def report_on_fit(self, test: Sequence[TrackT]) -> Report:
        """The report on a model that was just fitted: from `test`, or else a simulation, or else held-out tracks."""
        report = self.report(test) if test else self._report_on_simulation() or self._report_on_held_out()
        if shared := {track.group for track in self.data.tracks} & {track.group for track in test}:
            report.warnings.append(
                f"{len(shared)} recording(s) or group(s) are in training and test data, which flatters the figures."
            )
        self._add_fit_results(report)
        return report
