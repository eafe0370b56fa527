"""From scores to probabilities, and from probabilities to a label at a chosen error rate."""

import math
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from radarid.backend.fitted import Fitted
from radarid.decision.evidence import verdict_bias
from radarid.errors import InputError

MOST_BIASES = 16  # more classes than this have too few held-out clips each to set a bias by
USUAL_RATES = (0.01, 0.05, 0.2)
LENIENCE = 1.5  # times the errors expected, since the held-out rate is itself an estimate
TRIALS_PER_RECORDING = 5  # its clips err together, so they count as no more independent trials than this
UNMEASURED = (
    "the model was given a new class, or recordings that are harder than those that error rates were measured on, so "
    "no miss rate or false-alarm rate can be promised. Fit anew on all the recordings"
)


def _fit_scale(scores: Tensor, labels: Tensor) -> tuple[Tensor, float]:
    """`fit_softmax` with no biases. All the samples then bear on one number, so they share one sample's doubt."""
    classes, doubt = scores.shape[1], 1 / (len(labels) + 2)
    counts = labels.bincount()
    weights = 1 / (counts.count_nonzero() * counts[labels])
    scores = (scores - scores.amax(1, True)).float()
    wanted = float(weights @ torch.lerp(scores.gather(1, labels[:, None])[:, 0], scores.mean(1), doubt))
    if wanted <= float(weights @ scores.mean(1)):  # no better than chance
        return 1e-3 / (1e-30 - scores.mean().double()), math.log(classes)
    scale, low, high = 1.0, 0.0, math.inf
    for _ in range(60):
        odds = (scale * scores).clamp_min_(-60).exp_()  # less would be slow, and count for nothing
        totals = odds.sum(1)
        means = odds.mul_(scores).sum(1) / totals
        slope = float(weights @ means) - wanted
        curvature = float(weights @ (odds.mul_(scores).sum(1) / totals - means.square()))
        loss = float(weights @ totals.log()) - scale * wanted
        if slope**2 <= 1e-5 * loss * curvature:
            break
        low, high = (low, scale) if slope > 0 else (scale, high)
        newton = scale - slope / max(curvature, 1e-30)
        scale = newton if low < newton < high else math.sqrt(low * high) or high / 4
    return torch.tensor(scale, dtype=torch.float64), loss


def fit_softmax(scores: Tensor, labels: Tensor, ridge: float) -> tuple[Tensor, Tensor, float]:
    """The scale and biases (classes,) that best turn `scores` into probabilities, and their log loss.

    Classes count equally. Each one's targets fall short of 1 by one sample's worth (Platt's correction), so
    separable data give finite odds. `ridge` holds the biases back. The problem is convex: Newton solves it.
    """
    classes = scores.shape[1]
    if classes > MOST_BIASES:
        scale, least_loss = _fit_scale(scores, labels)
        return scale, scale.new_zeros(classes), least_loss
    scores = scores.double().T.contiguous()
    if classes == 1:
        return scores.new_ones(()), scores.new_zeros(1), 0.0
    counts = labels.bincount(minlength=classes).double()
    weights, doubt = 1 / (classes * counts[labels]), 1 / (counts[labels] + 2)
    targets = torch.where(one_hot(labels, classes).T.bool(), 1 - doubt, doubt / (classes - 1)) * weights
    scores = scores - scores.mean(0)
    spread = scores.abs().mean() + 1e-30
    scores = scores / spread
    penalty = torch.tensor([1e-9] + [ridge + 1e-9] * classes, dtype=torch.float64)
    wanted = torch.cat([(targets * scores).sum().view(1), targets.sum(1)])

    def evaluate(point: Tensor) -> tuple[Tensor, Tensor]:
        logs = (point[0] * scores + point[1:, None]).log_softmax(0)
        return logs, penalty @ point.square() / 2 - (targets * logs).sum()

    point = torch.zeros_like(penalty)
    logs, loss = evaluate(point)
    for _ in range(60):
        odds = logs.exp()
        mass, centred = odds * weights, scores - (odds * scores).sum(0)
        gradient = torch.cat([(mass * scores).sum().view(1), mass.sum(1)]) - wanted + penalty * point
        hessian = torch.block_diag((mass * centred.square()).sum(), mass.sum(1).diag() - mass @ odds.T)
        hessian[0, 1:] = hessian[1:, 0] = (mass * centred).sum(1)
        step = torch.linalg.solve(hessian + penalty.diag(), gradient)
        if step @ gradient < 1e-8 * loss:
            break
        while (trial := evaluate(point - step))[1] > loss:
            step /= 2
        point, (logs, loss) = point - step, trial
    if point[0] < 0:  # worse than chance on held-out clips is luck, and no reason to turn the scores round
        return 1e-3 / spread, torch.zeros_like(point[1:]), math.log(classes)
    return point[0] / spread, point[1:], float(loss)


