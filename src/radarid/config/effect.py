"""Which keys have an effect in a run. One that would be ignored is refused."""

from collections.abc import Iterable, Sequence

from radarid.errors import InputError
from radarid.progress import log

OWN_KEYS = {  # that only this recogniser reads
    "doppler": "model fit export decision.event_s decision.false_alarms_per_hour data.background data.clip_ms "
    "data.max_hz data.sample_rate data.channel data.swap_iq data.dtype data.raw_channels data.pulses",
    "hrrp": "match radar sweep mesh flights data.frame_deg data.frame_profiles data.polarisation "
    "data.scale data.velocity_mps data.pulse_interval_s",
}
# These change no score and no label, and scripts pass them to every command. Unused, they get only a warning.
HARMLESS = "out input output device batch_size trainer logger callbacks data.path data.test_path fit.statistics_mb "
HARMLESS += "fit.paper_splits"


def is_under(key: str, groups: Iterable[str]) -> bool:
    """Whether the dotted `key` is one of `groups`, or lies under one."""
    return any(f"{key}.".startswith(f"{group}.") for group in groups)


class Effective:
    """The keys under `accepted` that suit the `recogniser`. With None for that, all of them do."""

    def __init__(self, accepted: Sequence[str], recogniser: str | None) -> None:
        self.accepted = accepted
        self.foreign = [
            key for kind, keys in OWN_KEYS.items() if recogniser not in (kind, None) for key in keys.split()
        ]

    def __contains__(self, key: str) -> bool:
        """Whether `key` has an effect or, if it is a group, some key of it has."""
        is_accepted = is_under(key, self.accepted) or any(is_under(other, [key]) for other in self.accepted)
        return is_accepted and not is_under(key, self.foreign)


def refuse_unused(key: str, reason: str = "here") -> None:
    """Stop because `key` would be ignored, unless that can do no harm."""
    message = f"{key} has no effect {reason}, so leave it out"
    if not is_under(key, HARMLESS.split()):
        raise InputError(message)
    log.warning(message)
