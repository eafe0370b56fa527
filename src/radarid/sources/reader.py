"""How one recogniser's tracks are found in files and arrays."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Generic

from radarid.config.schema import Config
from radarid.constants import UNKNOWN
from radarid.errors import InputError
from radarid.signal.tracks import TrackT
from radarid.sources.arrays import Arrays

Source = Path | Arrays


class Reader(ABC, Generic[TrackT]):
    """Reads as the `data` keys of its config say."""

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def files(self, path: Path) -> list[Path]:
        """The files at any depth under `path` that hold tracks of this kind, or the file `path` itself."""

    @abstractmethod
    def open(self, file: Path) -> list[TrackT]:
        """The tracks in `file`."""

    @abstractmethod
    def from_arrays(self, arrays: Arrays) -> list[TrackT]:
        """The tracks in `arrays`, with any labels and groups."""

    @abstractmethod
    def _labelled_files(self, path: Path) -> list[TrackT]:
        """The labelled tracks under `path`. Each file is opened, so a bad one stops the work at once."""

    def check_keys_are_used(self, tracks: Iterable[TrackT]) -> None:
        """Refuse a key that none of a run's `tracks` uses, and that one of them contradicts."""

    def unlabelled(self, source: Source | None) -> list[TrackT]:
        """The tracks of `source`, if there is one, as background. Each file is opened."""
        if isinstance(source, Arrays):
            tracks = [replace(track, source=f"background {track.source}") for track in self._background_in(source)]
        else:
            tracks = [track for file in (self.files(source) if source else ()) for track in self._background_in(file)]
        return [track.labelled(UNKNOWN, track.group or None) for track in tracks]

    def _background_in(self, source: Source) -> list[TrackT]:
        """The tracks in one file or in arrays, holding as little as they can until they are read."""
        return self.open(source) if isinstance(source, Path) else self.from_arrays(source)

    def preview(self, file: Path) -> list[TrackT]:
        """As much of the tracks in `file` as `check_keys_are_used` needs."""
        return self.open(file)

    def has_ranges(self, files: Sequence[Path]) -> bool:
        """Whether the tracks of `files`, or of arrays, may be several targets at their own ranges."""
        return False

    def labelled(self, source: Source, classes: Sequence[str] = ()) -> list[TrackT]:
        """The tracks of `source`, each with its class. Those of arrays come class by class, as a folder's do.

        The labels of files that differ only in case are one class. It is spelt as in `classes`, if it is there.
        """
        if isinstance(source, Path):
            return _in_one_spelling(self._labelled_files(source), classes)
        if source.labels is None:
            raise InputError("arrays need labels: give them as the next argument")
        return sorted(self.from_arrays(source), key=lambda track: track.label)


def _in_one_spelling(tracks: list[TrackT], classes: Sequence[str]) -> list[TrackT]:
    """`tracks`, with each label spelt as in `classes`, or else as most of its tracks have it."""
    commonest_first = [label for label, _ in Counter(track.label for track in tracks).most_common()]
    spellings = {label.casefold(): label for label in reversed([*classes, *commonest_first])}
    return [
        track if track.label in classes else replace(track, label=spellings[track.label.casefold()]) for track in tracks
    ]
