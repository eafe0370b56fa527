"""Cut a signal that arrives in chunks of any size into clips at a model's sample rate."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from radarid.backend.tensors import interleaved
from radarid.errors import InputError, error_context
from radarid.signal.dropouts import has_no_dropouts, usable
from radarid.signal.recording import Recording
from radarid.signal.resampling import Resampler, rate_ratio

OFFSET_SAMPLES = 15  # fewer than any clip has, and enough that a wild one among them is outnumbered
FINGERPRINT_CLIPS = 64  # at the start of a recording, among which a good one is looked for


class Clipper:
    """Turn chunks at `source_rate` into whole clips of `clip_samples` at `rate`, starting at sample 0.

    A clip that was silent or not finite before resampling comes out as zeros: the filter would otherwise
    fill it with the echo of its neighbours.
    """

    def __init__(self, source_rate: float, rate: float, clip_samples: int) -> None:
        ratio = rate_ratio(source_rate, rate)
        self.rate, self.clip_samples, self.span = rate, clip_samples, clip_samples / ratio
        self.resampler = None if ratio == 1 else Resampler(ratio)
        self.offset: np.number | None = None
        self.source = self.output = np.empty(0, np.float32)  # what is not yet part of a clip
        self.early = np.empty(0)  # samples that wait for enough to take the offset from
        self.emitted = 0

    def count(self, source_samples: int) -> int:
        """The number of clips in a recording of `source_samples`."""
        return source_samples * self.span.denominator // self.span.numerator

    def starts(self, clips: np.ndarray) -> np.ndarray:
        """The source sample at which each of `clips` starts. It need not be a whole number."""
        return clips * self.span.numerator / self.span.denominator

    def push(self, chunk: np.ndarray, last: bool = False) -> Tensor:
        """The clips (count, clip_samples) that `chunk` (samples,) completes."""
        if self.offset is None:
            chunk = np.concatenate([self.early, chunk]) if len(self.early) else chunk
            if len(chunk) < OFFSET_SAMPLES:
                self.early = chunk.copy()
                chunk = chunk[:0]
        samples = self._without_offset(chunk)
        if self.resampler and (len(samples) or len(self.source)):
            self.source = np.concatenate([self.source, samples]) if len(self.source) else samples
            finite = np.isfinite(samples)
            samples = self.resampler.push(samples if finite.all() else np.where(finite, samples, 0), last)
        output = np.concatenate([self.output, samples]) if len(self.output) else samples
        count = len(output) // self.clip_samples
        if self.resampler:
            count = min(count, self.count(int(self.emitted * self.span) + len(self.source)) - self.emitted)
        end = count * self.clip_samples
        clips, self.output = output[:end].reshape(count, self.clip_samples), output[end:]
        if self.resampler and count:
            self._blank_unusable(clips)
        self.emitted += count
        return torch.from_numpy(clips)

    def _without_offset(self, chunk: np.ndarray) -> np.ndarray:
        """`chunk` in single precision, less the median of the stream's first samples, which could use that up."""
        single = np.complex64 if np.iscomplexobj(chunk) else np.float32
        chunk = chunk.astype(np.result_type(chunk, single), copy=False)
        if self.offset is None and len(chunk):
            first = chunk[:OFFSET_SAMPLES][np.isfinite(chunk[:OFFSET_SAMPLES])]
            self.offset = np.sort(first)[len(first) // 2] if len(first) else chunk.dtype.type(0)
        with np.errstate(invalid="ignore", over="ignore"):
            return (chunk if self.offset is None else chunk - self.offset).astype(single, copy=False)

    def _blank_unusable(self, clips: np.ndarray) -> None:
        starts = np.arange(self.emitted, self.emitted + len(clips) + 1) * self.span.numerator // self.span.denominator
        starts -= starts[0]
        if not has_no_dropouts(self.source, int(self.span)):
            spans = np.lib.stride_tricks.sliding_window_view(self.source, int(self.span))[starts[:-1]]
            clips[~usable(torch.from_numpy(spans)).numpy()] = 0
        self.source = self.source[starts[-1] :]


class BurstClipper(Clipper):
    """The same for frames of `burst` samples with long gaps between them. Each frame is cut by itself.

    The signal starts at sample `first` of the frames. A frame that is not whole is left out.
    """

    def __init__(self, source_rate: float, rate: float, clip_samples: int, burst: int, first: int) -> None:
        super().__init__(source_rate, rate, clip_samples)
        self.source_rate, self.burst, self.lead = source_rate, burst, -first % burst
        self.to_skip = self.lead
        self.clips_per_burst = super().count(burst)
        if not self.clips_per_burst:
            raise InputError(
                f"its frames last {1e3 * burst / source_rate:.3g} ms and have long gaps between them, so none holds a "
                f"clip of {1e3 * clip_samples / rate:.3g} ms. Record longer frames or shorter gaps, or fit a model "
                "on captures like this one with data.clip_ms unset"
            )

    def count(self, source_samples: int) -> int:
        return max(0, source_samples - self.lead) // self.burst * self.clips_per_burst

    def starts(self, clips: np.ndarray) -> np.ndarray:
        bursts, within = np.divmod(clips, self.clips_per_burst)
        return self.lead + bursts * self.burst + super().starts(within)

    def push(self, chunk: np.ndarray, last: bool = False) -> Tensor:
        samples, self.to_skip = np.concatenate([self.source, chunk[self.to_skip :]]), max(0, self.to_skip - len(chunk))
        end = len(samples) // self.burst * self.burst
        bursts, self.source = samples[:end].reshape(-1, self.burst), samples[end:]
        self.emitted += len(bursts) * self.clips_per_burst
        if not (self.resampler and end):
            return torch.from_numpy(
                bursts[:, : self.clips_per_burst * self.clip_samples].reshape(-1, self.clip_samples)
            )
        return torch.cat([Clipper(self.source_rate, self.rate, self.clip_samples).push(one, True) for one in bursts])


@dataclass(frozen=True)
class ClipFormat:
    """What a model takes."""

    sample_rate: float
    clip_samples: int
    iq: bool

    @property
    def dtype(self) -> torch.dtype:
        return torch.complex64 if self.iq else torch.float32

    @property
    def seconds(self) -> float:
        return self.clip_samples / self.sample_rate

    def times(self, clips: int) -> "ClipFormat":
        """The format whose one clip is as long as that many of these."""
        return replace(self, clip_samples=clips * self.clip_samples)

    def clips_in(self, numbers: int) -> int:
        """How many clips, one at least, hold about this many real `numbers`."""
        return max(1, numbers // (self.clip_samples * (1 + self.iq)))

    def clipper_at(self, source_rate: float, burst: int | None = None, first: int = 0) -> Clipper:
        """A clipper for a signal at `source_rate`. The other two are as for a `BurstClipper`, if it needs one."""
        if burst:
            return BurstClipper(source_rate, self.sample_rate, self.clip_samples, burst, first)
        return Clipper(source_rate, self.sample_rate, self.clip_samples)

    def clipper(self, recording: Recording) -> Clipper:
        """A clipper for `recording`, if that can be brought to this format."""
        with error_context(recording.source):
            if recording.course and recording.iq != self.iq:
                given, taken = ("I/Q", "real samples")[:: 1 if recording.iq else -1]
                raise InputError(f"its targets give {given}, but the model takes {taken}. Fit one on such pulses")
            if recording.iq and not self.iq:
                raise InputError(
                    "holds I/Q, but the model takes real samples. Pick a channel with data.channel=0. "
                    "If these are raw samples of one channel, set data.raw_channels=1"
                )
            if self.iq and not recording.iq:
                raise InputError(
                    "holds real samples, but the model takes I/Q. Name the pair with data.channel=[0,1], "
                    "or fit a real-valued model with data.channel=0"
                )
            clipper = self.clipper_at(recording.sample_rate, recording.burst, recording.first)
            if not clipper.count(recording.course.clock.pulses if recording.course else recording.samples):
                raise InputError(
                    f"{1e3 * recording.seconds:.3g} ms is shorter than one clip of {1e3 * self.seconds:.3g} ms"
                )
        return clipper

    def count(self, recording: Recording) -> int:
        """How many clips `recording` gives."""
        return max(1, self.clipper(recording).count(recording.samples))

    def read(self, recording: Recording) -> Iterator[Tensor]:
        """The clips of `recording`, in blocks (count, clip_samples). A track too short for one gives a blank one."""
        clipper = self.clipper(recording)
        if not clipper.count(recording.samples):
            yield torch.zeros(1, self.clip_samples, dtype=self.dtype)
        for samples, last in recording.blocks():
            if len(clips := clipper.push(samples, last)):
                yield clips


def fingerprint(clips: Tensor) -> str | None:
    """A mark of the first good one of `clips` that copies share, whatever their format, gain and offset."""
    first = clips[:FINGERPRINT_CLIPS]
    good = first[usable(first)]
    if not len(good):
        return None
    rises = interleaved(good[0].diff()) > 0
    return hashlib.sha256(rises.numpy().tobytes()).hexdigest()[:24]
