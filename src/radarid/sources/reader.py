"""How one recogniser's tracks are found in files and arrays."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Generic

from radarid.config.schema import Config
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

    def labelled(self, source: Source) -> list[TrackT]:
        """The tracks of `source`, each with its class. Those of arrays come class by class, as a folder's do."""
        if isinstance(source, Path):
            return self._labelled_files(source)
        if source.labels is None:
            raise InputError("arrays need labels: give them as the next argument")
        return sorted(self.from_arrays(source), key=lambda track: track.label)
