"""Monostatic far-field sweeps from FEKO (.ffe)."""

import re
from pathlib import Path

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import Contents, check_size, words
from radarid.io.formats.text import open_lines
from radarid.io.options import ReadOptions

_COMPONENTS = {"VV": "etheta", "HV": "etheta", "THETA": "etheta", "HH": "ephi", "VH": "ephi", "PHI": "ephi"}


def _rows(lines: list[str]) -> tuple[list[str], np.ndarray]:
    """Column names, and the backscatter rows with their frequency in front."""
    names: list[str] = []
    rows = []
    frequency = incident = None
    for number, line in enumerate(map(str.strip, lines), 1):
        key, _, value = line.lower().partition(":")
        try:
            if key == "#frequency":
                frequency, incident = float(value), None
            elif key == "#incident wave direction":
                incident = np.array(value.strip(" ()").split(","), float)
            elif line.startswith("#") and '"theta"' in key:
                names = ["frequency", *map(words, re.findall(r'"([^"]*)"', line))]
            elif line and not line.startswith(("#", "**")):
                row = np.array([frequency, *line.split()], float)
                if len(row) != len(names) or frequency is None:
                    raise ValueError
                if incident is None or np.abs((row[1:3] - incident + 180) % 360 - 180).max() < 1e-3:
                    rows.append(row)
        except ValueError:
            raise InputError(f"line {number} is cut short, or is not part of a FEKO far field: {line[:60]!r}") from None
    if not rows:
        raise InputError("holds no field in the direction of the incident wave, so it is no monostatic sweep")
    return names, np.stack(rows)


def read(path: Path, options: ReadOptions) -> Contents:
    check_size(path.stat().st_size)
    names, rows = _rows(open_lines(path))
    table = dict(zip(names, rows.T, strict=True))
    fields = {c: table[f"re_{c}"] + 1j * table[f"im_{c}"] for c in ("etheta", "ephi") if f"im_{c}" in table}
    if not fields:
        raise InputError("the sweep has no phase, so it gives no range profile. Export the complex field")
    # The file doesn't say what was sent. The stronger component is the co-polarised one.
    component = max(fields, key=lambda name: np.abs(fields[name]).sum())
    if options.polarisation:
        component = _COMPONENTS.get(options.polarisation.upper(), "")
        if component not in fields:
            raise InputError("data.polarisation must be theta (or VV) or phi (or HH) for a FEKO sweep")
    angles = {"azimuth_deg": table["phi"], "elevation_deg": 90 - table["theta"]}
    return Contents({"frequency_hz": table["frequency"], "field": fields[component], **angles}, is_table=True)
