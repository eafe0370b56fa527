"""The keys, as dataclasses that check their own ranges."""

from dataclasses import dataclass, field
from typing import Any

from radarid.decision.options import DecisionOptions
from radarid.doppler.bank import POOLINGS
from radarid.errors import InputError
from radarid.hrrp.model import Matching
from radarid.hrrp.profiles import Radar
from radarid.hrrp.simulation.flights import Flights
from radarid.hrrp.simulation.sweep import Sweep
from radarid.io.checkpoint import MODELS
from radarid.io.meshes import MeshOptions
from radarid.io.options import ReadOptions
from radarid.ranges import HERTZ, NOT_NEGATIVE, POSITIVE, Range, between, check_ranges, one_of

MAX_BATCH = 1_000_000
MAX_COMPONENTS = 64  # the statistics of their products grow with the fourth power of this
WINDOW = Range(lambda samples: samples >= 8 and samples % 4 == 0, "a multiple of 4 samples, and 8 at least")


@dataclass
class DataOptions(ReadOptions):
    path: str | None = None
    test_path: str | None = None
    background: str | None = None
    positive: str | None = None
    clip_ms: float | None = None
    max_hz: float | None = None
    frame_deg: float | None = None
    frame_profiles: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, "data.", clip_ms=between(1e-6, 3_600_000), max_hz=HERTZ)
        check_ranges(self, "data.", frame_deg=between(0.01, 360), frame_profiles=between(1, 100_000))


@dataclass
class ModelOptions:
    method: str = "search"
    classifier: str | None = None
    centre: bool | None = None
    dwell_s: float | None = None
    window: int | None = None
    windows: list[int] | None = None
    poolings: list[str] | None = None
    phase_weight: float | None = None
    components: int | None = None
    shrinkage: float | None = None
    ignore_tilt: bool | None = None
    dims: list[int] | None = None
    sample_clips: int = 20_000

    def __post_init__(self) -> None:
        check_ranges(self, "model.", method=one_of(["search", "paper"]), classifier=one_of(["pooled", "sra"]))
        check_ranges(
            self, "model.", window=WINDOW, windows=WINDOW, poolings=one_of(POOLINGS), phase_weight=between(-1000, 1000)
        )
        check_ranges(self, "model.", components=between(0, MAX_COMPONENTS), shrinkage=between(0, 1_000_000))
        check_ranges(self, "model.", dims=POSITIVE, sample_clips=POSITIVE, dwell_s=between(0.001, 3600))
        if self.dwell_s and self.method == "paper":
            raise InputError("model.dwell_s has no effect with the paper's method, which has no dwells")
        if not self.classifiers():
            raise InputError("these model keys belong to different classifiers. See radarid train --help")

    def classifiers(self) -> set[str]:
        """The classifiers that may win. A setting that belongs to one of them rules the other out."""
        allowed = {self.classifier} if self.classifier else {"pooled", "sra"}
        if self.dims or self.method == "paper":
            allowed.discard("pooled")
        pooled_settings = (self.windows, self.poolings, self.components, self.shrinkage, self.ignore_tilt)
        if any(setting is not None for setting in pooled_settings):
            allowed.discard("sra")
        return allowed


@dataclass
class FitOptions:
    afresh: bool = False
    statistics_mb: float = 128.0
    paper_splits: int = 20

    def __post_init__(self) -> None:
        check_ranges(self, "fit.", statistics_mb=NOT_NEGATIVE, paper_splits=between(0, 1000))


@dataclass
class ExportOptions:
    decisions: bool | None = None
    dwell: bool = False


@dataclass
class RunOptions:
    """The keys that are in no group."""

    experiment: str = "doppler"
    recogniser: str = "doppler"
    out: str | None = None
    checkpoint: str | None = None
    input: str | None = None
    output: str | None = None
    table: str | None = None
    device: str | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        check_ranges(
            self,
            "",
            recogniser=one_of(MODELS),
            table=one_of(["clips", "frames", "events", "recordings"]),
            batch_size=between(1, MAX_BATCH),
        )


@dataclass
class Config(RunOptions):
    """All keys. Those of Lightning are its own to check, and may hold its objects as well as recipes for them."""

    data: DataOptions = field(default_factory=DataOptions)
    model: ModelOptions = field(default_factory=ModelOptions)
    match: Matching = field(default_factory=Matching)
    decision: DecisionOptions = field(default_factory=DecisionOptions)
    fit: FitOptions = field(default_factory=FitOptions)
    export: ExportOptions = field(default_factory=ExportOptions)
    radar: Radar = field(default_factory=Radar)
    sweep: Sweep = field(default_factory=Sweep)
    mesh: MeshOptions = field(default_factory=MeshOptions)
    flights: Flights = field(default_factory=Flights)
    trainer: Any = field(default_factory=dict)
    logger: Any = None
    callbacks: Any = None
    own_keys: dict[str, Any] = field(default_factory=dict)  # what the user added with Hydra's +key
    given: frozenset[str] = frozenset()  # the dotted keys that the user set, here or in a config file
    typed: frozenset[str] = frozenset()  # those that were typed for this very run

    def is_given(self, key: str) -> bool:
        """Whether the user set `key`, or anything under it."""
        return any(name == key or name.startswith(f"{key}.") for name in self.given)
