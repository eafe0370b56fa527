"""Tell the files that radarid wrote from a user's own, which are never replaced."""

import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from radarid.errors import InputError

CONFIG_HEADING = "# The keys of a run of radarid, which writes this file anew at the next one.\n"
PICTURE_SOFTWARE = "radarid"
LOOKED_AT = 1 << 16  # bytes at each end of a file


def _ends(path: Path) -> bytes:
    with path.open("rb") as file:
        head = file.read(LOOKED_AT)
        file.seek(max(len(head), path.stat().st_size - LOOKED_AT))
        return head + file.read()


def _matching(pattern: bytes) -> Callable[[Path], bool]:
    return lambda path: bool(re.search(pattern, _ends(path), re.DOTALL))


def _is_checkpoint(path: Path) -> bool:
    """It is known by its first keys, so that a damaged one can still be replaced."""
    return bool(re.search(rb"data\.pkl.{0,600}format_version.{0,20}(model|recogniser)", _ends(path), re.DOTALL))


def _is_export(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return b"clip_samples" in _ends(path)  # in the metadata of an ONNX file
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("extra/classes") for name in archive.namelist())


_is_main_table = _matching(rb"\Afile,(start_s,end_s,label|frame,azimuth_deg,label,margin),\"?score_")


def _is_events_table(path: Path) -> bool:
    """A user's manifest may have the first release's columns, so such a table must also lie beside its clips."""
    if _matching(rb"\Afile,start_s,end_s,label,confidence,rate_hz[,\n]")(path):
        return True
    stem = path.name.removesuffix(".events.csv")
    beside = (file for file in path.parent.iterdir() if file.stem == stem and file.is_file())
    return _matching(rb"\Afile,start_s,end_s,label\n")(path) and any(map(_is_main_table, beside))


KINDS: dict[str, Callable[[Path], bool]] = {
    "model": _is_checkpoint,
    "export": _is_export,
    "clips": _is_main_table,
    "frames": _is_main_table,
    "recordings": _matching(rb"\Afile,(seconds|frames),label,agreement(,reason(,track,range_m,range_cell)?)?\n"),
    "events": _is_events_table,
    # The first release put no heading on its config.
    "config": _matching(rb"\A" + re.escape(CONFIG_HEADING[:-1]).encode() + rb"|\Arecogniser: .*\noverrides:"),
    "metrics": _matching(rb'\A\{\s+"accuracy": .*\n "tested_on": '),
    "report": _matching(rb"<title>radarid report</title>"),
    "picture": _matching(rb"\A.PNG.*tEXtSoftware\0" + PICTURE_SOFTWARE.encode()),
}


def check_replaceable(path: Path, kind: str) -> None:
    """Refuse to write an output of this `kind` over a file that holds anything else."""
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(zipfile.BadZipFile):
        if KINDS[kind](path):
            return
    raise InputError(f"{path}: radarid did not write this as its {kind}, so it won't be replaced. Choose another name")
