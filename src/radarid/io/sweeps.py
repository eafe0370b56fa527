"""Fields over frequency, from a solver or a stepped-frequency radar, to range profiles."""

import numpy as np
import torch

from radarid.constants import SPEED_OF_LIGHT
from radarid.errors import InputError
from radarid.hrrp.profiles import compensate_motion, range_profiles
from radarid.io.contents import Contents, whole, words
from radarid.io.options import ReadOptions
from radarid.io.units import find_quantity, hertz_in

_REAL, _IMAGINARY = {"re", "real", "i"}, {"im", "imag", "imaginary", "q"}
LEAST_STEPS = 8


def find_frequencies(contents: Contents) -> tuple[str, str, float] | None:
    """The key of the array of frequencies, its unit, and that unit in hertz."""
    return find_quantity(contents, ("frequencies", "frequency", "freqs", "freq", "f"), hertz_in)


def _frequencies_hz(contents: Contents) -> np.ndarray:
    found = find_frequencies(contents)
    assert found
    key, _, hertz = found
    frequencies = whole(contents.arrays[key]).ravel().astype(float) * hertz
    if not np.isfinite(frequencies).all():
        raise InputError(f"{key} has a gap or a NaN")
    if np.ptp(frequencies) and np.ptp(frequencies) < 1e5:
        raise InputError(f"{key} spans only {np.ptp(frequencies):g} Hz. Put the unit in its name, as in frequency_ghz")
    return frequencies


def _fields(contents: Contents) -> dict[str, np.ndarray]:
    """Every complex field, by what is left of its name without "re", "im", "magnitude" or "phase"."""
    parts = {key: set(words(contents.title(key)).split("_")) for key in contents.arrays}
    fields = {words(key): whole(a) for key, a in contents.arrays.items() if a.dtype.kind == "c"}

    def named(marks: set[str]) -> dict[str, str]:
        return {"_".join(sorted(p - marks - {"db", "dbsm", "deg", "rad"})): k for k, p in parts.items() if p & marks}

    for name, key in named(_REAL).items():
        if other := named(_IMAGINARY).get(name):
            fields[name] = whole(contents.arrays[key]) + 1j * whole(contents.arrays[other])
    for name, key in named({"phase"}).items():
        other = named({"magnitude", "mag", "amplitude", "abs"}).get(name)
        if other and name not in fields:
            if not parts[key] & {"deg", "rad"}:
                raise InputError(f"{key} has no unit. Name it phase_deg or phase_rad")
            size, phase = whole(contents.arrays[other]), whole(contents.arrays[key])
            size = 10 ** (size / 20) if parts[other] & {"db", "dbsm"} else size
            fields[name] = size * np.exp(1j * (np.deg2rad(phase) if "deg" in parts[key] else phase))
    return fields


def _chosen_field(contents: Contents, options: ReadOptions) -> np.ndarray:
    fields = _fields(contents)
    if not fields:
        raise InputError(f"the sweep has no phase, so it gives no range profile. It holds {contents.listing()}")
    wanted = words(str(options.polarisation or options.variable or ""))
    names = [name for name in fields if len(fields) == 1 or wanted in (name, *name.split("_"))]
    if len(names) != 1:
        raise InputError(f"holds several fields: {', '.join(fields)}. Choose with data.polarisation")
    return fields[names[0]]


def _pivot(field: np.ndarray, frequencies: np.ndarray, angles: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A row for each sample to a row for each aspect, in order of appearance. Shortens `angles` to match."""
    steps, column = np.unique(frequencies, return_inverse=True)
    aspects = np.column_stack([np.zeros(len(field)), *(np.broadcast_to(a, len(field)) for a in angles.values())])
    _, firsts, row = np.unique(aspects, axis=0, return_index=True, return_inverse=True)
    if len(firsts) * len(steps) != len(field) or len(np.unique(row * len(steps) + column)) != len(field):
        raise InputError(
            f"{len(field)} samples don't give each of {len(firsts)} aspects each of {len(steps)} frequencies once"
        )
    matrix = np.empty((len(firsts), len(steps)), complex)
    matrix[row, column] = field
    angles.update({name: aspects[np.sort(firsts), index] for index, name in enumerate(angles, 1)})
    return matrix[firsts.argsort()], steps


def _even_step_hz(frequencies: np.ndarray) -> float:
    if len(frequencies) < LEAST_STEPS:
        raise InputError(f"{len(frequencies)} frequencies are too few for a range profile, which needs {LEAST_STEPS}")
    rising = np.sort(frequencies)
    even, step_hz = np.linspace(rising[0], rising[-1], len(rising), retstep=True)
    if not step_hz or np.abs(rising - even).max() > 0.05 * step_hz:
        steps = np.diff(rising)
        raise InputError(f"the frequencies are uneven, with steps from {steps.min():g} to {steps.max():g} Hz")
    return float(step_hz)


def _motion(contents: Contents, options: ReadOptions) -> tuple[np.ndarray, float]:
    """The velocity, of each profile or of all, and the time between steps. What the file states comes first."""
    velocity, interval = (
        whole(contents.arrays[found]).ravel() if (found := contents.find(name)) else np.atleast_1d(given or 0.0)
        for name, given in (("velocity_mps", options.velocity_mps), ("pulse_interval_s", options.pulse_interval_s))
    )
    if velocity.any() and not interval.any():
        raise InputError("a velocity can be compensated only with pulse_interval_s, the time between steps")
    return velocity, float(interval[0])


def sweep_profiles(
    contents: Contents, angles: dict[str, np.ndarray], options: ReadOptions, window: str
) -> tuple[np.ndarray, float]:
    """Magnitude profiles and their range step, from a file that holds a field over frequency."""
    field = _chosen_field(contents, options)
    frequencies = _frequencies_hz(contents)
    if not np.isfinite(field).all() or not all(np.isfinite(angle).all() for angle in angles.values()):
        raise InputError("the sweep has gaps, or NaN or infinite values")
    if field.size == len(frequencies):
        field, frequencies = _pivot(field.ravel(), frequencies, angles)
    if field.ndim != 2 or field.shape[1] != len(frequencies):
        raise InputError(
            f"expected a field of (profiles, {len(frequencies)} frequencies); got {field.shape}. Is it transposed?"
        )
    step_m = SPEED_OF_LIGHT / (2 * len(frequencies) * _even_step_hz(frequencies))
    velocity, interval_s = _motion(contents, options)
    still = compensate_motion(torch.tensor(field), torch.tensor(frequencies), torch.tensor(velocity), interval_s)
    return range_profiles(still[:, frequencies.argsort()], window).abs().numpy(), step_m
