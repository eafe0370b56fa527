"""How far a match can be trusted at a frame's level of noise: probabilities, and the limit for unknown."""

from torch import Tensor

from radarid.backend.fitted import Fitted

USUAL_MISS_RATE = 0.15  # of held-out frames, which have errors added and only half a library to match
HIGHEST_RATIO = 0.96  # bare noise matches every target more alike than this


def cost_ratio(costs: Tensor, rivals: int) -> Tensor:
    """The lowest of `costs` (..., targets) over the mean of the next few `rivals`. It is NaN if there is none."""
    lowest = costs.topk(min(1 + rivals, costs.shape[-1]), largest=False).values
    is_there = lowest[..., 1:].isfinite()
    return lowest[..., 0] * is_there.sum(-1) / lowest[..., 1:].masked_fill(~is_there, 0).sum(-1)


class Reliability(Fitted):
    """What held-out library frames showed at a few levels of noise. Values between those are interpolated."""

    noises: Tensor  # (levels,): the usual roughness at each, rising
    scales: Tensor  # (levels,): from scores to log probabilities
    known_ratios: Tensor  # (levels, frames): the `cost_ratio` of each frame
    stranger_ratios: Tensor  # (levels,): one that most frames exceed when their own target is left out

    def __init__(self) -> None:
        super().__init__("noises", "scales", "known_ratios", "stranger_ratios")

    @property
    def is_fitted(self) -> bool:
        return bool(self.noises.numel())

    def _at(self, values: Tensor, noise: Tensor) -> Tensor:
        """`values` (levels,) at each `noise` (...,)."""
        noises, values = self.noises.to(noise), values.to(noise)
        passed = ((noise.unsqueeze(-1) - noises[:-1]) / noises.diff().clamp_min(1e-9)).clamp(0, 1)
        return values[0] + passed @ values.diff()

    def probabilities(self, costs: Tensor, noise: Tensor) -> Tensor:
        """For `costs` (..., targets) of frames of roughness `noise` (...,), given that one of the targets is there."""
        return (-costs.log() * self._at(self.scales, noise).unsqueeze(-1)).softmax(-1)

    def ratio_limits(self, noise: Tensor, miss_rate: float | None) -> Tensor:
        """The `cost_ratio` (...,) over which that `miss_rate` of known frames lay.

        Real frames differ from a library more than its own do. So by default the limit is no lower than is needed to
        turn most unknown targets away.
        """
        limits = self.known_ratios.quantile(1 - (miss_rate or USUAL_MISS_RATE), 1)
        return self._at(limits if miss_rate else limits.maximum(self.stranger_ratios).clamp_max(HIGHEST_RATIO), noise)
