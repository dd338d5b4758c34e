"""Episodes as a Gymnasium environment."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from supersonic.environment.encoder import BOUND, Encoder
from supersonic.environment.episode import Episode, Gain, Mask, Vector
from supersonic.environment.rewarder import Rewarder


class TaskEnv(gymnasium.Env[Vector, int]):
    """An observation ends with the action mask. A masked action uses up a step and changes nothing."""

    episode: Episode

    def __init__(
        self,
        begin: Callable[[np.random.Generator], Episode],
        actions: tuple[str, ...],
        encoder: Encoder,
        rewarder: Rewarder,
        noise: float = 0.0,
        on_close: Callable[[], object] = lambda: None,
    ) -> None:
        self.actions, self.encoder = actions, encoder
        self.observation_space = gymnasium.spaces.Box(-BOUND, BOUND, (encoder.inputs + len(actions),), np.float32)
        self.action_space = gymnasium.spaces.Discrete(len(actions))
        self._begin, self._rewarder, self._noise, self._on_close = begin, rewarder, noise, on_close

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        self.episode = self._begin(self.np_random)
        self.encoder = self.encoder.blurred(self._noise, self.np_random)
        return self.encoder(self.episode), self._info(masked=False)

    def step(self, action: int) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        masked = not self.episode.mask[action]
        if masked:
            self.episode = replace(self.episode, left=self.episode.left - 1, outcome=Gain(), moved=False)
        else:
            self.episode = self.episode.step(int(action))
        # The budget is part of the observation, so its end is a true end and no truncation.
        return (self.encoder(self.episode), self._rewarder(self.episode), self.episode.over, False, self._info(masked))

    def action_masks(self) -> Mask:
        return self.episode.mask.copy()

    def close(self) -> None:
        self._on_close()

    def _info(self, masked: bool) -> dict[str, Any]:
        return {"ratio": self.episode.gain.ratio, "masked": masked}
