"""An episode as the vector that a client sees: the state, the context, and then the mask."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from supersonic.environment.episode import Episode, Vector
from supersonic.policy_definition.states.base import State

CONTEXT = 4
BOUND = 10.0


@dataclass(frozen=True, eq=False)
class Encoder:
    state: State
    actions: int
    horizon: int
    """The evaluations of an episode in training. Longer budgets look like its first steps."""
    offset: Vector | float = 0.0

    @property
    def inputs(self) -> int:
        """How many numbers come before the mask."""
        return self.state.size(self.actions) + CONTEXT

    def blurred(self, noise: float, rng: np.random.Generator) -> Self:
        """Shift the program's vector at random, so that a client cannot know a training program by heart."""
        if not (noise and self.state.of_program):
            return self
        return replace(self, offset=rng.normal(0, noise, self.state.size(self.actions)).astype(np.float32))

    def __call__(self, episode: Episode) -> Vector:
        context = (
            math.asinh(10 * math.log(episode.gain.ratio)) / 2,
            min(episode.left / self.horizon, 1),
            min(episode.spent / self.horizon, 1),
            math.log1p(episode.place.focus),
        )
        parts = self.state.vector(episode, self.actions) + self.offset, context, episode.mask[: self.actions]
        return np.concatenate(parts, dtype=np.float32).clip(-BOUND, BOUND)
