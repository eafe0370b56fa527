"""Tracks from a file of profiles that labels its own rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from radarid.errors import InputError
from radarid.hrrp.trajectory import Profiles
from radarid.io.profiles import ProfileFile
from radarid.io.units import squashed
from radarid.progress import log

RUNS = 4  # of each class's independent rows. The last is held out where there is no other test


def as_single_profiles(track: Profiles) -> Profiles:
    """Labelled rows with no aspects are no trajectory, so each is a frame unless the user has said otherwise."""
    return track if track.has_azimuth or track.frame_profiles else replace(track, frame_profiles=1)


def _part(track: Profiles, rows: Sequence[int], name: str) -> Profiles:
    return replace(track.select(list(rows)), source=f"{track.source} {name}")


def in_file_order(file: ProfileFile) -> list[Profiles]:
    """The file's profiles in order, as a new track wherever a frame would otherwise hold two targets."""
    track = file.track
    if len(set(file.labels)) < 2 or not track.has_azimuth:
        return [track]
    runs = [list(rows) for _, rows in groupby(range(len(file.labels)), file.labels.__getitem__)]
    return [_part(track, rows, f"rows {rows[0]}-{rows[-1]}") for rows in runs]


def by_class(file: ProfileFile) -> list[Profiles]:
    """A track for each label. Independent rows make several runs instead, since neighbours tend to be alike."""
    track = file.track
    count = len(track.profiles)
    if not file.labels:
        raise InputError(
            f"{track.source}: needs an array or a column named labels, with a name or a whole number for each of its "
            f"{count:,} profiles. Or put each class's files in a folder named after it, and give the folder above"
        )
    if "" in file.labels:
        raise InputError(f"{track.source}: profile {file.labels.index('')} has no label")
    rows_of: dict[str, list[int]] = {}
    for row, label in enumerate(file.labels if file.has_row_labels else file.labels * count):
        rows_of.setdefault(label, []).append(row)
    runs = RUNS if track.frame_profiles == 1 and not track.has_azimuth else 1
    return [
        _part(track, rows.tolist(), f"{label} in rows {rows[0]}-{rows[-1]}").labelled(label)
        for label in sorted(rows_of)
        for rows in np.array_split(rows_of[label], min(runs, len(rows_of[label])))
    ]


def check_is_of_class(file: ProfileFile, label: str, classes: Collection[str]) -> None:
    """Refuse a file whose own labels contradict the `label` of its folder or manifest, which is one of `classes`.

    One label that is none of the classes may be a code or another name for it.
    """
    own = {name.casefold(): name for name in file.labels if name}
    others = [name for folded, name in own.items() if folded != label.casefold()]
    if not others:
        return
    message = f"{file.track.source}: is given as {label!r}, but labels profiles as {others[0]!r}"
    if len(own) > 1 or others[0].casefold() in map(str.casefold, classes):
        raise InputError(f"{message}. Correct one of the two or, to use its labels, give the file itself as data.path")
    if squashed(others[0]) != squashed(label):
        log.warning(f"{message}. It is read as {label!r}")
