"""MAT files of every version, with their structs and cell arrays."""

import warnings
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from radarid.io.contents import Contents, check_size, contents_of, from_parts
from radarid.io.options import ReadOptions

NOT_READ = (b"function_handle", b"string")


def _value(node: h5py.HLObject) -> Any:
    """A variable of a v7.3 file, in the form that those of earlier versions are read in."""
    if isinstance(node, h5py.Group):
        is_sparse = "MATLAB_sparse" in node.attrs
        return {name: _value(child) for name, child in node.items() if not name.startswith("#") and not is_sparse}
    kind = node.attrs.get("MATLAB_class", b"")
    if node.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in node.attrs or np.bytes_(kind) in NOT_READ:
        return None
    if np.bytes_(kind) == b"char":
        rows = [row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in np.atleast_2d(node[()].T)]
        return rows[0] if len(rows) == 1 else rows
    stored = np.squeeze(np.transpose(node[()]))  # MATLAB's axes run the other way
    if stored.dtype == object:  # a cell array holds references
        return _cells(node.file, stored.tolist())
    return from_parts(stored) if stored.dtype.names else stored


def _cells(file: h5py.File, references: Any) -> Any:
    return [_cells(file, one) for one in references] if isinstance(references, list) else _value(file[references])


def _read_v73(path: Path) -> dict[str, Any]:
    """pymatreader takes complex integers for floats, and allocates whatever a file declares."""
    with h5py.File(path) as file:
        sizes = []
        file.visititems(lambda _, node: sizes.append(getattr(node, "nbytes", 0)))
        check_size(sum(sizes))
        return _value(file)


def _read_earlier(path: Path) -> dict[str, Any]:
    import pymatreader

    with warnings.catch_warnings(action="ignore"):  # about MATLAB objects, which hold no samples
        variables = pymatreader.read_mat(path)
    # SciPy files opaque objects under the name None.
    return {name: value for name, value in variables.items() if name != "None" and not name.startswith("__")}


def read(path: Path, options: ReadOptions) -> Contents:
    check_size(path.stat().st_size)
    return contents_of(_read_v73(path) if h5py.is_hdf5(path) else _read_earlier(path))
