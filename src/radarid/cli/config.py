"""From Hydra overrides to a checked, typed config. `conf/config.yaml` explains each key."""

import difflib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from radarid.cli.help import CONF
from radarid.errors import InputError
from radarid.hrrp.model import Matching
from radarid.hrrp.profiles import Radar
from radarid.hrrp.simulation.flights import Flights
from radarid.io.meshes import MeshOptions
from radarid.io.options import ReadOptions
from radarid.sources.sweeps import Sweep
from radarid.training.options import ModelOptions

_TEXT_KEYS = {"out", "checkpoint", "input", "output", "data.path", "data.test_path", "data.positive", "data.variable"}
_SIGNED = re.compile(r"sweep\..*|trainer\..*|.*(_db|velocity_mps|chirp_sweep|phase_weight)")
_MAY_BE_ZERO = re.compile(
    r".*(channel|axis|components|shrinkage|search_deg|_mb|splits|_bins|error_deg|distortion|seed)"
)


@dataclass
class Data(ReadOptions):
    path: str | None = None
    test_path: str | None = None
    positive: str | None = None
    clip_ms: float = 50.0
    max_hz: float | None = None
    frame_deg: float | None = None
    frame_profiles: int = 256


@dataclass
class Decision:
    miss_rate: float | None = None
    false_alarm_rate: float | None = None
    max_cost: float | None = None
    unknown: bool | None = None
    event_s: float = 0.5


@dataclass
class Fit:
    afresh: bool = False
    statistics_mb: float = 128.0
    paper_splits: int = 20


@dataclass
class Config:
    recogniser: str = "doppler"
    out: str | None = None
    checkpoint: str | None = None
    input: str | None = None
    output: str | None = None
    device: str | None = None
    batch_size: int | None = None
    data: Data = field(default_factory=Data)
    model: ModelOptions = field(default_factory=ModelOptions)
    match: Matching = field(default_factory=Matching)
    decision: Decision = field(default_factory=Decision)
    fit: Fit = field(default_factory=Fit)
    radar: Radar = field(default_factory=Radar)
    sweep: Sweep = field(default_factory=Sweep)
    mesh: MeshOptions = field(default_factory=MeshOptions)
    flights: Flights = field(default_factory=Flights)
    trainer: dict[str, Any] = field(default_factory=dict)
    experiment: str = "doppler"
    overrides: list[str] = field(default_factory=list)  # as the user typed them

    def given(self, key: str) -> bool:
        """Whether the user set `key`, or anything under it."""
        return any(re.match(rf"\+*{re.escape(key)}[.=]", override) for override in self.overrides)

    def path(self, key: str) -> Path:
        """The path under `key`, which this command can't do without."""
        value = dict(_leaves(asdict(self)))[key]
        if not value:
            raise InputError(f"this command needs {key}=PATH. See --help")
        return Path(value).expanduser()

    def yaml(self) -> str:
        return OmegaConf.to_yaml(asdict(self))


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        yield from (_leaves(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(prefix + key, value)])


def _check_override(override: str, known: Sequence[str]) -> None:
    """Say what is wrong in fewer words than Hydra would."""
    key, equals, value = override.partition("=")
    name = key.lstrip("+~")
    if not any(other == name or other.startswith(f"{name}.") for other in known) and not name.startswith("trainer."):
        close = difflib.get_close_matches(name, known, 1) or [other for other in known if other.endswith(f".{name}")]
        raise InputError(f"{name!r} is not a key. " + (f"Did you mean {close[0]}?" if close else "See --help"))
    if not equals:
        raise InputError(f"{override!r} has no value. Write key=value")
    if name == "experiment" and value not in (names := sorted(p.stem for p in CONF.glob("experiment/*.yaml"))):
        raise InputError(f"experiment={value} is none of {', '.join(names)}")


def _for_hydra(override: str) -> str:
    """Quote names and paths, which may hold anything, and let Lightning's keys through."""
    key, _, value = override.partition("=")
    name = key.lstrip("+~")
    if key.startswith("trainer."):
        return f"++{override}"
    is_list = name == "data.variable" and value.startswith("[")
    if name not in _TEXT_KEYS or value == "null" or re.fullmatch(r"(['\"]).*\1", value) or is_list:
        return override
    return f"{key}={QuotedString(value, Quote.single).with_quotes()}"


def _check_numbers(config: Config) -> None:
    for key, value in _leaves(asdict(config)):
        for number in value if isinstance(value, list) else [value]:
            if isinstance(number, int | float) and not isinstance(number, bool):
                if not (number > 0 or _SIGNED.fullmatch(key) or (number == 0 and _MAY_BE_ZERO.fullmatch(key))):
                    raise InputError(f"{key}={value} is out of range: it must be finite and positive")
                if not math.isfinite(number):
                    raise InputError(f"{key}={value} is out of range: it must be finite")


def read_config(overrides: Sequence[str]) -> Config:
    """The config that `overrides` make of the defaults."""
    known = [key for key, _ in _leaves(asdict(Config())) if key != "overrides"]
    for override in overrides:
        _check_override(override, known)
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            tree = compose("config", [_for_hydra(override) for override in overrides])
        config = cast(Config, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Config), tree)))
    except (HydraException, OmegaConfBaseException) as error:
        key = getattr(error, "full_key", None) or getattr(error, "override", None) or "the overrides"
        raise InputError(f"{key}: {str(error).strip().splitlines()[0]}") from error
    config.overrides = list(overrides)
    for override in overrides:
        if override.startswith("experiment="):
            config.experiment = override.partition("=")[2]
    _check_numbers(config)
    return config
