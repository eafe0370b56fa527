"""What the fit modules of both recognisers share: one pass that gathers statistics, and takes no gradient step."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, ClassVar, Generic, TypeVar

import torch
from lightning import LightningModule
from lightning.pytorch.utilities import rank_zero_only
from torch import nn

from radarid.decision.recogniser import Recogniser
from radarid.errors import InputError
from radarid.io.checkpoint import from_stored, to_stored
from radarid.sources.request import layout_of, make_request
from radarid.training.data import TrackData

T = TypeVar("T")
DataT = TypeVar("DataT", bound=TrackData)
ModelT = TypeVar("ModelT", bound=Recogniser)
ENDED_EARLY = "The trainer ended the pass early: see its limit_train_batches, max_steps, max_time and fast_dev_run"


class StatisticsFit(LightningModule, ABC, Generic[DataT, ModelT]):
    """Fits in the first epoch of `trainer.fit(module, data)`, and then stops. The result is `module.model`.

    The keywords are `experiment`, and the keys of the recogniser's own groups and of `decision`.
    """

    data_module: type[DataT]
    groups: ClassVar[list[str]]
    model: ModelT

    def __init__(self, **keywords: Any) -> None:
        super().__init__()
        recogniser = self.data_module.recogniser
        if "checkpoint" in keywords:
            raise InputError(f"give the checkpoint to {self.data_module.__name__}, which reads the data to suit it")
        self.config = make_request(None, None, {"experiment": recogniser} | keywords, self.groups).config
        if self.config.recogniser != recogniser:
            raise InputError(f"{type(self).__name__} is for {recogniser}, and not for {self.config.recogniser}")
        hyperparameters = {group: asdict(getattr(self.config, group)) for group in self.groups}
        # A key that is unset may be one that this recogniser would refuse, and only events use the span.
        decision = hyperparameters["decision"].items()
        hyperparameters["decision"] = {key: value for key, value in decision if value is not None and key != "event_s"}
        self.save_hyperparameters(hyperparameters)
        self.automatic_optimization = False
        # DDP refuses a module with no parameter, and Lightning counts steps only through an optimiser.
        self.placeholder = nn.Parameter(torch.zeros(1))
        self.is_fitted = False

    @abstractmethod
    def _new_model(self, data: DataT) -> ModelT:
        """A model with its settings chosen, which waits only for the statistics. Only the first process makes it."""

    @abstractmethod
    def _gather(self, batch: Any) -> None:
        """Take one batch in."""

    @abstractmethod
    def _solve(self) -> dict[str, float]:
        """Complete the model from what all processes have gathered. Gives the figures to log."""

    @property
    def data(self) -> DataT:
        """The data module that the trainer was given."""
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, self.data_module):
            raise InputError(f"{type(self).__name__} needs a {self.data_module.__name__}: trainer.fit(module, data)")
        return data

    def _from_everyone(self, value: T) -> Iterator[T]:
        """Each process's `value`, in order of rank, one at a time."""
        for rank in range(self.trainer.world_size):
            yield self.trainer.strategy.broadcast(value, rank)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([self.placeholder], lr=0)

    @torch.no_grad()
    def setup(self, stage: str) -> None:
        # A lone process would otherwise take its rank from SLURM_PROCID, and its loggers would write nothing.
        rank_zero_only.rank = self.trainer.global_rank  # type: ignore[attr-defined]
        data = self.data
        if self.trainer.precision != "32-true":
            raise InputError("a fit is one pass in full precision: leave trainer.precision and max_epochs unset")
        if data.earlier and (fixed := [key for key in ("model", "match") if self.config.is_given(key)]):
            raise InputError(f"a checkpoint's settings are kept, so {fixed[0]} can't be set with it")
        self.is_fitted = False
        model: Any = self._new_model(data) if self.trainer.is_global_zero else None
        self.model = self.trainer.strategy.broadcast(model)
        self.model.record.reading = layout_of(data.config)

    @torch.no_grad()
    def training_step(self, batch: Any, batch_idx: int) -> None:
        if batch and not self.is_fitted:
            self._gather(batch)
        self.optimizers().step()  # type: ignore[union-attr]

    @torch.no_grad()
    def on_train_epoch_end(self) -> None:
        self.trainer.should_stop = True
        if self.is_fitted:
            return
        figures = self._solve()
        self.model.operate(self.config.decision).float().eval()
        self.is_fitted = True
        self.log_dict({f"fit/{name}": float(value) for name, value in figures.items()}, sync_dist=True)

    def on_fit_end(self) -> None:
        if not self.is_fitted:
            raise InputError(f"nothing was fitted. {ENDED_EARLY}")

    # Lightning's own checkpoints, and what a spawned process hands back, hold the whole model through these.
    def get_extra_state(self) -> dict[str, Any]:
        return to_stored(self.model) if self.is_fitted else {}

    def set_extra_state(self, state: Any) -> None:
        if state:
            self.model = from_stored(state)  # type: ignore[assignment]
            self.is_fitted = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(self.get_extra_state())  # so that `radarid.load` opens it too
