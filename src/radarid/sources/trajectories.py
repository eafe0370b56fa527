"""Range profiles from files and arrays, with labels from class folders or a manifest."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from radarid.errors import error_context
from radarid.hrrp.trajectory import Profiles, joined
from radarid.io.folders import files_under, labelled_files
from radarid.io.manifest import manifest_at, read_manifest
from radarid.io.profiles import ProfileFiles, check_not_radians, checked_profiles, open_profiles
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

    def open(self, file: Path) -> list[Profiles]:
        return [self.framed(open_profiles(file, self.config.data, self.config.radar.window))]

    def _track(self, source: str, values: Any, azimuth_deg: Any, elevation_deg: Any) -> Profiles:
        given = {"azimuth_deg": azimuth_deg, "elevation_deg": elevation_deg}
        with error_context(source):
            angles = {
                key: numbers(angle, key).ravel().astype(float) for key, angle in given.items() if angle is not None
            }
            matrix = np.atleast_2d(numbers(values, source))
            return self.framed(checked_profiles(source, matrix, angles, self.config.data.range_step_m))

    def _from_matrix(self, arrays: Arrays) -> list[Profiles]:
        """The rows that share a label and a group make one track."""
        whole = self._track("profiles", arrays.values, arrays.azimuth_deg, arrays.elevation_deg)
        labels = names_for_each(arrays.labels, "labels", len(whole.profiles), "profiles")
        groups = names_for_each(arrays.groups, "groups", len(whole.profiles), "profiles")
        rows: dict[tuple[str, str], list[int]] = {}
        for row, pair in enumerate(zip(labels, groups, strict=True)):
            rows.setdefault(pair, []).append(row)
        return [
            replace(whole.select(own), source=" ".join(filter(None, ["profiles", *pair]))).labelled(*pair)
            for pair, own in rows.items()
        ]

    def from_arrays(self, arrays: Arrays) -> list[Profiles]:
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

    def _labelled_files(self, path: Path) -> list[Profiles]:
        if manifest := manifest_at(path):
            files = [(row.file, row.label) for row in read_manifest(manifest)]
        else:
            files = labelled_files(path, ProfileFiles(self.config.data.polarisation))
        by_class: dict[str, list[Profiles]] = {}
        for file, label in files:
            by_class.setdefault(label, []).extend(track.labelled(label) for track in self.open(file))
        azimuths = np.concatenate([track.azimuth_deg for tracks in by_class.values() for track in tracks])
        with error_context(path):  # a single frame is too narrow to show this
            check_not_radians(azimuths, "azimuth_deg", states_unit=True)
        return [track for label in sorted(by_class) for track in _chips_in_order(by_class[label])]
