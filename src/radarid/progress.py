"""How long work says what it is doing. It is silent unless the logger "radarid" is set to INFO, as commands set it."""

import logging
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("radarid")


def with_progress(items: Sequence[T], description: str) -> Iterable[T]:
    """`items`, under a progress bar on standard error."""
    if not log.isEnabledFor(logging.INFO):
        return items
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    return track(items, escape(description), console=Console(stderr=True, force_jupyter=False))
