"""How long work says what it is doing. It is silent unless the logger "radarid" is set to INFO, as commands set it."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("radarid")
LINE_EVERY_S = 5.0  # where standard error is no terminal, and so a bar can't be redrawn
_heading = ContextVar("heading", default="")
_is_showing = ContextVar("is_showing", default=False)


@contextmanager
def _set_to(variable: ContextVar[T], value: T) -> Iterator[None]:
    before = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(before)


@contextmanager
def heading(title: str) -> Iterator[None]:
    """Put `title` in front of each stage that begins while this lasts."""
    with _set_to(_heading, f"{title}. "):
        yield


@contextmanager
def stage(description: str, steps: int = 1) -> Iterator[Callable[[], None]]:
    """A progress bar on standard error while this lasts. Gives a function to call after each of at most `steps`.

    A file or a pipe gets the bar as a line, every few seconds and at the end. A stage within another shows nothing.
    """
    if _is_showing.get() or not log.isEnabledFor(logging.INFO):
        yield lambda: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True, force_jupyter=False)
    columns = *Progress.get_default_columns()[:-1], TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=console.is_interactive, redirect_stdout=False)
    task, printed = bar.add_task(escape(_heading.get() + description), total=steps), time.monotonic()

    def step() -> None:
        nonlocal printed
        bar.advance(task)
        if not console.is_interactive and time.monotonic() > printed + LINE_EVERY_S and not bar.finished:
            console.print(bar.get_renderable())
            printed = time.monotonic()

    with _set_to(_is_showing, True), bar:
        yield step
        bar.update(task, completed=steps)


def with_progress(items: Sequence[T], description: str) -> Iterator[T]:
    """`items`, as the steps of a `stage`."""
    with stage(description, len(items)) as step:
        for item in items:
            yield item
            step()
