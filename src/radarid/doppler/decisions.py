"""What a Doppler model makes of clips, and of dwells."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from radarid.decision.events import Event
from radarid.decision.labels import Decided

KNOWN, NO_SIGNAL, BARE_NOISE, UNLIKE, TOO_CLEAN, BACKGROUND = range(6)
REASONS = np.array(
    ["", "no signal", "bare noise", "unlike every class", "cleaner than in training", "like empty sky"], object
)


class _DecisionTensors(NamedTuple):
    scores: Tensor  # (..., classes)
    probabilities: Tensor  # (..., classes), under equal priors
    labels: Tensor  # (...,): an index into the classes, or −1 for unknown


class Decisions(_DecisionTensors, Decided):
    """The scores, probabilities and labels of some clips. The first two are NaN for silent or broken ones.

    The attribute `names` gives each label's class name, and `reasons` says why it is unknown.
    """

    reason_codes: Tensor  # (...,): indices into REASONS
    events: Sequence[Event] = ()  # from a stream: those that start or end with these clips

    @classmethod
    def of(cls, parts: Sequence[Tensor], classes: Sequence[str]) -> Self:
        """From scores, probabilities, labels and reason codes."""
        decisions = cls(*parts[:3]).among(classes)
        decisions.reason_codes = parts[3]
        return decisions

    @property
    def parts(self) -> tuple[Tensor, ...]:
        """Undo `of`."""
        return *self, self.reason_codes

    @property
    def likelihoods(self) -> Tensor:
        return self.probabilities

    @property
    def reasons(self) -> np.ndarray:
        """Why each clip (...,) is unknown, in words, or an empty string."""
        return REASONS[self.reason_codes.numpy(force=True)]


class Dwells(NamedTuple):
    """The decisions on some dwells. The first three are (dwells, classes), and the rest (dwells,)."""

    evidence: Tensor  # log probabilities: the mean of the dwell's own and its clips'
    presence: Tensor  # positive where the class stands out from every background
    company: Tensor  # positive where the class is there beside another
    reason_codes: Tensor
    is_like_site: Tensor

    def at(self, rows: np.ndarray | slice) -> "Dwells":
        """Some of these."""
        return Dwells(*(part[rows] for part in self))
