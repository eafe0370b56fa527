"""Read recordings as clips at a model's rate."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from radarid.doppler.model import DopplerModel
from radarid.errors import InputError, blame
from radarid.io.recording import Recording
from radarid.signal.clips import Clipper


@dataclass(frozen=True)
class ClipFormat:
    """What a model takes."""

    sample_rate: float
    clip_samples: int
    iq: bool

    @property
    def dtype(self) -> torch.dtype:
        return torch.complex64 if self.iq else torch.float32

    def clips_in(self, numbers: int) -> int:
        """How many clips, one at least, hold about this many real `numbers`."""
        return max(1, numbers // (self.clip_samples * (1 + self.iq)))

    def clipper(self, recording: Recording) -> Clipper:
        """A clipper for `recording`, if that can be brought to this format."""
        with blame(recording.name):
            if recording.iq and not self.iq:
                raise InputError("holds I/Q, but the model takes real samples. Pick a channel with data.channel=0")
            if self.iq and not recording.iq:
                raise InputError(
                    "holds real samples, but the model takes I/Q. Name the pair with data.channel=[0,1], "
                    "or fit a real-valued model with data.channel=0"
                )
            clipper = Clipper(recording.sample_rate, self.sample_rate, self.clip_samples)
            if not clipper.count(recording.samples):
                raise InputError(
                    f"{1e3 * recording.samples / recording.sample_rate:.3g} ms is shorter than one clip of "
                    f"{1e3 * self.clip_samples / self.sample_rate:.3g} ms"
                )
        return clipper

    def count(self, recording: Recording) -> int:
        """How many clips `recording` gives."""
        return self.clipper(recording).count(recording.samples)

    def read(self, recording: Recording) -> Iterator[Tensor]:
        """The clips of `recording`, in blocks (count, clip_samples)."""
        clipper = self.clipper(recording)
        for samples, last in recording.blocks():
            if len(clips := clipper.push(samples, last)):
                yield clips


def form_of(model: DopplerModel) -> ClipFormat:
    """The clips that `model` takes."""
    return ClipFormat(model.sample_rate, model.clip_samples, model.iq)
