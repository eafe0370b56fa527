"""Choose a model's front end: whether to centre the body's Doppler, the band, and the dwell's length and features.

Every candidate is scored on the same spans of time, by a quick discriminant on held-out recordings. The usual setting
stays unless another is clearly better, since it is the safer one on recordings that training did not show.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from radarid.backend.chunks import map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.config.schema import DataOptions, ModelOptions
from radarid.decision.calibration import fit_softmax
from radarid.doppler.bank import BankConstants, bank, blocks_for
from radarid.doppler.conditioning import Conditioning
from radarid.doppler.spectrogram import normalise, window_within
from radarid.progress import stage
from radarid.signal.clutter import CLUTTER_DEGREE
from radarid.signal.recording import Recording
from radarid.signal.resampling import Resampler
from radarid.training.cross_validation import CrossValidation
from radarid.training.dwells import sample_of_spans
from radarid.training.error_rates import balanced_error
from radarid.training.front_end import AMPLE_CLIP, AMPLE_DWELL, FrontEnd, clip_counts, hold_dwells
from radarid.training.pruning import LEVELS, NEGLIGIBLE_LOSS
from radarid.training.sample import Sample
from radarid.training.splits import FOLDS

SHRINKAGE = 0.3
MOST_STEPS = 6
NEEDS_SPEED = 0.25  # the error of a class with its body centred: half of what a mere guess between two gives
FEWEST_SPANS = 4  # in each class, so that every fold leaves some to fit on
SPEED_LUCK = 0.4  # by how much one recording may flatter that
NEGLIGIBLE_ERROR = 0.01  # with less to mend than this, no change is tried
CLIP_POOLINGS, SHORT_WINDOW, CLIPS_PER_SPAN = ("mean", "power", "slow"), 8, 10
NEAR_CHANCE, FAR_FROM_CHANCE = 0.7, 0.4  # of the error of a guess. Between them, luck in the recordings decides
Change = tuple[str, FrontEnd]  # in words, and what it gives


class Margin(NamedTuple):
    """How much of the loss a change must save."""

    share: float
    standard_errors: float  # over recordings


CLEAR, SLIGHT = Margin(0.2, 3.0), Margin(0.05, 1.0)  # the second is for changes that risk little


class Figures(NamedTuple):
    """How some held-out logits do, as they were recorded and in noise."""

    losses: Tensor  # (spans,), the mean of the two
    errors: list[float]  # one for each
    worst: float  # the error of the hardest class, as recorded


class Outcome(NamedTuple):
    spans: Figures
    clips: Figures  # each taken alone


class Step(NamedTuple):
    """Changes of one kind, the most cautious first."""

    changes: list[Change]
    margin: Margin
    counts_clips: bool = False  # whether it is enough that single clips gain


def _narrowed(spans: Tensor, front: FrontEnd, widest: FrontEnd) -> Tensor:
    """`spans` (count, samples) in the format of `widest`, brought to the band of `front`."""
    factor = round(widest.form.sample_rate / front.form.sample_rate)
    if factor == 1:
        return spans
    samples = spans.shape[1] // widest.form.clip_samples * front.form.clip_samples
    in_a_row = normalise(spans)[:, : samples * factor].flatten().numpy()
    narrow = Resampler(Fraction(1, factor)).push(in_a_row, last=True)
    return torch.from_numpy(narrow[: len(spans) * samples]).view(len(spans), samples)


def _clip_features(spans: Tensor, front: FrontEnd) -> Tensor:
    """The features (count, clips, D) of some clips, evenly spaced through each of `spans` (count, samples).

    Clutter is filtered from whole spans. A notch in each clip leaves a trace, whose place would give the speed away.
    """
    samples, conditioning = front.form.clip_samples, replace(front.conditioning, clutter_degree=None)
    if front.notch:
        notch = partial(Conditioning(clutter_degree=CLUTTER_DEGREE).of_dwells, clips=spans.shape[1] // samples)
        spans = map_chunks(notch, spans, rows=chunk_rows(spans))
    blocks = blocks_for([SHORT_WINDOW, window_within(samples / 3)], CLIP_POOLINGS, samples)
    clips = spans.unflatten(1, (-1, samples))
    clips = clips[:, :: math.ceil(clips.shape[1] / CLIPS_PER_SPAN)].flatten(0, 1)

    def features(some: Tensor) -> Tensor:
        return torch.cat(bank(conditioning(some), blocks, 0.0, BankConstants()), 1)

    return map_chunks(features, clips, rows=chunk_rows(clips)).unflatten(0, (len(spans), -1))


def _dwell_features(spans: Tensor, front: FrontEnd) -> Tensor:
    """The same for the dwells in each of `spans`."""
    samples, conditioning = front.dwell_clips * front.form.clip_samples, front.dwell_conditioning
    dwells = spans[:, : spans.shape[1] // samples * samples].reshape(-1, samples)

    def features(some: Tensor) -> Tensor:
        return front.dwell_features(conditioning.of_dwells(some, front.dwell_clips))

    return map_chunks(features, dwells, rows=chunk_rows(dwells)).unflatten(0, (len(spans), -1))


def _held_out_scores(features: Tensor, sample: Sample) -> Tensor:
    """The scores (judged spans, pieces, classes) of the pieces of each span, from `features` (spans, pieces, D)."""
    _, pieces, size = features.shape
    each = {name: getattr(sample, name).repeat_interleave(pieces) for name in ("labels", "groups", "folds")}
    trial = CrossValidation(features.flatten(0, 1), replace(sample, **each))
    trial.judged = (pieces * sample.judged()[:, None] + torch.arange(pieces)).flatten()
    [scores] = trial.scores(torch.arange(size), [(features[0, :0], SHRINKAGE)], [size])
    return scores.unflatten(0, (-1, pieces))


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
        self.sample: Sample = sample_of_spans(usual.form, classes, recordings, self.span_clips)
        self.labels = self.sample.labels[self.sample.judged()]
        self.groups = len(self.sample.groups.unique())
        self.tried: list[dict[str, Any]] = []

    def _other_dwells(self, front: FrontEnd) -> Iterator[Change]:
        usual = self.usual.dwell_clips
        for clips in (usual // 4, usual // 2, 2 * usual) if not self.options.dwell_s else ():
            is_ample = clips * front.form.clip_samples >= AMPLE_DWELL
            if is_ample and hold_dwells(self.counts, self.usual.form, clips, 2 * FOLDS):
                yield f"dwells of {clips * front.form.seconds:.3g} s", replace(front, dwell_clips=clips)

    def _calibrated(self, scores: Tensor) -> Tensor:
        """Logits from the `scores` (spans, pieces, classes) of the pieces of each span."""
        labels = self.labels.repeat_interleave(scores.shape[1])
        scale, bias, _ = fit_softmax(scores.flatten(0, 1), labels, self.sample.ridge)
        return scores.double() * scale + bias

    def _figures(self, levels: Sequence[Tensor]) -> Figures:
        """From the scores (spans, pieces, classes) at each level of noise. Classes count equally."""
        _, pieces, classes = levels[0].shape
        labels, logits = self.labels.repeat_interleave(pieces), [self._calibrated(one).flatten(0, 1) for one in levels]
        losses = torch.stack([cross_entropy(one, labels, reduction="none") for one in logits]).mean(0)
        balance = len(self.labels) / (classes * self.labels.bincount()[self.labels])
        errors = [balanced_error(one.numpy(), labels.numpy()) for one in logits]
        by_class = labels.bincount((logits[0].argmax(1) != labels).double()) / labels.bincount()
        return Figures(balance * losses.view(-1, pieces).mean(1), errors, float(by_class.max()))

    def _outcome(self, front: FrontEnd) -> Outcome:
        """Clips and dwells each have a discriminant, and count equally in a span, as in a model."""
        of_spans, of_clips = [], []
        for ratio_db in LEVELS:
            spans = _narrowed(self.sample.in_noise(ratio_db).clips, front, self.usual)
            parts = [_held_out_scores(_clip_features(spans, front), self.sample)]
            parts += [_held_out_scores(_dwell_features(spans, front), self.sample)] if front.dwell_clips else []
            of_spans.append(torch.stack([self._calibrated(part.mean(1, True)) for part in parts]).mean(0))
            of_clips.append(parts[0])
        return Outcome(self._figures(of_spans), self._figures(of_clips))

    def _saves(self, new: Figures, old: Figures, margin: Margin) -> bool:
        """Whether `new` saves enough of the loss, and more than luck in the recordings would."""
        gains = old.losses - new.losses
        groups = self.sample.groups[self.sample.judged()].unique(return_inverse=True)[1]
        standard_error = groups.bincount(gains - gains.mean()).square().sum().sqrt() / len(gains)
        least = max(margin.share * (old.losses.mean() + NEGLIGIBLE_LOSS), margin.standard_errors * standard_error)
        return bool(gains.mean() > least)

    def _is_better(self, new: Outcome, old: Outcome, step: Step) -> bool:
        clips_gain = step.counts_clips and self._saves(new.clips, old.clips, step.margin)
        return self._saves(new.spans, old.spans, step.margin) or (
            clips_gain and not self._saves(old.spans, new.spans, SLIGHT)
        )

    def _steps_of_centring(self) -> Iterator[Step]:
        """Speed may count only if some class can't be told without it: it often differs by mere accident.

        Clips are asked too, since the notch's place can give the speed away to a dwell.
        """
        if max(self.best.spans.worst, self.best.clips.worst) + SPEED_LUCK / math.sqrt(self.groups) < NEEDS_SPEED:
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
        outcomes = [self._outcome(front) for _, front in step.changes]
        self.best = _first_near_best([one for one in outcomes if self._is_better(one, self.best, step)]) or self.best
        for (change, front), outcome in zip(step.changes, outcomes, strict=True):
            self._note(change, outcome)
            self.front = front if outcome is self.best else self.front

    def choose(self) -> tuple[FrontEnd, dict[str, Any] | None]:
        """The front end, and what was tried. Nothing is, if some class has too few whole spans."""
        if self.sample.labels.bincount(minlength=len(self.sample.weights)).min() < FEWEST_SPANS:
            return self.front, None
        with stage("Choosing the band and the dwell", MOST_STEPS) as advance:
            self.best = self._outcome(self.front)
            self._note("the usual settings", self.best)
            for step in self._steps():
                self._take_step(step)
                advance()
        span_s, error = self.span_clips * self.usual.form.seconds, self.best.spans.errors[0]
        return self.front, {"span_s": span_s, "error": error, "groups": self.groups, "tried": self.tried}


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
