"""Choose a model's front end: whether to centre the body's Doppler, the band, and the dwell's length and features.

The usual setting stays unless another is clearly better, since it is the safer one on recordings unlike the training's.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from radarid.config.schema import DataOptions, ModelOptions
from radarid.progress import stage
from radarid.signal.recording import Recording
from radarid.training.dwells import sample_of_spans
from radarid.training.front_end import AMPLE_CLIP, AMPLE_DWELL, FrontEnd, clip_counts, hold_dwells
from radarid.training.pruning import NEGLIGIBLE_LOSS
from radarid.training.span_trial import Margin, Outcome, SpanTrial
from radarid.training.splits import FOLDS

MOST_STEPS = 6
FEWEST_SPANS = 4  # in each class, so that every fold leaves some to fit on
NEGLIGIBLE_ERROR = 0.01  # with less to mend than this, no change is tried
NEEDS_SPEED = 0.25  # the error of a class with its body centred: half of what a mere guess between two gives
SPEED_LUCK = 0.4  # by how much a lone recording may flatter that error
NEAR_CHANCE, FAR_FROM_CHANCE = 0.7, 0.4  # of the error of a guess. Between them, luck in the recordings decides
Change = tuple[str, FrontEnd]  # in words, and what it gives
CLEAR, SLIGHT = Margin(0.2, 3.0), Margin(0.05, 1.0)  # the second is for changes that risk little


class Step(NamedTuple):
    """Changes of one kind, the most cautious first."""

    changes: list[Change]
    margin: Margin
    counts_clips: bool = False  # whether it is enough that single clips gain


def _narrower_bands(front: FrontEnd) -> Iterator[Change]:
    """About a half, a quarter and so on. A whole factor resamples quickest, and one that divides a clip keeps it."""
    form, octave = front.form, 2
    while True:
        factor = min(range(octave, octave * 3 // 2 + 1), key=lambda factor: form.clip_samples % factor > 0)
        narrow = replace(form, sample_rate=form.sample_rate / factor, clip_samples=form.clip_samples // factor)
        if narrow.clip_samples < AMPLE_CLIP or 0 < front.dwell_clips * narrow.clip_samples < AMPLE_DWELL:
            return
        yield f"a band of {narrow.sample_rate / 2:g} Hz", replace(front, form=narrow)
        octave *= 2


class Survey:
    """Tries changes to the `usual` front end on `recordings` of `classes`, one kind after another.

    What `data` and `options` set is kept. The site's `background` must hold enough of any dwell.
    """

    best: Outcome  # of the front end so far

    def __init__(
        self,
        usual: FrontEnd,
        recordings: Sequence[Recording],
        background: Sequence[Recording],
        classes: Sequence[str],
        data: DataOptions,
        options: ModelOptions,
    ) -> None:
        self.usual = self.front = usual
        self.data, self.options = data, options
        self.counts = clip_counts(usual.form, [*recordings, *background])
        self.span_clips = max([1, usual.dwell_clips, *(front.dwell_clips for _, front in self._other_dwells(usual))])
        self.trial = SpanTrial(sample_of_spans(usual.form, classes, recordings, self.span_clips), usual)
        self.tried: list[dict[str, Any]] = []

    def _other_dwells(self, front: FrontEnd) -> Iterator[Change]:
        usual = self.usual.dwell_clips
        for clips in (usual // 4, usual // 2, 2 * usual) if not self.options.dwell_s else ():
            is_ample = clips * front.form.clip_samples >= AMPLE_DWELL
            if is_ample and hold_dwells(self.counts, self.usual.form, clips, 2 * FOLDS):
                yield f"dwells of {clips * front.form.seconds:.3g} s", replace(front, dwell_clips=clips)

    def _is_better(self, new: Outcome, old: Outcome, step: Step) -> bool:
        clips_gain = step.counts_clips and self.trial.saves(new.clips, old.clips, step.margin)
        return self.trial.saves(new.spans, old.spans, step.margin) or (
            clips_gain and not self.trial.saves(old.spans, new.spans, SLIGHT)
        )

    def _steps_of_centring(self) -> Iterator[Step]:
        """Speed may count only if some class can't be told without it: it often differs by mere accident.

        Clips are asked too, since the notch's place can give the speed away to a dwell.
        """
        if max(self.best.spans.worst, self.best.clips.worst) + SPEED_LUCK / math.sqrt(self.trial.groups) < NEEDS_SPEED:
            return
        yield Step([("clips not centred", replace(self.front, centres_clips=False))], SLIGHT, counts_clips=True)
        uncentred = replace(self.front, centres_clips=False, centres_dwells=False)
        if self.front.dwell_clips and self.best.spans.errors[0]:  # centred dwells know a target at any speed
            yield Step([("nothing centred", uncentred)], SLIGHT)
        if self.best.spans.errors[0]:
            yield Step([("nothing centred, and no notch", replace(uncentred, notch=False))], CLEAR)

    def _steps(self) -> Iterator[Step]:
        """Each starts from the front end as it then is."""
        options = self.options
        if self.front.centres_clips and options.centre is None:
            yield from self._steps_of_centring()
        if not (self.data.max_hz or options.window or options.windows):  # a window is a number of samples
            yield Step(list(_narrower_bands(self.front)), CLEAR)
        if self.front.dwell_clips:
            yield Step([("the order of movements", replace(self.front, sees_order=True))], SLIGHT)
        yield Step(list(self._other_dwells(self.front)), CLEAR)

    def _note(self, change: str, outcome: Outcome) -> None:
        losses, (error, in_noise), _ = outcome.spans
        figures = {"error": error, "error_in_noise": in_noise, "loss": float(losses.mean())}
        self.tried.append({"change": change, **figures, "taken": outcome is self.best})

    def _take_step(self, step: Step) -> None:
        """Adopt a change that is better than the front end so far, if any is."""
        if max(self.best.spans.errors) < NEGLIGIBLE_ERROR and not step.counts_clips:
            return
        outcomes = [self.trial.outcome(front) for _, front in step.changes]
        self.best = _first_near_best([one for one in outcomes if self._is_better(one, self.best, step)]) or self.best
        for (change, front), outcome in zip(step.changes, outcomes, strict=True):
            self._note(change, outcome)
            self.front = front if outcome is self.best else self.front

    def choose(self) -> tuple[FrontEnd, dict[str, Any] | None]:
        """The front end, and what was tried. Nothing is, if some class has too few whole spans."""
        sample = self.trial.sample
        if sample.labels.bincount(minlength=len(sample.weights)).min() < FEWEST_SPANS:
            return self.front, None
        with stage("Choosing the band and the dwell", MOST_STEPS) as advance:
            self.best = self.trial.outcome(self.front)
            self._note("the usual settings", self.best)
            for step in self._steps():
                self._take_step(step)
                advance()
        span_s, error = self.span_clips * self.usual.form.seconds, self.best.spans.errors[0]
        return self.front, {"span_s": span_s, "error": error, "groups": self.trial.groups, "tried": self.tried}


def _first_near_best(outcomes: Sequence[Outcome]) -> Outcome | None:
    """Changes come in order of caution, so a later one must be clearly better than an earlier."""
    losses = [float(one.spans.losses.mean()) + NEGLIGIBLE_LOSS for one in outcomes]
    lowest = min(losses, default=math.inf)
    return next((one for one, loss in zip(outcomes, losses, strict=True) if (1 - CLEAR.share) * loss <= lowest), None)


def near_chance(summary: dict[str, Any], classes: int) -> str | None:
    """A warning, if the `summary` of a fit shows that neither clips nor spans tell its `classes` apart."""
    error, chance = min(part["error"] for part in (summary["chosen"], summary["survey"]) if part), 1 - 1 / classes
    luck = 2.5 * math.sqrt(chance * (1 - chance) / summary["survey"]["groups"]) if summary["survey"] else 0
    if error < min(max(chance - luck, FAR_FROM_CHANCE * chance), NEAR_CHANCE * chance):
        return None
    return (
        f"The held-out error in training is {error:.0%}, which is near chance ({chance:.0%}). Check the labels, and "
        "look at a recording of each class with radarid inspect."
    )
