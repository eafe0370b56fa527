"""What a pulsed or FMCW radar records, whichever file or stream it comes in."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

SHORT_GAP_SHARE, SHORT_GAP_S = 0.5, 0.01  # a short gap is within both: a share of the frame, and a time


@dataclass(frozen=True)
class PulseFormat:
    """The layout and timing of a radar's pulses. Transmitters that take turns share one pulse here."""

    kind: str  # fmcw, chirp or range, as `data.pulses.kind`
    pulse_rate: float  # of one transmitter within a frame, in Hz
    width: int  # samples of fast time, or range cells, in a pulse
    transmitters: int = 1
    receivers: int = 1
    frame_pulses: int | None = None  # these two are set only if there are gaps between frames
    frame_period_s: float | None = None  # the usual time from one frame's start to the next one's
    first_range_m: float = 0.0
    range_step_m: float = math.nan  # from one range cell to the next, after compression
    chirp_samples: int | None = None
    chirp_sweep: float | None = None

    @property
    def samples_per_pulse(self) -> int:
        """Over all transmitters and receivers."""
        return self.transmitters * self.receivers * self.width

    @property
    def pulses_per_second(self) -> float:
        """With the gaps counted in."""
        return self.frame_pulses / self.frame_period_s if self.frame_pulses and self.frame_period_s else self.pulse_rate

    @property
    def longest_short_gap(self) -> int:
        """The most pulses that may be missing after a frame, for the signal to be carried across."""
        return round(min(SHORT_GAP_SHARE * (self.frame_pulses or 0), SHORT_GAP_S * self.pulse_rate))

    @property
    def burst(self) -> int | None:
        """The number of pulses in a frame, if long gaps lie between frames. No spectrum then spans two."""
        if not (self.frame_pulses and self.frame_period_s):
            return None
        missing = round(self.frame_period_s * self.pulse_rate) - self.frame_pulses
        return self.frame_pulses if missing > self.longest_short_gap else None

    def times_s(self, pulses: np.ndarray, frame_starts_s: np.ndarray | None = None) -> np.ndarray:
        """When each of `pulses` starts. Without `frame_starts_s`, frames are evenly spaced."""
        if not (self.frame_pulses and self.frame_period_s):
            return pulses / self.pulse_rate
        frames, within = np.divmod(pulses, self.frame_pulses)
        starts_s = frames * self.frame_period_s if frame_starts_s is None else frame_starts_s[frames]
        return starts_s + within / self.pulse_rate


class PulseBlock(NamedTuple):
    """Some consecutive pulses, as they were recorded."""

    samples: Tensor  # (pulses, transmitters, receivers, width), float32 or complex64
    times_s: np.ndarray  # (pulses,) in float64, rising, from the recording's first pulse
