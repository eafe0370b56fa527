"""MSTAR image chips: a Phoenix text header, then big-endian magnitudes and phases."""

import re
from pathlib import Path

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import Array, Contents, check_size
from radarid.io.options import ReadOptions

_HEADER_NAMES = {"azimuth_deg": "TargetAz", "elevation_deg": "MeasuredDepression", "range_step_m": "RangePixelSpacing"}


def read(path: Path, options: ReadOptions) -> Contents:
    check_size(path.stat().st_size)
    data = path.read_bytes()
    if b"[PhoenixHeaderVer" not in data[:64]:
        raise InputError("not an MSTAR chip: it has no Phoenix header")
    header = dict(re.findall(r"(\w+)= *(.*)", data.partition(b"[EndofPhoenixHeader]")[0].decode("latin-1")))
    rows, columns = int(header["NumberOfRows"]), int(header["NumberOfColumns"])
    start = int(header["PhoenixHeaderLength"]) + int(header.get("native_header_length", 0))
    if len(data) < start + 8 * rows * columns:
        raise InputError(f"truncated: a chip of {rows} × {columns} needs {start + 8 * rows * columns} bytes")
    image = np.frombuffer(data, ">f4", rows * columns, start).reshape(rows, columns).astype(np.float32)
    # The vehicle fills the middle columns. The rest would add only ground clutter.
    profile = np.sqrt(np.square(image[:, columns * 3 // 8 : columns * 5 // 8]).mean(1))
    away = profile[::-1] if header.get("RadarPosition", "bottom").strip() == "bottom" else profile
    arrays: dict[str, Array] = {"profiles": away[None].copy()}
    arrays |= {key: np.array([float(header[name])]) for key, name in _HEADER_NAMES.items()}
    return Contents(arrays, units={"profiles": "amplitude"})
