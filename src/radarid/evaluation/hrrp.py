"""Testing a range-profile model."""

from collections.abc import Sequence

from radarid.decision.labels import positive_class
from radarid.errors import InputError
from radarid.evaluation.examiner import Examiner
from radarid.evaluation.outcome import Outcome
from radarid.evaluation.papers import lopez2015
from radarid.evaluation.report.hrrp_views import best_matches, choices, cost_curves, shown_frames, signatures
from radarid.evaluation.report.page import Report, results_table
from radarid.evaluation.report.sections import Section
from radarid.hrrp.model import ProfileModel
from radarid.hrrp.trajectory import Profiles, joined
from radarid.inference.batches import classify
from radarid.sources.fleet import Fleet
from radarid.sources.trajectories import ProfileReader
from radarid.training.hrrp import fit_in_this_process


def _where_covered(model: ProfileModel, tracks: Sequence[Profiles]) -> list[Profiles]:
    """`tracks` without their frames at aspects that the library of their own class lacks."""
    covered = []
    for track, (_, runs) in zip(tracks, classify(model, tracks), strict=True):
        label = model.classes.index(track.label)
        is_covered = [keep for _, decided in runs for keep in decided.scores[:, label].isfinite().tolist()]
        if frames := [frame for frame, keep in zip(model.frames(track), is_covered, strict=True) if keep]:
            covered.append(joined(frames))
    return covered


class ProfileExaminer(Examiner[ProfileModel, Profiles]):
    tracks_name = "files"

    def _positive(self) -> str | None:
        classes = self.model.classes
        return positive_class(classes, self.config.data.positive) if len(classes) == 2 else None

    def _views(self, shown: Sequence[Profiles]) -> list[Section]:
        return [signatures(self.model, shown), choices(self.model)]

    def _papers_simulation(self) -> lopez2015.Simulated | None:
        """The paper's own arrangement, which needs its method and a mesh of every target."""
        fleet: Fleet | None = self.data.fleet if self.data else None
        if self.model.searches or fleet is None or fleet.names != self.model.classes:
            return None
        return lopez2015.Simulated(list(fleet.fields.values()), self.config.radar)

    def _report_on_simulation(self) -> Report | None:
        fleet: Fleet | None = self.data.fleet
        if fleet is None:
            return None
        flown = fleet.fly(self.model.frame_deg)
        report = self.report(list(map(ProfileReader(self.config).framed, fleet.measured(flown))), "simulated flights")
        if simulated := self._papers_simulation():
            lopez2015.add_robustness(report, simulated.robustness(flown, self.config.flights))
        report.warnings.append("This is simulated against simulated. It says nothing sure about measured flights.")
        return report

    def _fit_without(self, kept: list[Profiles], held: list[Profiles]) -> tuple[ProfileModel, list[Profiles]]:
        stand_in = fit_in_this_process(kept, self.model.frame_deg, self.model.matching)
        if not (testable := _where_covered(stand_in, held)):
            raise InputError("none is at aspects that the others cover")
        return stand_in, testable

    def _add_test_results(
        self, report: Report, tested: ProfileModel, tracks: Sequence[Profiles], outcome: Outcome
    ) -> None:
        shown = shown_frames(tested, tracks, outcome)
        report.details += [best_matches(tested, [frame for frame, _ in shown]), cost_curves(tested, shown)]
        if tested.takes_rows:  # they are grouped by their true labels, which would flatter a verdict
            for figures in (report.metrics, report.metrics["intervals"]):
                figures.pop("recording_accuracy", None)
            report.headline[0] = results_table(outcome, report.metrics)
        if tested.searches:
            return
        frames = [frame for track in tracks for frame in tested.frames(track)]
        if simulated := self._papers_simulation():
            note = "Each target is simulated at the estimated aspects of each test frame, as in the paper."
            lopez2015.add_tables(report, tested.classes, frames, simulated.labels(frames), note)
        else:
            note = "Against each target's library frame nearest in aspect."
            lopez2015.add_tables(report, tested.classes, frames, lopez2015.labels_from_library(tested, tracks), note)
