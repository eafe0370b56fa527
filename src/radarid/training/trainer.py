"""Build Lightning's `Trainer` from the groups `trainer`, `logger` and `callbacks`, and run a fit with it."""

import inspect
import logging
import signal
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from hydra.utils import instantiate
from lightning import LightningDataModule, LightningModule, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, RichProgressBar

from radarid.config.schema import Config
from radarid.config.tree import group_option
from radarid.errors import InputError
from radarid.training.processes import helper_processes

MAX_PROCESSES = 64  # on one machine
TRAINER_KEYS = [f"trainer.{name}" for name in inspect.signature(Trainer).parameters]


class GatheringProgress(RichProgressBar):
    """Lightning's progress bar, for a fit that has no epochs."""

    def _get_train_description(self, current_epoch: int) -> str:
        return "Gathering statistics"


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back Lightning's advice, which is about training by gradient descent."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"lightning|radarid\.training")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _built(value: Any) -> Any:
    """`value`, with everything in it that has a `_target_` instantiated. Objects stay as they are."""
    if isinstance(value, Mapping) and "_target_" in value:
        build = instantiate({"_target_": value["_target_"], "_partial_": True})
        arguments = {key: _built(item) for key, item in value.items() if not key.startswith("_")}
        return build(*_built(value.get("_args_", [])), **arguments)
    if isinstance(value, Mapping):
        return {key: _built(item) for key, item in value.items()}
    return [_built(item) for item in value] if isinstance(value, list | tuple) else value


def _members(value: Any) -> list[Any]:
    """Loggers or callbacks as a list, from one, a list of them, or a mapping from their names."""
    built = _built(value)
    members = built.values() if isinstance(built, dict) else built if isinstance(built, list) else [built]
    return [member for member in members if member]


def _group(config: Config, name: str) -> Any:
    """One of Lightning's groups. From Python, it may name an option, as on the command line."""
    value = getattr(config, name)
    return group_option(name, value, config.out or f"runs/{config.experiment}") if isinstance(value, str) else value


def _trainer_keys(config: Config) -> dict[str, Any]:
    """Lightning's keys: the user's own, and defaults that suit one pass with no gradient."""
    keys = {"_target_": "lightning.Trainer", "devices": 1, "enable_model_summary": False, **_group(config, "trainer")}
    if keys.setdefault("max_epochs", 1) != 1:
        raise InputError("a fit is one pass in full precision: leave trainer.precision and max_epochs unset")
    if isinstance(keys["devices"], int) and keys["devices"] > MAX_PROCESSES:
        raise InputError(f"trainer.devices={keys['devices']} is out of range: it must be {MAX_PROCESSES} at most")
    if keys.get("accelerator", "auto") == "auto" and not torch.cuda.is_available():
        keys["accelerator"] = "cpu"  # Apple's GPUs lack the float64 that statistics are kept in
    callbacks = _members(_group(config, "callbacks")) + _members(keys.get("callbacks"))
    if not keys.setdefault("enable_progress_bar", any(isinstance(item, ProgressBar) for item in callbacks)):
        callbacks = [item for item in callbacks if not isinstance(item, ProgressBar)]
    keys.setdefault("enable_checkpointing", any(isinstance(item, Checkpoint) for item in callbacks))
    keys.setdefault("default_root_dir", config.out)
    loggers = _members(_group(config, "logger")) + _members(keys.get("logger"))
    return keys | {"callbacks": callbacks, "logger": True if loggers == [True] else loggers or False}


def make_trainer(config: Config) -> Trainer:
    """The trainer that `config` describes, or holds."""
    if isinstance(config.trainer, Trainer):
        if config.logger or config.callbacks:
            raise InputError("give the logger and callbacks to your Trainer, since it is built already")
        return config.trainer
    try:
        with quietly():
            return _built(_trainer_keys(config))
    except InputError:
        raise
    except Exception as error:  # whatever a user's own classes raise, too
        raise InputError(f"trainer: {' '.join(str(error).splitlines()[:2])}") from error


def run_fit(trainer: Trainer, module: LightningModule, data: LightningDataModule) -> None:
    """`trainer.fit(module, data)`, on as many processes as the trainer asks for, without running the caller again."""
    with quietly(), helper_processes(trainer, module, data):
        try:
            trainer.fit(module, datamodule=data)
        except MisconfigurationException as error:
            raise InputError(f"trainer: {error}") from error
        except SystemExit as error:
            if isinstance(error.__context__, KeyboardInterrupt):  # Lightning turns Ctrl-C into an exit of its own
                raise KeyboardInterrupt from None
            if trainer.received_sigterm:  # and ends with status 0 when it is told to stop
                raise SystemExit(128 + signal.SIGTERM) from None
            raise
