"""Choose a model's front end: whether to centre the body's Doppler, the band, and the dwell's length and features.

Every candidate is scored on the same spans of time, by a quick discriminant on held-out recordings. The usual setting
stays unless another is clearly better, since it is the safer one on recordings that training did not show.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from radarid.backend.chunks import map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.config.schema import DataOptions, ModelOptions
from radarid.decision.calibration import fit_softmax
from radarid.doppler.bank import BankConstants, bank, blocks_for
from radarid.doppler.spectrogram import normalise, window_within
from radarid.progress import stage
from radarid.signal.recording import Recording
from radarid.signal.resampling import Resampler
from radarid.training.cross_validation import CrossValidation
from radarid.training.dwells import sample_of_spans
from radarid.training.error_rates import balanced_error
from radarid.training.front_end import AMPLE_CLIP, AMPLE_DWELL, FrontEnd, clip_counts, hold_dwells
from radarid.training.pruning import LEVELS, NEGLIGIBLE_LOSS
from radarid.training.sample import Sample
from radarid.training.splits import FOLDS

LEAST_GAIN, LEAST_ERRORS = 0.2, 2.0  # a share of the loss, and standard errors over recordings, that a change must save
SHRINKAGE = 0.3
CLIP_POOLINGS = ("mean", "power", "slow")
NEAR_CHANCE = 0.7  # of the error of a guess
Change = tuple[str, FrontEnd]  # in words, and what it gives


class Outcome(NamedTuple):
    """How a front end does on held-out spans, as they were recorded and in noise."""

    losses: Tensor  # (levels, spans)
    errors: list[float]  # for each level


def _narrowed(spans: Tensor, front: FrontEnd, widest: FrontEnd) -> Tensor:
    """`spans` (count, samples) in the format of `widest`, brought to the band of `front`."""
    factor = round(widest.form.sample_rate / front.form.sample_rate)
    if factor == 1:
        return spans
    samples = spans.shape[1] // widest.form.clip_samples * front.form.clip_samples
    in_a_row = normalise(spans)[:, : samples * factor].flatten().numpy()
    narrow = Resampler(Fraction(1, factor)).push(in_a_row, last=True)
    return torch.from_numpy(narrow[: len(spans) * samples]).view(len(spans), samples)


def _mean_features(function: Callable[[Tensor], Tensor], spans: Tensor, samples: int) -> Tensor:
    """The mean (count, D) of `function` over the pieces of that many `samples` in each of `spans`."""
    pieces = spans[:, : spans.shape[1] // samples * samples].reshape(-1, samples)
    return map_chunks(function, pieces, rows=chunk_rows(pieces)).unflatten(0, (len(spans), -1)).mean(1)


def span_features(spans: Tensor, front: FrontEnd) -> Tensor:
    """The mean features (count, D) of the clips and of the dwells in each of `spans` (count, samples)."""
    samples, conditioning, clips = front.form.clip_samples, front.conditioning, front.dwell_clips
    blocks = blocks_for([window_within(samples / 3)], CLIP_POOLINGS, samples)

    def of_clips(some: Tensor) -> Tensor:
        return torch.cat(bank(conditioning(some), blocks, 0.0, BankConstants()), 1)

    def of_dwells(some: Tensor) -> Tensor:
        return front.dwell_features(conditioning.of_dwells(some, clips))

    parts = [(of_clips, samples), (of_dwells, clips * samples)][: 1 + bool(clips)]
    return torch.cat([_mean_features(function, spans, size) for function, size in parts], 1)


def _ways_of_centring(front: FrontEnd) -> Iterator[Change]:
    yield "clutter notched, but the body not centred", replace(front, centre=False)
    yield "neither a notch nor centring", replace(front, notch=False, centre=False)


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
        self.tried: list[dict[str, Any]] = []

    def _other_dwells(self, front: FrontEnd) -> Iterator[Change]:
        usual = self.usual.dwell_clips
        for clips in (usual // 4, usual // 2, 2 * usual) if not self.options.dwell_s else ():
            is_ample = clips * front.form.clip_samples >= AMPLE_DWELL
            if is_ample and hold_dwells(self.counts, self.usual.form, clips, 2 * FOLDS):
                yield f"dwells of {clips * front.form.seconds:.3g} s", replace(front, dwell_clips=clips)

    def _outcome(self, front: FrontEnd, levels: Sequence[Tensor]) -> Outcome:
        losses, errors = [], []
        for spans in levels:
            features = span_features(_narrowed(spans, front, self.usual), front)
            trial = CrossValidation(features, self.sample)
            [scores] = trial.scores(torch.arange(features.shape[1]), [(features[:0], SHRINKAGE)], [features.shape[1]])
            labels = self.sample.labels[trial.judged]
            scale, bias, _ = fit_softmax(scores, labels, self.sample.ridge)
            logits = scores.double() * scale + bias
            balance = len(labels) / (scores.shape[1] * labels.bincount()[labels])  # classes count equally
            losses.append(balance * cross_entropy(logits, labels, reduction="none"))
            errors.append(balanced_error(logits.numpy(), labels.numpy()))
        return Outcome(torch.stack(losses), errors)

    def _is_clearly_better(self, new: Outcome, old: Outcome, levels: int) -> bool:
        """Whether `new` saves enough of the loss in the first `levels`, and more than luck in the recordings would."""
        before = old.losses[:levels].mean(0)
        gains = before - new.losses[:levels].mean(0)
        groups = self.sample.groups[self.sample.judged()].unique(return_inverse=True)[1]
        standard_error = groups.bincount(gains - gains.mean()).square().sum().sqrt() / len(gains)
        least = max(LEAST_GAIN * (before.mean() + NEGLIGIBLE_LOSS), LEAST_ERRORS * standard_error)
        return bool(gains.mean() > least)

    def _kinds_of_change(self) -> Iterator[tuple[list[Change], int]]:
        """Each is a change to the front end as it then is, with the number of levels that judge it."""
        options = self.options
        if self.front.centre and options.centre is None:  # added noise must not make speed a cue where it wasn't one
            yield list(_ways_of_centring(self.front)), 1
        if self.front.dwell_clips:
            yield [("the order of movements", replace(self.front, sees_order=True))], len(LEVELS)
        if not (self.data.max_hz or options.window or options.windows):  # a window is a number of samples
            yield list(_narrower_bands(self.front)), len(LEVELS)
        yield list(self._other_dwells(self.front)), len(LEVELS)

    def _note(self, change: str, outcome: Outcome, is_taken: bool) -> None:
        figures = {
            "error": outcome.errors[0],
            "error_in_noise": outcome.errors[1],
            "loss": float(outcome.losses.mean()),
        }
        self.tried.append({"change": change, **figures, "taken": is_taken})

    def choose(self) -> tuple[FrontEnd, dict[str, Any] | None]:
        """The front end, and what was tried. Nothing is, if some class has too few whole spans."""
        if self.sample.labels.bincount(minlength=len(self.sample.weights)).min() < FOLDS - 1:
            return self.front, None
        levels = [self.sample.in_noise(ratio_db).clips for ratio_db in LEVELS]
        with stage("Choosing the band and the dwell", 5) as step:
            best = self._outcome(self.front, levels)
            self._note("the usual settings", best, True)
            for changes, judged_levels in self._kinds_of_change():
                step()
                if not any(best.errors[:judged_levels]):  # there is no mistake to mend
                    continue
                outcomes = [self._outcome(front, levels) for _, front in changes]
                better = [one for one in outcomes if self._is_clearly_better(one, best, judged_levels)]
                best = _first_near_best(better) or best
                for (change, front), outcome in zip(changes, outcomes, strict=True):
                    self._note(change, outcome, outcome is best)
                    self.front = front if outcome is best else self.front
        span_s = self.span_clips * self.usual.form.seconds
        return self.front, {"span_s": span_s, "error": best.errors[0], "tried": self.tried}


def _first_near_best(outcomes: Sequence[Outcome]) -> Outcome | None:
    """Changes come in order of caution, so a later one must be clearly better than an earlier."""
    losses = [float(one.losses.mean()) + NEGLIGIBLE_LOSS for one in outcomes]
    lowest = min(losses, default=math.inf)
    return next((one for one, loss in zip(outcomes, losses, strict=True) if (1 - LEAST_GAIN) * loss <= lowest), None)


def near_chance(summary: dict[str, Any], classes: int) -> str | None:
    """A warning, if the `summary` of a fit shows that neither clips nor spans tell its `classes` apart."""
    error, chance = min(part["error"] for part in (summary["chosen"], summary["survey"]) if part), 1 - 1 / classes
    if error < NEAR_CHANCE * chance:
        return None
    return (
        f"The held-out error in training is {error:.0%}, which is near chance ({chance:.0%}). Check the labels, and "
        "look at a recording of each class with radarid inspect."
    )
