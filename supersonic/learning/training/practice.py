"""What an algorithm trains on: the task itself if evaluations are cheap, and otherwise the effect model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Episode, Gain, Vector, columns_of
from supersonic.environment.gym_env import TaskEnv
from supersonic.environment.rewarder import Rewarder, RewardFunction, rewarded_gain
from supersonic.learning.models.effects import EffectModel
from supersonic.learning.training.experience import Experience
from supersonic.learning.training.knobs import Knob
from supersonic.learning.training.simulation import Simulation

SLOTS = 24
"""How many listed choices a client sees at once in training. At deploy it rates them all."""
NOISE = Knob(0.5, 0.0, 1.5)
"""The standard deviation of the noise that is added to a program's state in simulated episodes."""

Begin = Callable[[np.random.Generator, int], Episode]
"""Starts an episode with the given budget of evaluations."""


@dataclass(frozen=True)
class Demonstration:
    """A good real episode to imitate. It has one more observation than actions."""

    observations: list[Vector]
    actions: list[int]
    rewards: list[float]


class Practice:
    """Gives an algorithm its environments, a prior over the actions, and demonstrations."""

    def __init__(
        self,
        experience: Experience,
        model: EffectModel,
        encoder: Encoder,
        walk: int,
        reward: RewardFunction,
        noise: float = 0.0,
        real: Begin | None = None,
    ) -> None:
        """With `real`, episodes run on the task itself instead of the simulation."""
        self.actions, self.walk = encoder.actions, walk
        self.encoder = replace(encoder, slots=min(SLOTS, max(len(each.choices) for each in experience.sweeps)))
        self._simulation = Simulation(experience, model, self.encoder, walk)
        self._begin = real or self._simulation.begin
        # Noise hides which program this is. In a walk it would also hide the position, which the policy needs.
        self._noise = 0.0 if real or walk else noise
        self._budget = max(1, encoder.horizon - 1)  # On a real program, measuring the start takes one.

        costs, columns = self._simulation.costs, columns_of(self.actions)
        unscaled = Rewarder(reward, Rewarder(reward).of(Gain(1.0, dict.fromkeys(costs, 1.0))))
        totals, tries, squares = np.zeros(len(self.actions)), np.zeros(len(self.actions)), 0.0
        # Edits are judged by the rounds that began at a learned start, if there are any.
        rounds = [] if walk else [each.round for each in experience.sweeps if each.round > 0]
        for step in (each for each in experience.transitions(*set(rounds)) if each.choice.action in columns):
            outcome = Gain(step.ratio, dict.fromkeys(costs, step.ratio) | dict(step.costs)) if step.ratio else None
            earned = unscaled.of(rewarded_gain(outcome, bool(walk) or step.effect > 0, costs))
            totals[columns[step.choice.action]] += earned
            tries[columns[step.choice.action]] += 1
            squares += earned**2
        self.rewarder = replace(unscaled, scale=math.sqrt(squares / max(tries.sum(), 1)) or 1.0)
        self._means = totals / (tries + 1) / self.rewarder.scale

    def environment(self, rng: np.random.Generator | None = None) -> TaskEnv:
        """Make a new environment, seeded from `rng` if one is given."""
        env = TaskEnv(lambda own: self._begin(own, self._budget), self.encoder, self.rewarder, self._noise)
        if rng:
            env.reset(seed=int(rng.integers(2**31)))
        return env

    def logits(self, sharpness: float) -> Vector:
        """Return prior logits that take each edit in proportion to its mean reward, to the power of `sharpness`.

        In a walk they are uniform, since a step that loses may prepare a gain.
        """
        means = self._means.clip(0)
        logs = np.log(means + 0.05 * means.mean() + 1e-9)
        return (0 if self.walk else sharpness) * (logs - logs.mean()).astype(np.float32)

    def action_values(self, discount: float) -> Vector:
        """Return prior action values: each action's mean reward, plus the discounted rewards of the best actions."""
        best_means = np.sort(self._means)[::-1][: self.encoder.horizon]
        future = best_means.mean() * sum(discount**step for step in range(1, len(best_means) // 2 + 1))
        return (self._means + future).astype(np.float32)

    def demonstration(self, rng: np.random.Generator) -> Demonstration:
        steps: list[tuple[Episode, int, Episode]] = []
        while not steps:
            steps = list(self._simulation.example(rng, self._budget))
        encoder = self.encoder.blurred(self._noise, rng)
        observations = [*(encoder(before) for before, _, _ in steps), encoder(steps[-1][2])]
        actions = [action for _, action, _ in steps]
        return Demonstration(observations, actions, [self.rewarder(after) for _, _, after in steps])
