"""A table of files and labels, with optional stretches and groups."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from radarid.errors import InputError
from radarid.io.formats import format_of, reading
from radarid.io.formats.table_layout import cells, open_lines
from radarid.io.units import seconds_in, squashed, unit_after

_TEXT_COLUMNS = {"file": r"file(name|path)?|path", "label": r"label|class", "group": r"group", "variable": r"variable"}
_TIME_COLUMNS = {  # what may follow is a unit
    "start": r"(?:time|t)?(?:start|begin|onset|from)(?:time)?|t0|tmin",
    "end": r"(?:time|t)?(?:end|stop|finish|until|to)(?:time)?|t1|tmax",
    "duration": r"duration|length|dur",
    "offset": r"offset(?:time)?",  # the end beside an onset, and otherwise the start
}
_NOT_SECONDS = r"samples?|index|idx|frames?|pulses?|pos(ition)?"
ROUNDING_S = 0.05
HEAD = 50  # lines in which a header is looked for, to tell a manifest from other tables
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Row:
    file: Path
    label: str
    start_s: float | None
    end_s: float | None
    group: str | None
    variable: str | None


class Column(NamedTuple):
    place: int
    unit_s: float = 1.0


def _role(heading: str) -> tuple[str, float] | None:
    """What the column under `heading` holds, and its unit in seconds. None if it is no concern of ours."""
    for role, pattern in _TEXT_COLUMNS.items():
        if re.fullmatch(pattern, squashed(heading)):
            return role, 1.0
    for role, stem in _TIME_COLUMNS.items():
        unit = unit_after(stem, heading)
        if unit is not None and (size := seconds_in(unit)):
            return role, size
        if unit and role != "duration" and re.fullmatch(_NOT_SECONDS, unit):
            raise InputError(f"{heading!r} is not a time. Give start and end in seconds")
    return None


def _is_header(headings: list[str]) -> bool:
    return all(any(re.fullmatch(_TEXT_COLUMNS[role], squashed(h)) for h in headings) for role in ("file", "label"))


def _header(lines: list[str]) -> tuple[int, str, int, dict[str, Column]]:
    """The header's line number from 0, its separator, its number of cells, and the columns by their roles."""
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            headings = cells(line, separator)
            if not _is_header(headings):
                continue
            columns: dict[str, Column] = {}
            for place, heading in enumerate(headings):
                if found := _role(heading):
                    if found[0] in columns:
                        raise InputError(f"line {number + 1}: {heading!r} is a second column for {found[0]}")
                    columns[found[0]] = Column(place, found[1])
            if "offset" in columns:
                columns.setdefault("end" if "start" in columns else "start", columns.pop("offset"))
            return number, separator, len(headings), columns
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


def _stretch(row: dict[str, str], columns: dict[str, Column], line: int) -> tuple[float | None, float | None]:
    start, end, duration = (
        None if (time := _seconds(row.get(role), line)) is None else time * columns[role].unit_s
        for role in ("start", "end", "duration")
    )
    if duration is None:
        return start, end
    if end is None:
        return start, (start or 0) + duration
    if start is not None and abs(start + duration - end) > ROUNDING_S:
        raise InputError(f"line {line}: its start, end and duration disagree")
    return end - duration if start is None else start, end


def _check_one_label_at_a_time(rows: list[Row]) -> None:
    """A column of times under a name that we don't know would otherwise put a whole file in both classes."""
    whole = {(row.file, row.variable): row for row in rows if row.start_s is None and row.end_s is None}
    for row in rows:
        if (other := whole.get((row.file, row.variable))) and other.label.casefold() != row.label.casefold():
            raise InputError(
                f"all of {row.file.name} is labelled {other.label!r}, and it is {row.label!r} too. "
                "Give each row's stretch in columns named start and end, in seconds"
            )


def manifest_at(path: Path) -> Path | None:
    """The manifest that `path` is or holds, if any."""
    if not path.is_dir():
        return path if path.is_file() and format_of(path) == "text" else None
    found = sorted(file for file in path.iterdir() if re.fullmatch(r"manifest\.[ct]sv", file.name, re.IGNORECASE))
    if len(found) > 1:
        raise InputError(f"{path}: holds both {found[0].name} and {found[1].name}. Give one of them as the path")
    return found[0] if found else None


def has_manifest_header(path: Path) -> bool:
    """Whether the text file at `path` starts as a manifest does, with the columns file and label."""
    with reading(path):
        return any(_is_header(cells(line, mark)) for line in open_lines(path, HEAD) for mark in _SEPARATORS)


def read_manifest(path: Path) -> list[Row]:
    """The rows of the manifest at `path`. Files are relative to its folder."""
    with reading(path):
        lines = open_lines(path)
        header, separator, width, columns = _header(lines)
        rows = []
        for number, line in enumerate(lines[header + 1 :], header + 2):
            values = cells(line, separator)
            row = {role: values[column.place] for role, column in columns.items() if column.place < len(values)}
            file = path.parent / row.get("file", "").replace("\\", "/")
            is_comment = line.startswith("#") and not (
                columns["file"].place == 0 and format_of(file) and file.is_file()
            )
            if not any(values) or is_comment:
                continue
            if not row.get("file") or not row.get("label") or any(values[width:]):
                raise InputError(f"line {number}: expected a file and a label, under {width} columns")
            if not file.is_file():
                raise InputError(f"line {number}: no such file, {file}")
            group = row.get("group", "").casefold()
            rows.append(
                Row(file, row["label"], *_stretch(row, columns, number), group or None, row.get("variable") or None)
            )
        if not rows:
            raise InputError("the manifest lists no files")
        _check_one_label_at_a_time(rows)
        return rows
