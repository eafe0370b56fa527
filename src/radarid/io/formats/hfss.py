"""Monostatic sweeps from Ansys HFSS: a JSON file that names an HDF5 table beside it."""

import json
import pickletools
from pathlib import Path
from typing import Any

import h5py

from radarid.errors import InputError
from radarid.io.contents import Contents
from radarid.io.formats import reading
from radarid.io.options import ReadOptions
from radarid.io.units import hertz_in, squashed


def _description(path: Path) -> dict[str, Any]:
    text = path.read_text("utf-8-sig", "replace")
    try:
        return json.loads(text) if '"monostatic_file"' in text else {}
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno} is not valid JSON: {error.msg}") from None


def table_of(path: Path) -> Path | None:
    """The HDF5 file that belongs to `path`, or None if that is some other JSON."""
    return _table_in(_description(path), path)


def _table_in(description: dict[str, Any], path: Path) -> Path | None:
    if not (name := description.get("monostatic_file")):
        return None
    # An export that was copied from another machine may still name its folder there.
    named = path.parent / name.replace("\\", "/")
    return named if named.is_file() else path.with_name(named.name)


def _field_names(table: h5py.Dataset, count: int) -> list[str]:
    """The names of the polarisations. They are pickled, so their text is picked out, and nothing is run."""
    if count == 1:
        return ["field"]
    steps = pickletools.genops(bytes(table.attrs["values_block_0_kind"]))
    return [argument for _, argument, _ in steps if isinstance(argument, str)]


def read(path: Path, options: ReadOptions) -> Contents:
    description = _description(path)
    source = _table_in(description, path)
    if source is None:
        raise InputError("not an HFSS export in UTF-8: it has no monostatic_file")
    if not source.is_file():
        raise InputError(f"its table, {source}, is missing")
    unit = description.get("frequency_units")
    if (hertz := hertz_in(squashed(str(unit)))) is None:
        raise InputError(f"frequency_units must be Hz, kHz, MHz, GHz or THz; got {unit!r}")
    # Pandas wrote the table. Reading it through pandas would unpickle its attributes.
    with reading(source), h5py.File(source) as file:
        table = file["df/table"][()]
        arrays = {"frequency_hz": table["Freq"] * hertz}
        fields = table["values_block_0"].T
        arrays |= dict(zip(_field_names(file["df/table"], len(fields)), fields, strict=True))
        arrays |= {"azimuth_deg": table["IWavePhi"], "elevation_deg": 90 - table["IWaveTheta"]}
    return Contents(arrays, is_table=True)
