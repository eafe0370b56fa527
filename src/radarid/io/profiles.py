"""Find range profiles, with their aspects and labels, among the arrays of a file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.hrrp.profiles import MAX_BINS
from radarid.hrrp.trajectory import Profiles
from radarid.io import sweeps
from radarid.io.contents import Contents, leaf, whole, words
from radarid.io.folders import is_data
from radarid.io.formats import format_of, read_contents, reading
from radarid.io.options import ReadOptions
from radarid.io.positions import aspects_in, position_keys
from radarid.io.row_labels import label_keys, row_labels
from radarid.io.scales import amplitudes, scale_in
from radarid.io.units import check_not_radians, degrees_in, find_quantity, metres_in

LEAST_BINS = 3
_ANGLES = {"azimuth_deg": ("azimuth", "az", "angle", "aspect", "phi"), "elevation_deg": ("elevation", "el", "elev")}
_NUMBER_IN_NAME = re.compile(r"[-+−]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?", re.IGNORECASE)
_NOT_A_BIN = re.compile(  # for tables whose bins have no numbers in their names
    r"(t|time|timestamp|seconds?|elapsed|range|distance|snr|speed|velocity|altitude|label|class|id"
    r"|n|index|idx|row|frame|profile|pulse)s?(_.*)?"
)


@dataclass(frozen=True)
class ProfileFile:
    """All the profiles of a file, in its order, and what else it says of them."""

    track: Profiles
    labels: list[str]  # one for each profile, one for all, or none
    scale: str | None  # if its names or its kind of numbers show that
    aspects_note: str  # how they came from the target's motion, or why they didn't

    @property
    def has_row_labels(self) -> bool:
        return len(self.labels) == len(self.track.profiles)


def _angles(contents: Contents) -> tuple[dict[str, np.ndarray], set[str]]:
    """Angles in degrees by their standard names, and the keys that they were found under."""
    angles, keys = {}, set()
    for name, stems in (*_ANGLES.items(), ("theta", ("theta",))):
        if found := find_quantity(contents, stems, lambda unit: degrees_in(unit or "deg")):
            key, unit, size = found
            angles[name] = whole(contents.arrays[key]).ravel().astype(float) * size
            keys.add(key)
            if name == "azimuth_deg" and not unit:
                check_not_radians(angles[name], key, states_unit=False)
    if "theta" in angles:  # measured down from the zenith
        angles.setdefault("elevation_deg", 90 - angles["theta"])
        del angles["theta"]
    return angles, keys


def _bin_columns(keys: list[str]) -> list[str]:
    """Those of a table's columns that are range bins, in order: the largest family that differs only in a number."""
    families: dict[str, list[str]] = {}
    for key in keys:
        if _NUMBER_IN_NAME.search(key):
            families.setdefault(_NUMBER_IN_NAME.sub("#", key.lower()), []).append(key)
    largest, second, *_ = sorted([*families.values(), list[str](), list[str]()], key=len, reverse=True)
    if len(largest) < LEAST_BINS:
        return [key for key in keys if not _NOT_A_BIN.fullmatch(words(key))]
    if len(second) == len(largest):
        raise InputError(f"both {largest[0]}… and {second[0]}… could be the range bins. Keep one set of columns")
    numbers = [words(key).strip("abcdefghijklmnopqrstuvwxyz_") for key in largest]
    if all(number.isdigit() and "-" not in key for key, number in zip(largest, numbers, strict=True)):
        return [key for _, key in sorted(zip(map(int, numbers), largest, strict=True))]
    return largest


def find_profiles(contents: Contents) -> str | None:
    """The key of the array that is named as profiles are, with or without a scale."""
    names = (key for key in contents.arrays if scale_in([leaf(key)]) and words(leaf(key)).startswith("profiles_"))
    return contents.find("profiles") or next(names, None)


def _matrix(contents: Contents, options: ReadOptions, angle_keys: set[str]) -> tuple[np.ndarray, str | None]:
    """The profiles as they are stored, and the scale that their names or units state."""
    name = words(str(options.variable or "profiles"))
    if key := (find_profiles(contents) if name == "profiles" else contents.find(name)) or contents.find("samples"):
        return whole(contents.arrays[key]), scale_in([contents.title(key)])
    if not contents.is_table:
        raise InputError(f"has no array named {name!r}, only {contents.listing()}. Name one with data.variable")
    if all(key.startswith("column ") for key in contents.arrays):
        raise InputError("a table of profiles needs a header, to tell azimuth_deg from the range bins")
    others = angle_keys | position_keys(contents) | set(label_keys(contents))
    keys = _bin_columns([key for key in contents.arrays if key not in others and not key.startswith("column ")])
    matrix = np.column_stack([whole(contents.arrays[key]) for key in keys]) if keys else np.empty((0, 0))
    return matrix, scale_in(keys)


