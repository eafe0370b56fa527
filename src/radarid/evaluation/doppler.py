"""Testing a Doppler model."""

from collections.abc import Sequence

from radarid.decision.calibration import UNMEASURED
from radarid.decision.false_alarms import support
from radarid.decision.labels import positive_class
from radarid.doppler.model import DopplerModel
from radarid.evaluation.alarms import add_alarms, alarm_table, site_figures
from radarid.evaluation.examiner import Examiner
from radarid.evaluation.outcome import Result, results_of
from radarid.evaluation.report.doppler_views import views
from radarid.evaluation.report.page import Report
from radarid.evaluation.report.sections import Section, percent
from radarid.evaluation.report.timeline import event_table, timeline
from radarid.signal.recording import Recording
from radarid.sources.examples import PASSES, simulated_recordings, simulated_site
from radarid.training.survey import near_chance

NO_DWELLS = "Some class has too little signal for a dwell. So clips alone decide, and empty sky may get a class."


class DopplerExaminer(Examiner[DopplerModel, Recording]):
    tracks_name = "recordings"

    def _positive(self) -> str:
        return positive_class(self.model.classes, self.config.data.positive or self.model.positive)

    def _described(self, report: Report, shown: Sequence[Recording]) -> Report:
        if self.model.alarms_per_hour:
            report.notes.append(support(self.model.background_hours, self.model.alarms_per_hour))
        return super()._described(report, shown)

    def _views(self, shown: Sequence[Recording]) -> list[Section]:
        return views(self.model, shown)

    def _report_on_simulation(self) -> Report | None:
        if self.data.request.source is not None or self.data.earlier:
            return None
        report = self.report(simulated_recordings("test"), "simulated test recordings")
        if self.model.dwell:
            self._add_simulated_site(report)
        return report

    def _add_simulated_site(self, report: Report) -> None:
        site = simulated_site()
        [result] = results_of(self._running, [site], self.config)
        report.metrics["site"] = figures = site_figures(self.model, result, PASSES, self._positive())
        report.headline.append(event_table(self.model, result.events, PASSES))
        report.headline.append(alarm_table(f"Alarms for {self._positive()} at the simulated site", figures, ""))
        report.details.insert(0, timeline(self.model, site, result.events, PASSES))

    def _add_alarms(self, report: Report, tested: DopplerModel, results: Sequence[Result]) -> None:
        add_alarms(report, tested, results, self._positive(), self.config.decision.event_s)
        if again := [result for result in results if result.copy_of and result.track.label not in tested.classes]:
            report.warnings.append(
                f"{len(again)} recording(s) of no class duplicate training files or the training background, "
                "which flatters any count of false alarms."
            )

    def _fit_without(self, kept: list[Recording], held: list[Recording]) -> tuple[DopplerModel, list[Recording]]:
        return self.data.search(self.config.model, kept).fit_on_sample(), held

    def _add_fit_results(self, report: Report) -> None:
        config, record = self.config, self.model.record
        if config.model.method == "paper" and config.fit.paper_splits and not self.data.earlier:
            from radarid.evaluation.papers.ren2017 import add_paper_results

            add_paper_results(report, self.model, self.data.tracks, config.fit.paper_splits, config.model.sample_clips)
        if record.statistics is None:
            size_mb = record.summary["statistics_mb"] + 1
            report.warnings.append(
                f"To add recordings to this model later, fit it with fit.statistics_mb={size_mb:.0f}."
            )
        report.notes.append(f"The model has {self.model.describe_front_end()}.")
        report.notes.append(f"Class to detect: {self.model.positive}. Recipe: {self.model.recipe.describe()}.")
        if not self.model.dwell and not self.data.earlier and config.model.method == "search":
            report.warnings.append(NO_DWELLS)
        if self.data.earlier:
            if self.data.earlier.threshold is not None and self.model.threshold is None:
                report.warnings.append(f"The threshold was dropped, since {UNMEASURED}.")
            return
        if warning := near_chance(record.summary, len(self.model.scored_classes)):
            report.warnings.append(warning)
        chosen, paper = record.summary["chosen"], record.summary["paper"]
        flattered = "" if record.summary["by_recording"] else " Stretches of time were held out, which flatters this."
        beside = f"; with the paper's recipe: {percent(paper['error'])}" if paper else ""
        report.notes.append(f"Cross-validated error in training: {percent(chosen['error'])}{beside}.{flattered}")
