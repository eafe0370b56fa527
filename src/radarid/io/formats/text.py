"""Tables of numbers, as instruments and spreadsheets save them."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import Array, Contents, check_size
from radarid.io.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

HEAD = 400  # lines that decide the layout
_REAL = r"(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)"
_NUMBER = re.compile(rf"\(?[-+−]?{_REAL}(?:[ij]|\s*[-+]\s*{_REAL}[ij])?\)?", re.IGNORECASE)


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
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_line: int  # of the numbers, counted from 0
    names: dict[int, str]  # of the columns that hold numbers, by position


def _numeric_columns(row: list[str]) -> tuple[int, ...]:
    return tuple(index for index, cell in enumerate(row) if _NUMBER.fullmatch(cell))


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
        return len(row) > columns[-1] and bool(numeric) and all(i in numeric or not row[i] for i in columns)

    def is_full(row: list[str]) -> bool:
        return len(row) > columns[-1] and all(row[i] for i in columns)

    first = next((index for index, row in enumerate(rows) if is_data(row)), len(rows) - 1)
    spoilt = first
    while spoilt and is_full(rows[spoilt - 1]) and _numeric_columns(rows[spoilt - 1]):
        spoilt -= 1
    if spoilt and is_full(rows[spoilt - 1]):  # rows under a header are data, even with a bad cell
        return spoilt
    if len(columns) > 1 and rows[first][columns[0] + 1 :][: len(columns) - 1] in _counting(len(columns) - 1):
        return first + (rows[first][columns[0]] in ("", "0"))  # pandas heads unnamed columns 0, 1, 2…
    return first


def _column_names(above: list[list[str]], columns: list[int]) -> dict[int, str]:
    """From the rows `above` the data: names, and perhaps units below them."""
    headings: list[list[str]] = []
    for row in [row for row in above if any(row)][::-1][: 2 if len(columns) > 1 else 1]:
        if len(row) <= columns[-1] or not row[columns[-1]] or (headings and _numeric_columns(row)):
            break
        headings.insert(0, row)
    if len(headings) == 2 and any(len(headings[1][i].strip("()[]")) > 2 for i in columns):
        del headings[0]
    return {i: " ".join(row[i] for row in headings).strip("# ") or f"column {i}" for i in columns}


def _layout_with(lines: list[str], separator: str) -> Layout:
    rows = [cells(line, separator) for line in lines]
    columns = _data_columns(rows)
    first = _first_data_row(rows, columns)
    comma = any("," in row[i] for row in rows[first:] for i in columns if i < len(row))
    return Layout(separator, "," if comma else ".", first, _column_names(rows[:first], columns))


def layout_of(lines: list[str]) -> Layout:
    """Find the separator, the decimal mark and the header from the first `lines` of a table."""
    body = [line.strip(" ") for line in lines if re.search(r"\d", line)]
    body = body[len(body) // 2 :]
    separator = next((mark for mark in ";\t|," if 2 * sum(mark in line for line in body) > len(body)), " ")
    layout = _layout_with(lines, separator)
    numbers = [line.strip() for line in lines[layout.first_line :] if line.strip()]
    if separator == "," and all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?", line) for line in numbers):
        # "12,5" is two integers or one decimal. Only a header can tell.
        above = [line for line in lines[: layout.first_line] if line.strip() and not _NUMBER.fullmatch(line)]
        if not above:
            raise InputError(
                f"line {layout.first_line + 1}, {numbers[0]!r}, may be two columns or one with a decimal comma. "
                "Add a header that names the columns"
            )
        return layout if "," in above[-1] else _layout_with(lines, ";")
    return layout


def _to_numbers(column: "pd.Series", name: str, layout: Layout) -> np.ndarray:
    """A column that pandas left as text: complex numbers, or a cell to complain of."""
    numbers = np.empty(len(column), complex)
    for index, (row, cell) in enumerate(column.fillna("nan").astype(str).items()):
        text = re.sub(r"i(\)?)$", r"j\1", "".join(cell.split()).replace("−", "-")) or "nan"
        try:
            if (layout.decimal == "," and "." in text) or ("(" in text and "j" not in text):
                raise ValueError
            numbers[index] = complex(text.replace(layout.decimal, "."))
        except ValueError:
            raise InputError(f"line {layout.first_line + row + 1}: {cell!r} under {name!r} is not a number") from None
    return numbers if numbers.imag.any() else numbers.real


def read(path: Path, options: ReadOptions) -> Contents:
    import pandas as pd

    check_size(path.stat().st_size)
    lines = open_lines(path, HEAD)
    layout = layout_of(lines)
    width = max(len(cells(line, layout.separator)) for line in lines[layout.first_line :])
    table = pd.read_csv(
        path,
        sep=r"\s+" if layout.separator == " " else layout.separator,
        decimal=layout.decimal,
        skiprows=layout.first_line,
        names=range(width),
        index_col=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        encoding="utf-8-sig",
        encoding_errors="replace",
    )
    # A written-out "nan" is a sample and keeps its place in time. A row of empty cells is not.
    gaps = table.index[table.isna().all(axis=1)]
    if len(gaps):
        lines = open_lines(path)[layout.first_line :]
        table = table.drop([row for row in gaps if row >= len(lines) or "nan" not in lines[row].lower()])
    arrays: dict[str, Array] = {}
    for index, name in layout.names.items():
        column = table[index]
        values = column.to_numpy() if column.dtype.kind in "iuf" else _to_numbers(column, name, layout)
        arrays[f"{name} {index}" if name in arrays else name] = values
    return Contents(arrays, is_table=True)
