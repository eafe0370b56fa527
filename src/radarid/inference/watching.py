"""Follow many recordings over time. Their dwells are judged in batches that span recordings, as their clips are."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from radarid.doppler.decisions import Decisions, Dwells
from radarid.doppler.dwell import DwellCutter
from radarid.doppler.event_rates import RateMeter
from radarid.doppler.model import DopplerModel
from radarid.doppler.watch import EventRule, Watch, has_dwells
from radarid.inference.batches import Cut, classify
from radarid.signal.recording import Recording


class _Step(NamedTuple):
    """Some consecutive clips of a track, and the dwells that they complete."""

    track: Recording
    clips: Tensor
    decisions: Decisions
    dwells: Dwells | None = None


def _judged(model: DopplerModel, steps: list[_Step], cuts: list[list[Tensor]]) -> Iterator[_Step]:
    """`steps` with their dwells. `cuts` holds the arguments of `judge` for each, if it has any."""
    edges = np.cumsum([0] + [len(cut[0]) if cut else 0 for cut in cuts]).tolist()
    if not edges[-1]:
        yield from steps
        return
    dwells = model.judge(*(torch.from_numpy(np.concatenate(parts)) for parts in zip(*filter(None, cuts), strict=True)))
    for step, (start, stop) in zip(steps, pairwise(edges), strict=True):
        yield step._replace(dwells=dwells.at(slice(start, stop))) if start < stop else step


def _steps(
    model: DopplerModel, tracks: Iterable[Recording], batch_size: int | None, cut: Cut[Recording] | None
) -> Iterator[_Step]:
    size = batch_size or model.segments_per_batch()
    steps, cuts, held = list[_Step](), list[list[Tensor]](), 0
    for track, runs in classify(model, tracks, batch_size, cut):
        cutter = DwellCutter(model.dwell_clips)
        for run, decided in runs:
            step = _Step(cast(Recording, track), run.segments[0], cast(Decisions, decided))
            steps.append(step)
            parts = step.clips, step.decisions.probabilities, step.decisions.reason_codes
            cuts.append(cutter.push(*parts) if has_dwells(model, step.track.course) else [])
            held += run.size
            if held >= size:
                yield from _judged(model, steps, cuts)
                steps, cuts, held = [], [], 0
    yield from _judged(model, steps, cuts)


def _settled(watch: Watch, steps: Iterator[_Step]) -> Iterator[Decisions]:
    step = next(steps)
    for following in steps:
        yield watch.add(step.clips, step.decisions, step.dwells)
        step = following
    yield watch.add(step.clips, step.decisions, step.dwells, last=True)


def watch_over(
    model: DopplerModel,
    tracks: Iterable[Recording],
    rule: EventRule,
    meter: RateMeter,
    batch_size: int | None = None,
    cut: Cut[Recording] | None = None,
) -> Iterator[tuple[Recording, Watch, Iterator[Decisions]]]:
    """Each of `tracks` in order, with its clips as they settle. After those, its `Watch` has the verdict."""
    for track, steps in groupby(_steps(model, tracks, batch_size, cut), lambda step: step.track):
        watch = Watch(model, rule, meter, track.course)
        yield track, watch, _settled(watch, steps)