def log_odds(logits: Tensor, positive: int) -> Tensor:
    """The log odds (...,) of class `positive` against all the others."""
    others = torch.cat([logits[..., :positive], logits[..., positive + 1 :]], -1)
    return logits[..., positive] - others.logsumexp(-1)


class Calibration(Fitted):
    """Scores (..., classes) to log probabilities under equal priors, learnt from held-out clips."""

    scale: Tensor
    bias: Tensor
    verdict_bias: Tensor
    positive_odds: Tensor  # held-out log odds of the positive class's clips, kept to set thresholds
    negative_odds: Tensor

    def __init__(self) -> None:
        super().__init__("scale", "bias", "verdict_bias", "positive_odds", "negative_odds")

    def keep(self, scale: Tensor, bias: Tensor, scores: Tensor, labels: Tensor, groups: Tensor, positive: int) -> Self:
        """Adopt `scale` and `bias`, and note how they fare on held-out `scores`."""
        self.scale, self.bias = scale.view(1), bias
        logs = self(scores)
        self.verdict_bias = torch.tensor(verdict_bias(logs.exp().numpy(), labels.numpy(), groups.numpy()))
        odds = log_odds(logs, positive)
        self.positive_odds, self.negative_odds = odds[labels == positive], odds[labels != positive]
        return self

    def holds_for(self, odds: Tensor, is_positive: Tensor, recordings: Tensor, threshold: float | None) -> bool:
        """Whether new clips with these log `odds` err no more than the held-out ones did, beyond chance.

        Both kinds of error are judged, at `threshold` and at the usual rates. `recordings` numbers each clip's own.
        """
        for old, chosen, sign in ((self.positive_odds, is_positive, 1), (self.negative_odds, ~is_positive, -1)):
            if not len(old):
                return False
            new = odds[chosen]
            if not len(new):
                continue
            trials = min(len(new), TRIALS_PER_RECORDING * len(recordings[chosen].unique()))
            levels = (sign * old).quantile(old.new_tensor(USUAL_RATES)).tolist()
            if threshold is not None:
                levels.append(sign * threshold)
            for level in levels:
                expected = trials * (float((sign * old < level).sum()) + 1) / len(old)
                if trials * (sign * new < level).float().mean() > LENIENCE * expected + 3 * math.sqrt(expected):
                    return False
        return True

    def forget_odds(self) -> None:
        """Drop the held-out odds, once the model is no longer the one that gave them."""
        self.positive_odds, self.negative_odds = self.positive_odds.new_empty(0), self.negative_odds.new_empty(0)

    def threshold(self, miss_rate: float | None, false_alarm_rate: float | None) -> float:
        """The log odds at which held-out clips showed the one rate that is given."""
        rates = [rate for rate in (miss_rate, false_alarm_rate) if rate is not None]
        if len(rates) != 1 or not 0 < rates[0] < 1:
            raise InputError("give either miss_rate or false_alarm_rate, as a fraction between 0 and 1")
        odds, sign = (self.negative_odds, -1) if miss_rate is None else (self.positive_odds, 1)
        if not len(odds):
            raise InputError(UNMEASURED)
        if rates[0] * len(odds) < 1:
            raise InputError(f"a rate of {rates[0]:g} can't be set from only {len(odds)} held-out clips")
        return sign * float((sign * odds).quantile(rates[0]))

    def forward(self, scores: Tensor) -> Tensor:
        self.require(self.scale)
        return (scores * self.scale.to(scores) + self.bias.to(scores)).log_softmax(-1)
