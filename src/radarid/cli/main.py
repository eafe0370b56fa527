"""The entry point of `radarid`."""

import gc
import io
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
        kind = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(kind + record.getMessage(), file=sys.stderr)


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


def _drop_unwritable_output() -> None:
    """Python flushes standard output once more at exit, and would complain again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    for ending in {signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:
        if signal.getsignal(ending) is signal.SIG_DFL:  # nohup has SIGHUP ignored
            signal.signal(ending, lambda number, _: sys.exit(128 + number))  # so that drafts are removed
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a Windows console may lack our letters, or a user's
    try:
        status = run(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        _drop_unwritable_output()
        status = 141
    except (InputError, OSError) as error:
        complain(error)
        status = 1
        _drop_unwritable_output()
    except MemoryError:
        complain(InputError("there is not enough memory. Lower batch_size, or model.sample_clips in a fit"))
        status = 1
    sys.exit(status)
