"""Tell what a radar is looking at, from micro-Doppler returns or range profiles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from radarid.errors import InputError

if TYPE_CHECKING:
    from radarid.api import evaluate, export, fit, inspect, load, predict, save, simulate, train, write_predictions

__all__ = [
    "InputError",
    "evaluate",
    "export",
    "fit",
    "inspect",
    "load",
    "predict",
    "save",
    "simulate",
    "train",
    "write_predictions",
]


def __getattr__(name: str) -> Any:
    """The workflows are imported on first use, so that `radarid --help` need not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("radarid.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
