"""How a Doppler model does as an alarm: passes found, and false alarms."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from radarid.decision.events import Event
from radarid.doppler.model import DopplerModel
from radarid.doppler.simulation.site import Pass
from radarid.doppler.watch import EventRule
from radarid.evaluation.outcome import Result
from radarid.evaluation.report.page import Report
from radarid.evaluation.report.sections import Table, percent
from radarid.evaluation.unfamiliar import BACKGROUND_NAMES


def _alarms(model: DopplerModel, events: Sequence[Event], name: str) -> list[Event]:
    return [event for event in events if model.classes[event.label] == name]


def _detection(delays_s: Sequence[float], passes: int) -> dict[str, Any]:
    """The figures for that many `passes`, of which those that were found took `delays_s`."""
    return {
        "passes": passes,
        "passes_found": len(delays_s) / passes,
        "time_to_detect_s": median(delays_s) if delays_s else None,
    }


def _false_alarms(count: int, hours: float, counted_on: str) -> dict[str, Any]:
    return {
        "false_alarms": count,
        "false_alarms_per_hour": count / hours,
        "background_hours": hours,
        "false_alarms_counted_on": counted_on,
    }


def recording_figures(model: DopplerModel, results: Sequence[Result], positive: str, event_s: float) -> dict[str, Any]:
    """Each recording of the `positive` class is one pass, which starts with it."""
    figures: dict[str, Any] = {}
    if passes := [result for result in results if result.track.label == positive]:
        found = [(_alarms(model, one.events, positive), len(one.labels)) for one in passes]
        delays_s = [min(events[0].raised, clips) * model.form.seconds for events, clips in found if events]
        figures |= _detection(delays_s, len(passes))
    foreign = [result for result in results if result.track.label not in model.classes]
    if empty := [result for result in foreign if result.track.label.casefold() in BACKGROUND_NAMES]:
        count = sum(len(_alarms(model, result.events, positive)) for result in empty)
        hours = sum(len(result.labels) for result in empty) * model.form.seconds / 3600
        figures |= _false_alarms(count, hours, "test background")
    elif model.alarms_per_hour and positive == model.positive:
        count = EventRule.of(model, event_s).held_out_alarms
        figures |= _false_alarms(count, model.background_hours, "the background that set the threshold")
    return figures


def site_figures(model: DopplerModel, result: Result, passes: Sequence[Pass], positive: str) -> dict[str, Any]:
    """The same for one long recording, with known `passes`. An alarm that overlaps none of its class is false."""
    seconds, alarms = model.form.seconds, _alarms(model, result.events, positive)
    own = [one for one in passes if one.kind == positive]
    during = [[event for event in alarms if one.overlaps(event, seconds)] for one in own]
    delays_s = [events[0].raised * seconds - one.start_s for one, events in zip(own, during, strict=True) if events]
    false_alarms = set(alarms).difference(*during)
    hours = (len(result.labels) * seconds - sum(one.end_s - one.start_s for one in own)) / 3600
    return _detection(delays_s, len(own)) | _false_alarms(len(false_alarms), hours, "the simulated site")


def alarm_table(title: str, figures: dict[str, Any], note: str) -> Table:
    """What `recording_figures` or `site_figures` found."""
    rows = []
    if "passes" in figures:
        rows.append(["Passes found", f"{percent(figures['passes_found'])} of {figures['passes']:,}"])
    if figures.get("time_to_detect_s") is not None:
        rows.append(["Median time to detect", f"{figures['time_to_detect_s']:.2f} s"])
    if "false_alarms" in figures:
        counted = f"{figures['false_alarms']:,} in {60 * figures['background_hours']:.3g} minutes"
        rate = f"{figures['false_alarms_per_hour']:.3g}: {counted} of {figures['false_alarms_counted_on']}"
        rows.append(["False alarms an hour", rate])
    return Table(title, ["", "Measured"], rows, note)


def add_alarms(report: Report, model: DopplerModel, results: Sequence[Result], positive: str, event_s: float) -> None:
    """Add the figures and tables for the `results` of test recordings."""
    if figures := recording_figures(model, results, positive, event_s):
        report.metrics |= figures
        note = f"Each recording of {positive} counts as one pass, which starts with it."
        report.headline.append(alarm_table(f"Alarms for {positive}", figures, note))
