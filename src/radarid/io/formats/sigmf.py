"""SigMF recordings and archives. Their annotations can label stretches."""

import warnings
from pathlib import Path

import numpy as np
from sigmf import sigmffile

from radarid.errors import InputError
from radarid.io.contents import Contents, OnDisk
from radarid.io.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Contents:
    with warnings.catch_warnings(record=True, action="always") as complaints:
        file = sigmffile.fromfile(str(path), skip_checksum=True)
    if any("ends before" in str(complaint.message) for complaint in complaints):
        raise InputError("truncated: the samples end before the last annotation does")
    if file.data_file is None and file.data_buffer is None:
        raise InputError("the .sigmf-data file that belongs to it is missing")
    channels = file.get_global_field("core:num_channels", 1)
    count = int(file.sample_count)
    rate = file.get_global_field("core:sample_rate")
    first = file.get_global_field("core:offset", 0)

    def part(slices: tuple[slice, ...]) -> np.ndarray:
        start, stop, _ = slices[0].indices(count)
        return file.read_samples(start, stop - start).reshape(-1, channels)

    stretches = []
    for note in file.get_annotations():
        if "core:label" in note:
            start = note["core:sample_start"] - first
            stretches.append((str(note["core:label"]), start, start + note.get("core:sample_count", count - start)))
    array = OnDisk((count, channels), part((slice(1),)).dtype, part)
    return Contents({"samples": array}, float(rate) if rate else None, notes={"stretches": stretches})
