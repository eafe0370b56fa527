"""Transmitters that take turns along the axis of pulses."""

import math

import numpy as np

from radarid.errors import InputError
from radarid.io.cubes.cube import Cube

TURNS = (2, 3, 4)  # that are looked for
CYCLE = math.lcm(*TURNS)
LEAST_PULSES, MOST_PULSES, MOST_SAMPLES = 48, 480, 1 << 18  # in the probe
# Ratios of power in one range cell.
OVER_REST = 3  # of what repeats, to all else that changes there
FAINT = 0.01


def separated(cube: Cube, transmitters: int) -> Cube:
    """`cube`, with each run of so many `transmitters` made one pulse."""
    count, _, *rest = cube.shape
    if (cube.frame_pulses or 0) % transmitters:
        raise InputError(f"frames of {cube.frame_pulses} don't divide among data.pulses.transmitters={transmitters}")

    def read(start: int, stop: int) -> np.ndarray:
        return cube.read(start * transmitters, stop * transmitters).reshape(-1, transmitters, *rest)

    notes = (f"left out the last {count % transmitters} of {count:,} pulses, since a turn is missing",)
    frame_pulses = cube.frame_pulses and cube.frame_pulses // transmitters
    shape = (count // transmitters, transmitters, *rest)
    return Cube(shape, read, frame_pulses, cube.notes + (notes if count % transmitters else ()))


def _misfit(cells: np.ndarray, turns: int) -> float:
    """The power that a scene repeating every `turns` leaves in `cells` (pulses, receivers, cells). Infinite if none."""
    by_turn = cells.reshape(-1, turns, *cells.shape[1:])
    rest = by_turn.var(0).mean(0).sum(0)
    lines = np.square(np.abs(np.fft.fft(by_turn.mean(0), axis=0) / turns)).sum(1)
    static, repeating = lines[0], lines[1:].sum(0)
    is_loud = repeating > FAINT * repeating.max()
    repeats = is_loud & (repeating > OVER_REST * rest) & (repeating > FAINT * static)
    # One target whose Doppler is just the pulse rate over `turns` also repeats. But it is one echo, and one line.
    starts = is_loud & ~np.roll(is_loud, 1)
    echoes = len(set((starts.cumsum() % max(1, starts.sum()))[repeats]))
    strengths = lines[:, repeats].sum(1)
    has_lines = np.count_nonzero(strengths > FAINT * strengths.max()) >= min(3, turns)
    is_the_scene = has_lines and strengths[0] > max(0.5 * static.sum(), FAINT * strengths.max())
    return float(rest.sum() + 1e-6 * lines.sum()) if echoes > 1 or is_the_scene else math.inf


def refuse_turns(cube: Cube, kind: str) -> None:
    """Refuse a `cube` of one transmitter whose static scene repeats as that of several would."""
    wanted = min(MOST_PULSES, max(LEAST_PULSES, MOST_SAMPLES // math.prod(cube.shape[1:])))
    count = min(cube.shape[0], wanted) // CYCLE * CYCLE
    if count < LEAST_PULSES:
        return
    start = (cube.shape[0] - count) // 2
    cells = np.nan_to_num(cube.read(start, start + count)[:, 0].astype(complex), posinf=0, neginf=0)
    if kind == "fmcw":
        is_real = not cells.imag.any()
        cells = np.fft.fft(cells * np.hanning(cells.shape[-1]))[..., : cells.shape[-1] // (1 + is_real)]
    misfits = {turns: _misfit(cells, turns) * turns for turns in TURNS}  # of two that fit alike, the fewer
    if misfits[turns := min(misfits, key=misfits.__getitem__)] < math.inf:
        raise InputError(
            f"its static echoes repeat every {turns} pulses, as when {turns} transmitters take turns. "
            f"Set data.pulses.transmitters={turns}, or data.pulses.transmitters=1 if there is only one"
        )
