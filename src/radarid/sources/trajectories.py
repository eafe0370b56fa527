"""Range profiles from files and arrays, with labels from class folders, a manifest or the file itself."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from radarid.errors import InputError, error_context
from radarid.hrrp.trajectory import Profiles, joined
from radarid.io.contents import Contents
from radarid.io.folders import files_under, labelled_files
from radarid.io.formats import holds_numbers_as_text, read_contents
from radarid.io.manifest import has_manifest_header, manifest_at, read_manifest
from radarid.io.profiles import ProfileFile, ProfileFiles, checked_profiles, magnitudes_of, profiles_in
from radarid.io.scales import check_scale_agrees
from radarid.io.units import check_not_radians
from radarid.progress import log
from radarid.sources import labelled_rows
from radarid.sources.arrays import Arrays, holds_several, items_of, names_for_each, numbers, one_for_each
from radarid.sources.reader import Reader


def _chips_in_order(parts: list[Profiles]) -> list[Profiles]:
    """Files of one profile each, such as MSTAR chips, make one trajectory, in order of aspect."""
    grids = {(part.profiles.shape, part.range_step_m) for part in parts}
    if len(parts) < 2 or len(grids) > 1 or len(parts[0].profiles) > 1 or not all(part.has_azimuth for part in parts):
        return parts
    return [joined(sorted(parts, key=lambda p: (round(float(p.elevation_deg.nan_to_num())), float(p.azimuth_deg))))]


class ProfileReader(Reader[Profiles]):
    def framed(self, track: Profiles) -> Profiles:
        """`track`, to be cut into frames as the config says."""
        return replace(track, frame_deg=self.config.data.frame_deg, frame_profiles=self.config.data.frame_profiles)

    def files(self, path: Path) -> list[Path]:
        return files_under(path, ProfileFiles(self.config.data.polarisation))

    @property
    def _given_scale(self) -> str | None:
        """The user's own data.scale, and not one that a checkpoint remembers."""
        return self.config.data.scale if self.config.is_given("data.scale") else None

    def profiles_in(self, contents: Contents, path: Path) -> ProfileFile:
        """The profiles among the `contents` of the file at `path`, to be framed as its labels and the config say."""
        file = profiles_in(contents, str(path), self.config.data, self.config.radar.window)
        with error_context(path):
            check_scale_agrees(self._given_scale, file.scale)
        track = self.framed(file.track)
        return replace(file, track=labelled_rows.as_single_profiles(track) if file.has_row_labels else track)

    def _read(self, path: Path) -> ProfileFile:
        file = self.profiles_in(read_contents(path, self.config.data), path)
        if file.aspects_note and not file.track.has_azimuth:
            log.warning(f"{path}: aspects are {file.aspects_note}")
        return file

    def open(self, file: Path) -> list[Profiles]:
        return labelled_rows.in_file_order(self._read(file))

    def _track(self, source: str, values: Any, azimuth_deg: Any, elevation_deg: Any) -> Profiles:
        given = {"azimuth_deg": azimuth_deg, "elevation_deg": elevation_deg}
        with error_context(source):
            angles = {
                key: numbers(angle, key).ravel().astype(float) for key, angle in given.items() if angle is not None
            }
            matrix = np.atleast_2d(numbers(values, source))
            check_scale_agrees(self._given_scale, "amplitude" if np.iscomplexobj(matrix) else None)
            profiles = magnitudes_of(matrix, self._given_scale)
            return self.framed(checked_profiles(source, profiles, angles, self.config.data.range_step_m))

    def _from_matrix(self, arrays: Arrays) -> list[Profiles]:
        """The rows that share a label and a group make one track."""
        whole = self._track("profiles", arrays.values, arrays.azimuth_deg, arrays.elevation_deg)
        labels = names_for_each(arrays.labels, "labels", len(whole.profiles), "profiles")
        groups = names_for_each(arrays.groups, "groups", len(whole.profiles), "profiles")
        if np.ndim(arrays.labels):
            whole = labelled_rows.as_single_profiles(whole)
        rows: dict[tuple[str, str], list[int]] = {}
        for row, pair in enumerate(zip(labels, groups, strict=True)):
            rows.setdefault(pair, []).append(row)
        return [
            replace(whole.select(own), source=" ".join(filter(None, ["profiles", *pair]))).labelled(*pair)
            for pair, own in rows.items()
        ]

    def from_arrays(self, arrays: Arrays) -> list[Profiles]:
        if (remembered := self.config.data.scale) not in (None, "amplitude", self._given_scale):
            log.warning(f"the model reads files as {remembered}, but arrays as amplitudes unless scale is given")
        if not holds_several(arrays.values, 2):
            return self._from_matrix(arrays)
        matrices = items_of(arrays.values)
        count = len(matrices)
        azimuths = one_for_each(arrays.azimuth_deg, "azimuth_deg", count, "trajectories")
        elevations = one_for_each(arrays.elevation_deg, "elevation_deg", count, "trajectories")
        labels = names_for_each(arrays.labels, "labels", count, "trajectories")
        groups = names_for_each(arrays.groups, "groups", count, "trajectories")
        return [
            self._track(f"trajectory {n}", matrices[n], azimuths[n], elevations[n]).labelled(labels[n], groups[n])
            for n in range(count)
        ]

    def _labelled_rows(self, path: Path) -> list[Profiles]:
        try:
            file = self._read(path)
        except InputError as error:
            if manifest_at(path) and not holds_numbers_as_text(path):
                raise InputError(f"{error}. A manifest needs a header with the columns file and label") from error
            raise
        return labelled_rows.by_class(file)

    def _labelled_files(self, path: Path) -> list[Profiles]:
        manifest = manifest_at(path)
        if path.is_file() and not (manifest and has_manifest_header(manifest)):
            return self._labelled_rows(path)
        if manifest:
            files = [(row.file, row.label) for row in read_manifest(manifest)]
        else:
            files = labelled_files(path, ProfileFiles(self.config.data.polarisation))
        by_class: dict[str, list[Profiles]] = {label: [] for _, label in files}
        for name, label in files:
            file = self._read(name)
            labelled_rows.check_is_of_class(file, label, by_class)
            by_class[label].append(file.track.labelled(label))
        azimuths = np.concatenate([track.azimuth_deg for tracks in by_class.values() for track in tracks])
        with error_context(path):  # a single frame is too narrow to show this
            check_not_radians(azimuths, "azimuth_deg", states_unit=True)
        return [track for label in sorted(by_class) for track in _chips_in_order(by_class[label])]
