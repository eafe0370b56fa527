"""Classify a signal as it arrives."""

import numpy as np
import torch
from torch import Tensor

from radarid.backend.tensors import TensorLike, as_array
from radarid.doppler.model import Decisions, DopplerModel
from radarid.errors import InputError
from radarid.signal.clips import Clipper


class Stream:
    """Takes chunks of any size, and gives the decisions that the whole recording would get.

    `sample_rate` is the rate of the chunks, by default the model's. A faster stream is resampled, which
    holds each clip back by up to 176 samples at the model's rate; `flush` releases the last ones.
    """

    def __init__(self, model: DopplerModel, sample_rate: float | None = None) -> None:
        self.model = model
        self.clipper = Clipper(sample_rate or model.sample_rate, model.sample_rate, model.clip_samples)
        self._nothing = np.empty(0, np.complex64 if model.iq else np.float32)
        self._no_decisions = self._decide(torch.from_numpy(self._nothing).view(0, model.clip_samples))

    @property
    def seconds(self) -> float:
        """How much of the signal has been decided: where the next clip starts."""
        return self.clipper.emitted * self.model.clip_samples / self.model.sample_rate

    def _decide(self, clips: Tensor) -> Decisions:
        return self.model.decide(clips.to(self.model.device))

    def push(self, samples: TensorLike, last: bool = False) -> Decisions:
        """Decisions on the clips that `samples` (count,) complete, which may be none."""
        chunk = as_array(samples)
        if chunk.ndim != 1 or np.iscomplexobj(chunk) != self.model.iq:
            wanted = "complex" if self.model.iq else "real"
            raise InputError(f"expected a vector of {wanted} samples; got {chunk.dtype} {chunk.shape}")
        clips = self.clipper.push(chunk, last)
        return self._decide(clips) if len(clips) else self._no_decisions

    def flush(self) -> Decisions:
        """End the stream. Samples short of a whole clip are dropped."""
        return self.push(self._nothing, last=True)
