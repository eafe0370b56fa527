"""What a user may say about how scores become labels. `conf/config.yaml` explains each key."""

from dataclasses import dataclass

from radarid.errors import InputError
from radarid.ranges import FRACTION, POSITIVE, between, check_ranges


@dataclass
class DecisionOptions:
    miss_rate: float | None = None
    false_alarm_rate: float | None = None
    false_alarms_per_hour: float | None = None
    max_cost: float | None = None
    unknown: bool | None = None
    event_s: float = 0.5

    def __post_init__(self) -> None:
        check_ranges(
            self,
            "decision.",
            miss_rate=FRACTION,
            false_alarm_rate=FRACTION,
            false_alarms_per_hour=between(1e-6, 3600),
            max_cost=POSITIVE,
            event_s=between(0.001, 3600),
        )
        if self.miss_rate and self.false_alarm_rate:
            raise InputError("set decision.miss_rate or decision.false_alarm_rate, and not both")

    def check_for(self, recogniser: str) -> None:
        """Refuse a threshold that belongs to the other recogniser."""
        if self.max_cost if recogniser == "doppler" else self.false_alarm_rate:
            raise InputError(
                "Doppler models take decision.miss_rate or false_alarm_rate; "
                "range-profile models take miss_rate or max_cost"
            )
