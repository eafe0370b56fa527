"""Find the separator, the decimal mark and the header of a table from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from unicodedata import normalize

from radarid.errors import InputError
from radarid.io.contents import LABEL_NAMES, words
from radarid.io.units import seconds_in, squashed

_REAL = r"(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|#?n/?a|#[a-z/0]+[!?])"  # the last is a spreadsheet's error
NUMBER = re.compile(rf"\(?[-+−]?{_REAL}(?:[ij]|\s*[-+]\s*{_REAL}[ij])?\)?", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,2}|(milli|micro)?volts?|db\w*|deg\w*|rad\w*|counts?|sequence|a\.u\.", re.IGNORECASE
)


def open_lines(path: Path, limit: int | None = None) -> list[str]:
    """The first lines of a text file."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line.rstrip("\n") for line in islice(file, limit)]
    if lines and "\0" in "".join(lines[:2]):
        raise InputError("not UTF-8 text. If it is a table, save it as CSV UTF-8")
    return lines


def cells(line: str, separator: str) -> list[str]:
    """The fields of one line, without quotes and padding."""
    if separator == " ":
        # A unit in brackets belongs to the name before it.
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+(?:\s+[(\[][^\d)\]]*[)\]])?', line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_line: int  # of the numbers, counted from 0
    names: dict[int, str]  # of the columns that hold numbers, by position
    remarks: dict[str, float]  # named numbers from above the table
    labels: dict[int, str]  # the names of the columns that are headed as labels, by position


def _numeric_columns(row: list[str]) -> tuple[int, ...]:
    return tuple(index for index, cell in enumerate(row) if NUMBER.fullmatch(normalize("NFKC", cell)))


def _counting(count: int) -> list[list[str]]:
    return [[str(start + step) for step in range(count)] for start in (0, 1)]


def _data_columns(rows: list[list[str]]) -> list[int]:
    patterns = [pattern for row in rows if (pattern := _numeric_columns(row))]
    body = patterns[len(patterns) // 2 :]
    # A column with some numbers in it is kept, so that its other cells are complained of and not dropped.
    columns = sorted(index for index, count in Counter(chain(*body)).items() if 10 * count >= len(body))
    if not columns:
        raise InputError(f"no rows of numbers in its first {len(rows)} lines")
    return columns


def _first_data_row(rows: list[list[str]], columns: list[int]) -> int:
    def is_data(row: list[str]) -> bool:  # an empty cell is a gap in the data, and not a heading
        numeric = _numeric_columns(row)
        if row == [""] and columns == [0]:  # a pair of quotes, which is how pandas writes a lost sample
            return True
        return len(row) > columns[-1] and bool(numeric) and all(i in numeric or not row[i] for i in columns)

    def is_full(row: list[str]) -> bool:
        return len(row) > columns[-1] and all(row[i] for i in columns)

    first = next((index for index, row in enumerate(rows) if is_data(row)), len(rows) - 1)
    spoilt = first
    while spoilt and is_full(rows[spoilt - 1]) and set(_numeric_columns(rows[spoilt - 1])) & set(columns):
        spoilt -= 1
    if spoilt and is_full(rows[spoilt - 1]):  # rows under a header are data, even with a bad cell
        return spoilt
    if len(columns) > 1 and rows[first][columns[0] + 1 :][: len(columns) - 1] in _counting(len(columns) - 1):
        return first + (rows[first][columns[0]] in ("", "0"))  # pandas heads unnamed columns 0, 1, 2…
    return first


def _heading(line: str, separator: str, columns: list[int]) -> list[str]:
    """The cells of a line above the data. NumPy writes "# " before a header, and does not separate it as the rest."""
    row = cells(re.sub(r"^\s*[#%]+\s*", "", line), separator)
    if len(row) == 1 and line.lstrip().startswith(("#", "%")) and len(spaced := cells(row[0], " ")) == len(columns):
        return spaced
    is_a_sentence = separator == " " and len(row) > columns[-1] + 1
    if is_a_sentence:
        return [" ".join(row)] if len(columns) == 1 else []
    return row


def _is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell)) or seconds_in(squashed(cell)) is not None


