"""What a caller of a workflow asked for: the data, the settings and any fitted model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from radarid.config.effect import Effective, is_under, refuse_unused
from radarid.config.keywords import with_keywords
from radarid.config.schema import Config
from radarid.config.tree import experiment_config, leaves, typed_tree
from radarid.decision.recogniser import Recogniser
from radarid.errors import InputError
from radarid.io.checkpoint import read_checkpoint
from radarid.sources.arrays import Arrays
from radarid.sources.reader import Reader, Source
from radarid.sources.recordings import RecordingReader
from radarid.sources.trajectories import ProfileReader

PathLike = str | os.PathLike[str]
READERS: dict[str, type[Reader]] = {"doppler": RecordingReader, "hrrp": ProfileReader}
ARRAY_KEYWORDS = {"doppler": ("groups", "sample_rate"), "hrrp": ("groups", "azimuth_deg", "elevation_deg")}
# The layout of a radar's files carries over from fitting. Rates and steps don't: they are never guessed.
LAYOUT_KEYS = ("variable", "channel", "swap_iq", "dtype", "raw_channels", "polarisation", "scale", "pulses")
OF_ONE_CAPTURE = ("config", "lanes", "frame_rate", "skip")  # keys for pulses that don't carry over either
# Every key that says how tracks are read and cut.
READING = [f"data.{key}" for key in (*LAYOUT_KEYS, "sample_rate", "range_step_m", "frame_deg", "frame_profiles")]
READING += ["data.velocity_mps", "data.pulse_interval_s", "radar.window"]
ALWAYS_READ = ["experiment", "recogniser", "checkpoint"]


def layout_of(config: Config) -> dict[str, Any]:
    """How files are read, down to the window that makes profiles of a solver's fields."""
    keys = {key: value for key, value in asdict(config.data).items() if key in LAYOUT_KEYS}
    for key in OF_ONE_CAPTURE:
        del keys["pulses"][key]
    return keys | {"window": config.radar.window}


def _with_layout(config: Config, layout: Mapping[str, Any]) -> Config:
    """`config`, with a model's `layout` for the keys that the user left alone."""
    data = {key: layout[key] for key in LAYOUT_KEYS if key in layout and not config.is_given(f"data.{key}")}
    given = {key for key in vars(config.data.pulses) if config.is_given(f"data.pulses.{key}")}
    if "pulses" in layout and given <= set(OF_ONE_CAPTURE) and not config.data.pulses.config:
        data["pulses"] = replace(config.data.pulses, **layout["pulses"])
    window = config.radar.window if config.is_given("radar.window") else layout.get("window", config.radar.window)
    return replace(config, data=replace(config.data, **data), radar=replace(config.radar, window=window))


def path_at(config: Config, key: str) -> Path:
    """The path under `key`, which this workflow can't do without."""
    value = dict(leaves(typed_tree(config)))[key]
    if not value:
        raise InputError(f"this needs {key}=PATH. See --help")
    return Path(value).expanduser()


def as_model(model: Recogniser | PathLike) -> Recogniser:
    """`model`, or the one in the checkpoint at that path."""
    if isinstance(model, str | os.PathLike):
        return read_checkpoint(Path(model).expanduser())
    if not isinstance(model, Recogniser):
        raise InputError(f"expected a fitted model, or the path of a checkpoint; got {type(model).__name__}")
    return model


@dataclass
class Request:
    config: Config
    model: Recogniser | None  # the fitted one to use, or to add to
    source: Source | None
    background: Source | None = None

    @property
    def reader(self) -> Reader:
        return READERS[self.config.recogniser](self.config)


def _arrays(values: Any, labels: Any, keywords: dict[str, Any], config: Config) -> Arrays:
    """`values`, with the `keywords` that describe them, which are taken out."""
    for key in LAYOUT_KEYS:
        if key in keywords and key not in ("pulses", "scale"):
            raise InputError(f"{key} says how to read a file, but arrays are taken as they are")
    described = {name: keywords.pop(name) for name in ARRAY_KEYWORDS[config.recogniser] if name in keywords}
    return Arrays(values, labels, **described)


def _has_already(model: Recogniser, key: str, value: Any) -> bool:
    """Whether `key` only repeats what `model` was fitted with."""
    settings = model.settings()
    own = dict(leaves({"match": settings.get("matching", {}), "data": {"positive": settings.get("positive")}}))
    if "sample_rate" in settings:
        own["data.max_hz"] = settings["sample_rate"] / 2
        own["data.clip_ms"] = 1e3 * settings["clip_samples"] / settings["sample_rate"]
    return key in own and own[key] == value


def make_request(
    source: Any,
    labels: Any,
    keywords: Mapping[str, Any],
    accepted: Sequence[str],
    path_key: str = "data.path",
    for_any_recogniser: bool = False,
) -> Request:
    """Sort a workflow's arguments out. `source` is arrays, or the path that the key `path_key` would hold.

    Beside the keys under `accepted`, `keywords` may hold `checkpoint`, `experiment`, and a whole `config`.
    """
    keywords = dict(keywords)
    if isinstance(keywords.get("config"), str | os.PathLike):  # the bare name of data.pulses.config
        keywords["pulses"] = {**keywords.get("pulses", {}), "config": keywords.pop("config")}
    is_path = isinstance(source, str | os.PathLike)
    is_arrays = source is not None and not is_path
    experiment = keywords.pop("experiment", "hrrp" if is_arrays and "azimuth_deg" in keywords else None)
    config = keywords.pop("config", None) or (experiment_config(experiment) if experiment else Config())
    checkpoint = keywords.pop("checkpoint", None) or config.checkpoint
    model = None if checkpoint is None else as_model(checkpoint)
    if model is not None:
        named = None if model is checkpoint else str(checkpoint)
        config = replace(config, recogniser=model.kind, checkpoint=named)
    if is_path:
        keywords[path_key.rpartition(".")[2]] = source
    if not is_arrays and labels is not None:
        raise InputError("labels go with arrays. Files get theirs from class folders, a manifest or annotations")
    background = None  # as arrays. A path is a key like any other
    if is_under("data.background", accepted) and not isinstance(keywords.get("background"), str | os.PathLike | None):
        background = Arrays(keywords.pop("background"), sample_rate=keywords.get("sample_rate"))
    arrays = _arrays(source, labels, keywords, config) if is_arrays else None
    effective = Effective([*accepted, path_key, *ALWAYS_READ], None if for_any_recogniser else config.recogniser)
    config = with_keywords(config, keywords, effective)
    config.decision.check_for(config.recogniser)
    values = dict(leaves(typed_tree(config)))
    for key in sorted(config.typed):
        if key not in effective and not (model is not None and key in values and _has_already(model, key, values[key])):
            refuse_unused(key)
    if model is not None:
        config = _with_layout(config, model.record.reading)
    path = values[path_key]
    if arrays and path:
        raise InputError(f"give arrays or {path_key}, and not both")
    if background and "data.background" not in effective:
        refuse_unused("data.background")
    site = Path(config.data.background).expanduser() if config.data.background else background
    return Request(config, model, Path(path).expanduser() if path else arrays, site)
