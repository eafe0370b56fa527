"""Acconeer A121 recordings, as its Exploration Tool saves them in HDF5: frames × sweeps × range cells."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import h5py
import numpy as np

from radarid.errors import InputError
from radarid.io.contents import Array, Contents, OnDisk
from radarid.io.options import ReadOptions

TICK_WRAP = 1 << 32
Slicer = Callable[[tuple[slice, ...]], np.ndarray]


class Part(NamedTuple):
    """One subsweep of one sensor in one session."""

    name: str
    entry: h5py.Group
    sensor: dict[str, Any]  # its settings
    subsweep: int


def is_recording(file: h5py.File) -> bool:
    has_session = "session/session_config" in file or "sessions/session_0/session_config" in file
    return has_session and "server_info" in file


def _json(group: h5py.Group, name: str) -> Any:
    return json.loads(group[name][()])


def _parts(file: h5py.File) -> Iterator[Part]:
    # A file with `sessions` may also have `session`, as a link to the first of them.
    for session in file["sessions"].values() if "sessions" in file else [file["session"]]:
        for index, sensors in enumerate(_json(session, "session_config")["groups"]):
            for entry in session[f"group_{index}"].values():
                sensor = sensors[str(entry["sensor_id"][()])]
                for subsweep in range(len(sensor["subsweeps"])):
                    yield Part(f"{entry.name[1:]}/subsweep_{subsweep}", entry, sensor, subsweep)


def _chosen(file: h5py.File, variable: Any) -> Part:
    """The part whose name holds `variable`, such as entry_1 or group_0/entry_0/subsweep_2."""
    parts = list(_parts(file))
    wanted = str(variable).strip("/").removesuffix("/result/frame")
    matches = [part for part in parts if variable is None or f"/{wanted}/" in f"/{part.name}/"]
    if len(matches) != 1:
        cause = "has several sessions, sensors or subsweeps" if matches else f"has no {variable}"
        names = ", ".join(part.name for part in matches or parts)
        raise InputError(f"this A121 recording {cause}. Choose with data.variable, by any part of a name: {names}")
    return matches[0]


def _frame_times_s(file: h5py.File, entry: h5py.Group) -> np.ndarray:
    steps = np.diff(entry["result/tick"][()].astype(np.int64))
    steps[steps < 0] %= TICK_WRAP
    return np.concatenate([[0], steps.cumsum()]) / _json(file, "server_info")["ticks_per_second"]


def read_recording(file: h5py.File, options: ReadOptions, slicer: Callable[[str], Slicer]) -> Contents:
    """The contents of the open `file`. `slicer` gives a reader of the dataset with a name, for after it is closed."""
    name, entry, sensor, subsweep = _chosen(file, options.variable)
    metadata, settings, frames = _json(entry, "metadata"), sensor["subsweeps"][subsweep], entry["result/frame"]
    first, read = metadata["subsweep_data_offset"][subsweep], slicer(frames.name)
    cells = slice(first, first + metadata["subsweep_data_length"][subsweep])
    shape = (*frames.shape[:2], cells.stop - cells.start)

    key = name if options.variable is None else str(options.variable)
    arrays: dict[str, Array] = {
        key: OnDisk(shape, np.dtype(complex), lambda slices: read((*slices[:2], cells))[:, :, *slices[2:]]),
        "first_range_m": np.array(settings["start_point"] * metadata["base_step_length_m"]),
        "range_step_m": np.array(settings["step_length"] * metadata["base_step_length_m"]),
    }
    rate = sensor["sweep_rate"] or metadata["max_sweep_rate"]
    arrays["sweep_rate"] = np.array(rate or np.nan)
    if rate and sensor.get("continuous_sweep_mode"):
        arrays["frame_rate"] = np.array(rate / shape[1])
    else:
        arrays["frame_times_s"] = _frame_times_s(file, entry)
    if shape[1] == 1 and shape[0] > 1 and not rate:
        arrays["sweep_rate"] = 1 / np.median(np.diff(_frame_times_s(file, entry)), keepdims=True)

    notes = []
    if rate and not sensor["sweep_rate"] and shape[1] > 1:
        notes.append(f"no sweep rate was set, so took the sensor's highest, about {rate:,.0f} Hz")
    for flag, what in (("data_saturated", "saturated"), ("frame_delayed", "delayed")):
        if f"result/{flag}" in entry and (count := np.count_nonzero(entry[f"result/{flag}"][()])):
            notes.append(f"the sensor marked {count:,} of {shape[0]:,} frames as {what}")
    return Contents(arrays, axes={key: ("frame", "pulse", "range")}, notes=tuple(notes))
