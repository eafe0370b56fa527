"""What the data modules of both recognisers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain, islice, repeat
from typing import Any, ClassVar, Generic, TypeVar

from lightning import LightningDataModule

from radarid.errors import InputError
from radarid.signal.tracks import TrackT
from radarid.sources.request import READING, Request, make_request

T = TypeVar("T")
PATH_KEYS = ("path", "test_path", "background")
FIXED_BY_CHECKPOINT = ("model", "match", "data.clip_ms", "data.max_hz")


class Batches:
    """One pass over `count` batches. Empty ones make up the number, since Lightning has processes meet at each step."""

    def __init__(self, batches: Iterable[Any], count: int) -> None:
        self.batches = batches
        self.count = max(1, count)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        return islice(chain(self.batches, repeat(())), self.count)


class TrackData(LightningDataModule, ABC, Generic[TrackT]):
    """Labelled tracks, from whatever `radarid.fit` takes: a path, or arrays and their `labels`.

    The keywords are the keys that describe the data. With `checkpoint`, a model or its path, the tracks are read
    for that model, and a fit adds them to it.
    """

    recogniser: ClassVar[str]
    keys: ClassVar[list[str]] = [*READING, "data.positive", "batch_size"]

    def __init__(self, source: Any = None, labels: Any = None, **keywords: Any) -> None:
        super().__init__()
        if not isinstance(source, Request):
            source = make_request(source, labels, {"experiment": self.recogniser} | keywords, self.keys)
        self.request = source
        self.config = source.config
        self.earlier = source.model
        self.background: list[TrackT] = []
        if self.config.recogniser != self.recogniser:
            raise InputError(f"{type(self).__name__} is for {self.recogniser}, and not for {self.config.recogniser}")
        if self.earlier and source.source is None and source.background is None:
            raise InputError("give the data to add as data.path=PATH. To test a fitted model, use radarid evaluate")
        if self.earlier and (fixed := [key for key in FIXED_BY_CHECKPOINT if self.config.is_given(key)]):
            raise InputError(f"a checkpoint's settings are kept, so {fixed[0]} can't be set with it")
        # Lightning's checkpoints hold these, so they leave the paths out.
        self.save_hyperparameters(
            {"data": {key: value for key, value in asdict(self.config.data).items() if key not in PATH_KEYS}}
        )

    @property
    @abstractmethod
    def classes(self) -> list[str]:
        """The classes of the model that a fit will give."""

    @property
    @abstractmethod
    def tracks(self) -> list[TrackT]:
        """What is fitted on."""

    @abstractmethod
    def check_readable(self, test: Sequence[TrackT]) -> None:
        """Find out before the fit that the model will not be able to take some of the `test` tracks."""

    def _share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's part of `items`. Nothing is repeated to even the parts out, as a sampler would."""
        return items[self.trainer.global_rank :: self.trainer.world_size] if self.trainer else items

    def _in_step(self, batches: Iterable[Any], count: int) -> Batches:
        """This process's `count` batches, made up to as many as any other process has."""
        if trainer := self.trainer:
            count = max([trainer.strategy.broadcast(count, rank) for rank in range(trainer.world_size)])
        return Batches(batches, count)
