"""Where the rows of `predict` go: CSV files, or DataFrames."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np

from radarid.errors import InputError
from radarid.io.atomic import check_writable, staged
from radarid.io.ownership import check_replaceable
from radarid.io.tables import Columns, csv_header

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(eq=False)
class Predictions:
    """The tables of `predict`, with the columns of its CSV files. Those of the other recogniser are None."""

    recordings: "DataFrame"
    clips: "DataFrame | None" = None
    events: "DataFrame | None" = None
    frames: "DataFrame | None" = None
    failures: list[str] = field(default_factory=list)  # a message for each input that could not be labelled


def data_frame(parts: Sequence[Columns]) -> "DataFrame":
    """`parts` of one table, end to end. What is empty in a CSV file is NaN."""
    import pandas

    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pandas.DataFrame(columns).replace([np.inf, -np.inf], np.nan)


def _open(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _is_stream(output: str | None) -> bool:
    path = Path(output or "-").expanduser()
    return output in (None, "-") or path.is_char_device() or path.is_fifo()


def table_paths(output: str | None, tables: Sequence[str]) -> dict[str, Path]:
    """Where `tables` go, once it is known that they may. The first is `output` itself. A stream needs no paths."""
    if output is None or _is_stream(output):
        return {}
    main, *others = tables
    path = Path(output).expanduser()
    paths = {table: path.with_suffix(f".{table}.csv") for table in others} | {main: path}
    for table in tables:
        check_writable(paths[table])
        check_replaceable(paths[table], table)
    return paths


def printed_table(output: str | None, wanted: str | None, tables: Sequence[str]) -> str:
    """The one of `tables` that goes to a stream: the one that is `wanted`, or else the first."""
    if wanted and not _is_stream(output):
        raise InputError(f"table={wanted} chooses what is printed, but output={output} gets every table. Leave one out")
    if wanted not in (None, *tables):
        raise InputError(f"table={wanted} is none of this run's tables: {', '.join(tables)}")
    return wanted or tables[0]


@contextmanager
def live_file(output: str | None) -> Iterator[TextIO]:
    """Standard output, or the device or file `output`, written in place so that no ending can lose its rows."""
    if output in (None, "-"):
        yield sys.stdout
        return
    path = Path(output or "").expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _open(path) as file:
            yield file
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def csv_files(
    output: str | None, formats: Mapping[str, Mapping[str, str]], wanted: str | None = None
) -> Iterator[dict[str, TextIO]]:
    """A file for each table of `formats`, with its header. They appear once they are all complete.

    With no `output`, or with a device for one, there is only the table that is `wanted`, or else the first.
    """
    printed = printed_table(output, wanted, list(formats))
    with ExitStack() as stack:
        if paths := table_paths(output, list(formats)):
            drafts = stack.enter_context(staged(*paths.values()))
            files = {table: stack.enter_context(_open(draft)) for table, draft in zip(paths, drafts, strict=True)}
        else:
            files = {printed: stack.enter_context(live_file(output))}
        for table, file in files.items():
            file.write(csv_header(formats[table]))
        yield files
