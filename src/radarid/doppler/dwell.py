"""The second time scale: a dwell of about a second says whether a target is there, and which."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from radarid.backend.chunks import is_plain_cpu
from radarid.backend.fitted import Fitted
from radarid.backend.tensors import from_interleaved, interleaved
from radarid.decision.evidence import SURE
from radarid.decision.novelty import Novelty
from radarid.decision.presence import Presence
from radarid.doppler.conditioning import Conditioning
from radarid.doppler.decisions import BACKGROUND, KNOWN, NO_SIGNAL, UNLIKE, Dwells
from radarid.doppler.dwell_features import DwellFeatures
from radarid.doppler.noise_floor import NoiseFloor
from radarid.doppler.pooled import PooledMahalanobis

DWELL_S = 1.0
MAX_DWELL_SAMPLES = 1 << 17


@dataclass(frozen=True)
class DwellRecipe:
    """The settings of a `DwellModel`."""

    clips: int  # in a dwell
    shrinkages: tuple[float, ...]  # one for each condition in which classes are told apart
    features: DwellFeatures = field(default_factory=DwellFeatures)

    @classmethod
    def from_settings(cls, features: dict[str, Any], **rest: Any) -> Self:
        return cls(features=DwellFeatures(**features), **rest)


class DwellScores(NamedTuple):
    """Each is (batch, classes), but the last."""

    log_probabilities: Tensor
    presence: Tensor  # the margin over every background
    pairs: Tensor  # the margin by which the class and the positive one are both there
    is_like_site: Tensor  # (batch,): whether it resembles the background that the fit was given


def hop_of(dwell_clips: int) -> int:
    """The number of clips from one dwell's start to the next one's."""
    return max(1, dwell_clips // 2)


class DwellCutter:
    """Turns consecutive clips, and whatever goes with each of them, into dwells that overlap by half."""

    def __init__(self, dwell_clips: int) -> None:
        self.clips = dwell_clips
        self._rest: Sequence[Tensor] = ()

    def push(self, *parts: Tensor) -> list[Tensor]:
        """The dwells (dwells, clips, ...) that each of `parts` (count, ...) completes."""
        joined = [torch.cat(pair) for pair in zip(self._rest, parts, strict=True)] if self._rest else parts
        hop = hop_of(self.clips)
        count = max(0, (len(joined[0]) - self.clips) // hop + 1)
        self._rest = [part[count * hop :].clone() for part in joined]
        if not count:
            return [part.new_empty(0, self.clips, *part.shape[1:]) for part in joined]
        return [part.unfold(0, self.clips, hop).movedim(-1, 1) for part in joined]


def without_gaps(clips: Tensor, has_signal: Tensor) -> Tensor:
    """Dwells (batch, samples) from `clips` (batch, clips, clip_samples), of which some may have no signal.

    Silence would look like one great wingbeat. So such a clip is filled from the dwell's mirror image in time.
    """
    if is_plain_cpu(clips) and has_signal.all():
        return clips.flatten(1)
    numbers = interleaved(clips).unflatten(-1, (-1, 1 + clips.is_complex()))
    keep = has_signal[..., None, None]
    offset = torch.where(keep, numbers, 0).mean(2, True).sum(1, True) / keep.sum(1, True).clamp_min(1)
    kept = torch.where(keep, numbers - offset, 0)
    conjugate = 1 - 2 * torch.arange(numbers.shape[-1], device=numbers.device)  # which keeps the Doppler's sign
    return from_interleaved(torch.where(keep, kept, kept.flip(1, 2) * conjugate).flatten(1), clips)


def _leader_is_absent(evidence: Tensor, presence: Tensor) -> Tensor:
    return presence.gather(1, evidence.argmax(1, True)) <= 0


class DwellModel(Fitted):
    """Dwells (batch, samples) to `DwellScores`. `positive` is the index of the class to detect."""

    background_margins: Tensor  # the presence of the positive class in each held-out dwell of the site's background

    def __init__(self, recipe: DwellRecipe, conditioning: Conditioning, positive: int) -> None:
        super().__init__("background_margins")
        self.recipe = recipe
        self.conditioning = conditioning
        self.positive = positive
        self.noise_floor = NoiseFloor()
        conditions = range(len(recipe.shrinkages))
        self.discriminant = PooledMahalanobis(recipe.shrinkages, [False] * len(conditions), conditions)
        self.presence = Presence()
        self.company = Presence()  # of each class with the positive one
        self.site = Novelty()

    def embed(self, dwells: Tensor, noise: Tensor | None = None) -> Tensor:
        """The features (batch, D) of `dwells` as they were recorded. `noise` is for the `NoiseFloor`."""
        return self.recipe.features(self.noise_floor(self.conditioning.of_dwells(dwells, self.recipe.clips), noise))

    def band_spectra(self, features: Tensor) -> Tensor:
        """The part of `features` by which the site's background is known again."""
        return features[:, : 1 + self.recipe.features.shape_bands]

    def _company(self, evidence: Tensor, pairs: Tensor) -> Tensor:
        """The margin (batch, classes) of the one pair that can be there: the leader and the positive class.

        If the positive class leads, the other is the one whose pair has the best margin.
        """
        leader, classes = evidence.argmax(1, True), torch.arange(evidence.shape[1], device=evidence.device)
        other = torch.where(leader == self.positive, pairs.argmax(1, True), leader)
        return torch.where((classes == other) | (classes == self.positive), pairs.gather(1, other), -SURE)

    def forward(self, dwells: Tensor) -> DwellScores:
        features = self.embed(dwells)
        presence = self.presence(features)
        has_site = self.site.limits.numel()
        is_like_site = ~self.site(self.band_spectra(features)) if has_site else torch.zeros_like(presence[:, 0]).bool()
        pairs = self.company(features) if self.company.weights.numel() else torch.full_like(presence, -SURE)
        return DwellScores(self.discriminant(features).log_softmax(-1), presence, pairs, is_like_site)

    def judge(
        self, clips: Tensor, probabilities: Tensor, reason_codes: Tensor, bias: Tensor, rejects_unknown: bool
    ) -> Dwells:
        """Decide on dwells that are given as `clips` (batch, clips, clip_samples), with the decisions on each clip.

        `bias` is the model's `verdict_bias`. A dwell in which most clips have no signal gets no decision.
        """
        has_signal = reason_codes != NO_SIGNAL
        own, presence, pairs, is_like_site = self(without_gaps(clips, has_signal))
        heard = has_signal.sum(1)
        of_clips = torch.where(has_signal.unsqueeze(2), probabilities.log().clamp_min(-SURE), 0).sum(1)
        of_clips = of_clips / heard.clamp_min(1).unsqueeze(1) + bias.to(own)
        own = own.clamp_min(-SURE)
        evidence = (own + of_clips) / 2
        # Clips that favour a class which isn't there are hearing the background.
        evidence = torch.where(_leader_is_absent(evidence, presence), own, evidence)
        reasons = torch.full_like(heard, KNOWN)
        if rejects_unknown:
            reasons = reasons.masked_fill(2 * (reason_codes == UNLIKE).sum(1) > heard, UNLIKE)
            reasons = reasons.masked_fill(_leader_is_absent(evidence, presence)[:, 0], BACKGROUND)
        too_little = (2 * heard < self.recipe.clips) | ~evidence.isfinite().all(1)
        reasons = reasons.masked_fill(too_little, NO_SIGNAL)
        return Dwells(evidence, presence, self._company(evidence, pairs), reasons, is_like_site)
