"""A rewarder computes the reward of one step."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from supersonic.environment.episode import Gain
from supersonic.protocol import BadInput

RewardFunction = Callable[[Gain], float]

FAILURE = 0.99
"""A candidate that fails is rewarded as one that made the code at least 1% worse."""


def even(ratio: float, costs: Iterable[str]) -> Gain:
    """Return the gain that has this ratio in the metric and in each cost."""
    return Gain(ratio, dict.fromkeys(costs, ratio))


def reward_of(function: RewardFunction, gain: Gain) -> float:
    reward = float(function(gain))
    if not math.isfinite(reward):
        raise BadInput(f"the reward function gave {reward} for a ratio of {gain.ratio}")
    return reward


@dataclass(frozen=True)
class Rewarder:
    """Rewards a step for training, where leaving things as they are earns 0."""

    function: RewardFunction
    neutral: float
    """What the function gives for no change."""
    scale: float = 1.0
    """Divides the reward, so that one learning rate suits every task and reward."""

    def __call__(self, gain: Gain) -> float:
        reward = reward_of(self.function, gain) - self.neutral
        if reward == 0 and gain.ratio < 1:
            # If losses were free, as `func` has them, the best policy would take every choice.
            reward = min(self.neutral - reward_of(self.function, gain.raised(-1)), 0)
        return reward / self.scale
