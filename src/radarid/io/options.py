"""What a user may say about how to read a file. `conf/config.yaml` explains each key."""

from dataclasses import dataclass, field
from typing import Any

from radarid.io.axes import standard_axes
from radarid.io.scales import SCALES
from radarid.ranges import FINITE, HERTZ, POSITIVE, between, check_ranges, one_of


@dataclass
class PulseOptions:
    kind: str | None = None
    axis: int | None = None
    fast_time: int | None = None
    stacked: int | None = None
    chirp_samples: int | None = None
    chirp_sweep: float | None = None
    axes: list[str] | None = None
    transmitters: int | None = None
    receivers: int | None = None
    frame_rate: float | None = None
    skip: int | None = None
    config: str | None = None
    lanes: int | None = None

    def __post_init__(self) -> None:
        prefix = "data.pulses."
        check_ranges(self, prefix, kind=one_of(["fmcw", "chirp", "range"]), axis=one_of([0, 1]), chirp_sweep=FINITE)
        check_ranges(self, prefix, **dict.fromkeys(("fast_time", "stacked", "chirp_samples"), between(1, 1 << 20)))
        check_ranges(self, prefix, transmitters=between(1, 1024), receivers=between(1, 1024), frame_rate=HERTZ)
        check_ranges(self, prefix, skip=between(0, 1 << 40), lanes=one_of([2, 4]))
        if self.axes is not None:
            standard_axes(self.axes)

    @property
    def is_set(self) -> bool:
        """Whether these keys say that the input is pulses."""
        return bool(self.kind or self.axes or self.config)


@dataclass
class ReadOptions:
    sample_rate: float | None = None
    variable: Any = None  # a name, or a list of two. OmegaConf has no such union
    channel: Any = None  # a number, or a list of two
    swap_iq: bool = False
    dtype: str | None = None
    raw_channels: int = 2
    pulses: PulseOptions = field(default_factory=PulseOptions)
    polarisation: str | None = None
    velocity_mps: float | None = None
    pulse_interval_s: float | None = None
    range_step_m: float | None = None
    scale: str | None = None

    def __post_init__(self) -> None:
        check_ranges(self, "data.", sample_rate=HERTZ, raw_channels=between(1, 1024), range_step_m=between(1e-6, 1e6))
        check_ranges(self, "data.", velocity_mps=FINITE, pulse_interval_s=POSITIVE)
        self.scale = self.scale and self.scale.lower()
        check_ranges(self, "data.", scale=one_of(SCALES))
