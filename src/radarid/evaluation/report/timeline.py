"""A site's alarms over time."""

from collections.abc import Sequence

import torch

from radarid.decision.events import Event
from radarid.doppler.model import DopplerModel
from radarid.doppler.simulation.site import Pass
from radarid.evaluation.report.doppler_views import draw_spectrogram
from radarid.evaluation.report.sections import Picture, Table
from radarid.signal.recording import Recording


def event_table(model: DopplerModel, events: Sequence[Event], passes: Sequence[Pass]) -> Table:
    """Each of a simulated site's `events`, beside what truly passed."""
    seconds = model.form.seconds
    rows = [
        [
            f"{event.start * seconds:.2f} to {event.stop * seconds:.2f} s",
            model.classes[event.label],
            f"{event.confidence:.2f}",
            f"{event.rate_hz:.3g} Hz" if event.rate_hz > 0 else "",
            ", ".join(one.kind for one in passes if one.overlaps(event, seconds)) or "nothing",
        ]
        for event in sorted(events, key=lambda event: event.start)
    ]
    return Table("Events at the simulated site", ["When", "Label", "Confidence", "Rate", "What passed"], rows)


def timeline(model: DopplerModel, site: Recording, events: Sequence[Event], passes: Sequence[Pass]) -> Picture:
    """The spectrogram of a `site`, over its `passes` and `events`."""
    seconds = model.form.seconds
    picture = Picture("Timeline of the simulated site", "Weather and interference change every five seconds.")
    with picture.drawing(panels=2, columns=1, height=2.3) as [above, below]:
        draw_spectrogram(above, torch.cat(list(model.form.read(site))).flatten(), model.sample_rate)
        for label, name in enumerate(model.classes):
            truth = [(one.start_s, one.end_s - one.start_s) for one in passes if one.kind == name]
            found = [(one.start * seconds, (one.stop - one.start) * seconds) for one in events if one.label == label]
            below.broken_barh(truth, (2 * label + 0.7, 0.6), color="grey")
            below.broken_barh(found, (2 * label - 0.3, 0.6), color=f"C{label}")
        rows = [f"{name} {what}" for name in model.classes for what in ("events", "passes")]
        below.set(xlim=above.get_xlim(), xlabel="Time (s)", yticks=range(len(rows)), yticklabels=rows)
        below.figure.set_size_inches(9.6, 4.6)
    return picture
