"""Classify every target in a radar's pulses as they arrive."""

from typing import NamedTuple

import numpy as np
import torch

from radarid.backend.tensors import TensorLike, as_array
from radarid.decision.options import DecisionOptions
from radarid.doppler.decisions import Decisions
from radarid.doppler.model import DopplerModel
from radarid.doppler.stream import Stream
from radarid.errors import InputError
from radarid.signal.following import Follower, Piece
from radarid.signal.pulses import PulseBlock, PulseFormat
from radarid.signal.timeline import Timeline


class Tracked(NamedTuple):
    """The decisions on the next clips of one target."""

    track: int  # counted from 1
    first: int  # the number of the first of these clips in the track
    decisions: Decisions
    timeline: Timeline  # gives the times and ranges of the track's clips and events


class PulseStream:
    """Takes pulses of the layout `form` in blocks of any size, and runs a `Stream` for each target in them."""

    def __init__(self, model: DopplerModel, form: PulseFormat, event_s: float = DecisionOptions.event_s) -> None:
        model.form.clipper_at(form.pulse_rate, form.burst)  # a refusal comes now, and not with the first target
        self.model, self.form, self.event_s = model, form, event_s
        self._follower = Follower(form)
        self._streams: dict[int, Stream] = {}
        self._ended = np.zeros(2, int)  # the familiarity of the tracks that are over

    @property
    def seconds(self) -> float:
        """The time that has passed in the pulses so far."""
        return float(self._follower.clock.ends_s(np.array(self._follower.clock.pulses)))

    def _decide(self, piece: Piece) -> Tracked:
        number = piece.course.number
        if number not in self._streams:
            self._streams[number] = Stream(self.model, self.form.pulse_rate, self.event_s, piece.course)
        stream = self._streams[number]
        tracked = Tracked(number, stream.clipper.emitted, stream.push(piece.samples, piece.is_last), stream.timeline)
        if piece.is_last:
            self._ended += self._streams.pop(number).familiarity()
        return tracked

    def _news(self, pieces: list[Piece]) -> list[Tracked]:
        return [one for one in map(self._decide, pieces) if len(one.decisions.labels) or one.decisions.events]

    def push(self, pulses: TensorLike, times_s: np.ndarray | None = None) -> list[Tracked]:
        """What `pulses` (count, transmitters, receivers, width) add to each track. Axes of size 1 may be left out.

        `times_s` (count,) are needed only if the pulses don't keep to the rates in `form`.
        """
        samples, form, clock = as_array(pulses), self.form, self._follower.clock
        shape = form.transmitters, form.receivers, form.width
        if not samples.ndim or [size for size in samples.shape[1:] if size != 1] != [n for n in shape if n != 1]:
            raise InputError(f"expected pulses (count, {', '.join(map(str, shape))}); got {samples.shape}")
        samples = np.array(samples, np.complex64 if np.iscomplexobj(samples) else np.float32).reshape(-1, *shape)
        if times_s is None:
            times_s = clock.starts_s(clock.pulses + np.arange(len(samples)))
        return self._news(self._follower.push(PulseBlock(torch.from_numpy(samples), np.asarray(times_s, float))))

    def flush(self) -> list[Tracked]:
        """End every track, and any events that are open."""
        return self._news(self._follower.flush())

    def interrupt(self) -> list[Tracked]:
        """The open events, as if they ended here. It is safe after an interrupted `push`."""
        streams = self._streams.items()
        return [Tracked(number, one.clipper.emitted, one.interrupt(), one.timeline) for number, one in streams]

    def familiarity(self) -> tuple[int, int]:
        """As for a `Stream`, over all tracks."""
        counts = np.array([one.familiarity() for one in self._streams.values()], int).reshape(-1, 2)
        unfamiliar, with_signal = (self._ended + counts.sum(0)).tolist()
        return unfamiliar, with_signal
