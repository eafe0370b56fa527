"""Score front ends on the same spans of time, by quick discriminants on held-out recordings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from radarid.backend.chunks import map_chunks
from radarid.backend.spectra import chunk_rows
from radarid.decision.calibration import fit_softmax
from radarid.doppler.bank import BankConstants, bank, blocks_for
from radarid.doppler.conditioning import Conditioning
from radarid.doppler.spectrogram import normalise, window_within
from radarid.signal.clutter import CLUTTER_DEGREE
from radarid.signal.resampling import Resampler
from radarid.training.cross_validation import CrossValidation
from radarid.training.error_rates import balanced_error
from radarid.training.front_end import FrontEnd
from radarid.training.pruning import LEVELS, NEGLIGIBLE_LOSS
from radarid.training.sample import Sample

SHRINKAGE = 0.3
CLIP_POOLINGS, SHORT_WINDOW, CLIPS_PER_SPAN = ("mean", "power", "slow"), 8, 10


class Margin(NamedTuple):
    """How much of the loss a change must save."""

    share: float
    standard_errors: float  # over recordings


class Figures(NamedTuple):
    """How some held-out logits do, as they were recorded and in noise."""

    losses: Tensor  # (spans,), the mean of the two
    errors: list[float]  # one for each
    worst: float  # the error of the hardest class, as recorded


class Outcome(NamedTuple):
    spans: Figures
    clips: Figures  # each taken alone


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


class SpanTrial:
    """A `sample` of spans, in the format of the `widest` front end."""

    def __init__(self, sample: Sample, widest: FrontEnd) -> None:
        self.sample, self.widest = sample, widest
        self.labels = sample.labels[sample.judged()]
        self.groups = len(sample.groups.unique())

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

    def outcome(self, front: FrontEnd) -> Outcome:
        """Clips and dwells each have a discriminant, and count equally in a span, as in a model."""
        of_spans, of_clips = [], []
        for ratio_db in LEVELS:
            spans = _narrowed(self.sample.in_noise(ratio_db).clips, front, self.widest)
            parts = [_held_out_scores(_clip_features(spans, front), self.sample)]
            parts += [_held_out_scores(_dwell_features(spans, front), self.sample)] if front.dwell_clips else []
            of_spans.append(torch.stack([self._calibrated(part.mean(1, True)) for part in parts]).mean(0))
            of_clips.append(parts[0])
        return Outcome(self._figures(of_spans), self._figures(of_clips))

    def saves(self, new: Figures, old: Figures, margin: Margin) -> bool:
        """Whether `new` saves enough of the loss, and more than luck in the recordings would."""
        gains = old.losses - new.losses
        groups = self.sample.groups[self.sample.judged()].unique(return_inverse=True)[1]
        standard_error = groups.bincount(gains - gains.mean()).square().sum().sqrt() / len(gains)
        least = max(margin.share * (old.losses.mean() + NEGLIGIBLE_LOSS), margin.standard_errors * standard_error)
        return bool(gains.mean() > least)
