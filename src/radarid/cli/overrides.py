"""Spare users Hydra's own quoting, and say what is wrong with an override in few words."""

import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException

from radarid.config.tree import known_keys, no_such_key
from radarid.errors import InputError

OUTPUT_KEYS = {"out", "output", "hydra.run.dir", "hydra.sweep.dir"}
TEXT_KEYS = OUTPUT_KEYS | {
    "checkpoint",
    "input",
    "data.path",
    "data.test_path",
    "data.positive",
    "data.variable",
    "data.dtype",
}


def _quoted(text: str) -> str:
    return text if text == "null" else QuotedString(text, Quote.single).with_quotes()


def for_hydra(argument: str, is_multirun: bool) -> str:
    """`argument` in Hydra's grammar. Names and paths may hold anything, and Lightning's keys need no plus.

    In a multirun, commas separate the values to sweep, unless the whole is the name of a file or of an output.
    """
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    if key.startswith("trainer.") and equals:
        return f"++{argument}"
    is_list = name == "data.variable" and value.startswith("[")
    if name not in TEXT_KEYS or not equals or is_list or re.fullmatch(r"(['\"]).*\1", value):
        return argument
    is_sweep = is_multirun and name not in OUTPUT_KEYS and not Path(value).expanduser().exists()
    return f"{key}={','.join(map(_quoted, value.split(',') if is_sweep else [value]))}"


def as_input_error(error: HydraException) -> InputError:
    """One line for an `error` in composing the config."""
    key = getattr(error.__cause__, "full_key", None)
    if key and key not in known_keys() and "To append" in str(error):
        return no_such_key(key, known_keys())
    lines = [line.strip() for line in str(error).strip().splitlines()]
    if isinstance(error, MissingConfigException) and error.options:
        return InputError(f"{lines[0]}. The options are {', '.join(error.options)}")
    if lines[0].startswith("Ambiguous"):
        return InputError(f"{lines[0]}. Put a list in [brackets], or sweep over the values with --multirun")
    where = getattr(error, "override", None)
    return InputError(f"{where}: {lines[0]}" if where else " ".join(filter(None, lines[:2])))
