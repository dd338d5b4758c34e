"""The reward of an episode's last step."""

import math
from dataclasses import dataclass

from supersonic.environment.episode import Episode, Gain
from supersonic.policy_definition.rewards import RewardFunction
from supersonic.protocol import BadInput

FAILURE = 0.99
"""A candidate that fails is rewarded as one that made the code 1% worse."""


@dataclass(frozen=True)
class Rewarder:
    """Rewards what a step did to the candidate that is held, so a reverted edit counts as no change.

    Algorithms get it shifted and scaled, so that one learning rate suits every task and reward.
    """

    function: RewardFunction
    neutral: float = 0.0
    scale: float = 1.0

    def __call__(self, episode: Episode) -> float:
        if episode.outcome is None:
            return self.of(Gain(FAILURE, dict.fromkeys(episode.gain.costs, FAILURE)))
        return self.of(episode.outcome if episode.moved else Gain(1.0, dict.fromkeys(episode.gain.costs, 1.0)))

    def of(self, gain: Gain) -> float:
        reward = float(self.function(gain))
        if not math.isfinite(reward):
            raise BadInput(f"the reward function gave {reward} for a ratio of {gain.ratio}")
        return (reward - self.neutral) / self.scale
