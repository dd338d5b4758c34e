"""`TaskEnv` presents measured episodes through the Gymnasium interface, for a user's own training loop."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from supersonic.environment.encoder import ACTION, INPUTS, LISTED, Encoder
from supersonic.environment.episode import Episode, Gain, Mask, Vector
from supersonic.environment.rewarder import FAILURE, RewardFunction, even, reward_of
from supersonic.protocol import Choice

BOUND = 10.0


class TaskEnv(gymnasium.Env[Vector, int]):
    """This Gymnasium environment runs the episodes that `begin` creates.

    The first indices of the action space are `actions`, and the next `slots` are the position's `choices`. An
    observation holds the state, the share of the budget that is left, each choice's action and inputs, and the mask.
    A masked action uses up a step and changes nothing.
    """

    episode: Episode

    def __init__(
        self,
        begin: Callable[[np.random.Generator], Episode],
        encoder: Encoder,
        slots: int,
        reward: RewardFunction,
        on_close: Callable[[], object],
    ) -> None:
        self.actions, self._encoder, self._slots = encoder.actions, encoder, slots
        length = encoder.state_size + 1 + slots * (1 + encoder.choice_size) + len(self.actions) + slots
        self.observation_space = gymnasium.spaces.Box(-BOUND, BOUND, (length,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(len(self.actions) + slots)
        self._begin, self._reward, self._on_close = begin, reward, on_close

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        self.episode = self._begin(self.np_random)
        self._budget = self.episode.left
        return self._observation(), self._info(masked=False)

    def step(self, action: int) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        masked = not self.action_masks()[action]
        if masked:
            self.episode = replace(self.episode, left=self.episode.left - 1, outcome=Gain())
        else:
            self.episode = self.episode.step(int(action))
        reward = reward_of(self._reward, self.episode.outcome or even(FAILURE, self.episode.gain.costs))
        # The budget is part of the observation, so running out of it is termination, not truncation.
        return self._observation(), reward, self.episode.over, False, self._info(masked)

    def action_masks(self) -> Mask:
        mask = np.zeros(len(self.actions) + self._slots, bool)
        mask[: len(self.episode.mask)] = self.episode.mask
        return mask

    @property
    def choices(self) -> tuple[Choice, ...]:
        """The choices that the indices after the actions stand for at this step."""
        return self.episode.place.choices

    def close(self) -> None:
        self._on_close()

    def _observation(self) -> Vector:
        place, encoder = self.episode.place, self._encoder
        slots = np.zeros((self._slots, INPUTS + encoder.choice_size), np.float32)
        slots[: len(place.choices)] = encoder.slots(place.choices)
        slots[:, ACTION] /= len(self.actions)
        state, left = encoder.of_position(place.observation, place.recent), self.episode.left / self._budget
        parts = state, [left], np.delete(slots, LISTED, axis=1).ravel(), self.action_masks()
        return np.concatenate(parts, dtype=np.float32).clip(-BOUND, BOUND)

    def _info(self, masked: bool) -> dict[str, Any]:
        return {"ratio": self.episode.gain.ratio, "masked": masked}
