"""Where the first pulse of a series starts. Padding before it would shift every pulse."""

from dataclasses import replace

import numpy as np

from radarid.errors import InputError
from radarid.io.cubes.series import Packing, Series
from radarid.io.cubes.sweeps import PLAIN_BREAK, SLIGHT_BREAK, break_strengths, is_clearly_better

SEARCHED = 1 << 16  # numbers at a time
CHANCE = 1e-6  # a run of equal numbers that is less likely than this is no accident
LONGEST_HEADER = 2048  # numbers, unless a pulse is longer
EDGE = 1 / 16  # of a sweep. A break this near its end is a ramp that settles, and the taper hides it


def leading_run(series: Series, start: int = 0) -> int:
    """How many numbers from `start` on equal the first of the series."""
    first = series.read(0, 1)
    for place in range(start, series.length, SEARCHED):
        if (differs := series.read(place, min(place + SEARCHED, series.length)) != first).any():
            return place + int(differs.argmax()) - start
    return max(0, series.length - start)


def _constant_padding(series: Series, packing: Packing) -> int:
    """The length of the run of equal numbers that `series` starts with, unless that belongs to its pulses."""
    run, size = leading_run(series), packing.size
    if run + size > series.length or (run < size and leading_run(series, size) >= max(1, run - 1)):
        return 0  # it is silent, or the next pulse starts the same way
    first = series.read(0, 1)[0]
    if first != 0 and run <= max(packing.group, packing.stride):  # as when all receivers see the same
        return 0
    is_same = series.read(run, min(run + max(size, SEARCHED), series.length)) == first
    # The first pulse may itself start with that number, by chance or as blanked ones do. Then the length decides.
    spare = (run - series.length) % size
    if series.is_whole and spare <= min(run, 1 + is_same[:size][::-1].argmin()):
        return run - spare
    is_chance = ((is_same.sum() + 1) / (len(is_same) + 1)) ** (run - (first != 0)) > CHANCE
    return 0 if is_chance else run - run % packing.per_sample


def _starts(series: Series, packing: Packing, frame_pulses: int | None) -> list[int]:
    """The places where the first pulse may start, with the likeliest first."""
    padding = _constant_padding(series, packing)
    if not series.is_whole:
        return [padding, 0]
    frame_size = packing.size * (frame_pulses or 1)
    header = series.length % frame_size
    # A DCA1000 fills lost packets with zeros, which shift nothing: the file then holds whole frames.
    is_filled = frame_pulses and not header and padding % frame_size
    return [0 if is_filled else padding, padding, 0, header % packing.size if header > LONGEST_HEADER else header]


def _is_better(series: Series, reading: Packing, likelier: Packing) -> bool:
    """Whether the samples show that sweeps start as `reading` has it, and not as the `likelier` has."""
    probe, other = reading.probe(series), likelier.probe(series)
    shift, width = reading.skip - likelier.skip, probe.shape[-1]
    if not likelier.skip and shift % reading.group and is_clearly_better(probe, other):  # it took I for Q
        return True
    strengths = break_strengths(other)
    least = PLAIN_BREAK if likelier.skip else SLIGHT_BREAK  # constant padding is good evidence by itself
    least = max(least, 0.7 * strengths.max(), 2 * break_strengths(probe).max())
    return bool(strengths[round(shift / reading.stride) % width] > least)


def likeliest_start(series: Series, packing: Packing, frame_pulses: int | None) -> Packing:
    """`packing` of FMCW sweeps, from the start that leaves them unbroken."""
    first, *others = (replace(packing, skip=skip) for skip in dict.fromkeys(_starts(series, packing, frame_pulses)))
    return next((other for other in others if _is_better(series, other, first)), first)


def checked_start(series: Series, packing: Packing) -> Packing:
    """`packing` with a note of what it skips, unless its sweeps start somewhere else."""
    early, late = map(break_strengths, np.array_split(packing.probe(series), 2))  # one glitch is not in both
    place, width = int((early + late).argmax()), packing.shape[-1]
    if min(early[place], late[place]) > PLAIN_BREAK and min(place, width - place) > EDGE * width:
        raise InputError(
            f"every sweep breaks at sample {place} of {width}, as when padding or a header comes before the first "
            f"chirp. Give its length in samples, such as data.pulses.skip="
            f"{packing.samples(packing.skip + place * packing.stride)}, or data.pulses.skip=0 if there is none"
        )
    return _noted(series, packing)


def _noted(series: Series, packing: Packing) -> Packing:
    if packing.skip:
        note = f"skipped {packing.samples(packing.skip):,} samples of padding before the first pulse"
    elif run := packing.samples(_constant_padding(series, packing)):
        note = f"took the first {run:,} samples, all equal, as lost; if they are padding, set data.pulses.skip={run}"
    else:
        return packing
    return replace(packing, notes=(*packing.notes, note))


def past_padding(series: Series, packing: Packing, kind: str, skip: int | None) -> Packing:
    """`packing`, from `skip` samples on if that is given, and otherwise from where the samples say."""
    if skip is not None:
        return replace(packing, skip=skip * packing.per_sample)
    if kind == "fmcw":
        return checked_start(series, likeliest_start(series, packing, None))
    return _noted(series, replace(packing, skip=_starts(series, packing, None)[0]))
