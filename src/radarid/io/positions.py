"""Aspects from a target's position and attitude, for files that state no azimuth."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from radarid.errors import InputError
from radarid.hrrp.geometry import aspect_angles
from radarid.io.contents import Contents, whole
from radarid.io.units import check_not_radians, degrees_in, find_quantity, metres_in

MOST_TURN_DEG = 20  # between typical steps. Positions that turn more are noise, or are out of order
_OTHER_LENGTHS = {"ft": 0.3048, "feet": 0.3048, "nm": 1852.0, "nmi": 1852.0}


def _metres(unit: str) -> float | None:
    return _OTHER_LENGTHS.get(unit) or metres_in(unit)


def _degrees(unit: str) -> float | None:
    return degrees_in(unit or "deg")


def _metres_per_second(unit: str) -> float | None:
    if re.fullmatch(r"kts?|kn|knots", unit):
        return 1852 / 3600
    if re.fullmatch(r"kmp?h|kph", unit):
        return 1 / 3.6
    return _metres(re.sub(r"p?s$", "", unit))


_QUANTITIES: dict[str, tuple[Sequence[str], Callable[[str], float | None]]] = {
    "position": (["positions?", "pos"], _metres),
    "east": (["(?:pos|position)?x", "east(?:ing)?"], _metres),
    "north": (["(?:pos|position)?y", "north(?:ing)?"], _metres),
    "up": (["(?:pos|position)?z", "up", "altitude", "alt", "height"], _metres),
    "range": (["(?:slant)?range", "distance"], _metres),
    "bearing": (["bearing"], _degrees),
    "heading": (["heading", "yaw", "course"], _degrees),
    "pitch": (["pitch"], _degrees),
    "roll": (["roll", "bank"], _degrees),
    "velocity": (["velocity", "vel"], _metres_per_second),
    "velocity east": (["v(?:el|elocity)?(?:x|east)"], _metres_per_second),
    "velocity north": (["v(?:el|elocity)?(?:y|north)"], _metres_per_second),
    "velocity up": (["v(?:el|elocity)?(?:z|up)"], _metres_per_second),
}


def position_keys(contents: Contents) -> set[str]:
    """The columns of a table that describe the target's motion, and so are no range bins."""
    found = (find_quantity(contents, [stem], size_of) for stems, size_of in _QUANTITIES.values() for stem in stems)
    return {key for key, *_ in filter(None, found)}


@dataclass
class _Motion:
    """What a file says of a target's motion, in metres and degrees, at the profiles that are not padding."""

    contents: Contents
    is_live: np.ndarray  # (profiles,)

    def _shape(self, name: str) -> tuple[int, ...] | None:
        found = find_quantity(replace(self.contents, units={}), *_QUANTITIES[name])  # an unused one may have any unit
        return tuple(length for length in self.contents.arrays[found[0]].shape if length != 1) if found else None

    def has(self, *names: str) -> bool:
        """Whether each has one value, or one for each profile. An axis of range bins has neither."""
        return all(self._shape(name) in ((), self.is_live.shape) for name in names)

    def values(self, name: str, width: int = 1) -> np.ndarray | None:
        """The quantity (live profiles, width), if the file has it."""
        if not (found := find_quantity(self.contents, *_QUANTITIES[name])):
            return None
        key, unit, size = found
        count = len(self.is_live)
        values = whole(self.contents.arrays[key]).astype(float).reshape(-1, width) * size
        if len(values) not in (1, count):
            raise InputError(f"{key} has {len(values)} values for {count} profiles")
        values = np.broadcast_to(values, (count, width))
        if (is_lost := self.is_live & ~np.isfinite(values).all(1)).any():
            raise InputError(f"{key} is NaN or infinite for profile {is_lost.argmax()}")
        if name in ("heading", "bearing") and not unit:
            check_not_radians(values, key, states_unit=False, stem=name)
        return values[self.is_live]

    def vectors(self, name: str, east: str, north: str, up: str) -> np.ndarray | None:
        """Vectors (live profiles, 2 or 3), from the one array `name` or from an array for each axis."""
        count, shape = len(self.is_live), self._shape(name)
        if shape in ((count, 2), (count, 3)) or (name == "position" and shape in ((2,), (3,))):
            return self.values(name, shape[-1])
        if name == "position" and shape and len(shape) > 1:
            raise InputError(f"the position must be {count} profiles × 2 or 3 coordinates; got {shape}")
        if not self.has(east, north):
            return None
        return np.hstack([part for part in map(self.values, (east, north, up)) if part is not None])

    def position_m(self) -> np.ndarray | None:
        """East, north and perhaps up from the radar."""
        if (position := self.vectors("position", "east", "north", "up")) is not None:
            return position
        if not self.has("range", "bearing"):
            return None
        slant, bearing, up = map(self.values, ("range", "bearing", "up"))
        assert slant is not None and bearing is not None
        if up is not None and (np.abs(up) > slant).any():
            raise InputError("the altitude exceeds the range. Put their units in their names, as in range_km")
        ground = slant if up is None else np.sqrt(slant**2 - up**2)
        level = ground * np.hstack([np.sin(np.deg2rad(bearing)), np.cos(np.deg2rad(bearing))])
        return level if up is None else np.hstack([level, up])


