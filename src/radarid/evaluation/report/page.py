"""One run's findings: a verdict, figures, and a page that needs nothing but itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from radarid.constants import UNKNOWN
from radarid.evaluation.metrics import metrics
from radarid.evaluation.outcome import Outcome
from radarid.evaluation.report.sections import Picture, Section, Table, percent, plain_log_ticks, short
from radarid.training.error_rates import detection_curve

MOST_CLASSES_SHOWN = 40
MOST_CURVES = 10  # as many as there are colours


@dataclass(repr=False)
class Report:
    """What a test found. It prints as its verdict, and shows itself whole in a notebook."""

    verdict: str
    metrics: dict[str, Any]  # the contents of metrics.json
    headline: list[Table] = field(default_factory=list)  # shown in the terminal too
    details: list[Section] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def untested(cls, verdict: str) -> Self:
        return cls(verdict, {"accuracy": None, "tested_on": None})

    def html(self, whole_page: bool = True) -> str:
        """The contents of report.html, or only the part that goes inside another page."""
        import jinja2

        template = jinja2.Template(Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True)
        return template.render(report=self, sections=self.headline + self.details, whole_page=whole_page)

    def _repr_html_(self) -> str:
        return self.html(whole_page=False)

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.warnings, *self.notes])


def results_table(outcome: Outcome, figures: dict[str, Any]) -> Table:
    names = {
        "accuracy": f"Right label, per {outcome.segment_name}",
        "eer": "Equal error rate",
        "far_at_frr1": f"False alarms when 1% of {outcome.positive} is missed",
        "unknown_rate": "Labelled unknown",
        "recording_accuracy": "Right verdict, per recording",
    }
    spans = {key: " to ".join(map(percent, ends)) for key, ends in figures["intervals"].items()}
    rows = [[name, percent(figures[key]), spans.get(key, "")] for key, name in names.items() if key in figures]
    note = "Unknown counts as wrong. " + (
        "Intervals come from resampling whole recordings; the verdicts' is binomial."
        if spans
        else "Intervals need two recordings of a class."
    )
    return Table("Results", ["", "Measured", "95% interval"], rows, note)


def _confusion(outcome: Outcome) -> Table:
    counts = outcome.confusion()
    names = [*outcome.classes, UNKNOWN]
    if len(outcome.classes) <= MOST_CLASSES_SHOWN:
        rows = [[name, *map(str, row)] for name, row in zip(outcome.classes, counts, strict=True)]
        return Table("Confusion matrix", ["Truth \\ label", *names], rows)
    np.fill_diagonal(counts, 0)
    pairs = zip(*np.unravel_index(np.argsort(-counts, None)[:MOST_CLASSES_SHOWN], counts.shape), strict=True)
    rows = [[names[truth], names[label], str(counts[truth, label])] for truth, label in pairs if counts[truth, label]]
    return Table("Commonest confusions", ["Truth", "Label", "Count"], rows)


def _curves_to_show(outcome: Outcome) -> list[int]:
    """The class to detect and, if there are more than two, those that get the wrong label most often."""
    if len(outcome.classes) == 2:
        return [outcome.positive_label]
    right = outcome.class_accuracy()
    ranked = sorted(right, key=lambda label: (label != outcome.positive_label, right[label]))
    return sorted(ranked[:MOST_CURVES])


def _detection(outcome: Outcome) -> Picture:
    note = "Each point is one threshold. The dotted line marks equal errors, and a rate of zero lies along the axis."
    shown = _curves_to_show(outcome)
    if len(np.unique(outcome.truth)) > MOST_CURVES:
        note += f" Only {MOST_CURVES} classes are shown: the one to detect, and those with the most mistakes."
    picture = Picture("Detection curve", note)
    floor = 50 / len(outcome.truth)  # half a mistake, in per cent, stands for none on the log scale
    with picture.drawing(height=3.8) as [axes]:
        for label in shown:
            curve = detection_curve(outcome.lead(label), outcome.truth == label)
            misses, alarms = (np.maximum(100 * rates, floor) for rates in curve)
            axes.loglog(alarms, misses)
        names = [short(outcome.classes[label]) for label in shown]
        axes.legend(axes.lines, names, loc="upper left", bbox_to_anchor=(1, 1))
        axes.plot([floor, 100], [floor, 100], ":", color="grey")
        axes.set(xlabel="False alarms (%)", ylabel="Misses (%)", xlim=(floor * 0.9, 100), ylim=(floor * 0.9, 100))
        plain_log_ticks(axes.xaxis, axes.yaxis)
    return picture


def _mistakes(outcome: Outcome, place_of: Callable[[int], str]) -> Table:
    rows = []
    for row in outcome.worst(10):
        truth, label = outcome.truth[row], outcome.labels[row]
        where = place_of(outcome.places[row])
        gap = outcome.scores[row, label] - outcome.scores[row, truth]
        name = outcome.tracks[outcome.owners[row]].source
        rows.append([name, where, outcome.classes[truth], outcome.classes[label], f"{gap:.2f}"])
    note = "The most confident one of each recording." if rows else "There were none."
    return Table("Worst mistakes", ["File", "Where", "Truth", "Label", "Lead in score"], rows, note)


def _verdict(outcome: Outcome, figures: dict[str, Any]) -> str:
    verdict = f"{percent(figures['accuracy'])} of {len(outcome.labels):,} {outcome.segment_name}s got the right label"
    verdict += f", in {len(outcome.tracks):,} {figures['tested_on']}"
    if "eer" in figures:
        verdict += f"; the equal error rate in detecting {outcome.positive} is {percent(figures['eer'])}"
    return verdict + "."


def report_on(outcome: Outcome, tested_on: str, place_of: Callable[[int], str]) -> Report:
    """What both recognisers report.

    `tested_on` describes the tracks, as in "held-out recordings". `place_of` is the model's own.
    """
    figures = metrics(outcome) | {"tested_on": tested_on}
    report = Report(_verdict(outcome, figures), figures, [results_table(outcome, figures)])
    if outcome.blank:
        report.warnings.append(f"{outcome.blank:,} silent or NaN {outcome.segment_name}s are left out of the figures.")
    if outcome.duplicates:
        report.warnings.append(
            f"{len(outcome.duplicates)} test file(s) duplicate training files, which flatters these figures."
        )
        rows = [list(pair) for pair in outcome.duplicates.items()]
        report.details.append(Table("Test files that duplicate training files", ["Test file", "Training file"], rows))
    report.details.append(_confusion(outcome))
    if len(np.unique(outcome.truth)) > 1:
        report.details.append(_detection(outcome))
    report.details.append(_mistakes(outcome, place_of))
    return report
