"""Tables of numbers, as instruments and spreadsheets save them."""

import io
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import Contents, OnDisk, check_size, words
from radarid.io.formats.table_layout import NUMBER, Layout, cells, layout_of, open_lines, separator_of
from radarid.io.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

HEAD = 400  # lines that decide the layout
LONG_GAP = 16  # empty rows: this many in a run are lost samples, and not spacing
MOST_SERIES_IN_ROWS = 3
LEAST_ROW_SAMPLES = 64
MOST_SERIES = 2  # columns of numbers, in a table that is too narrow to hold labelled profiles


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


def _rows_as_columns(lines: list[str]) -> list[str] | None:
    """The lines of a file whose few series each lie along a row, turned into columns. None for any other file."""
    separator = separator_of(lines)
    rows = [row for line in lines if len(row := cells(line, separator)) > LEAST_ROW_SAMPLES]
    if not 0 < len(rows) <= MOST_SERIES_IN_ROWS or len(set(map(len, rows))) > 1:
        return None
    if not all(NUMBER.fullmatch(cell or "nan") for row in rows for cell in row[1:]):  # a header over range bins
        return None
    end = None if any(row[-1] for row in rows) else -1  # a separator after the last sample
    samples = zip(*(row[:end] for row in rows), strict=True)
    return ["".join(f"{cell or ('nan' if index else '')};" for cell in sample) for index, sample in enumerate(samples)]


def _spacing_rows(empty: np.ndarray, rows: int) -> tuple[np.ndarray, int | None]:
    """Which of the `empty` ones among that many `rows` are mere spacing, and the first of them if that is in doubt.

    A long run inside the table is a dropout, and keeps its place in time. A few empty rows, or ones at even steps,
    are spacing. Many at uneven steps could be either.
    """
    runs = np.split(empty, np.flatnonzero(np.diff(empty) > 1) + 1)
    trailing = runs.pop() if len(empty) and empty[-1] == rows - 1 else empty[:0]
    short = [run for run in runs if 0 < len(run) < LONG_GAP]
    is_doubtful = sum(map(len, short)) >= LONG_GAP and len(set(np.diff([run[0] for run in short]))) > 1
    return np.concatenate([*short, trailing]), int(short[0][0]) if is_doubtful else None


def _table(source: Path | io.StringIO, layout: Layout, width: int, **keywords: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.read_csv(
        source,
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
        **keywords,
    )


def _as_written(
    path: Path, layout: Layout, width: int, column: int, rows: "pd.Index", slices: tuple[slice, ...]
) -> np.ndarray:
    """Some `rows` of a column as text, so that the labels "007" and "None" stay what they are."""
    table = _table(path, layout, width, usecols=[column], dtype=str, na_filter=False)
    return table[column].loc[rows].to_numpy(object)[slices]


def _parse(source: Path | io.StringIO, head: list[str], all_lines: Callable[[], list[str]]) -> Contents:
    layout = layout_of(head)
    width = max(len(cells(line, layout.separator)) for line in head[layout.first_line :])
    table = _table(source, layout, width)
    contents = Contents({}, is_table=True, remarks=layout.remarks)
    if len(without_numbers := np.flatnonzero(table.isna().all(axis=1))):
        lines = [*all_lines()[layout.first_line :], ""]
        # A written "nan" or "NA" is a lost sample, and so are the quotes that pandas writes for one.
        written = re.compile(r'[a-z]|^""$', re.IGNORECASE)
        empty = [row for row in without_numbers if not written.search(lines[min(int(row), len(lines) - 1)])]
        spacing, doubtful = _spacing_rows(np.array(empty, int), len(table))
        table = table.drop(spacing)
        contents.doubtful_line = None if doubtful is None else layout.first_line + doubtful + 1
    for index, name in layout.labels.items():
        is_measurement = words(name) == "y" and index in layout.names
        if isinstance(source, Path) and index < width and len(layout.names) > MOST_SERIES and not is_measurement:
            column_text = partial(_as_written, source.absolute(), layout, width, index, table.index)
            contents.texts[name] = OnDisk((len(table),), np.dtype(object), column_text)
    for index, name in layout.names.items():
        column = table[index]
        if name in contents.texts and column.dtype.kind not in "iuf":  # only some of the labels look like numbers
            continue
        values = column.to_numpy() if column.dtype.kind in "iuf" else _to_numbers(column, name, layout)
        contents.arrays[f"{name} {index}" if name in contents.arrays else name] = values
    return contents


def read(path: Path, options: ReadOptions) -> Contents:
    check_size(path.stat().st_size)
    head = open_lines(path, HEAD)
    if len(head) < HEAD and (turned := _rows_as_columns(head)):
        return _parse(io.StringIO("\n".join(turned)), turned[:HEAD], lambda: turned)
    return _parse(path, head, lambda: open_lines(path))
