"""What a range-profile model looks at, and what was chosen for it."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from radarid.evaluation.outcome import Outcome
from radarid.evaluation.report.sections import Picture, Table, short
from radarid.hrrp.geometry import mean_azimuth
from radarid.hrrp.model import ProfileModel
from radarid.hrrp.profiles import align, shifted, unit_energy
from radarid.hrrp.search import as_seen_from, contrast
from radarid.hrrp.trajectory import FRAME_PROFILES, Profiles, stacked

MOST_PANELS = 12
MOST_CURVES = 6


def range_axis(bins: int, range_step_m: float | None) -> tuple[Tensor, str]:
    """Each bin's place from the middle of the window, and the axis's name."""
    return (torch.arange(bins) - bins // 2) * (range_step_m or 1), "Range (m)" if range_step_m else "Range (bins)"


def _aspect(frame: Profiles) -> str:
    return f" at {float(mean_azimuth(frame.azimuth_deg)):.0f}°" if frame.has_azimuth else ""


def bin_evidence(model: ProfileModel, frame: Profiles) -> tuple[Tensor, Tensor]:
    """A frame's mean profile (bins,), and how far the winner's lead moves with the strength of each bin."""
    profiles, *angles = stacked([frame])
    profiles = align(unit_energy(profiles)).abs()
    gains = torch.ones(model.bins, requires_grad=True)
    with torch.enable_grad():
        best = model(profiles * gains, *angles)[0].topk(2).values
        slopes = torch.autograd.grad(best[0] - best[1], gains)[0] if best.isfinite().all() else 0 * gains.detach()
    return profiles[0].mean(0), slopes.abs().nan_to_num()


def signatures(model: ProfileModel, tracks: Sequence[Profiles]) -> Picture:
    examples = {track.label: track for track in reversed(tracks)}
    picture = Picture(
        "Signatures, and which range bins decide",
        "The line is the mean profile of one frame. The shading shows how much each bin moves the winner's lead.",
    )
    places, name = range_axis(model.bins, model.range_step_m)
    with picture.drawing(min(len(examples), MOST_PANELS), height=2.2) as panels:
        for axes, label in zip(panels, sorted(examples), strict=False):
            frame = model.frames(examples[label].select(slice(FRAME_PROFILES)))[0]
            profile, weight = (values / (values.max() + 1e-30) for values in bin_evidence(model, frame))
            axes.fill_between(places, weight, color="tab:orange", alpha=0.45, linewidth=0, step="mid")
            axes.plot(places, profile, linewidth=1)
            axes.set(title=short(label) + _aspect(frame), xlabel=name, ylim=(0, 1.03))
            axes.set(ylabel="Share of peak", yticks=[0, 0.5, 1])
    return picture


def _draw_costs(axes: Any, model: ProfileModel, frame: Profiles, truth: int) -> None:
    curves = model.curves(*stacked([frame]))[0]
    curves = curves[:, : int((curves.nan_to_num(0, 0).diff() != 0).any(0).sum()) + 1]
    shown = list(dict.fromkeys([*curves[:, -1].argsort()[: MOST_CURVES - 1].tolist(), truth]))
    for rank, label in enumerate(shown):
        colour = f"C{label if len(model.classes) <= 10 else rank}"  # a target keeps its own while the ten suffice
        axes.plot(range(1, curves.shape[1] + 1), curves[label], ".-", c=colour, linewidth=3 if label == truth else 1)
    names = [short(model.classes[label], 16) for label in shown]
    axes.legend(axes.lines, names, fontsize=7, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.25))
    axes.set(title=short(frame.source), xlabel="Singular vectors", ylabel="Cost (rad)")
    axes.locator_params("x", integer=True)


def shown_frames(model: ProfileModel, tracks: Sequence[Profiles], outcome: Outcome) -> list[tuple[Profiles, int]]:
    """A frame that was right, and the worst mistakes, each with its truth."""
    right = (outcome.labels == outcome.truth).nonzero()[0][:1].tolist()
    rows = [*right, *outcome.worst(2)] or [0]
    return [(model.frames(tracks[outcome.owners[row]])[outcome.places[row]], int(outcome.truth[row])) for row in rows]


def cost_curves(model: ProfileModel, shown: Sequence[tuple[Profiles, int]]) -> Picture:
    picture = Picture(
        "Cumulative costs",
        "The nearest targets to a frame that was right, and to the worst mistakes. The truth is the thick line.",
    )
    with picture.drawing(len(shown), height=3.5) as panels:
        for axes, (frame, truth) in zip(panels, shown, strict=True):
            _draw_costs(axes, model, frame, truth)
    return picture


def _draw_match(axes: Any, model: ProfileModel, frame: Profiles) -> None:
    """The frame's compressed mean profile over those of its best two matches, each moved onto it."""
    found, _ = model.match(*frame.tensors)
    profiles = frame.profiles[None]
    if model.searches:
        elevation_deg = frame.elevation_deg.mean()[None]
        profiles = as_seen_from(profiles, elevation_deg, model.library.nearest_elevations(elevation_deg))
        profiles = contrast(profiles, model.exponent, model.constants.floor)
    own, costs = unit_energy(align(unit_energy(profiles)).mean(1))[0], found.terms.sum(-1)
    places, name = range_axis(model.bins, model.range_step_m)
    axes.plot(places, own, color="0.55", linewidth=2, label=f"The frame{_aspect(frame)}")
    for label in costs.argsort()[: min(2, int(costs.isfinite().sum()))].tolist():
        entry = found.entries[label]
        match = shifted(model.library.vectors[entry, 0], found.shifts[label])
        azimuth_deg = float(model.library.aspects[entry, 0])
        where = "" if math.isnan(azimuth_deg) else f" at {azimuth_deg:.0f}°"
        axes.plot(places, match * (match @ own).sign(), linewidth=1, label=short(model.classes[label], 16) + where)
    axes.legend(
        axes.lines,
        [line.get_label() for line in axes.lines],
        fontsize=7,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.25),
    )
    axes.set(title=short(frame.source), xlabel=name, ylabel="Level, as it is matched")


def best_matches(model: ProfileModel, frames: Sequence[Profiles]) -> Picture:
    """Each of `frames` over its best two matches."""
    picture = Picture("Best matches", "Frames over the library frames of the two targets that fit best, in order.")
    with picture.drawing(len(frames), height=3.5) as panels:
        for axes, frame in zip(panels, frames, strict=True):
            _draw_match(axes, model, frame)
    return picture


def choices(model: ProfileModel) -> Table:
    matching = model.matching
    method = f"{matching.metric.upper()} at η = {matching.energy:g}, against each target's nearest frame"
    if model.searches:
        method = f"weighted angles, over every range shift and aspects within {matching.search_deg:g}°"
    unknown = "only at aspects that the library lacks"
    if model.rejects_unknown and model.threshold is not None:
        unknown = f"a cost over {model.threshold:.3g} rad with no clear lead"
    if model.rejects_unknown and model.miss_rate:
        unknown = f"as small a lead as {model.miss_rate:.1%} of held-out frames had"
    profiles = sum(model.record.summary["profiles"].values())
    rows = [
        ["Library", f"{len(model.classes)} targets, {profiles:,} profiles, {len(model.library.aspects):,} frames"],
        ["Range grid", f"{model.bins} bins" + (f" of {model.range_step_m:.3g} m" if model.range_step_m else "")],
        ["Frames", f"up to {model.frame_deg:g}°"],
        ["Method", method],
        ["Unknown", unknown],
    ]
    return Table("What was chosen", ["Setting", "Value"], rows)
