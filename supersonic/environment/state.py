"""`State` is the interface of a state representation, which turns a position into the numbers that a policy sees."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from supersonic.environment.episode import Vector
from supersonic.protocol import Observation
from supersonic.storage.store import Store

EMPTY = np.zeros(0, np.float32)
SCALING = ("bend", "mean", "factor")
"""The names of the arrays that `scaled` reads."""
SOFT_LIMIT = 3.0
"""Beyond this many standard deviations an input grows only as a logarithm. A hard limit would hide where it goes."""
SKEW_DROP = 0.5
"""A column is taken as a logarithm if that makes it this much less skewed, as it does most counts and sizes."""


def scaling(vectors: ArrayLike) -> dict[str, Vector]:
    """Return the arrays with which `scaled` standardises each column of the vectors.

    A column that never varied is still passed on, since it may vary at a position that only a trained policy reaches.
    """
    table = np.asarray(vectors, np.float64)
    units = [np.quantile(np.abs(column[column != 0]), 0.1) if column.any() else 1.0 for column in table.T]
    bend = 1 / np.array(units).clip(1e-12)
    bend[_skew(np.arcsinh(table * bend)) > _skew(table) - SKEW_DROP] = 0
    table = _bent(table, bend)
    deviation, size = table.std(axis=0), np.abs(table).max(axis=0)
    factor = 1 / np.where(deviation > 1e-6 * size + 1e-12, deviation, np.maximum(size, 1))
    return dict(zip(SCALING, (each.astype(np.float32) for each in (bend, table.mean(axis=0), factor)), strict=True))


def scaled(values: ArrayLike, arrays: Mapping[str, Vector]) -> Vector:
    standard = (_bent(np.asarray(values, np.float64), arrays["bend"]) - arrays["mean"]) * arrays["factor"]
    return (SOFT_LIMIT * np.arcsinh(standard / SOFT_LIMIT)).astype(np.float32)


def _bent(values: np.ndarray, bend: np.ndarray) -> np.ndarray:
    return np.where(bend > 0, np.arcsinh(values * bend), values)


def _skew(table: np.ndarray) -> np.ndarray:
    return np.abs((((table - table.mean(axis=0)) / (table.std(axis=0) + 1e-30)) ** 3).mean(axis=0))


@dataclass(frozen=True)
class Fitted:
    """This is all that a client saves of a fitted state: a JSON configuration and arrays."""

    config: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, Any] = field(default_factory=dict)


class State(ABC):
    """A state represents a position as a vector of fixed size. It knows nothing of what was measured."""

    cost: ClassVar[int] = 0
    """Ranks the states by how expensive they are to deploy. Among tied clients, the cheapest wins."""
    of_program: ClassVar[bool] = False
    """Whether the vector describes the program itself, so that training may add noise to it."""

    def __init__(self, fitted: Fitted, store: Store | None = None) -> None:
        self.fitted, self._store = fitted, store

    @classmethod
    def fit(cls, observations: Sequence[Observation], bert_model: str, store: Store | None = None) -> Self:
        """Fit the state to the observations of the training programs. By default there is nothing to fit."""
        return cls(Fitted(), store)

    @abstractmethod
    def size(self, actions: int) -> int:
        """Return the length of the vector for a client that knows this many actions."""

    @abstractmethod
    def vector(self, observation: Observation, recent: Sequence[str], actions: tuple[str, ...]) -> Vector:
        """Return the state of a position that the `recent` actions led to, for a client that knows `actions`."""

    def of_site(self, text: str) -> Vector:
        """Encode the text of a choice's site. By default the text is ignored."""
        return EMPTY
