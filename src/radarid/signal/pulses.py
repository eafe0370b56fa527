"""What a pulsed or FMCW radar records, whichever file or stream it comes in."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor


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


class PulseBlock(NamedTuple):
    """Some consecutive pulses, as they were recorded."""

    samples: Tensor  # (pulses, transmitters, receivers, width), float32 or complex64
    times_s: np.ndarray  # (pulses,) in float64, rising, from the recording's first pulse
