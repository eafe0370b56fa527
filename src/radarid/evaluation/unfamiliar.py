"""What a model called test tracks of classes that it lacks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from radarid.constants import UNKNOWN
from radarid.decision.recogniser import Recogniser
from radarid.evaluation.outcome import Result
from radarid.evaluation.report.page import Report
from radarid.evaluation.report.sections import Table

BACKGROUND_NAMES = (UNKNOWN, "background")  # test classes that are taken as the site with no target
MOST_CALLS = 4  # that a table lists for each unfamiliar class


def unfamiliar_figures(model: Recogniser, results: Sequence[Result]) -> dict[str, Any]:
    """For each class that the model lacks: how many of its tracks, segments and any events got each label."""
    names = [*model.classes, UNKNOWN]
    parts = ["verdicts", f"{model.segment_name}s", *["events"] * (model.kind == "doppler")]
    figures: dict[str, Any] = {}
    for track, _, labels, verdict, events, _ in results:
        if track.label not in model.classes:
            name = "background" if track.label == UNKNOWN else track.label
            own = figures.setdefault(name, {part: Counter() for part in parts})
            own["verdicts"][names[verdict]] += 1
            own[parts[1]].update({names[label]: count for label, count in Counter(labels.tolist()).items()})
            for event in events:
                own["events"][names[event.label]] += 1
    return {name: {part: dict(counts.most_common()) for part, counts in own.items()} for name, own in figures.items()}


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in list(counts.items())[:MOST_CALLS]) or "none"


def add_unfamiliar(report: Report, model: Recogniser, results: Sequence[Result]) -> None:
    """Add the figures, a table and a warning for those of `results` whose class `model` lacks."""
    if unfamiliar := unfamiliar_figures(model, results):
        report.metrics["unfamiliar"] = unfamiliar
        rows = [[name, *map(_listed, own.values())] for name, own in unfamiliar.items()]
        note = (
            f"These are in none of the figures for {', '.join(model.classes[:MOST_CALLS])}. Unknown is right for them."
        )
        report.headline.append(
            Table(
                "What other recordings were called",
                ["Truth", *map(str.capitalize, next(iter(unfamiliar.values())))],
                rows,
                note,
            )
        )
    if lacking := [name for name in unfamiliar if name.casefold() not in BACKGROUND_NAMES]:
        report.warnings.append(f"The model has no class {', '.join(map(repr, lacking))}, so these count as unfamiliar.")
