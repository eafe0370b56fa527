"""A table of files and labels, with optional stretches and groups."""

import math
from dataclasses import dataclass
from pathlib import Path

from radarid.errors import InputError
from radarid.io.contents import words
from radarid.io.formats import format_of, reading
from radarid.io.formats.text import cells, open_lines

_SYNONYMS = {"path": "file", "filename": "file", "file_name": "file", "class": "label"}
_SYNONYMS |= {"start_s": "start", "end_s": "end", "stop": "end", "stop_s": "end"}
_COLUMNS = ("file", "label", "start", "end", "group", "variable")


@dataclass(frozen=True)
class Row:
    file: Path
    label: str
    start_s: float | None
    end_s: float | None
    group: str | None
    variable: str | None


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines):
        for separator in ",;\t|":
            names = [_SYNONYMS.get(words(cell), words(cell)) for cell in cells(line, separator)]
            if "file" in names and "label" in names:
                for name in names:
                    if name.startswith(("start_", "end_")) or (name in _COLUMNS and names.count(name) > 1):
                        raise InputError(f"line {number + 1}: {name!r} is repeated, or is a time not in seconds")
                return number, separator, names
    raise InputError("a manifest needs a header with the columns file and label")


def _seconds(text: str | None, line: int) -> float | None:
    if not text:
        return None
    try:
        if math.isfinite(seconds := float(text.replace(",", "."))):
            return seconds
    except ValueError:
        pass
    raise InputError(f"line {line}: {text!r} is not a time in seconds")


def manifest_at(path: Path) -> Path | None:
    """The manifest that `path` is or holds, if any."""
    manifest = path / "manifest.csv" if path.is_dir() else path
    return manifest if manifest.is_file() and format_of(manifest) == "text" else None


def read_manifest(path: Path) -> list[Row]:
    """The rows of the manifest at `path`. Files are relative to its folder."""
    with reading(path):
        lines = open_lines(path)
        header, separator, names = _header(lines)
        rows = []
        spellings: dict[str, str] = {}
        for number, line in enumerate(lines[header + 1 :], header + 2):
            values = cells(line, separator)
            row = dict(zip(names, values, strict=False))
            file = path.parent / row.get("file", "").replace("\\", "/")
            is_comment = line.startswith("#") and not (names[0] == "file" and format_of(file) and file.is_file())
            if not any(values) or is_comment:
                continue
            if not row.get("file") or not row.get("label") or any(values[len(names) :]):
                raise InputError(f"line {number}: expected a file and a label, under {len(names)} columns")
            if not file.is_file():
                raise InputError(f"line {number}: no such file, {file}")
            label = spellings.setdefault(row["label"].casefold(), row["label"])  # Drone and drone are one class
            start, end = (_seconds(row.get(name), number) for name in ("start", "end"))
            group = row.get("group", "").casefold()
            rows.append(Row(file, label, start, end, group or None, row.get("variable") or None))
        if not rows:
            raise InputError("the manifest lists no files")
        return rows
