"""NumPy's .npy and .npz. Pickled objects are never loaded."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import (
    Contents,
    OnDisk,
    check_size,
    contents_of,
    flattened,
    from_parts,
    has_parts,
    labels_among,
)
from radarid.io.options import ReadOptions

SHORT = 1 << 23  # bytes
MOST_MAPPED = 1 << 24  # bytes that one map may span beyond those that are wanted


def _copy(mapped: Callable[[], np.ndarray], values: np.ndarray, strides: tuple[int, ...], index: list[slice]) -> None:
    """Fill `values[index]` from a `mapped` array with `strides`, in pieces that each span little of the file.

    Each piece has a fresh map, since the pages of a lasting one would count as this process's memory.
    """
    piece = values[tuple(index)]
    spans = [(length - 1) * stride for length, stride in zip(piece.shape, strides, strict=True)]
    if not piece.size or sum(spans) <= piece.nbytes + MOST_MAPPED:
        piece[...] = mapped()[tuple(index)]
        return
    axis = int(np.argmax(spans))
    middle = index[axis].start + piece.shape[axis] // 2
    for half in (slice(index[axis].start, middle), slice(middle, index[axis].stop)):
        _copy(mapped, values, strides, [*index[:axis], half, *index[axis + 1 :]])


def _slice(mapped: Callable[[], np.ndarray], slices: tuple[slice, ...]) -> np.ndarray:
    view = mapped()[slices]
    values = np.empty_like(view, subok=False)
    _copy(lambda: mapped()[slices], values, view.strides, [slice(0, length) for length in view.shape])
    return from_parts(values) if values.dtype.names else values


def _member(archive: np.lib.npyio.NpzFile, name: str) -> np.ndarray:
    try:
        return archive[name]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"can't be read: {name} holds pickled objects, which are never loaded. Save text as {name}.astype(str)"
        ) from error


def read(path: Path, options: ReadOptions) -> Contents:
    stored = np.load(path, mmap_mode="r" if path.stat().st_size > SHORT else None)
    if isinstance(stored, np.lib.npyio.NpzFile):
        with stored:
            assert stored.zip is not None
            check_size(sum(member.file_size for member in stored.zip.infolist()))
            return contents_of({name: _member(stored, name) for name in stored})
    is_complex = has_parts(stored.dtype, stored.ndim)
    if (stored.dtype.names and not is_complex) or not isinstance(stored, np.memmap):
        return Contents(dict(flattened(stored, "samples")), is_table=True, texts=dict(labels_among(stored, "samples")))
    order: Literal["C", "F"] = "F" if np.isfortran(stored) else "C"
    mapped = partial(np.memmap, path, stored.dtype, "r", stored.offset, stored.shape, order)
    array = OnDisk(stored.shape, np.dtype(complex) if is_complex else stored.dtype, partial(_slice, mapped))
    return Contents({"samples": array})
