"""Python keywords into a config. A keyword has the name of its key, without the group."""

from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from typing import Any

from radarid.config.effect import Effective
from radarid.config.schema import Config
from radarid.config.tree import LIGHTNING_GROUPS, known_keys, leaves, nested, no_such_key, updated
from radarid.errors import InputError


def _key_of(name: str, effective: Effective) -> str:
    """The dotted key, or the group, that the keyword `name` stands for.

    On a clash the first `effective` one wins. The ungrouped come first, then `data`, then `model` and `match`.
    """
    keys = [*known_keys(), *LIGHTNING_GROUPS]
    places = [*keys, *(key.rpartition(".")[0] for key in keys if "." in key), *effective.accepted]
    matches = [key for key in places if key.rpartition(".")[2] == name]
    if not matches:
        raise no_such_key(name, (key.rpartition(".")[2] for key in places))
    return next((key for key in matches if key in effective), matches[0])


def with_keywords(config: Config, keywords: Mapping[str, Any], effective: Effective) -> Config:
    """`config` with `keywords`, which count as typed."""
    values: dict[str, Any] = {}
    lightning: dict[str, Any] = {}
    trainer_keys: dict[str, Any] = {}
    for name, value in keywords.items():
        key = _key_of(name, effective)
        if key in LIGHTNING_GROUPS:
            lightning[key] = value
        elif key.startswith("trainer."):
            trainer_keys[name] = value
        else:
            values |= dict(leaves({key: vars(value) if is_dataclass(value) else value}))
    if trainer_keys:
        if not isinstance(whole := lightning.get("trainer", config.trainer), Mapping):
            raise InputError(f"{next(iter(trainer_keys))} can't be added to trainer={whole!r}")
        lightning["trainer"] = {**whole, **trainer_keys}
    config = updated(config, nested(values) | lightning)
    return replace(config, given=config.given.union(values), typed=config.typed.union(values, lightning))
