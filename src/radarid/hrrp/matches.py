"""What a range-profile model makes of frames."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from torch import Tensor

from radarid.decision.labels import Decided

KNOWN, NO_SIGNAL, NOT_COVERED, UNLIKE = range(4)


class _MatchTensors(NamedTuple):
    costs: Tensor  # (..., classes), in radians
    margins: Tensor  # (...,): from the lowest cost to the next
    labels: Tensor  # (...,): an index into the classes, or −1 for unknown
    reasons: Tensor  # (...,): KNOWN, NO_SIGNAL, NOT_COVERED or UNLIKE


class Matches(_MatchTensors, Decided):
    """The costs, margins, labels and reasons of some frames. A cost is infinite where a target lacks the aspect.

    The attribute `names` gives each label's class name.
    """

    probabilities: Tensor  # (..., classes). They are NaN if the model has none
    aspects: Tensor  # (..., 2): the azimuth and elevation of the library frame that matched best
    shifts: Tensor  # (...,): the bins by which the target lies further away than in that frame

    @classmethod
    def of(cls, parts: Sequence[Tensor], classes: Sequence[str]) -> Self:
        """From the four tensors, and then the three attributes."""
        matches = cls(*parts[:4]).among(classes)
        matches.probabilities, matches.aspects, matches.shifts = parts[4:]
        return matches

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return *self, self.probabilities, self.aspects, self.shifts

    @property
    def scores(self) -> Tensor:
        return -self.costs.log()

    @property
    def likelihoods(self) -> Tensor:
        """Each target's probability over the best one's, or else the best cost over its own.

        So frames at aspects that it lacks neither help nor hurt it.
        """
        relative = self.probabilities / self.probabilities.amax(-1, keepdim=True)
        relative = relative.where(~relative.isnan(), self.costs.amin(-1, keepdim=True) / self.costs)
        return relative.masked_fill(self.costs.isinf(), math.nan)
