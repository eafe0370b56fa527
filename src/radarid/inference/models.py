"""A model as one run wants it."""

from copy import copy, deepcopy
from typing import TypeVar

from radarid.backend.devices import chosen_device
from radarid.config.schema import Config
from radarid.decision.recogniser import Recogniser

ModelT = TypeVar("ModelT", bound=Recogniser)


def on_device(model: ModelT, name: str | None) -> ModelT:
    """`model` on the device called `name`, as a copy if it is elsewhere. The default is the GPU, if there is one."""
    device = model.device if name is None and model.device.type != "cpu" else chosen_device(name)
    if device == model.device:
        return model
    return deepcopy(model, {id(model.record): model.record}).to(device)  # the two share the record, which may be large


def for_run(model: ModelT, config: Config) -> ModelT:
    """`model` on the config's device and with its thresholds. The caller's own stays as it is."""
    return on_device(copy(model).operate(config.decision), config.device)
