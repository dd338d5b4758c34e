"""What an algorithm trains on. Every reward in it is that of a real measurement."""

from dataclasses import replace

import numpy as np

from supersonic.environment.encoder import INPUTS
from supersonic.environment.episode import Vector
from supersonic.environment.rewarder import Rewarder, RewardFunction, even, reward_of
from supersonic.learning.training.decisions import Demonstration, PracticeEnv
from supersonic.learning.training.knobs import Knob
from supersonic.learning.training.outcomes import Outcomes
from supersonic.learning.training.recorded_choices import RecordedChoices
from supersonic.learning.training.walks import NewProblem, Walks
from supersonic.protocol import ActionSet

NOISE = Knob(0.7, 0.0, 3.0)
"""The standard deviation of the noise that is added to a recorded state, so that no program is learned by heart."""
CAUTION = Knob(1.5, 0.0, 3.0)
"""How many standard errors of its action's mean effect an edit is charged."""
WALKING_LOGIT = 3.0
"""A walk's steps start this far above stopping, and all alike, since a step that loses may prepare a gain."""


def horizon(action_set: ActionSet) -> int:
    """Return over how many steps a choice can pay. It is 0 for edits and searches, which are judged at once."""
    return 0 if action_set.searches else action_set.walk


class Practice:
    """Gives an algorithm its environments, the recorded outcomes, a prior over the actions, and demonstrations."""

    def __init__(
        self,
        outcomes: Outcomes,
        reward: RewardFunction,
        noise: float = 0.0,
        caution: float = CAUTION.default,
        real: NewProblem | None = None,
    ) -> None:
        """With `real`, walks run on the task itself."""
        self.outcomes, self.encoder, self.walk = outcomes, outcomes.encoder, horizon(outcomes.action_set)
        rewarder = Rewarder(reward, reward_of(reward, even(1.0, outcomes.costs)))
        rewards = np.array(list(map(rewarder, outcomes.gains)))
        scale = float(np.sqrt(np.mean(rewards**2))) or 1.0
        self.recorded = RecordedChoices(outcomes, rewards / scale, noise, caution)
        self._episodes: RecordedChoices | Walks = self.recorded
        if self.walk:
            self._episodes = Walks(outcomes, rewards / scale, replace(rewarder, scale=scale), real)
        self.options = self._episodes.slots + 1
        self.critic_inputs = self.encoder.state_size + 1 + self.encoder.choice_size

    def environment(self, rng: np.random.Generator | None = None) -> PracticeEnv:
        """Make a new environment, seeded from `rng` if one is given."""
        length = self.critic_inputs + self._episodes.slots * (INPUTS + self.encoder.choice_size) + self.options
        env = PracticeEnv(self._episodes.begin, length, self.options)
        if rng:
            env.reset(seed=int(rng.integers(2**31)))
        return env

    def demonstration(self, rng: np.random.Generator) -> Demonstration:
        return self._episodes.demonstration(rng)

    def logits(self, sharpness: float) -> Vector:
        """Return prior logits, which favour each action by its mean reward."""
        if self.walk:
            return np.full(len(self.encoder.actions), WALKING_LOGIT, np.float32)
        return (sharpness * self.recorded.means).clip(-3, 3).astype(np.float32)

    def action_values(self, discount: float) -> Vector:
        """Return prior action values: each action's mean reward, and in a walk a hopeful guess of what follows."""
        future = sum(discount**step for step in range(1, self.walk // 2 + 1)) * max(self.recorded.means.max(), 0)
        return (self.recorded.means + future).astype(np.float32)
