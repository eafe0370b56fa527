"""What the keys under `data.pulses` say, and which of them a layout has no use for."""

from radarid.errors import InputError
from radarid.io.axes import Axes
from radarid.io.options import PulseOptions


def refuse_keys(keys: PulseOptions, names: str, reason: str) -> None:
    """Refuse any of the keys in `names` that is set, since it would be ignored."""
    for name in names.split():
        if getattr(keys, name) is not None:
            raise InputError(f"data.pulses.{name} has no effect {reason}, so leave it out")


def kind_of(keys: PulseOptions, axes: Axes) -> str:
    """What a pulse holds. An axis of range cells says so without the key. Keys for other kinds are refused."""
    if "range" in axes and keys.kind not in (None, "range"):
        raise InputError(
            f"it has an axis of range cells, and data.pulses.kind={keys.kind} needs fast time. "
            "Leave the kind out or, if that axis is fast time, call it fast in data.pulses.axes"
        )
    kind = "range" if "range" in axes else keys.kind
    if kind is None:
        raise InputError(
            "say what a pulse holds: data.pulses.kind=fmcw for dechirped sweeps, chirp for echoes of a chirp, "
            "or range for range cells"
        )
    refuse_keys(keys, "lanes", "without data.pulses.config")
    if kind != "chirp":
        refuse_keys(keys, "chirp_samples chirp_sweep", "without data.pulses.kind=chirp")
    return kind