def _with_unit(name: str, unit: str) -> str:
    """A dash is no unit, and one that the name ends with is not said twice."""
    unit = unit.strip("()[]-")
    return f"{name} ({unit})" if unit and not re.search(rf"[\W_]{re.escape(unit)}\W*$", name, re.IGNORECASE) else name


def _column_names(above: list[list[str]], columns: list[int]) -> dict[int, str]:
    """From the rows `above` the data: names, and perhaps units below them."""
    headings: list[list[str]] = []
    for row in [row for row in above if any(row)][::-1][: 2 if len(columns) > 1 else 1]:
        if len(row) <= columns[-1] or not row[columns[-1]] or (headings and _numeric_columns(row)):
            break
        headings.insert(0, row)
    if len(headings) == 2 and all(_is_unit(headings[1][i]) for i in columns):
        names, units = headings
        return {i: _with_unit(names[i], units[i]) or f"column {i}" for i in columns}
    return {i: (headings[-1][i] if headings else "") or f"column {i}" for i in columns}


def _remarks(above: list[list[str]]) -> dict[str, float]:
    """The numbers in the rows `above` the data, each by the name before it or over it, and its unit."""
    pairs = [pair for row in above for pair in pairwise(part for cell in row for part in re.split("[:=]", cell))]
    pairs += [pair for upper, lower in pairwise(above) for pair in zip(upper, lower, strict=False)]
    remarks: dict[str, float] = {}
    for name, value in pairs:
        if number := re.fullmatch(r"\s*(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)\s*(\D*)", value, re.IGNORECASE):
            remarks.setdefault(f"{name} {number[2]}".strip(), float(number[1].replace(",", ".")))
    return remarks


def _layout_with(lines: list[str], separator: str) -> Layout:
    rows = [cells(line, separator) for line in lines]
    columns = _data_columns(rows)
    first = _first_data_row(rows, columns)
    comma = any("," in row[i] for row in rows[first:] for i in columns if i < len(row))
    headings = [_heading(line, separator, columns) for line in lines[:first]]
    names = _column_names(headings, columns)
    header = [row for row in headings if len(row) > columns[-1] and row[columns[-1]]][-2:]  # the last may hold units
    labels = {index: cell for row in header for index, cell in enumerate(row) if words(cell) in LABEL_NAMES}
    # A single column has no separator, but the lines above it may have their own.
    above = [re.split("[,;\t]", line) for line in lines[:first]] if separator == " " else rows[:first]
    return Layout(separator, "," if comma else ".", first, names, _remarks(above), labels)


def separator_of(lines: list[str]) -> str:
    """The mark that most lines of numbers hold, or else a space."""
    body = [line.strip(" ") for line in lines if re.search(r"\d", line)]
    body = body[len(body) // 2 :]
    return next((mark for mark in ";\t|," if 2 * sum(mark in line for line in body) > len(body)), " ")


def layout_of(lines: list[str]) -> Layout:
    """The layout of the table that starts with `lines`."""
    separator = separator_of(lines)
    layout = _layout_with(lines, separator)
    numbers = [line.strip() for line in lines[layout.first_line :] if line.strip()]
    if separator == "," and all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?", line) for line in numbers):
        # "12,5" is two integers or one decimal. Only a header can tell.
        above = [line for line in lines[: layout.first_line] if line.strip() and not NUMBER.fullmatch(line)]
        if not above:
            raise InputError(
                f"line {layout.first_line + 1}, {numbers[0]!r}, may be two columns or one with a decimal comma. "
                "Add a header that names the columns"
            )
        return layout if "," in above[-1] else _layout_with(lines, ";")
    return layout
