"""The entry point of `radarid`."""

import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

from radarid.cli.help import COMMANDS, help_text
from radarid.errors import InputError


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


def run(arguments: Sequence[str]) -> int:
    """Carry out one command, such as ["train", "data.path=site"], and give its exit status."""
    command, *overrides = arguments or ["--help"]
    if {"--help", "-h"} & set(arguments):
        print(help_text(command))
        return 0
    if command not in COMMANDS:
        raise InputError(f"{command!r} is not a command. Choose from {', '.join(COMMANDS)}")
    with _importing():
        from radarid.backend.kernels import plain_spectrograms
        from radarid.cli.config import read_config

        config = read_config(overrides)
        module = import_module(f"radarid.cli.{command}")
    with plain_spectrograms():
        return module.run(config) or 0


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
