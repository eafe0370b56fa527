"""The entry point of `radarid`."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from radarid.cli.help import COMMANDS, help_text
from radarid.errors import InputError
from radarid.progress import log


@contextmanager
def _importing() -> Iterator[None]:
    """Keep the garbage collector off torch's objects, which it would scan over and over, and again at exit."""
    if "torch" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _Messages(logging.Handler):
    """Shows what the library logs on standard error, which leaves standard output to results."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"{'error: ' if record.levelno >= logging.ERROR else ''}{record.getMessage()}", file=sys.stderr)


@contextmanager
def _showing_progress() -> Iterator[None]:
    handler, level, propagates = _Messages(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagates


def run(arguments: Sequence[str]) -> int:
    """Carry out one command, such as ["train", "data.path=site"], and give its exit status."""
    name, *overrides = arguments or ["--help"]
    if {name, *overrides} & {"--help", "-h"}:
        print(help_text(name))
        return 0
    if name not in COMMANDS:
        raise InputError(f"{name!r} is not a command. Choose from {', '.join(COMMANDS)}")
    with _importing():
        from radarid.cli import commands
        from radarid.cli.launch import launch
    with _showing_progress():
        return launch(getattr(commands, name), overrides, commands.DEFAULT_OUT.get(name))


def complain(error: BaseException) -> None:
    """Show an error as one message."""
    message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
    print(f"error: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that drafts are removed
    try:
        status = run(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it once more at exit
        status = 141
    except (InputError, OSError) as error:
        complain(error)
        status = 1
    sys.exit(status)
