"""Give each event of a recording the rate of its blade flashes or wingbeats."""

from collections import defaultdict

import torch
from torch import Tensor

from radarid.decision.events import Event
from radarid.doppler.dwell import without_gaps
from radarid.doppler.modulation import modulation_rate
from radarid.signal.clips import ClipFormat

RATE_S = 4.0  # from an event's start: a slow wingbeat needs two or three seconds
LENGTH_BITS = 3  # that are kept of an event's number of clips, so that many events have the same
WAITING_NUMBERS = 1 << 22


class RateMeter:
    """Sets the `rate_hz` of events, in batches. One may serve many recordings."""

    def __init__(self, form: ClipFormat) -> None:
        self.form = form
        self._waiting: dict[int, list[tuple[Event, Tensor]]] = defaultdict(list)  # by their number of clips
        self._clips = 0

    def add(self, event: Event, clips: Tensor) -> None:
        """Have `event` measured on its `clips` (count, clip_samples), by the next `flush` at the latest."""
        dropped_bits = max(0, len(clips).bit_length() - LENGTH_BITS)
        if count := len(clips) >> dropped_bits << dropped_bits:
            self._waiting[count].append((event, clips[:count]))
            self._clips += len(clips)
        if self._clips > self.form.clips_in(WAITING_NUMBERS):
            self.flush()

    def flush(self) -> None:
        """Measure every event that waits."""
        waiting, self._waiting, self._clips = self._waiting, defaultdict(list), 0
        for pairs in waiting.values():
            clips = torch.stack([own for _, own in pairs])
            rates_hz = modulation_rate(without_gaps(clips, clips[..., 0].isfinite()), self.form.sample_rate)
            for (event, _), rate_hz in zip(pairs, rates_hz.tolist(), strict=True):
                event.rate_hz = rate_hz


class EventOpenings:
    """Keeps one recording's latest clips, and hands the first few seconds of each event to a `meter`."""

    def __init__(self, meter: RateMeter) -> None:
        self.meter = meter
        self.most = max(1, round(RATE_S / meter.form.seconds))
        self._first = 0  # the number of the first of the latest clips
        self._latest = torch.empty(0, meter.form.clip_samples, dtype=meter.form.dtype)
        self._openings: dict[int, Tensor] = {}  # of the events that are open, by label

    def add(self, clips: Tensor, has_signal: Tensor) -> None:
        """Take the next `clips` (count, clip_samples)."""
        clips = clips if has_signal.all() else clips.masked_fill(~has_signal.unsqueeze(1), torch.nan)
        self._latest = torch.cat([self._latest, clips])
        for label, opening in self._openings.items():
            if len(opening) < self.most:
                self._openings[label] = torch.cat([opening, clips[: self.most - len(opening)]])

    def hand_over(self, event: Event) -> None:
        """Have an open `event` measured. Only clips in which its class was alone count."""
        opening = self._openings.get(event.label, self._latest[:0])
        self.meter.add(event, opening[: event.alone_until - event.start].clone())

    def follow(self, events: list[Event], undecided: int) -> None:
        """Have `events` measured, which come as they start and end. No later one starts before `undecided`."""
        last_of = {event.label: event for event in events}
        for event in events:
            if not event.is_over:
                self._openings[event.label] = self._latest[event.start - self._first :][: self.most].clone()
            if event.is_over or event is last_of[event.label]:  # a start whose end has come too needs none
                self.hand_over(event)
            if event.is_over:
                del self._openings[event.label]
        self._latest = self._latest[undecided - self._first :].clone()
        self._first = undecided
