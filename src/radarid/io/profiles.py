"""Find range profiles, and their aspects, among the arrays of a file."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.hrrp.profiles import MAX_BINS
from radarid.hrrp.trajectory import Profiles
from radarid.io import sweeps
from radarid.io.contents import Contents, whole, words
from radarid.io.folders import is_data
from radarid.io.formats import format_of, read_contents, reading
from radarid.io.options import ReadOptions

LEAST_BINS = 3
_ANGLES = {"azimuth_deg": ("azimuth", "az", "angle", "aspect", "phi"), "elevation_deg": ("elevation", "el", "elev")}
_NOT_A_BIN = re.compile(
    r"range_step_m|(t|times?|time_?stamps?|seconds?|elapsed)(_(in_)?[mun]?s(ec\w*)?)?"
    r"|(n|index|idx|row|frame|profile|pulse)(_(index|number|no|id))?"
)


def _angles(contents: Contents) -> tuple[dict[str, np.ndarray], set[str]]:
    """Angles in degrees by their standard names, and the keys that they were found under."""
    angles, keys = {}, set()
    for name, stems in (*_ANGLES.items(), ("theta", ("theta",))):
        if key := contents.find(*(stem + unit for stem in stems for unit in ("_deg", "_degrees", "", "_rad"))):
            values = whole(contents.arrays[key]).ravel().astype(float)
            angles[name] = np.rad2deg(values) if words(key).endswith("_rad") else values
            keys.add(key)
    if "theta" in angles:  # measured down from the zenith
        angles.setdefault("elevation_deg", 90 - angles["theta"])
        del angles["theta"]
    return angles, keys


def _matrix(contents: Contents, options: ReadOptions, angle_keys: set[str]) -> np.ndarray:
    name = words(str(options.variable or "profiles"))
    if key := contents.find(name, "samples"):
        return whole(contents.arrays[key])
    if not contents.is_table:
        raise InputError(f"has no array named {name!r}, only {contents.listing()}. Name one with data.variable")
    if all(key.startswith("column ") for key in contents.arrays):
        raise InputError("a table of profiles needs a header, to tell azimuth_deg from the range bins")
    keys = [key for key in contents.arrays if key not in angle_keys and not key.startswith("column ")]
    keys = [key for key in keys if not _NOT_A_BIN.fullmatch(words(key))]
    numbers = [words(key).lstrip("abcdefghijklmnopqrstuvwxyz_") for key in keys]
    if all(number.isdigit() and "-" not in key for key, number in zip(keys, numbers, strict=True)):
        keys = [key for _, key in sorted(zip(map(int, numbers), keys, strict=True))]
    return np.column_stack([whole(contents.arrays[key]) for key in keys]) if keys else np.empty((0, 0))


def _per_profile(values: np.ndarray | None, name: str, shape: tuple[int, ...]) -> Tensor:
    if values is None or np.isnan(values).all():
        return torch.full(shape[:1], torch.nan, dtype=torch.float64)
    if len(values) not in (1, shape[0]):
        hint = ". The profiles look transposed: they must be profiles × range bins" if len(values) == shape[1] else ""
        raise InputError(f"{name} has {len(values)} values for {shape[0]} profiles{hint}")
    if not np.isfinite(values).all():
        raise InputError(f"{name} is NaN or infinite for profile {np.isfinite(values).argmin()}")
    return torch.tensor(values).expand(shape[0])


def _magnitudes(matrix: np.ndarray) -> Tensor:
    if matrix.ndim != 2 or not len(matrix) or not LEAST_BINS <= matrix.shape[1] <= MAX_BINS:
        raise InputError(f"expected profiles × range bins, with {LEAST_BINS} to {MAX_BINS} bins; got {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise InputError(f"profile {np.isfinite(matrix).all(1).argmin()} has NaN or infinite values")
    if not np.iscomplexobj(matrix) and np.mean(matrix < 0) > 0.6:
        raise InputError("the profiles are mostly negative. They must be magnitudes or complex, not decibels")
    magnitudes = np.abs(matrix.astype(np.result_type(matrix, np.float32)))
    if not 1e-9 < (peak := magnitudes.max() or 1.0) < 1e9:  # their squares must fit float32
        magnitudes = magnitudes / peak
    return torch.from_numpy(magnitudes.astype(np.float32, order="C"))


def _range_step_m(contents: Contents, options: ReadOptions) -> float | None:
    key = contents.find("range_step_m")
    step_m = float(whole(contents.arrays[key]).flat[0]) if key else options.range_step_m
    if step_m is not None and not 0 < step_m < np.inf:
        raise InputError(f"range_step_m must be positive; got {step_m}")
    return step_m


def checked_profiles(source: str, matrix: np.ndarray, angles: dict[str, np.ndarray], step_m: float | None) -> Profiles:
    """A track of `matrix` (profiles, bins), with any of "azimuth_deg" and "elevation_deg" in `angles`."""
    profiles = _magnitudes(matrix)
    azimuth, elevation = (_per_profile(angles.get(key), key, matrix.shape) for key in _ANGLES)
    return Profiles(source, profiles, azimuth, elevation, step_m)


def profiles_in(contents: Contents, source: str, options: ReadOptions, window: str = "hamming") -> Profiles:
    """The profiles among `contents`. A field over frequency is tapered by `window` and transformed."""
    step_m: float | None
    with reading(source):
        angles, angle_keys = _angles(contents)
        if (key := contents.find(*sweeps.FREQUENCY)) and not contents.find("profiles"):
            matrix, step_m = sweeps.sweep_profiles(contents, key, angles, options, window)
        else:
            matrix = np.atleast_2d(_matrix(contents, options, angle_keys))
            step_m = _range_step_m(contents, options)
        return checked_profiles(source, matrix, angles, step_m)


def write_profiles(track: Profiles, path: Path, **extras: str) -> None:
    """Save in the .npz layout that `open_profiles` reads."""
    arrays: dict[str, Any] = dict(zip(("profiles", *_ANGLES), (part.numpy() for part in track.tensors), strict=True))
    if track.range_step_m:
        arrays["range_step_m"] = track.range_step_m
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays, **extras)


def open_profiles(path: Path, options: ReadOptions | None = None, window: str = "hamming") -> Profiles:
    """The profiles in the file at `path`."""
    options = options or ReadOptions()
    return profiles_in(read_contents(path, options), str(path), options, window)


class ProfileFiles:
    """Which files in a folder hold profiles. An HFSS export counts once, and in the polarisation asked for."""

    def __init__(self, polarisation: str | None) -> None:
        self.polarisation = polarisation
        self.tables: dict[Path, dict[Path, Path]] = {}  # by folder, then by JSON file

    def _exports(self, folder: Path) -> dict[Path, Path]:
        if folder not in self.tables:
            from radarid.io.formats.hfss import table_of

            self.tables[folder] = {}
            for file in folder.glob("[!.]*.[jJ][sS][oO][nN]"):
                with reading(file):
                    if table := table_of(file):
                        self.tables[folder][file] = table
        return self.tables[folder]

    def __call__(self, path: Path) -> bool:
        if format_of(path) == "hdf5":
            return path not in self._exports(path.parent).values()
        if format_of(path) != "hfss":
            return is_data(path)
        exports = self._exports(path.parent)
        kinds = {file.name[:2].upper() for file in exports} & {"HH", "VV", "HV", "VH"}
        if len(kinds) > 1 and not self.polarisation:
            raise InputError(f"{path.parent}: holds {' and '.join(sorted(kinds))}. Choose with data.polarisation")
        return path in exports and (not kinds or path.name.upper().startswith((self.polarisation or "").upper()))
