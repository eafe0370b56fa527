"""Which files under a folder hold data, and which class each belongs to."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from radarid.errors import InputError
from radarid.io.formats import format_of

_PAPERWORK = re.compile(r"(readme|licen[cs]e|notes?|manifest)(\..*)?", re.IGNORECASE)
Wanted = Callable[[Path], bool]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts take2 before take10, so that neighbours in time stay neighbours."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]


def _is_table_of_files(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rb"(\xef\xbb\xbf)?file[,;\t]", file.read(8), re.IGNORECASE))


def is_data(path: Path) -> bool:
    """Whether a file found in a folder is to be read. Notes, companions and our own tables are not."""
    suffix = path.suffix.lower()
    if suffix == ".sigmf-data":
        return not path.with_suffix(".sigmf-meta").exists()
    if suffix in (".txt", ".json") or _PAPERWORK.fullmatch(path.name) or format_of(path) is None:
        return False
    return not (suffix == ".csv" and os.access(path, os.R_OK) and _is_table_of_files(path))


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link that leads back up
        return
    for entry in os.scandir(folder):
        if not _is_hidden(entry.name):
            yield from _walk(folder / entry.name, above | {real}) if entry.is_dir() else [folder / entry.name]


def files_under(path: Path, wanted: Wanted = is_data) -> list[Path]:
    """The data files at any depth under the folder `path`, or the file `path` itself."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    found = list(_walk(path, frozenset()))
    files = sorted(filter(wanted, found), key=natural_order)
    if not files:
        others = ", ".join(sorted({file.suffix or file.name for file in found}))
        raise InputError(f"{path}: the folder is empty of data" + (f"; it has only {others} files" if found else ""))
    return files


def class_folders(root: Path) -> list[Path]:
    """The folders directly under `root`, by name."""
    if not root.is_dir():
        raise InputError(f"{root}: {'not a folder' if root.exists() else 'no such folder'}")
    return sorted(path for path in root.iterdir() if path.is_dir() and not _is_hidden(path.name))


def labelled_files(root: Path, wanted: Wanted = is_data) -> list[tuple[Path, str]]:
    """Each data file under `root`, with the name of the class folder that it is in."""
    folders = class_folders(root)
    if not folders:
        raise InputError(f"{root}: no class folders. Put each class's files in a folder named after it")
    return [(file, folder.name) for folder in folders for file in files_under(folder, wanted)]
