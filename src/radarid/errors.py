"""The one exception that stands for a fault in what the user supplied."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, setting or array cannot be used. The message says why, and is shown as it is."""


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Put the name of `source` in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{source}: "):
            raise
        raise InputError(f"{source}: {error}") from error
