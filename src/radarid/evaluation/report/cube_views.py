"""Say how a radar's pulses are understood, and draw the targets in them."""

from typing import Any

import numpy as np
import torch

from radarid.evaluation.report.doppler_views import draw_spectrogram
from radarid.evaluation.report.sections import Picture, draw_levels
from radarid.io.pulses import Pulses
from radarid.signal.course import Course
from radarid.signal.detection import doppler_spectra, summed_power
from radarid.signal.looks import LookCutter
from radarid.sources.pulses import Cube, blocks_of

MOST_SAMPLES, MOST_PULSES = 1 << 27, 1 << 20  # that are tracked and drawn
MOST_LISTED, POINTS = 8, 200
KINDS = {"fmcw": "dechirped sweeps", "chirp": "echoes of a chirp", "range": "range cells"}


def _maps(pulses: Pulses) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The most power in each cell: at each Doppler (cells, bins), and in each look (cells, looks). Then their times."""
    cutter, by_doppler, by_look, times_s = LookCutter(pulses.form), np.zeros(1), [], []
    for looks in filter(None, map(cutter.push, blocks_of(pulses))):
        power = summed_power(doppler_spectra(looks.cells))
        by_doppler = np.maximum(by_doppler, power.max(0))
        by_look.append(power.max(2))
        times_s.append(looks.times_s.mean(1))
    return np.fft.fftshift(by_doppler, 1), np.concatenate(by_look).T, np.concatenate(times_s)


def _draw_power(axes: Any, power: np.ndarray, extent: tuple[float, float, float, float]) -> None:
    level = 10 * np.log10(power / (power.max() + 1e-37) + 1e-8)
    draw_levels(axes, level, extent, min(-10, max(float(np.median(level)) - 3, -60)))


def _ranges(course: Course, cells: np.ndarray) -> np.ndarray:
    """`cells` in metres, if their size is known."""
    return cells if np.isnan(course.clock.form.range_step_m) else course.ranges_m(cells)


def _draw(cube: Cube, seconds: float, picture: Picture) -> None:
    form, strongest = cube.pulses.form, cube.strongest()
    by_doppler, by_look, times_s = _maps(cube.pulses)
    evenly = np.searchsorted(times_s, np.linspace(0, seconds, len(times_s))).clip(max=len(times_s) - 1)
    near, far = _ranges(Course(cube.clock), np.array([-0.5, len(by_look) - 0.5]))
    name = "Range cell" if np.isnan(form.range_step_m) else "Range (m)"
    with picture.drawing(2 + bool(cube.courses), columns=1) as (top, middle, *rest):
        bins = by_doppler.shape[1]
        lowest_hz = -(bins // 2 + 0.5) * form.pulse_rate / bins
        _draw_power(top, by_doppler, (lowest_hz, lowest_hz + form.pulse_rate, near, far))
        top.set(title="Range-Doppler map: the peak over time, without clutter", xlabel="Doppler (Hz)", ylabel=name)
        _draw_power(middle, by_look[:, evenly], (0, seconds, near, far))
        for course in cube.courses:
            pulses = np.linspace(course.first, course.stop - 1, POINTS)
            path = cube.clock.starts_s(pulses), _ranges(course, course.cells_at(pulses))
            middle.plot(*path, color="cyan", linewidth=0.9, linestyle="--")
            place = path[0][POINTS // 10], path[1][POINTS // 10]
            middle.annotate(str(course.number), place, (0, 5), textcoords="offset points", color="cyan", weight="bold")
        middle.set(title="Tracks", xlabel="Time (s)", ylabel=name, xlim=(0, seconds), ylim=(near, far))
        for axes in rest:
            signal = np.concatenate([block for block, _ in strongest.blocks()])
            draw_spectrogram(axes, torch.from_numpy(signal), form.pulse_rate, seconds)
            axes.set_title("The strongest target")


def _described(course: Course) -> str:
    ends = np.array([course.first, course.stop - 1])
    start_s, end_s = course.clock.starts_s(ends)
    first, last = _ranges(course, course.cells_at(ends))
    unit = "cells" if np.isnan(course.clock.form.range_step_m) else "m"
    return f"{start_s:.2f} to {end_s:.2f} s, from {first:.3g} to {last:.3g} {unit}"


def inspect_pulses(source: str, pulses: Pulses, picture: Picture) -> dict[str, str]:
    """How `pulses` are understood. Their range-Doppler map and their tracks are drawn in `picture`."""
    form = pulses.form
    most = min(MOST_PULSES, MOST_SAMPLES // form.samples_per_pulse)
    cube = Cube(source, pulses._replace(total=min(pulses.total, most), notes=()))
    shown = cube.strongest()
    _draw(cube, shown.seconds, picture)
    seconds = float(pulses.block(pulses.total - 1, pulses.total).times_s[0]) + 1 / form.pulse_rate
    facts = {
        "Signal": f"{'I/Q' if shown.iq else 'real'}, from {KINDS[form.kind]} of {form.width:,} samples",
        "Antennas": f"{form.transmitters} transmitting, {form.receivers} receiving",
        "Sample rate": f"{form.pulse_rate:g} Hz, in pulses of one transmitter",
        "Length": f"{pulses.total:,} samples, {seconds:.6g} s",
        "Range step": "not stated" if np.isnan(form.range_step_m) else f"{form.range_step_m:.4g} m",
    }
    if form.frame_pulses and form.frame_period_s:
        gaps = "long gaps, which no spectrum spans" if form.burst else "short gaps, which are closed"
        facts["Frames"] = f"{form.frame_pulses:,} pulses every {1e3 * form.frame_period_s:.4g} ms, with {gaps}"
    if pulses.notes:
        facts["Notes"] = "; ".join(pulses.notes)
    if shown.samples < pulses.total:
        facts["Measured and drawn"] = f"the first {shown.seconds:.4g} s"
    facts["Tracks"] = f"{len(cube.courses):,}"
    return facts | {f"Track {course.number}": _described(course) for course in cube.courses[:MOST_LISTED]}