def _last_where(holds: np.ndarray) -> np.ndarray:
    """For each place, the last one up to it at which `holds` is true, or else the first such."""
    return np.maximum.accumulate(np.where(holds, np.arange(len(holds)), holds.argmax()))


def _travel(position_m: np.ndarray) -> np.ndarray:
    """The direction of travel along `position_m` (profiles, axes), or NaN if that is no smooth path.

    A tracker updates less often than profiles come, so a repeated position keeps its direction.
    """
    is_new = np.r_[True, np.diff(position_m[:, :2], axis=0).any(1)]
    path = position_m[is_new]
    steps = np.diff(path[:, 0] + 1j * path[:, 1])
    turns_deg = np.abs(np.angle(steps[1:] / steps[:-1], deg=True))
    if not len(steps) or (len(turns_deg) and np.median(turns_deg) > MOST_TURN_DEG):
        return np.full_like(position_m, np.nan)
    return np.gradient(path, axis=0)[is_new.cumsum() - 1]


def _direction(motion: _Motion, position_m: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, str]:
    """Vectors along each of `targets`' travel, or NaN, and what they come from. A halt keeps the last one."""
    velocity = motion.vectors("velocity", "velocity east", "velocity north", "velocity up")
    direction = np.empty_like(position_m if velocity is None else velocity)
    for target in np.unique(targets):
        own = _travel(position_m[targets == target]) if velocity is None else velocity[targets == target]
        moves = np.hypot(own[:, 0], own[:, 1]) > 0
        direction[targets == target] = own[_last_where(moves)] if moves.any() else np.nan
    return direction, "direction of travel" if velocity is None else "velocity"


def _in_three_axes(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))


def aspects_in(contents: Contents, is_live: np.ndarray, labels: Sequence[str]) -> tuple[dict[str, np.ndarray], str]:
    """Any of "azimuth_deg" and "elevation_deg" (profiles,) that follow from the target's motion, and how they do.

    Only the profiles that are `is_live` get angles. Those with different `labels` are of different targets.
    """
    motion = _Motion(contents, is_live)
    if not is_live.any() or (position_m := motion.position_m()) is None:
        return {}, ""
    heading, pitch, roll = (motion.values(name) for name in ("heading", "pitch", "roll"))
    origin = "heading"
    if heading is None:
        direction, origin = _direction(motion, position_m, np.broadcast_to(labels or [""], len(is_live))[is_live])
        if np.isnan(direction).any():
            return {}, "not worked out: the position follows no smooth path, and there is no heading_deg"
        east, north, up = np.hsplit(_in_three_axes(direction), 3)
        heading = np.rad2deg(np.arctan2(east, north))
        pitch = np.rad2deg(np.arctan2(up, np.hypot(east, north))) if pitch is None else pitch
    attitude = (torch.tensor(0 * heading if angle is None else angle)[:, 0] for angle in (heading, pitch, roll))
    aspects = np.full((2, len(is_live)), math.nan)
    aspects[:, is_live] = torch.stack(aspect_angles(torch.tensor(_in_three_axes(position_m)), *attitude)).numpy()
    aspects = aspects.round(2)  # so that a nose-on pass is never taken for one in radians
    angles = {"azimuth_deg": aspects[0] % 360} | ({"elevation_deg": aspects[1]} if position_m.shape[1] == 3 else {})
    return angles, f"worked out from the position and the {origin}"
