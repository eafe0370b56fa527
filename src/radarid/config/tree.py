"""Configs from nested dictionaries, and back. OmegaConf converts and checks the types.

It is imported where it is used, so that loading a model needs none of Hydra's packages.
"""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, fields, is_dataclass, replace
from functools import cache
from typing import Any

from radarid.config.schema import Config, RunOptions
from radarid.constants import CONF
from radarid.errors import InputError

Tree = dict[str, Any]
UNGROUPED = [part.name for part in fields(RunOptions)]
GROUPS = [part.name for part in fields(Config) if is_dataclass(part.type)]
LIGHTNING_GROUPS = ["trainer", "logger", "callbacks"]


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values in `tree`, under their dotted keys."""
    for key, value in tree.items():
        yield from leaves(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]


def nested(values: Mapping[str, Any]) -> Tree:
    """Undo `leaves`."""
    tree: Tree = {}
    for key, value in values.items():
        *groups, name = key.split(".")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[name] = value
    return tree


def typed_tree(config: Config) -> Tree:
    """The keys of `config` that are radarid's own."""
    return {key: getattr(config, key) for key in UNGROUPED} | {key: asdict(getattr(config, key)) for key in GROUPS}


@cache
def known_keys() -> list[str]:
    """Every dotted key of radarid's own."""
    return [key for key, _ in leaves(typed_tree(Config()))]


def no_such_key(key: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped `key`, with the nearest of those that are `known`."""
    known = list(known)
    close = difflib.get_close_matches(key, known, 1) or [other for other in known if other.endswith(f".{key}")]
    return InputError(f"{key!r} is not a key. " + (f"Did you mean {close[0]}?" if close else "See --help"))


def plain(value: Any) -> Any:
    """`value` in the types that OmegaConf holds. Text stays text, and any other object becomes its description."""
    if is_dataclass(value) and not isinstance(value, type):
        value = vars(value)
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif hasattr(value, "tolist"):  # NumPy's and torch's numbers and arrays
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, int | float) else str(value).replace("${", r"\${")


def _merged(options: Any, values: Mapping[str, Any], prefix: str) -> Any:
    """A copy of the dataclass `options`, with `values` converted to its types."""
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    for key, _ in leaves(values, prefix):
        if key not in known_keys():
            raise no_such_key(key, known_keys())
    try:
        schema = OmegaConf.structured(type(options))
        return OmegaConf.to_object(OmegaConf.merge(schema, plain(options), plain(values)))
    except OmegaConfBaseException as error:
        raise InputError(f"{prefix}{error.full_key or ''}: {str(error).splitlines()[0]}") from error


def updated(config: Config, tree: Mapping[str, Any]) -> Config:
    """`config`, with the values of `tree`."""
    changes = {key: tree[key] for key in LIGHTNING_GROUPS if key in tree}
    for group in GROUPS:
        if group in tree:
            if not isinstance(tree[group], Mapping):
                raise InputError(f"{group} is a group of keys, and can't be {tree[group]!r}")
            changes[group] = _merged(getattr(config, group), tree[group], f"{group}.")
    if ungrouped := {key: value for key, value in tree.items() if key not in changes}:
        current = RunOptions(**{key: getattr(config, key) for key in UNGROUPED})
        changes |= vars(_merged(current, ungrouped, ""))
    return replace(config, **changes)


def as_yaml(config: Config) -> str:
    """Every key, resolved."""
    from omegaconf import OmegaConf

    lightning = {key: getattr(config, key) for key in LIGHTNING_GROUPS}
    return OmegaConf.to_yaml(plain(typed_tree(config) | lightning | config.own_keys))


def choices_of(group: str) -> list[str]:
    """The names of the options that come with the config group `group`."""
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def group_option(group: str, name: str, out: str | None = None) -> Tree:
    """The contents of one option of a config group, such as the `logger` named "csv", for a run in `out`."""
    from omegaconf import OmegaConf

    if name not in choices_of(group):
        raise InputError(f"{group}={name} is none of {', '.join(choices_of(group))}")
    parent = OmegaConf.create({"out": plain(out), group: OmegaConf.load(CONF / group / f"{name}.yaml")})
    option: Any = OmegaConf.to_container(parent[group], resolve=True)
    return option


def experiment_config(name: str) -> Config:
    """The defaults of the experiment `name`."""
    return updated(Config(), group_option("experiment", name) | {"experiment": name})
