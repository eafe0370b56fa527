"""Tables and reports in a terminal. Nothing that a user named is read as markup."""

from pathlib import Path
from typing import TYPE_CHECKING

from radarid.evaluation.report.sections import Table

if TYPE_CHECKING:
    from radarid.evaluation.report.page import Report

PIPE_WIDTH = 160


def show_table(table: Table) -> None:
    import rich.box
    import rich.console
    import rich.table

    console = rich.console.Console(markup=False, highlight=False, emoji=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in table.header:
        drawn.add_column(name, overflow="fold")
    for row in table.rows:
        drawn.add_row(*row)
    console.print(f"\n{table.title}", style="bold")
    console.print(drawn)
    if table.note:
        console.print(table.note, style="dim")


def show_report(report: "Report", out: Path) -> None:
    """Print the headline of `report`, whose page is in the folder `out`."""
    for table in report.headline:
        show_table(table)
    print(f"\n{report}\nReport: {out / 'report.html'}")
