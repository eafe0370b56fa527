"""Write files so that they appear whole, or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from radarid.errors import InputError


def check_writable(path: Path) -> None:
    """Find out before the work, and without creating anything, that `path` can't be written."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: can't be written, since it is a folder or a device")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: can't be written, since {folder} is not a folder that may be written to")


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
    except OSError as error:
        if error.errno and (not error.filename or Path(error.filename) in drafts):  # as when the disk is full
            raise OSError(error.errno, error.strerror, str(paths[-1])) from error
        raise
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
