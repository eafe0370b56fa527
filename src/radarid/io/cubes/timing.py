"""When each pulse was sent: frames, and the gaps between them."""

from dataclasses import replace

import numpy as np

from radarid.errors import InputError
from radarid.io.contents import Contents, whole
from radarid.io.options import PulseOptions
from radarid.io.units import find_quantity, hertz_in, seconds_in
from radarid.signal.pulses import PulseFormat

LEAST_GAP = 0.5  # pulse intervals
ROUNDING = 0.01  # of a frame's length, by which a stated period may fall short of it


def with_frames(form: PulseFormat, frame_pulses: int, period_s: float, advice: str) -> PulseFormat:
    """`form` with frames of `frame_pulses` every `period_s`, if that leaves gaps. `advice` is for when they overlap."""
    gap = period_s * form.pulse_rate - frame_pulses
    if not gap >= -max(LEAST_GAP, ROUNDING * frame_pulses):
        raise InputError(
            f"{frame_pulses} pulses at {form.pulse_rate:g} Hz last {1e3 * frame_pulses / form.pulse_rate:g} ms, "
            f"but a frame starts every {1e3 * period_s:g} ms. {advice}"
        )
    return replace(form, frame_pulses=frame_pulses, frame_period_s=period_s) if gap > LEAST_GAP else form


def _stated_steps_s(contents: Contents, frames: int) -> np.ndarray | None:
    """The time from each frame's start to the next one's, or one such time for all, if the file states it."""
    found = find_quantity(contents, ["frame(?:start|time)(?:stamp)?s?"], seconds_in)
    if found and (times := whole(contents.arrays[found[0]]).ravel()).size == frames > 1:
        return np.diff(times.astype(float)) * found[2]
    for stem, size_of, power in (("framerate", hertz_in, -1), ("frame(?:period(?:icity)?|interval)", seconds_in, 1)):
        if found := find_quantity(contents, [stem], size_of):
            value = float(whole(contents.arrays[found[0]]).flat[0]) * found[2]
            if 0 < value < np.inf:
                return np.array([value**power])
    return None


def framed(
    form: PulseFormat, frames: int, frame_pulses: int, contents: Contents, keys: PulseOptions
) -> tuple[PulseFormat, np.ndarray | None, tuple[str, ...]]:
    """`form` with the timing of its frames, each frame's start if the file has them, and notes."""
    steps_s = _stated_steps_s(contents, frames)
    if steps_s is None and keys.frame_rate is None:
        note = "took its frames to have no gaps between them; if they have, set data.pulses.frame_rate"
        return form, None, (note,) if frames > 1 else ()
    if steps_s is None:
        steps_s = 1 / np.array([keys.frame_rate])
    if not (steps_s >= 0).all() or not (period_s := float(np.median(steps_s))):
        raise InputError("the times of its frames don't rise")
    if keys.frame_rate and abs(keys.frame_rate * period_s - 1) > ROUNDING:
        raise InputError(f"states {1 / period_s:g} frames a second, so leave out data.pulses.frame_rate")
    if frame_pulses == 1:
        form = replace(form, pulse_rate=1 / period_s)
    form = with_frames(form, frame_pulses, period_s, "Check data.sample_rate and data.pulses.frame_rate")
    length_s = frame_pulses / form.pulse_rate
    # Where most frames follow at once, only a lost one is a gap. The rest is the clock's jitter.
    has_gap = steps_s > (length_s if form.frame_pulses else 1.5 * length_s)
    if len(steps_s) == 1 or not has_gap.any():
        return form, None, ()
    starts_s = np.concatenate([[0], np.where(has_gap, steps_s, length_s).cumsum()])
    return replace(form, frame_pulses=frame_pulses, frame_period_s=max(period_s, length_s)), starts_s, ()
