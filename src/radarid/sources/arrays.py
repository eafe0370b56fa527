"""Signals and profiles that a user holds in memory."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from radarid.backend.tensors import as_array
from radarid.errors import InputError


@dataclass
class Arrays:
    """Recordings or profiles, with what is known of each. Any of these may be a tensor, an array or a list."""

    values: Any
    labels: Any = None
    groups: Any = None
    sample_rate: Any = None  # one for all recordings, or one for each
    azimuth_deg: Any = None
    elevation_deg: Any = None


def numbers(values: Any, name: str) -> np.ndarray:
    """`values` as an array of numbers. `name` is for the message if they are not."""
    try:
        array = as_array(values)
    except ValueError as error:
        raise InputError(f"{name}: expected an array of numbers ({error})") from error
    if array.dtype.kind not in "iufc":
        raise InputError(f"{name}: expected numbers, but got {array.dtype}. For files, give their folder or a manifest")
    return array


def holds_several(values: Any, dimensions: int) -> bool:
    """Whether `values` is a collection of arrays that each have that many `dimensions`, and not just one of them."""
    if hasattr(values, "ndim") and getattr(values, "dtype", None) != np.dtype(object):
        return values.ndim > dimensions
    if not isinstance(values, Collection) or not len(values):
        return False
    first = next(iter(values))
    return (first.ndim if hasattr(first, "ndim") else np.ndim(first)) >= dimensions


def items_of(values: Any) -> list[Any]:
    """The rows of an array or a DataFrame, or the members of a list."""
    return list(as_array(values) if hasattr(values, "ndim") else values)


def one_for_each(values: Any, name: str, count: int, things: str) -> list[Any]:
    """`values` as a list of `count`. A lone value serves for all."""
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        return [values] * count
    if len(values) != count:
        raise InputError(f"{name} has {len(values)} values for {count} {things}")
    return items_of(values)


def names_for_each(values: Any, name: str, count: int, things: str) -> list[str]:
    """Labels or groups as text, or empty strings if there are none."""
    if values is None:
        return [""] * count
    names = [as_array(value) for value in one_for_each(values, name, count, things)]
    for index, value in enumerate(names):
        if value.size != 1 or value.item() in (None, "") or value.item() != value.item():
            raise InputError(f"{name}[{index}] must be one name or number; got {value}")
    return [str(value.item()) for value in names]
