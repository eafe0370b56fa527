"""What the numbers of a range profile are: amplitudes, powers or decibels."""

import re
from collections.abc import Sequence

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import words

SCALES = ("amplitude", "power", "db")
MOST_DB = 600  # no level is this high, so such numbers are on another scale


def scale_in(titles: Sequence[str]) -> str | None:
    """The scale that all of `titles` state. They are the names of an array or of a table's bins, with any unit."""
    names = [words(title) for title in titles]
    if names and all(re.search(r"(^|[_\d])(db(m|w|sm|fs)?|decibels?)(_|$)", name) for name in names):
        return "db"
    return next((scale for scale in SCALES if names == [f"profiles_{scale}"]), None)


def check_scale_agrees(given: str | None, own: str | None) -> None:
    """Refuse a `given` data.scale for profiles that show their `own` to be another."""
    if given and own and given != own:
        cause = (
            "these are complex values, fields or stated amplitudes" if own == "amplitude" else f"the file states {own}"
        )
        raise InputError(f"data.scale={given} would be ignored, since {cause}. Leave it out")


def amplitudes(values: np.ndarray, scale: str | None) -> np.ndarray:
    """The magnitudes of profiles `values` (profiles, bins) on `scale`. Complex values are amplitudes on any scale."""
    values = values.astype(np.result_type(values, np.float32))
    if np.iscomplexobj(values):
        scale = None
    is_usable = np.isfinite(values) | (values == -np.inf) if scale == "db" else np.isfinite(values)
    if not is_usable.all():
        hint = ". If they are decibels, set data.scale=db" if scale != "db" and (values == -np.inf).any() else ""
        raise InputError(f"profile {is_usable.all(1).argmin()} has NaN or infinite values{hint}")
    if scale == "db":
        if values.max() > MOST_DB:
            raise InputError(f"the profiles reach {values.max():.4g}, too much for decibels. Set data.scale=amplitude")
        is_padding = (values == 0).all(1, keepdims=True)
        return np.where(is_padding, 0, 10 ** (values.astype(float) / 20))
    if scale == "power":
        if (is_negative := (values < 0).any(1)).any():
            raise InputError(f"profile {is_negative.argmax()} has negative power. For decibels, set data.scale=db")
        return np.sqrt(values)
    if not np.iscomplexobj(values) and np.mean(values < 0) > 0.6:
        raise InputError("the profiles are mostly negative. If they are decibels, set data.scale=db")
    return np.abs(values)
