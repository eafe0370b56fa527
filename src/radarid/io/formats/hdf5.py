"""HDF5: every dataset and attribute of numbers or labels, under each name that a link gives it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from radarid.errors import InputError
from radarid.io.axes import Axes, axes_among, axes_in
from radarid.io.contents import (
    LABEL_NAMES,
    MAX_WHOLE_BYTES,
    Contents,
    OnDisk,
    flattened,
    from_parts,
    has_parts,
    labels_among,
    leaf,
    words,
)
from radarid.io.formats import a121
from radarid.io.options import ReadOptions

MAX_NODES = 100_000
MOST_COMPRESSION = 10_000  # a dataset that is this much larger than its storage was declared, and never written


def _number(node: h5py.HLObject, attribute: str) -> Any:
    return np.ravel(node.attrs[attribute])[0] if attribute in node.attrs else None


def _slice(path: Path, name: str, column: str | None, slices: tuple[slice, ...]) -> np.ndarray:
    """Part of a dataset, in the physical values that netCDF's attributes make of it."""
    with h5py.File(path) as file:
        dataset = file[name]
        stored = np.asarray((dataset.fields(column) if column else dataset)[slices])
        values = from_parts(stored) if stored.dtype.names else stored
        scale, offset, fill = (_number(dataset, key) for key in ("scale_factor", "add_offset", "_FillValue"))
    if fill is not None and (lost := values == fill).any():
        values = np.where(lost, np.nan, values)
    if scale is not None or offset is not None:
        values = values * np.float64(1 if scale is None else scale) + (offset or 0)
    return values


def _nodes(group: h5py.Group, name: str, above: frozenset[h5py.h5g.GroupID]) -> Iterator[tuple[str, h5py.HLObject]]:
    """`group` and all below it, through soft and external links too."""
    yield name, group
    for key in group:
        child_name = f"{name}/{key}".lstrip("/")
        if (child := group.get(key)) is None:
            link = group.get(key, getlink=True)
            raise InputError(f"{child_name} is a link to {getattr(link, 'filename', link.path)}, which is missing")
        if not isinstance(child, h5py.Group):
            yield child_name, child
        elif child.id not in above and child.id != group.id:  # or it leads back up
            yield from _nodes(child, child_name, above | {group.id})


def _axes(dataset: h5py.Dataset) -> Axes:
    """The axes of pulses that its attributes, dimension labels or scales name, or those of its group."""
    if dataset.ndim < 2:
        return ()
    labels = [axis.label or (leaf(axis[0].name or "") if len(axis) else "") for axis in dataset.dims]
    shared = axes_among(dataset.parent.attrs)
    return axes_among(dataset.attrs) or axes_in(labels) or (shared if len(shared) == dataset.ndim else ())


def _add_dataset(contents: Contents, path: Path, name: str, dataset: h5py.Dataset) -> None:
    if dataset.nbytes > max(MAX_WHOLE_BYTES, MOST_COMPRESSION * dataset.id.get_storage_size()):
        raise InputError(f"{name} declares {dataset.nbytes / 2**30:.1f} GiB, but holds next to nothing")
    is_complex = has_parts(dataset.dtype, dataset.ndim)
    for column in [None] if is_complex else dataset.dtype.names or [None]:
        dtype = np.dtype(complex) if is_complex else dataset.dtype[column] if column else dataset.dtype
        key = f"{name}.{column}" if column else name
        if (h5py.check_string_dtype(dtype) or dtype.kind == "b") and words(leaf(key)) in LABEL_NAMES:
            contents.texts[key] = OnDisk(dataset.shape, dtype, partial(_slice, path, name, column))
        if dtype.kind in "iufc":
            contents.arrays[key] = OnDisk(dataset.shape, dtype, partial(_slice, path, name, column))
            if axes := _axes(dataset):
                contents.axes[key] = axes
            for unit in (dataset.attrs[a] for a in dataset.attrs if a.lower() in ("units", "unit") and not column):
                contents.units[key] = _text(unit)


def _text(attribute: Any) -> str:
    value = np.ravel(attribute)[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def read(path: Path, options: ReadOptions) -> Contents:
    contents = Contents({})
    with h5py.File(path) as file:
        if a121.is_recording(file):
            return a121.read_recording(file, options, lambda name: partial(_slice, path, name, None))
        for count, (name, node) in enumerate(_nodes(file["/"], "", frozenset())):
            if count > MAX_NODES:
                raise InputError(f"has over {MAX_NODES:,} groups and datasets")
            attributes = dict(node.attrs)
            contents.texts.update(labels_among(attributes, name))
            for key, value in flattened(attributes, name):
                contents.arrays[key] = value
                if (unit := attributes.get(f"{key.rpartition('.')[2]}_units")) is not None:
                    contents.units[key] = _text(unit)
            if isinstance(node, h5py.Dataset) and node.shape is not None:
                _add_dataset(contents, path, name, node)
    return contents
