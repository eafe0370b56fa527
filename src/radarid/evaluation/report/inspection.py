"""Say how a file is understood, and draw it."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch

from radarid.config.effect import refuse_unused
from radarid.config.schema import Config
from radarid.errors import InputError
from radarid.evaluation.report.cube_views import inspect_pulses
from radarid.evaluation.report.doppler_views import draw_spectrogram
from radarid.evaluation.report.hrrp_views import range_axis
from radarid.evaluation.report.sections import Picture, draw_levels
from radarid.hrrp.trajectory import Profiles
from radarid.io import meshes, sweeps
from radarid.io.contents import Contents
from radarid.io.formats import read_contents, reading
from radarid.io.profiles import ProfileFile, find_profiles
from radarid.io.pulses import find_pulses, holds_pulses
from radarid.signal.recording import Recording
from radarid.sources.recordings import signal_in
from radarid.sources.trajectories import ProfileReader

MOST_SAMPLES = 1 << 21
MOST_POINTS = 4000
MOST_LABELS = 12
Facts = dict[str, str]


def _draw_waveform(axes: Any, samples: np.ndarray, rate: float) -> None:
    """The extremes of each run of samples, which look the same as all of them would."""
    length = -(-len(samples) // MOST_POINTS)
    runs = samples[: len(samples) // length * length].reshape(-1, length)
    parts = {"I": runs.real, "Q": runs.imag} if np.iscomplexobj(samples) else {"": runs}
    for name, part in parts.items():
        extremes = np.column_stack([part.min(1), part.max(1)]).ravel()
        axes.plot(np.linspace(0, runs.size / rate, len(extremes)), extremes, linewidth=0.5, alpha=0.8, label=name)
    axes.set(xlabel="Time (s)", ylabel="Amplitude", xlim=(0, len(samples) / rate))
    if len(parts) > 1:
        axes.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1))


def _recording(recording: Recording, picture: Picture) -> Facts:
    rate = recording.sample_rate
    shown = recording.between(0, min(recording.samples, MOST_SAMPLES))
    samples = np.concatenate([block for block, _ in shown.blocks()]).astype(complex if recording.iq else float)
    finite = samples[np.isfinite(samples)]
    with picture.drawing(2, columns=1) as (top, bottom):
        _draw_waveform(top, samples, rate)
        draw_spectrogram(bottom, torch.from_numpy(samples), rate)
    facts = {
        "Signal": f"{'I/Q' if recording.iq else 'real'}, from {recording.origin}",
        "Sample rate": f"{rate:g} Hz",
        "Length": f"{recording.samples:,} samples, {recording.samples / rate:.6g} s",
    }
    if len(finite):
        facts["Level"] = f"{finite.std():.3g} RMS about an offset of {finite.mean():.3g}"
    if len(finite) < len(samples):
        facts["NaN or infinite"] = f"{len(samples) - len(finite):,} samples"
    if shown.samples < recording.samples:
        facts["Measured and drawn"] = f"the first {shown.samples / rate:.4g} s"
    return facts


def _profiles(data: Profiles, picture: Picture) -> Facts:
    count, bins = data.profiles.shape
    places, name = range_axis(bins, data.range_step_m)
    level = 20 * (data.profiles / (data.profiles.amax(1, keepdim=True) + 1e-30) + 1e-3).log10()
    with picture.drawing(1 + (count > 1), columns=1) as panels:
        panels[0].plot(places, level[0], linewidth=1)
        panels[0].set(title="The first profile", xlabel=name, ylabel="dB below its peak", xlim=(places[0], places[-1]))
        for axes in panels[1:]:
            extent = (float(places[0]), float(places[-1]), -0.5, count - 0.5)
            draw_levels(axes, level[:: -(-count // MOST_POINTS)], extent, -40)
            axes.set(xlabel=name, ylabel="Profile")
            axes.locator_params("y", integer=True)
    unit = "m" if data.range_step_m else "bins"
    angles = {"Azimuth": data.azimuth_deg, "Elevation": data.elevation_deg}
    return {
        "Profiles": f"{count:,} of {bins} bins",
        "Range step": f"{data.range_step_m:.4g} m" if data.range_step_m else "not stated",
        "Peak of the first": f"{float(places[level[0].argmax()]):.3g} {unit} from the middle",
    } | {key: "not stated" if a.isnan().any() else f"{a.min():.4g}° to {a.max():.4g}°" for key, a in angles.items()}


def _profile_file(file: ProfileFile, config: Config, picture: Picture) -> Facts:
    facts = _profiles(file.track, picture) | {"Scale": file.scale or config.data.scale or "amplitude"}
    if file.aspects_note:
        facts["Aspects"] = file.aspects_note
    if counts := sorted(Counter(file.labels).items()):
        shown = [f"{label or 'none'} ({count:,})" if file.has_row_labels else label for label, count in counts]
        facts["Labels"] = ", ".join(shown[:MOST_LABELS]) + (", …" if len(shown) > MOST_LABELS else "")
    return facts


def _suggests_profiles(contents: Contents, config: Config) -> bool:
    data = config.data
    if (
        config.recogniser == "hrrp"
        or data.scale
        or find_profiles(contents)
        or contents.find("azimuth_deg", "angle_deg")
    ):
        return True
    if sweeps.find_frequencies(contents) and contents.find("field", "re", "real", "azimuth", "angle"):
        return True
    picks_a_signal = data.pulses.is_set or data.variable is not None or data.channel is not None
    return not picks_a_signal and bool(contents.find("bin1", "bin_1", "bin1_db", "bin_1_db"))


def _mesh(mesh: meshes.Mesh, picture: Picture) -> Facts:
    from matplotlib.collections import PolyCollection

    triangles = mesh.vertices[mesh.faces[:: -(-len(mesh.faces) // 200_000)]].numpy()
    with picture.drawing(2, height=4) as panels:
        for axes, other, name in zip(panels, (1, 2), ("y (m)", "z, up (m)"), strict=True):
            axes.add_collection(PolyCollection(list(triangles[..., [0, other]]), linewidth=0.2, color="tab:blue"))
            axes.autoscale()
            axes.set(aspect="equal", xlabel="x, towards the nose (m)", ylabel=name)
    return {
        "Triangles": f"{len(mesh.faces):,}",
        "Length, width, height": "{:.4g} × {:.4g} × {:.4g} m".format(*mesh.size_m),
    }


def _arrays(config: Config, path: Path, picture: Picture) -> Facts:
    """A file of numbers, taken for profiles if its names suggest them, and otherwise for a recording."""
    contents = read_contents(path, config.data)
    if contents.members:
        raise InputError(
            f"{path}: holds several recordings. Choose with data.variable from {', '.join(contents.members)}"
        )
    facts = {"Holds": contents.listing()}
    if _suggests_profiles(contents, config):
        return facts | _profile_file(ProfileReader(config).profiles_in(contents, path), config, picture)
    if holds_pulses(contents, config.data):
        with reading(path):
            return facts | inspect_pulses(str(path), find_pulses(contents, config.data), picture)
    facts |= _recording(signal_in(contents, path, config.data), picture)
    if stretches := contents.stretches:
        facts["Annotations"] = f"{len(stretches)}, of " + ", ".join(sorted({label for label, *_ in stretches}))
    return facts


def inspect_file(path: Path, config: Config) -> tuple[Facts, Picture]:
    """How the file at `path` is understood, and a picture of it."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Inspect one file at a time")
    picture = Picture("")
    if path.suffix.lower() in meshes.SUFFIXES:
        if config.data.scale:
            refuse_unused("data.scale", "on a mesh")
        return _mesh(meshes.open_mesh(path, config.mesh), picture), picture
    return _arrays(config, path, picture), picture
