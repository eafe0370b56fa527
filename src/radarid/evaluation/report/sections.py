"""The parts that a report and the terminal are both built from."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from radarid.io.ownership import PICTURE_SOFTWARE

_STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a class's name is not the start of a formula
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlepad": 9,  # clear of the top tick labels
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.h_pad": 0.08,  # inches, so that a title stands clear of the row above
    "figure.constrained_layout.w_pad": 0.1,  # so that an axis label is not cut off when its ticks get longer
}


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


@dataclass
class Picture:
    """A titled figure. It holds the PNG once `drawing` has finished."""

    title: str
    note: str = ""
    png: bytes = field(default=b"", repr=False)

    @property
    def source(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    @contextmanager
    def drawing(self, panels: int = 1, columns: int = 3, height: float = 2.9) -> Iterator[list[Any]]:
        """Axes to draw on, in rows of up to `columns`."""
        import matplotlib
        from matplotlib.figure import Figure

        columns = min(panels, columns)
        rows = -(-panels // columns)
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
            figure = Figure((min(9.6, 6.0 * columns), height * rows), 110, layout="constrained")
            yield [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]
            figure.savefig(buffer := io.BytesIO(), format="png", metadata={"Software": PICTURE_SOFTWARE})
        self.png = buffer.getvalue()


Section = Table | Picture


def draw_levels(axes: Any, decibels: Any, extent: tuple[float, float, float, float], lowest: float) -> None:
    """An image of `decibels` (rows, columns) below a peak, with its scale."""
    image = axes.imshow(decibels, origin="lower", aspect="auto", extent=extent, vmin=lowest, vmax=0, cmap="magma")
    axes.figure.colorbar(image, label="dB", pad=0.02)


def plain_log_ticks(*axes: Any) -> None:
    """Label logarithmic `axes` with plain numbers. Matplotlib's powers of ten are formulas, which are switched off."""
    for axis in axes:
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")


def percent(fraction: float) -> str:
    return f"{100 * fraction:.2f}%"


def short(name: str, most: int = 28) -> str:
    """The end of `name`, so that it fits over a small plot."""
    return name if len(name) <= most else "…" + name[1 - most :]
