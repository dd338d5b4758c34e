"""The episodes that algorithms train on, as chains of decisions, and the Gymnasium environment that plays them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from supersonic.environment.episode import Mask, Vector


@dataclass(frozen=True, eq=False)
class Decision:
    """One step of an episode. Taking an option changes nothing in it, so tree search can branch anywhere."""

    observation: Vector
    take: Callable[[int], tuple["Decision", float]] | None = None
    """Takes an option by its number, and returns the next decision and the reward. `None` once the episode is over."""


@dataclass(frozen=True)
class Demonstration:
    """A good real episode to imitate. It has one more observation than actions."""

    observations: list[Vector]
    actions: list[int]
    rewards: list[float]


class PracticeEnv(gymnasium.Env[Vector, int]):
    """An action is the number of one of the choices on offer. The last, or a masked one, leaves things as they are."""

    decision: Decision

    def __init__(self, begin: Callable[[np.random.Generator], Decision], length: int, options: int) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (length,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(options)
        self._begin, self._options = begin, options

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        self.decision = self._begin(self.np_random)
        return self.decision.observation, {}

    def step(self, action: int) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        if not self.decision.take:
            raise gymnasium.error.ResetNeeded("the episode is over")
        self.decision, reward = self.decision.take(int(action) if self.action_masks()[action] else self._options - 1)
        return self.decision.observation, reward, not self.decision.take, False, {}

    def action_masks(self) -> Mask:
        return self.decision.observation[-self._options :] > 0
