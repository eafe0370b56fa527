"""Tables and progress bars. Nothing that a user named is read as markup."""

import rich.progress
import rich.table
from rich import box
from rich.console import Console

from radarid.evaluation.report.sections import Progress, Table


def console(stderr: bool = False) -> Console:
    plain = Console(stderr=stderr, markup=False, highlight=False, emoji=False, force_jupyter=False)
    if not plain.is_terminal:
        plain.width = 160
    return plain


def show(table: Table) -> None:
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in table.header:
        drawn.add_column(name, overflow="fold")
    for row in table.rows:
        drawn.add_row(*row)
    console().print(f"\n{table.title}", style="bold")
    console().print(drawn)
    if table.note:
        console().print(table.note, style="dim")


def tracked(description: str) -> Progress:
    """A function that iterates under a progress bar."""
    return lambda items: rich.progress.track(items, description, console=console(stderr=True))
