"""Python keywords into a config. A keyword has the name of its key, without the group."""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass, replace
from typing import Any

from radarid.config.schema import Config
from radarid.config.tree import LIGHTNING_GROUPS, known_keys, leaves, nested, no_such_key, updated
from radarid.errors import InputError

OWN_GROUPS = {"doppler": ["model", "fit"], "hrrp": ["match", "radar", "sweep", "mesh", "flights"]}


def _places() -> list[str]:
    """Every key and every group. The ungrouped come first, then `data`, then `model` and `match`: so clashes go."""
    keys = [*known_keys(), *LIGHTNING_GROUPS]
    return keys + list(dict.fromkeys(key.rpartition(".")[0] for key in keys if "." in key))


def _overlap(key: str, other: str) -> bool:
    """Whether one of two dotted keys is, or lies under, the other."""
    return f"{key}.".startswith(f"{other}.") or f"{other}.".startswith(f"{key}.")


def _check_accepted(key: str, accepted: Sequence[str]) -> None:
    if not any(_overlap(key, allowed) for allowed in accepted):
        raise InputError(f"{key} has no effect here, so leave it out")


def _key_of(name: str, accepted: Sequence[str]) -> str:
    """The dotted key that the keyword `name` stands for. One that is under `accepted` comes first."""
    places = [*_places(), *accepted]
    matches = [key for key in places if key.rpartition(".")[2] == name]
    if not matches:
        raise no_such_key(name, (key.rpartition(".")[2] for key in places))
    return next((key for key in matches if any(_overlap(key, allowed) for allowed in accepted)), matches[0])


def with_keywords(config: Config, keywords: Mapping[str, Any], accepted: Sequence[str]) -> Config:
    """`config` with `keywords`. Each must name a key or group under `accepted` that suits its recogniser."""
    foreign = [group for kind, groups in OWN_GROUPS.items() if kind != config.recogniser for group in groups]
    accepted = [key for key in accepted if key.partition(".")[0] not in foreign]
    values: dict[str, Any] = {}
    lightning: dict[str, Any] = {}
    trainer_keys: dict[str, Any] = {}
    for name, value in keywords.items():
        key = _key_of(name, accepted)
        _check_accepted(key, accepted)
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
    for key in values:  # those inside a group that was given whole
        _check_accepted(key, accepted)
    return replace(config, given=config.given.union(values))
