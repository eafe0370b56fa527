"""Give each event of a recording the rate of its blade flashes or wingbeats."""

import torch
from torch import Tensor

from radarid.decision.events import Event
from radarid.doppler.dwell import without_gaps
from radarid.doppler.modulation import modulation_rate
from radarid.signal.clips import ClipFormat

RATE_S = 4.0  # from an event's start: a slow wingbeat needs two or three seconds


class EventRates:
    """Keeps the latest clips, and the first few seconds of each event that is open."""

    def __init__(self, form: ClipFormat) -> None:
        self.sample_rate = form.sample_rate
        self.most = max(1, round(RATE_S / form.seconds))
        self._first = 0  # the number of the first of the latest clips
        self._latest = torch.empty(0, form.clip_samples, dtype=form.dtype)
        self._openings: dict[int, Tensor] = {}  # by label

    def add(self, clips: Tensor, has_signal: Tensor) -> None:
        """Take the next `clips` (count, clip_samples)."""
        clips = clips if has_signal.all() else clips.masked_fill(~has_signal.unsqueeze(1), torch.nan)
        self._latest = torch.cat([self._latest, clips])
        for label, opening in self._openings.items():
            if len(opening) < self.most:
                self._openings[label] = torch.cat([opening, clips[: self.most - len(opening)]])

    def measured(self, event: Event) -> Event:
        """An open `event`, with its `rate_hz`. Only clips in which its class was alone count."""
        clips = self._openings.get(event.label, self._latest[:0])[: event.alone_until - event.start]
        if len(clips):
            signal = without_gaps(clips[None], clips[None, :, 0].isfinite())
            event.rate_hz = float(modulation_rate(signal, self.sample_rate))
        return event

    def measure(self, events: list[Event], undecided: int) -> None:
        """Set the `rate_hz` of `events`, which come as they start and end. No later one starts before `undecided`."""
        last_of = {event.label: event for event in events}
        for event in events:
            if not event.is_over:
                self._openings[event.label] = self._latest[event.start - self._first :][: self.most].clone()
            if event.is_over or event is last_of[event.label]:  # a start whose end has come too needs none
                self.measured(event)
            if event.is_over:
                del self._openings[event.label]
        self._latest = self._latest[undecided - self._first :].clone()
        self._first = undecided
