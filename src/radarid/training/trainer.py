"""Lightning, set up for one pass that gathers statistics and takes no gradient step."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import RichProgressBar
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities import rank_zero_only

from radarid.errors import InputError


class Unwrapped(DDPStrategy):
    """DDP's processes and collectives, without the wrapper that refuses a module with no parameters."""

    def configure_ddp(self) -> None:
        pass


class Gatherer(lightning.LightningModule):
    """A module that only looks at its batches. Each process takes its own share of the files."""

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False

    def configure_optimizers(self) -> None:
        return None

    def share(self, items: list[Any]) -> list[Any]:
        """This process's part of `items`. Nothing is repeated to even the parts out, as a sampler would."""
        return items[self.trainer.global_rank :: self.trainer.world_size]

    def from_everyone(self, value: Any) -> Iterator[Any]:
        """Each process's `value`, in order of rank, one at a time."""
        for rank in range(self.trainer.world_size):
            yield self.trainer.strategy.broadcast(value, rank)

    def in_step(self, batches: Iterable[Any], count: int) -> "Batches":
        """This process's `count` batches, then empty ones: Lightning has every process meet at each step."""
        return Batches(batches, max(self.from_everyone(count)))


class Batches:
    """Batches of a known number, so that the progress bar has an end. There is always one, if only empty."""

    def __init__(self, batches: Iterable[Any], count: int) -> None:
        self.batches = batches
        self.count = max(1, count)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        batches = iter(self.batches)
        return (next(batches, []) for _ in range(self.count))


class Progress(RichProgressBar):
    def _get_train_description(self, current_epoch: int) -> str:
        return "Gathering statistics"


def is_main_process() -> bool:
    """Whether this process chooses the settings and writes the results."""
    return getattr(rank_zero_only, "rank", 0) == 0


@contextmanager
def _quietly() -> Iterator[None]:
    """Lightning's advice is about training by gradient descent."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def make_trainer(given: Mapping[str, Any]) -> lightning.Trainer:
    """A trainer from Lightning's own keys."""
    keys: dict[str, Any] = {"logger": False, "enable_checkpointing": False, "enable_model_summary": False, **given}
    if str(keys.pop("precision", 32)) not in ("32", "32-true") or keys.pop("max_epochs", 1) != 1:
        raise InputError("a fit is one pass in full precision: leave trainer.precision and max_epochs unset")
    callbacks: list[lightning.Callback] = [Progress(leave=True)] if keys.get("enable_progress_bar", True) else []
    if keys.get("accelerator", "auto") == "auto" and not torch.cuda.is_available():
        keys["accelerator"] = "cpu"  # Apple's GPUs lack the float64 that statistics are kept in
    try:
        with _quietly():
            keys |= {"max_epochs": 1, "use_distributed_sampler": False, "callbacks": callbacks}
            trainer = lightning.Trainer(**keys)
            if isinstance(trainer.strategy, DDPStrategy):
                keys["strategy"] = Unwrapped()
                trainer = lightning.Trainer(**keys)
            return trainer
    except Exception as error:
        raise InputError(f"trainer: {error}") from error


def run(trainer: lightning.Trainer, module: Gatherer) -> None:
    """Pass over the module's own batches."""
    with _quietly(), torch.no_grad():
        try:
            trainer.fit(module)
        except SystemExit:
            if trainer.interrupted:  # Lightning turns Ctrl-C into an exit of its own
                raise KeyboardInterrupt from None
            raise
