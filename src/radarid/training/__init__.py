"""Fitting on Lightning: a data module and a fit module for each recogniser, for your own `Trainer`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from radarid.training.doppler import DopplerFit
    from radarid.training.hrrp import ProfileData, ProfileFit
    from radarid.training.recordings import DopplerData

__all__ = ["DopplerData", "DopplerFit", "ProfileData", "ProfileFit"]


def __getattr__(name: str) -> Any:
    """Lightning takes seconds to import, and the splits and error rates here don't need it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'doppler' if name.startswith('Doppler') else 'hrrp'}"), name)
