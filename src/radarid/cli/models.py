"""Open a checkpoint as a config asks: its device, its thresholds, and how its files were read."""

from dataclasses import asdict
from typing import Any

import torch

from radarid.cli.config import Config, Decision
from radarid.doppler.model import DopplerModel
from radarid.errors import InputError
from radarid.io.checkpoint import Checkpoint, read_checkpoint
from radarid.io.options import PulseOptions

# The layout of a radar's files carries over from fitting. Rates and steps don't: they are never guessed.
LAYOUT_KEYS = ("variable", "channel", "swap_iq", "dtype", "raw_channels", "polarisation", "pulses")


def layout(config: Config) -> dict[str, Any]:
    """How files were read, down to the window that made profiles of a solver's fields."""
    keys = {key: value for key, value in asdict(config.data).items() if key in LAYOUT_KEYS}
    return keys | {"window": config.radar.window}


def device_for(config: Config) -> torch.device:
    try:
        return torch.empty(0, device=config.device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device={config.device} can't be used: {str(error).splitlines()[0]}") from error


def check_decision(decision: Decision, doppler: bool) -> None:
    rates = [rate for rate in (decision.miss_rate, decision.false_alarm_rate) if rate is not None]
    if len(rates) > 1 or any(rate >= 1 for rate in rates):
        raise InputError("set decision.miss_rate or decision.false_alarm_rate, as a fraction below 1")
    if decision.max_cost if doppler else rates:
        raise InputError(
            "Doppler models take decision.miss_rate or false_alarm_rate; range-profile models take max_cost"
        )


def apply_decision(model: Any, decision: Decision) -> None:
    check_decision(decision, isinstance(model, DopplerModel))
    if decision.miss_rate or decision.false_alarm_rate:
        model.operate_at(decision.miss_rate, decision.false_alarm_rate)
    if decision.max_cost:
        model.threshold = decision.max_cost
    if decision.unknown is not None:
        model.rejects_unknown = decision.unknown


def open_checkpoint(config: Config) -> Checkpoint:
    """The checkpoint that `config` names. Layout keys that the user left alone take its values."""
    checkpoint = read_checkpoint(config.path("checkpoint"))
    config.recogniser = "doppler" if isinstance(checkpoint.model, DopplerModel) else "hrrp"
    apply_decision(checkpoint.model, config.decision)
    for key, value in checkpoint.reading.items():
        group = "radar" if key == "window" else "data"
        if not config.given(f"{group}.{key}"):
            setattr(getattr(config, group), key, PulseOptions(**value) if key == "pulses" else value)
    return checkpoint
