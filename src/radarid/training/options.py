"""What a user may say about a Doppler fit. `conf/config.yaml` explains each key."""

from dataclasses import dataclass


@dataclass
class ModelOptions:
    method: str = "search"
    classifier: str | None = None
    centre: bool | None = None
    window: int | None = None
    windows: list[int] | None = None
    poolings: list[str] | None = None
    phase_weight: float | None = None
    components: int | None = None
    shrinkage: float | None = None
    ignore_tilt: bool | None = None
    dims: list[int] | None = None
    sample_clips: int = 20_000


@dataclass
class DopplerOptions(ModelOptions):
    clip_ms: float = 50.0
    max_hz: float | None = None
    positive: str | None = None
