"""SigMF recordings and archives, read by the specification. Their annotations can label stretches."""

import json
import re
import tarfile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import Contents, OnDisk
from radarid.io.options import ReadOptions

Meta = dict[str, Any]


class Dataset(NamedTuple):
    """Where a recording's bytes are."""

    file: Path
    start: int
    size: int


def _dataset_name(meta_name: str, meta: Meta) -> str:
    return PurePosixPath(meta["global"].get("core:dataset") or PurePosixPath(meta_name).with_suffix(".sigmf-data")).name


def dataset_of(meta_path: Path) -> Path:
    """The file of samples that the .sigmf-meta file at `meta_path` describes."""
    return meta_path.with_name(_dataset_name(meta_path.name, json.loads(meta_path.read_bytes())))


def _beside(path: Path) -> tuple[Meta, Dataset]:
    meta_path = path if path.suffix.lower() == ".sigmf-meta" else path.with_suffix(".sigmf-meta")
    if not meta_path.is_file():
        raise InputError("the .sigmf-meta file that belongs to it is missing")
    if not (file := dataset_of(meta_path)).is_file():
        raise InputError(f"{file.name}, which holds its samples, is missing")
    return json.loads(meta_path.read_bytes()), Dataset(file, 0, file.stat().st_size)


def _in_archive(path: Path) -> dict[str, tuple[Meta, Dataset]]:
    """Each recording by its name."""
    recordings = {}
    with tarfile.open(path, "r:") as archive:
        members = {PurePosixPath(member.name): member for member in archive if member.isfile()}
        for name, member in members.items():
            if name.suffix == ".sigmf-meta" and not name.name.startswith(".") and (text := archive.extractfile(member)):
                meta = json.load(text)
                if (data := members.get(name.with_name(_dataset_name(name.name, meta)))) is None:
                    raise InputError(f"the samples of {name} are missing")
                key = str(name.with_suffix("")) if name.stem in recordings else name.stem
                recordings[key] = meta, Dataset(path, data.offset_data, data.size)
    if not recordings:
        raise InputError("the archive holds no recording")
    return recordings


def _from_first_sample(entries: list[Meta], offset: int) -> list[int]:
    """Where `entries` start in the dataset. They should count from `offset`, but any below it shows that they don't."""
    starts = [entry.get("core:sample_start", 0) for entry in entries]
    return [start - offset for start in starts] if min(starts, default=0) >= offset else starts


def _contents(meta: Meta, dataset: Dataset) -> Contents:
    facts = meta["global"]
    if not (named := re.fullmatch(r"([rc])([fiu])(8|16|32|64)(_le|_be)?", facts["core:datatype"])):
        raise InputError(f"core:datatype {facts['core:datatype']!r} is not one of SigMF's")
    dtype = np.dtype(f"{'>' if named[4] == '_be' else '<'}{named[2]}{int(named[3]) // 8}")
    is_complex, channels = named[1] == "c", facts.get("core:num_channels", 1)
    width = channels * (1 + is_complex)
    offset = facts.get("core:offset", 0)

    captures = meta.get("captures") or [{}]
    skipped = np.cumsum([capture.get("core:header_bytes", 0) for capture in captures]).tolist()
    count = (dataset.size - skipped[-1] - facts.get("core:trailing_bytes", 0)) // (width * dtype.itemsize)
    edges = [0, *_from_first_sample(captures, offset)[1:], count]
    if edges != sorted(edges):
        raise InputError("truncated: the samples end before the last capture starts")

    def part(slices: tuple[slice, ...]) -> np.ndarray:
        start, stop, _ = slices[0].indices(count)
        pieces = [np.empty(0, dtype)]
        for first, end, headers in zip(edges, edges[1:], skipped, strict=False):
            first, end = max(first, start), min(end, stop)
            if first < end:
                place = dataset.start + headers + first * width * dtype.itemsize
                pieces.append(np.fromfile(dataset.file, dtype, (end - first) * width, offset=place))
        numbers = np.concatenate(pieces).astype(np.result_type(dtype, np.float32))
        rows = numbers[: len(numbers) // width * width].reshape(-1, width)
        return rows.view(np.result_type(rows, np.complex64)) if is_complex else rows

    stretches = []
    annotations = meta.get("annotations", [])
    for note, start in zip(annotations, _from_first_sample(annotations, offset), strict=True):
        end_of_capture = next((edge for edge in edges if edge > start), count + 1)
        stop = start + note["core:sample_count"] if "core:sample_count" in note else end_of_capture
        if stop > count:
            raise InputError("truncated: the samples end before the last annotation does")
        if "core:label" in note:
            stretches.append((str(note["core:label"]), start, stop))
    rate = facts.get("core:sample_rate")
    array = OnDisk((count, channels), part((slice(0),)).dtype, part)
    return Contents({"samples": array}, float(rate) if rate else None, stretches=stretches)


def read(path: Path, options: ReadOptions) -> Contents:
    if path.suffix.lower() != ".sigmf":
        return _contents(*_beside(path))
    recordings = _in_archive(path)
    if len(recordings) == 1:
        return _contents(*recordings.popitem()[1])
    if options.variable is None:
        return Contents({}, members=list(recordings))
    if (name := str(options.variable)) not in recordings:
        raise InputError(f"data.variable={name} is none of its recordings: {', '.join(recordings)}")
    return _contents(*recordings[name])
