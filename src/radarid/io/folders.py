"""Which files under a folder hold data, and which class each belongs to."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from radarid.errors import InputError
from radarid.io.formats import format_of, holds_numbers_as_text, sigmf
from radarid.progress import log

_PAPERWORK = re.compile(r"(readme|licen[cs]e|notes?|manifest)(\.(txt|md|rst|csv|tsv|pdf|docx?))?", re.IGNORECASE)
MOST_NAMED = 5
Wanted = Callable[[Path], bool]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts take2 before take10, so that neighbours in time stay neighbours."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]


def _is_table_of_files(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rb"(\xef\xbb\xbf)?file[,;\t]", file.read(8), re.IGNORECASE))


def _is_paperwork(path: Path) -> bool:
    """Whether a file is plainly about the data: notes, a radar's settings, a list of files, or one of our tables."""
    if path.suffix.lower() == ".csv" and os.access(path, os.R_OK) and _is_table_of_files(path):
        return True
    return path.suffix.lower() == ".cfg" or bool(_PAPERWORK.fullmatch(path.name))


def is_data(path: Path) -> bool:
    """Whether a file found in a folder is to be read. A text file is, if it holds a table of numbers."""
    kind = format_of(path)
    if kind != "text":
        return kind not in (None, "hfss")
    if path.suffix.lower() != ".txt" and not _is_paperwork(path):
        return True
    if not os.access(path, os.R_OK):
        return not _is_paperwork(path)  # reading it will say what is wrong
    return path.stem.lower() != "manifest" and holds_numbers_as_text(path) and not _is_table_of_files(path)


def _companions(files: list[Path]) -> set[Path]:
    """The `files` that are read through another: the samples of SigMF recordings."""
    found = set()
    for file in files:
        with suppress(Exception):  # reading it will say what is wrong
            if file.suffix.lower() == ".sigmf-meta":
                found.add(file.with_suffix(".sigmf-data"))
                found.add(sigmf.dataset_of(file))
    return found


def name_skipped(folder: Path, files: Iterable[Path], reason: str) -> None:
    """Say that `files` under `folder` are not read, unless they are hidden or plainly paperwork."""
    names = [str(file.relative_to(folder)) for file in files if not (_is_hidden(file.name) or _is_paperwork(file))]
    if names:
        more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
        log.warning(f"{folder}: skipped {', '.join(sorted(names)[:MOST_NAMED])}{more}: {reason}")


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
    companions = _companions(found)
    files = sorted((file for file in found if file not in companions and wanted(file)), key=natural_order)
    if not files:
        others = ", ".join(sorted({file.suffix or file.name for file in found}))
        raise InputError(f"{path}: the folder is empty of data" + (f"; it has only {others} files" if found else ""))
    unread = set(found) - set(files) - companions
    name_skipped(path, (file for file in unread if format_of(file) != "hdf5"), "not a kind of data that is read here")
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
    name_skipped(root, (file for file in root.iterdir() if file.is_file() and is_data(file)), "in no class folder")
    return [(file, folder.name) for folder in folders for file in files_under(folder, wanted)]
