"""What both models offer, so that reading, fitting, saving and reporting are written once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Self

import torch
from torch import Tensor, nn

from radarid.decision.labels import Decided
from radarid.decision.options import DecisionOptions
from radarid.signal.tracks import TrackT

Segments = tuple[Tensor, ...]  # the arguments of `decide` for some clips or frames, which the first axis counts


@dataclass
class FitRecord:
    """What a fit leaves beside a model's tensors. It is saved with the model."""

    reading: dict[str, Any] = field(default_factory=dict)  # the keys that say how the training files were read
    statistics: dict[str, Tensor] | None = None  # what further recordings can be added to
    fingerprints: dict[str, str] = field(default_factory=dict)  # of the training tracks, to their sources
    summary: dict[str, Any] = field(default_factory=dict)  # what was chosen, for reports


class Recogniser(nn.Module, ABC, Generic[TrackT]):
    """A module that cuts a track into segments, scores them, and decides on their class."""

    kind: ClassVar[str]  # the value of the key `recogniser`
    segment_name: ClassVar[str]

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self.classes = list(classes)
        self.threshold: float | None = None
        self.rejects_unknown = True
        self.record = FitRecord()

    @property
    def device(self) -> torch.device:
        """Where the model's tensors are."""
        return next(self.buffers()).device

    @property
    def verdict_bias(self) -> Tensor:
        """What to add (classes,) to a track's mean evidence."""
        return torch.zeros(len(self.classes))

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Plain values from which `from_settings` builds an unfitted twin, for `load_state_dict` to fill."""

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """An unfitted model with these `settings`."""

    @abstractmethod
    def segments(self, track: TrackT) -> Iterator[Segments]:
        """The clips or frames of `track`, in order, some at a time."""

    @abstractmethod
    def segments_per_batch(self) -> int:
        """How many clips or frames suit one call of `decide` on this model's device."""

    @abstractmethod
    def fingerprint(self, track: TrackT, first_segments: Segments) -> str | None:
        """A mark that copies of `track` share, if it has any signal."""

    @abstractmethod
    def place_of(self, segment: int) -> str:
        """Where the segment of this number lies in its track, in words."""

    @abstractmethod
    def decide(self, *segments: Any) -> Decided:
        """Scores and labels."""

    def operate(self, options: DecisionOptions) -> Self:
        """Adopt the thresholds that are set in `options`, and keep the others."""
        options.check_for(self.kind)
        if options.unknown is not None:
            self.rejects_unknown = options.unknown
        return self

    # The thresholds are Python values, so that `decide` never waits for a GPU. These put them in `state_dict`.
    def get_extra_state(self) -> Tensor:
        threshold = math.nan if self.threshold is None else self.threshold
        return torch.tensor([threshold, self.rejects_unknown], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        threshold, rejects_unknown = state.tolist()
        self.threshold = None if math.isnan(threshold) else threshold
        self.rejects_unknown = bool(rejects_unknown)
