"""What training, tuning and saving need from a model of either family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

Arrays = dict[str, np.ndarray]
Data = TypeVar("Data")


class Settings(BaseModel):
    """A kind's settings: flat, each with a default and a `Field(description=...)`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Choice:
    """A setting searched over a few values."""

    options: tuple[str | int | float | bool | None, ...]


@dataclass(frozen=True)
class Range:
    """A setting searched between two bounds, both included; over whole numbers if both are `int`."""

    low: float
    high: float
    log: bool = False


class Progress(NamedTuple):
    """One point on a learning curve."""

    done: float  # share of the whole fit, in (0, 1]
    loss: float
    checkpoint: Arrays | None = None  # given as `Run.resume`, continues the fit from this point


@dataclass(frozen=True, kw_only=True)
class Run:
    """The circumstances of one fit, as opposed to the settings of the model.

    With several workers, `torch.distributed` is initialised and every rank is handed the same data. Each
    trains on its own shard and calls `report` equally often. Rank 0's model is the one that is kept.
    """

    seed: int = 0
    device: str = "cpu"
    rank: int = 0
    workers: int = 1
    effort: float = 1.0  # share of the usual steps, trees or sampled people; a search screens with less
    resume: Arrays | None = None
    report: Callable[[Progress], None] = lambda progress: None


class Saved(NamedTuple):
    """All that a fit learned. It holds no person's id."""

    facts: dict[str, Any]  # plain JSON, all finite
    arrays: Arrays


class Model(ABC, Generic[Data]):
    """A fitted model. Warnings meant for the user are logged, on loggers named after the module."""

    settings_type: ClassVar[type[Settings]]
    search_space: ClassVar[Mapping[str, Choice | Range]]
    trains_on_workers: ClassVar[bool] = False
    trains_on_gpu: ClassVar[bool] = False

    settings: Any  # an instance of `settings_type`

    @classmethod
    @abstractmethod
    def fit(cls, data: Data, settings: Any, run: Run) -> Self:
        """Fit to all of `data`. The same arguments give the same model."""

    @classmethod
    def check(cls, data: Data, settings: Any) -> None:
        """Raise `InputError`, quickly, if `fit` would refuse. Called before any worker starts."""

    @abstractmethod
    def holdout_loss(self, data: Data) -> float:
        """A loss on unseen people whose definition depends on `data` alone, so that any two fits compare."""

    @abstractmethod
    def to_saved(self) -> Saved: ...

    @classmethod
    @abstractmethod
    def from_saved(cls, saved: Saved, settings: Any) -> Self: ...