def _per_profile(values: np.ndarray | None, name: str, is_padding: np.ndarray, bins: int) -> np.ndarray:
    """An angle for each profile. A row of zeros is padding, and takes its neighbour's, whatever its own is."""
    count = len(is_padding)
    if values is None or np.isnan(values).all():
        return np.full(count, np.nan)
    if len(values) not in (1, count):
        hint = ". The profiles look transposed: they must be profiles × range bins" if len(values) == bins else ""
        raise InputError(f"{name} has {len(values)} values for {count} profiles{hint}")
    neighbours = np.maximum.accumulate(np.where(is_padding, is_padding.argmin(), np.arange(count)))
    values = np.broadcast_to(values, count)[neighbours]
    if not np.isfinite(values).all():
        raise InputError(f"{name} is NaN or infinite for profile {np.isfinite(values).argmin()}")
    return values


def magnitudes_of(matrix: np.ndarray, scale: str | None) -> Tensor:
    """The profiles `matrix` (profiles, bins), which are on `scale`, as a model takes them."""
    if matrix.ndim != 2 or not len(matrix) or not LEAST_BINS <= matrix.shape[1] <= MAX_BINS:
        raise InputError(f"expected profiles × range bins, with {LEAST_BINS} to {MAX_BINS} bins; got {matrix.shape}")
    magnitudes = amplitudes(matrix, scale)
    if not 1e-9 < (peak := magnitudes.max() or 1.0) < 1e9:  # their squares must fit float32
        magnitudes = magnitudes / peak
    return torch.from_numpy(magnitudes.astype(np.float32, order="C"))


def _range_step_m(contents: Contents, options: ReadOptions) -> float | None:
    step_m = options.range_step_m
    if found := find_quantity(contents, ["rangestep"], metres_in):
        key, _, size = found
        step_m = float(whole(contents.arrays[key]).flat[0]) * size
    if step_m is not None and not 0 < step_m < np.inf:
        raise InputError(f"range_step_m must be positive; got {step_m}")
    return step_m


def checked_profiles(source: str, profiles: Tensor, angles: dict[str, np.ndarray], step_m: float | None) -> Profiles:
    """A track of magnitudes `profiles` (count, bins), with any of "azimuth_deg" and "elevation_deg" in `angles`."""
    is_padding = (profiles == 0).all(1).numpy()
    azimuth, elevation = (_per_profile(angles.get(key), key, is_padding, profiles.shape[1]) for key in _ANGLES)
    check_not_radians(azimuth, "azimuth_deg", states_unit=True)
    # A solver's θ may be negative, or over 180°. That is the same direction as one on the other side of the pole.
    elevation = np.where(np.abs(elevation) > 180, (elevation + 180) % 360 - 180, elevation)
    past_pole = np.abs(elevation) > 90
    azimuth = np.where(past_pole, (azimuth + 180) % 360, azimuth)
    elevation = np.where(past_pole, np.copysign(180, elevation) - elevation, elevation)
    return Profiles(source, profiles, torch.tensor(azimuth), torch.tensor(elevation), step_m)


def profiles_in(contents: Contents, source: str, options: ReadOptions, window: str = "hamming") -> ProfileFile:
    """The profiles among `contents`. A field over frequency is tapered by `window` and transformed.

    A scale that the file shows comes before that of `options`, and a stated angle before one that is worked out.
    """
    step_m: float | None
    scale: str | None
    with reading(source):
        angles, angle_keys = _angles(contents)
        is_sweep = sweeps.find_frequencies(contents) and not find_profiles(contents)
        if is_sweep:
            matrix, step_m = sweeps.sweep_profiles(contents, angles, options, window)
        else:
            matrix, scale = _matrix(contents, options, angle_keys)
            step_m = _range_step_m(contents, options)
        scale = "amplitude" if is_sweep or np.iscomplexobj(matrix) else scale
        profiles = magnitudes_of(np.atleast_2d(matrix), scale or options.scale)
        labels, note = row_labels(contents, len(profiles)), ""
        stated = {name: values for name, values in angles.items() if not np.isnan(values).all()}
        if "azimuth_deg" not in stated:
            worked_out, note = aspects_in(contents, profiles.any(1).numpy(), labels)
            stated = worked_out | stated
        return ProfileFile(checked_profiles(source, profiles, stated, step_m), labels, scale, note)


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
    return profiles_in(read_contents(path, options), str(path), options, window).track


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
