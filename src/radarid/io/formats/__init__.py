"""One module for each file format. Each has `read(path, options) -> Contents`, and is imported on demand."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from pathlib import Path

from radarid.errors import InputError, error_context
from radarid.io.contents import Contents
from radarid.io.options import ReadOptions

_SUFFIXES = {
    "sound": ".wav .wave .flac .aif .aiff .w64 .rf64 .ogg .mp3",
    "npy": ".npy .npz",
    "matlab": ".mat",
    "hdf5": ".h5 .hdf5 .hdf",
    "text": ".csv .tsv .txt",
    "sigmf": ".sigmf-meta .sigmf-data .sigmf",
    "raw": ".bin .raw .iq .dat .cs8 .cu8 .cs16 .sc16 .cs32 .cf32 .fc32 .cfile .cf64",
    "feko": ".ffe",
    "hfss": ".json",
}
FORMATS = {suffix: module for module, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def format_of(path: Path) -> str | None:
    """The module that reads `path`, going by its suffix. MSTAR chips have a number for one."""
    return FORMATS.get(path.suffix.lower()) or ("mstar" if re.fullmatch(r"\.\d{3,4}", path.suffix) else None)


def is_numbers_as_text(data: bytes) -> bool:
    """Whether `data` is printable, and nearly all digits, signs and separators."""
    data = data[::2] if not data[1::2].strip(b"\0") else data  # as UTF-16 has it
    others = data.translate(None, b'0123456789+-.,;eE \t\r\n"|naNAij()')
    has_rows = len(re.findall(rb"\d[,; \t\r\n]", data)) >= 16
    return has_rows and not re.search(rb"[\0-\x08\x0e-\x1f]", others) and len(others) < 0.25 * len(data)


def holds_numbers_as_text(path: Path) -> bool:
    """Whether the file at `path` ends in a table of numbers. Its start may be any title."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2048) // 2 * 2)
        return is_numbers_as_text(file.read())


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn any failure to read `path` into one message. Format libraries raise all kinds on damaged files."""
    with error_context(path):
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or getattr(error, "error_string", None) or error
            raise InputError(f"can't be read: it is damaged, or not what its name says ({cause})") from error


@lru_cache(maxsize=1)
def _parsed(module: str, path: Path, version: tuple[int, ...]) -> Contents:
    """These formats are slow to parse and can't be read in part, and a manifest may name one file many times."""
    return import_module(f"{__name__}.{module}").read(path, ReadOptions())


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """The numbers in the file at `path`."""
    with reading(path):
        if not path.is_file():
            raise InputError("no such file")
        if not (stat := path.stat()).st_size:
            raise InputError("the file is empty")
        module = format_of(path) or ("raw" if options.dtype or options.pulses.config else None)
        if module is None:
            raise InputError(f"unknown kind of file. These are read: {' '.join(FORMATS)}, and MSTAR chips")
        if module in ("matlab", "text"):
            return _parsed(module, path.absolute(), (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size))
        return import_module(f"{__name__}.{module}").read(path, options)
