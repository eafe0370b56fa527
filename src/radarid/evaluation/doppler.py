"""Testing a Doppler model."""

from collections.abc import Sequence

from radarid.decision.calibration import UNMEASURED
from radarid.decision.labels import positive_class
from radarid.doppler.model import DopplerModel
from radarid.evaluation.examiner import Examiner
from radarid.evaluation.report.doppler_views import views
from radarid.evaluation.report.page import Report
from radarid.evaluation.report.sections import Section, percent
from radarid.signal.recording import Recording
from radarid.sources.examples import simulated_recordings


class DopplerExaminer(Examiner[DopplerModel, Recording]):
    tracks_name = "recordings"

    def _positive(self) -> str:
        return positive_class(self.model.classes, self.config.data.positive or self.model.positive)

    def _views(self, shown: Sequence[Recording]) -> list[Section]:
        return views(self.model, shown)

    def _report_on_simulation(self) -> Report | None:
        if self.data.request.source is not None:
            return None
        return self.report(simulated_recordings("test"), "simulated test recordings")

    def _fit_without(self, kept: list[Recording], held: list[Recording]) -> tuple[DopplerModel, list[Recording]]:
        return self.data.search(self.config.model).fit_on_sample(kept), held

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
        report.notes.append(f"Class to detect: {self.model.positive}. Recipe: {self.model.recipe.describe()}.")
        if self.data.earlier:
            if self.data.earlier.threshold is not None and self.model.threshold is None:
                report.warnings.append(f"The threshold was dropped, since {UNMEASURED}.")
            return
        chosen, paper = record.summary["chosen"], record.summary["paper"]
        flattered = "" if record.summary["by_recording"] else " Stretches of time were held out, which flatters both."
        report.notes += [
            f"Cross-validated error in training: {percent(chosen['error'])}; "
            f"with the paper's recipe: {percent(paper['error'])}.{flattered}",
        ]
