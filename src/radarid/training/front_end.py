"""What a Doppler model sees of a recording, and the usual choices for a radar's rate and its recordings' length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from radarid.config.schema import DataOptions, ModelOptions
from radarid.doppler.conditioning import ROLL_OFF, Conditioning
from radarid.doppler.dwell import DWELL_S, MAX_DWELL_SAMPLES
from radarid.doppler.dwell_features import ORDER_LAGS, DwellFeatures
from radarid.errors import InputError
from radarid.signal.clips import ClipFormat
from radarid.signal.clutter import CLUTTER_DEGREE
from radarid.signal.recording import Recording

CLIP_S = 0.05
MIN_CLIP, AMPLE_CLIP, MAX_CLIP = 16, 32, 1 << 17  # samples
STRAY_RATE = 0.8  # of the usual rate: a recording that is slower does not set the band unasked
SHORTEST_SHARE = 0.25  # of the usual dwell
MIN_DWELL, AMPLE_DWELL = 128, 256  # samples
FEWEST_DWELLS = 4  # in each class


@dataclass(frozen=True)
class FrontEnd:
    """The settings that come before any feature. `rates` are the lowest and the highest among the recordings."""

    form: ClipFormat
    rates: tuple[float, float]
    notch: bool
    centres_clips: bool
    centres_dwells: bool
    dwell_clips: int  # 0 for no dwells
    sees_order: bool = False

    @property
    def conditioning(self) -> Conditioning:
        """The top of the band is rolled off if some recorders' own filters reach into it and others' don't."""
        lowest, highest = self.rates
        mixed = highest > 1.001 * lowest and self.form.sample_rate > ROLL_OFF[1] * lowest
        return Conditioning(ROLL_OFF if mixed else None, CLUTTER_DEGREE if self.notch else None, self.centres_clips)

    @property
    def dwell_conditioning(self) -> Conditioning:
        return replace(self.conditioning, centre=self.centres_dwells)

    @property
    def dwell_features(self) -> DwellFeatures:
        return DwellFeatures(order_lags=ORDER_LAGS if self.sees_order else ())


def _shared_rate(recordings: Sequence[Recording]) -> float:
    """The lowest rate, unless only a few strays have it, which would narrow the band of all the others."""
    rates: dict[str, list[float]] = {}
    for recording in recordings:
        rates.setdefault(recording.label, []).append(recording.sample_rate)
    usual = min(sorted(own)[len(own) // 3] for own in rates.values())
    slowest = min(recordings, key=lambda recording: recording.sample_rate)
    if slowest.sample_rate < STRAY_RATE * usual:
        raise InputError(
            f"{slowest.source}: is sampled at {slowest.sample_rate:g} Hz, where most recordings have {usual:g} Hz or "
            f"more. Take it out or, to narrow the model's band to its own, set data.max_hz={slowest.sample_rate / 2:g}"
        )
    return slowest.sample_rate


def _usual_clip(recordings: Sequence[Recording], rate: float) -> int:
    """The samples in 50 ms or, if those are too few, in a multiple of that. A clip must fit in a lone frame."""
    samples = round(rate * CLIP_S)
    if samples < MIN_CLIP:
        samples = round(rate * CLIP_S * math.ceil(AMPLE_CLIP / (rate * CLIP_S)))
    frames = [int(one.burst * rate / one.sample_rate + 1e-6) for one in recordings if one.burst]
    if min(frames, default=MIN_CLIP) < MIN_CLIP:
        source = next(one.source for one in recordings if one.burst)
        raise InputError(
            f"{source}: frames with long gaps between them hold only {min(frames)} samples at {rate:g} Hz, and a clip "
            f"needs {MIN_CLIP}. Record longer frames or shorter gaps"
        )
    return min([samples, *frames])


def clip_format(recordings: Sequence[Recording], options: DataOptions) -> ClipFormat:
    """The band that all `recordings` share, unless `max_hz` narrows it."""
    rate = 2 * options.max_hz if options.max_hz else _shared_rate(recordings)
    samples = round(rate * options.clip_ms / 1e3) if options.clip_ms else _usual_clip(recordings, rate)
    if not MIN_CLIP <= samples <= MAX_CLIP:
        raise InputError(
            f"a clip of {options.clip_ms or 1e3 * CLIP_S:g} ms at {rate:g} Hz has {samples:,} samples, and must have "
            f"from {MIN_CLIP} to {MAX_CLIP:,}. Change data.clip_ms or data.max_hz"
        )
    for recording in recordings:
        if recording.iq != recordings[0].iq:
            raise InputError(
                f"{recording.source} and {recordings[0].source}: one holds I/Q and the other real samples. "
                "To fit on one channel of each, set data.channel=0"
            )
    return ClipFormat(float(rate), samples, recordings[0].iq)


def clips_in_a_row(form: ClipFormat, recording: Recording) -> int:
    """How many clips of `recording` dwells can be made of. None may span the long gaps between frames."""
    return 0 if recording.burst else form.count(recording)


def clip_counts(form: ClipFormat, recordings: Sequence[Recording]) -> dict[str, list[int]]:
    """For each label, the `clips_in_a_row` of each of its `recordings`."""
    counts: dict[str, list[int]] = {}
    for one in recordings:
        counts.setdefault(one.label, []).append(clips_in_a_row(form, one))
    return counts


def hold_dwells(counts: dict[str, list[int]], form: ClipFormat, clips: int, fewest: int = FEWEST_DWELLS) -> bool:
    """Whether each label of `counts` has the `fewest` dwells of that many `clips`, and half its clips in them."""
    wholes = [(sum(count // clips for count in own), sum(own)) for own in counts.values()]
    is_in_limits = MIN_DWELL <= clips * form.clip_samples <= MAX_DWELL_SAMPLES
    return is_in_limits and all(whole >= fewest and 2 * whole * clips >= total for whole, total in wholes)


def _dwell_clips(form: ClipFormat, recordings: Sequence[Recording], dwell_s: float | None) -> int:
    """The clips in `dwell_s`. By default, it is the longest dwell up to the usual one that there are enough of."""
    counts = clip_counts(form, recordings)
    if dwell_s:
        if not hold_dwells(counts, form, clips := max(1, round(dwell_s / form.seconds))):
            raise InputError(
                f"model.dwell_s={dwell_s:g} needs from {MIN_DWELL} to {MAX_DWELL_SAMPLES:,} samples, and recordings "
                f"of that length that hold {FEWEST_DWELLS} dwells of each class. Change it, or leave it out"
            )
        return clips
    usual = max(round(DWELL_S / form.seconds), math.ceil(AMPLE_DWELL / form.clip_samples))
    usual = min(usual, MAX_DWELL_SAMPLES // form.clip_samples)
    lengths = range(usual, math.ceil(SHORTEST_SHARE * usual) - 1, -1)
    return next((clips for clips in lengths if hold_dwells(counts, form, clips)), 0)


def usual_front_end(recordings: Sequence[Recording], data: DataOptions, options: ModelOptions) -> FrontEnd:
    """The settings that the user has given, and the usual ones for the rest.

    The paper removes clutter without saying how, so it gets the notch that centring needs too.
    """
    form, rates = clip_format(recordings, data), [recording.sample_rate for recording in recordings]
    searches = options.method == "search"
    centre = form.iq and (searches if options.centre is None else options.centre)
    dwell_clips = _dwell_clips(form, recordings, options.dwell_s) if searches else 0
    return FrontEnd(form, (min(rates), max(rates)), centre or not searches, centre, centre, dwell_clips)
