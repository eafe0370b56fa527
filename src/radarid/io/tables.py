"""Write CSV rows in which users' names stay text, in a spreadsheet too."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

Columns = Mapping[str, np.ndarray]  # some rows of a table, as a vector for each column


@lru_cache(maxsize=1024)
def cell(text: str) -> str:
    """`text` as one CSV field. An apostrophe goes before whatever a spreadsheet would take for a formula."""
    if re.match(r"\s*[=+\-@]|[\t\r]", text) and text != "-":
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def csv_header(names: Iterable[str]) -> str:
    """The first line of a table."""
    return ",".join(map(cell, names)) + "\n"


def csv_rows(columns: Columns, formats: Mapping[str, str]) -> str:
    """A line for each row of `columns`, whose `formats` are as in printf. Numbers that aren't finite are left empty."""
    line, cells = [], []
    for name, column in columns.items():
        form, values = formats[name], column.tolist()
        if form == "%s":
            values = map(cell, values)
        elif not math.isfinite(sum(values)):
            form, values = "%s", [form % value if math.isfinite(value) else "" for value in values]
        line.append(form)
        cells.append(values)
    return "".join(map((",".join(line) + "\n").__mod__, zip(*cells, strict=True)))
