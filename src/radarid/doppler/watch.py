"""Follow one recording over time: from its clips and dwells to labels, a verdict and events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from radarid.decision.events import Cues, Event, EventFinder
from radarid.decision.evidence import SURE, MeanEvidence, Verdict, clip_cues
from radarid.decision.false_alarms import alarm_peaks, alarm_threshold
from radarid.doppler.decisions import BACKGROUND, KNOWN, NO_SIGNAL, REASONS, UNLIKE, Decisions, Dwells
from radarid.doppler.dwell import hop_of
from radarid.doppler.event_rates import EventOpenings, RateMeter
from radarid.doppler.model import DopplerModel
from radarid.signal.course import Course

WHOLE = 0.98  # of the time, that frames must fill for a rate in Hz to be measured across them


def has_dwells(model: DopplerModel, course: Course | None) -> bool:
    """Whether `model` has dwells, and none would span a long gap in the pulses of `course`."""
    return bool(model.dwell) and not (course and course.clock.form.burst)


@dataclass(frozen=True)
class EventRule:
    """How a model's events are found. Spans are counted in clips."""

    clip_span: int  # of the evidence, where clips alone decide
    dwell_span: int  # the same with dwells, so a dwell at least
    threshold: float  # that the positive class's presence must pass to raise an event
    held_out_alarms: int = 0  # that the site's background raised at this threshold, in cross-validation

    @classmethod
    def of(cls, model: DopplerModel, event_s: float) -> Self:
        """The rule for `event_s` seconds of evidence, at the model's `alarms_per_hour`."""
        clip_span = max(1, round(event_s / model.form.seconds))
        span, hop = max(clip_span, model.dwell_clips), hop_of(model.dwell_clips)
        if not (model.dwell and model.alarms_per_hour):
            return cls(clip_span, span, 0.0)
        margins = model.dwell.background_margins.numpy(force=True)
        peaks = alarm_peaks(margins, max(1, (span - model.dwell_clips) // hop), hop * model.form.seconds)
        threshold = alarm_threshold(peaks, model.alarms_per_hour * model.background_hours)
        threshold = max(0.0, threshold)  # what is like empty sky never gives an event
        return cls(clip_span, span, threshold, int((peaks > threshold).sum()))


class Watch:
    """Takes the decisions on one recording's clips, with the dwells that they complete.

    A clip is settled once the dwell around it has been heard. A recording shorter than a dwell, or a model without
    dwells, leaves everything to the clips. So do long gaps in the pulses that a `course` is taken from.
    Events have their rates once `meter` has been flushed, unless gaps have been closed, which would falsify them.
    """

    def __init__(self, model: DopplerModel, rule: EventRule, meter: RateMeter, course: Course | None = None) -> None:
        self.model = model
        self.has_dwells = has_dwells(model, course)
        self._has_rates = not course or course.clock.form.pulses_per_second > WHOLE * course.clock.form.pulse_rate
        self.rule = rule
        self.hop = hop_of(model.dwell_clips)
        self.lead = (model.dwell_clips - self.hop) // 2  # the clips of a dwell before its middle part
        self.settled = 0  # clips
        self._unfamiliar = 0
        self.reason_counts = np.zeros(len(REASONS), int)
        self._waiting: Sequence[Tensor] = ()
        self._dwells = 0
        self._openings = EventOpenings(meter)
        self._latest: Dwells | None = None  # the last dwell
        self._evidence = MeanEvidence(model.verdict_bias)
        self._finder = EventFinder(rule.clip_span, rule.clip_span // 2 * 2)

    def _start_on_dwells(self) -> None:
        """The first dwell has come. Its evidence holds the verdict's bias already, and spans a second by itself."""
        clips, span = self.model.dwell_clips, self.rule.dwell_span
        self._evidence = MeanEvidence()
        thresholds = self.rule.threshold * (np.array(self.model.classes) == self.model.positive)
        self._finder = EventFinder(span - clips, span, thresholds, delay=clips - self.lead - 1)

    def _with_dwells(self, clips: Sequence[Tensor], dwells: Dwells | None) -> Decisions:
        """The `parts` of some `clips`, with the labels that they get from one of `dwells` each."""
        if dwells is None:
            return Decisions.of(clips, self.model.classes)
        scores, probabilities, labels, own = clips
        # A dwell knows a target that is too faint or too clean for a clip. A clip like no class stays unknown.
        is_kept = (own == NO_SIGNAL) | (dwells.reason_codes == NO_SIGNAL)
        reasons = torch.where(is_kept | ((own == UNLIKE) & (dwells.reason_codes == KNOWN)), own, dwells.reason_codes)
        logs = probabilities.log()
        if self.model.threshold is None:
            is_absent = (dwells.presence <= 0) & self.model.rejects_unknown
            chosen = (logs.clamp_min(-2 * SURE) + dwells.evidence).masked_fill(is_absent, -torch.inf).argmax(1)
        else:  # it was set for clips, so they alone say which class it is
            chosen = torch.where(labels >= 0, labels, self.model.likeliest(logs))
        labels = torch.where(is_kept, labels, chosen).masked_fill(reasons != KNOWN, -1)
        return Decisions.of([scores, probabilities, labels, reasons], self.model.classes)

    def _dwell_cues(self, decisions: Decisions, dwells: Dwells) -> Cues:
        evidence, presence, company, reasons, _ = (part.numpy() for part in dwells)
        if not self.model.rejects_unknown and not self.model.false_alarms_per_hour:
            presence = np.full_like(presence, SURE)
        presence = np.where((reasons == UNLIKE)[:, None], np.minimum(presence, -1), presence)
        is_silent = ((reasons == NO_SIGNAL) | (decisions.reason_codes.numpy() == NO_SIGNAL))[:, None]
        return Cues(
            np.where(is_silent, 0, 2 * evidence),
            np.where(is_silent, -SURE, presence),
            np.where(is_silent | (reasons == BACKGROUND)[:, None], -SURE, company),
        )

    def _settle(self, clips: Sequence[Tensor], dwells: Dwells | None, last: bool) -> Decisions:
        """Sum up the `parts` of `clips`, each with its own row of `dwells`."""
        decisions = self._with_dwells(clips, dwells)
        likelihoods, labels, reasons = (part.numpy() for part in decisions.parts[1:])
        is_unfamiliar = reasons > NO_SIGNAL
        if dwells:
            cues = self._dwell_cues(decisions, dwells)
            is_own = ((reasons == NO_SIGNAL) | (dwells.reason_codes.numpy() == NO_SIGNAL))[:, None]
            likelihoods = np.where(is_own, likelihoods, dwells.evidence.softmax(1).numpy())
            is_unfamiliar &= ~dwells.is_like_site.numpy()
        else:
            cues = clip_cues(likelihoods, labels)
        self._evidence.add(likelihoods, labels)
        self.reason_counts += np.bincount(reasons, minlength=len(REASONS))
        self._unfamiliar += int(is_unfamiliar.sum())
        self.settled += len(labels)
        decisions.events = events = self._finder.add(cues, last)
        for event in events if dwells else ():
            event.raised = max(event.raised, self.model.dwell_clips)
        self._openings.follow(events, self._finder.undecided)
        return decisions

    def _known(self, new: Dwells | None) -> Dwells | None:
        """The last dwell so far, and then the `new` ones."""
        if self._latest and new:
            return Dwells(*map(torch.cat, zip(self._latest, new, strict=True)))
        return self._latest or new

    def add(self, clips: Tensor, decisions: Decisions, dwells: Dwells | None, last: bool = False) -> Decisions:
        """Take the next `clips`, their `decisions` and any `dwells` that they complete, all on the CPU.

        Gives the clips that settle. Its `events` are those that start or end with them.
        """
        if self._has_rates:
            self._openings.add(clips, decisions.reason_codes != NO_SIGNAL)
        parts = decisions.parts
        if self._waiting:
            parts = tuple(map(torch.cat, zip(self._waiting, parts, strict=True)))
        if dwells and not self._dwells:
            self._start_on_dwells()
        self._dwells += len(dwells.evidence) if dwells else 0
        known = self._known(dwells)
        if last or not self.has_dwells:
            count = len(parts[0])
        else:
            count = max(0, self.lead + self._dwells * self.hop - self.settled) if known else 0
        self._waiting = [part[count:].clone() for part in parts]
        if not count and not last:
            return Decisions.of([part[:0] for part in parts], self.model.classes)
        if known:
            self._latest = known.at(np.array([-1]))
            around = ((self.settled + np.arange(count) - self.lead) // self.hop).clip(0, self._dwells - 1)
            known = known.at(around - self._dwells)
        return self._settle([part[:count] for part in parts], known, last)

    def at_once(self, decisions: Decisions, dwells: Dwells | None) -> Decisions:
        """Labels for the next clips that need no waiting: each uses the last dwell up to it. Call this before `add`."""
        if not (known := self._known(dwells)):
            return decisions
        first = self.settled + (len(self._waiting[0]) if self._waiting else 0)
        before = (first + np.arange(len(decisions.labels)) + 1 - self.model.dwell_clips) // self.hop
        known = known.at((before - max(0, self._dwells - 1)).clip(0))
        reasons = known.reason_codes.masked_fill(torch.from_numpy(before < 0), NO_SIGNAL)
        return self._with_dwells(decisions.parts, known._replace(reason_codes=reasons))

    def open_events(self) -> list[Event]:
        """The events that have not ended, as if they ended with the clips that have settled."""
        events = self._finder.open_events()
        for event in events:
            self._openings.hand_over(event)
        return events

    def mean_evidence(self) -> np.ndarray:
        """For each class (classes,), over the clips that have settled."""
        return self._evidence.means()

    def verdict(self) -> Verdict:
        """The class of the clips that have settled."""
        return self._evidence.verdict()

    def familiarity(self) -> tuple[int, int]:
        """How many settled clips are like neither a class nor the site's background, and how many have a signal."""
        return self._unfamiliar, self.settled - int(self.reason_counts[NO_SIGNAL])

    def reason(self) -> str:
        """Why the verdict is unknown: the commonest reason among clips with a signal. Otherwise an empty string."""
        if self.verdict().label >= 0:
            return REASONS[KNOWN]
        counts = self.reason_counts[NO_SIGNAL + 1 :]
        return REASONS[NO_SIGNAL + 1 + counts.argmax() if counts.any() else NO_SIGNAL]
