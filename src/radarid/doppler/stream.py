"""Classify a signal as it arrives."""

import numpy as np
from torch import Tensor

from radarid.backend.tensors import TensorLike, as_array
from radarid.decision.evidence import Verdict
from radarid.decision.options import DecisionOptions
from radarid.doppler.decisions import Decisions
from radarid.doppler.dwell import DwellCutter
from radarid.doppler.event_rates import RateMeter
from radarid.doppler.model import DopplerModel
from radarid.doppler.watch import EventRule, Watch
from radarid.errors import InputError
from radarid.signal.course import Course
from radarid.signal.timeline import Timeline


class Stream:
    """Takes chunks of any size, and gives the scores and events that the whole recording would get.

    A clip's label uses the last dwell up to it, so that it need not wait. `event_s` is as `decision.event_s`.
    `sample_rate` is the rate of the chunks, by default the model's. A faster stream is resampled, which
    holds each clip back by up to 176 samples at the model's rate; `flush` releases the last ones.
    A `PulseStream` gives each of its streams the `course` of its target.
    """

    def __init__(
        self,
        model: DopplerModel,
        sample_rate: float | None = None,
        event_s: float = DecisionOptions.event_s,
        course: Course | None = None,
    ) -> None:
        self.model = model
        self._meter = RateMeter(model.form)
        self._watch = Watch(model, EventRule.of(model, DecisionOptions(event_s=event_s).event_s), self._meter, course)
        self._cutter = DwellCutter(model.dwell_clips)
        burst, first = (course.clock.form.burst, course.first) if course else (None, 0)
        self.clipper = model.form.clipper_at(sample_rate or model.sample_rate, burst, first)
        self.timeline = Timeline(self.clipper, course, first)
        self._nothing = np.empty(0, np.complex64 if model.iq else np.float32)
        self._no_decisions = model.decide(self._nothing.reshape(0, model.clip_samples))

    @property
    def seconds(self) -> float:
        """How much of the signal has been decided: where the next clip starts."""
        return self.clipper.emitted * self.model.clip_samples / self.model.sample_rate

    def _decide(self, clips: Tensor, last: bool) -> Decisions:
        device, classes = self.model.device, self.model.classes
        decisions = Decisions.of([part.cpu() for part in self.model.decide(clips.to(device)).parts], classes)
        dwells = None
        if self._watch.has_dwells:
            cut = self._cutter.push(clips, decisions.probabilities, decisions.reason_codes)
            dwells = self.model.judge(*cut) if len(cut[0]) else None
        labelled = Decisions.of([part.to(device) for part in self._watch.at_once(decisions, dwells).parts], classes)
        labelled.events = self._watch.add(clips, decisions, dwells, last).events
        self._meter.flush()
        return labelled

    def push(self, samples: TensorLike, last: bool = False) -> Decisions:
        """Decisions on the clips that `samples` (count,) complete, which may be none.

        Their attribute `events` holds each event that starts with them, and again each one that ends.
        """
        chunk = as_array(samples)
        if chunk.ndim != 1 or np.iscomplexobj(chunk) != self.model.iq:
            wanted = "complex" if self.model.iq else "real"
            raise InputError(f"expected a vector of {wanted} samples; got {chunk.dtype} {chunk.shape}")
        clips = self.clipper.push(chunk, last)
        return self._decide(clips, last) if len(clips) or last else self._no_decisions

    def flush(self) -> Decisions:
        """End the stream, and any events that are open. Samples short of a whole clip are dropped."""
        return self.push(self._nothing, last=True)

    def interrupt(self) -> Decisions:
        """No more clips, and the open events as if they ended here. It is safe after an interrupted `push`."""
        decisions = Decisions.of(self._no_decisions.parts, self.model.classes)
        decisions.events = self._watch.open_events()
        self._meter.flush()
        return decisions

    def familiarity(self) -> tuple[int, int]:
        """How many clips so far are unlike all that the model was fitted on, and how many have a signal."""
        return self._watch.familiarity()

    def verdict(self) -> Verdict:
        """The class of the signal so far, which lags by up to a dwell until `flush`."""
        return self._watch.verdict()
