"""Where the rows of `predict` go: CSV files, or DataFrames."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np

from radarid.config.schema import Config
from radarid.io.atomic import check_not_among, staged
from radarid.io.checkpoint import checkpoint_file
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


@contextmanager
def _opened(config: Config, tables: Sequence[str], inputs: Sequence[Path]) -> Iterator[dict[str, TextIO]]:
    main, *others = tables
    output = Path(config.output or "-").expanduser()
    if config.output in (None, "-"):
        yield {main: sys.stdout}
    elif output.is_char_device() or output.is_fifo():
        with output.open("w", encoding="utf-8", newline="") as device:
            yield {main: device}
    else:
        paths = {table: output.with_suffix(f".{table}.csv") for table in others} | {main: output}
        checkpoints = [checkpoint_file(Path(config.checkpoint).expanduser())] if config.checkpoint else []
        check_not_among(list(paths.values()), [*checkpoints, *inputs])
        with staged(*paths.values()) as drafts, ExitStack() as stack:
            yield {
                table: stack.enter_context(draft.open("w", encoding="utf-8", errors="backslashreplace", newline=""))
                for table, draft in zip(paths, drafts, strict=True)
            }


@contextmanager
def csv_files(
    config: Config, formats: Mapping[str, Mapping[str, str]], inputs: Sequence[Path]
) -> Iterator[dict[str, TextIO]]:
    """A file for each table of `formats`, with its header. They appear once they are all complete.

    With no `output`, or with a device for one, there is only the first table.
    """
    with _opened(config, list(formats), inputs) as files:
        for table, file in files.items():
            file.write(csv_header(formats[table]))
        yield files
