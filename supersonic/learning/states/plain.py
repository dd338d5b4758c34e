"""The states that need no model."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from supersonic.environment.episode import Vector, columns_of
from supersonic.environment.state import State
from supersonic.learning.states.base import ProgramState
from supersonic.protocol import Observation


class Actionhistory(State):
    """For each action, how lately it was taken: 1 for the last, 1/2 for the one before, and so on, or else 0."""

    def size(self, actions: int) -> int:
        return actions

    def vector(self, observation: Observation, recent: Sequence[str], actions: tuple[str, ...]) -> Vector:
        history, columns = np.zeros(len(actions), np.float32), columns_of(actions)
        for at, action in enumerate(recent, 1):
            if action in columns:
                history[columns[action]] = 0.5 ** (len(recent) - at)
        return history


class Features(ProgramState):
    """The numeric features that the task itself reports. Any that it has appended since the training are ignored."""

    def embed(self, observation: Observation) -> ArrayLike:
        trained = self.fitted.arrays.get("mean", observation.features)
        return observation.features[: len(trained)]


def from_function(name: str, function: Callable[[Observation], ArrayLike]) -> type[ProgramState]:
    """Wrap a user's function as a state class."""
    return type(name, (ProgramState,), {"embed": staticmethod(function), "cost": 1})
