"""Write files so that they appear whole, or not at all."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from radarid.errors import InputError


def check_writable(path: Path) -> None:
    """Find out before the work, and without creating anything, that `path` can't be written."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: can't be written, since it is a folder or a device")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: can't be written, since {folder} is not a folder that may be written to")


def check_not_among(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse to write over a file that is being read."""
    existing = {(stat.st_dev, stat.st_ino): path for path in outputs if path.exists() for stat in [path.stat()]}
    for source in inputs if existing else []:
        with suppress(OSError):  # reading it will say what is wrong
            stat = source.stat()
            if path := existing.get((stat.st_dev, stat.st_ino)):
                raise InputError(f"{path}: is one of the inputs, so it won't be overwritten")


@contextmanager
def staged(*paths: Path) -> Iterator[list[Path]]:
    """Hidden files to write in place of `paths`. They take those names, in order, once all are complete."""
    paths = tuple(path.resolve() for path in paths)
    drafts = [path.with_name(f".{secrets.token_hex(4)}.{path.name}.part") for path in paths]
    for path in paths:
        check_writable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield drafts
        for draft in drafts:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
