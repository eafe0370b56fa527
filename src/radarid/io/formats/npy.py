"""NumPy's .npy and .npz. Pickled objects are never loaded."""

from functools import partial
from pathlib import Path

import numpy as np

from radarid.io.contents import Contents, OnDisk, check_size, contents_of, flattened, from_parts, has_parts
from radarid.io.options import ReadOptions

SHORT = 1 << 23  # bytes


def _slice(path: Path, slices: tuple[slice, ...]) -> np.ndarray:
    # A fresh map for each slice, since the pages of a lasting one would count as this process's memory.
    values = np.array(np.load(path, mmap_mode="r")[slices])
    return from_parts(values) if values.dtype.names else values


def read(path: Path, options: ReadOptions) -> Contents:
    stored = np.load(path, mmap_mode="r" if path.stat().st_size > SHORT else None)
    if isinstance(stored, np.lib.npyio.NpzFile):
        with stored:
            assert stored.zip is not None
            check_size(sum(member.file_size for member in stored.zip.infolist()))
            return contents_of(dict(stored))
    is_complex = has_parts(stored.dtype, stored.ndim)
    if (stored.dtype.names and not is_complex) or not isinstance(stored, np.memmap):
        return Contents(dict(flattened({"samples": stored})), is_table=True)
    array = OnDisk(stored.shape, np.dtype(complex) if is_complex else stored.dtype, partial(_slice, path))
    return Contents({"samples": array})
