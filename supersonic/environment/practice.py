"""What clients train on without a compiler: a model of the task, fitted to the survey. No score comes from it."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Episode, Gain, Vector
from supersonic.environment.experience import Experience, Tally
from supersonic.environment.gym_env import TaskEnv
from supersonic.environment.rewarder import Rewarder
from supersonic.environment.stitched_model import StitchedModel
from supersonic.environment.table_model import TableModel
from supersonic.policy_definition.knobs import Knob
from supersonic.policy_definition.rewards import RewardFunction
from supersonic.policy_definition.states.base import State
from supersonic.protocol import ActionSet, Observation

ACTIONS = 96
"""The most that a client chooses among. Deploy goes on to the rest in their ranked order."""
NOISE = Knob(0.5, 0.0, 1.5)
"""How much the program's state is blurred in practice, in standard deviations."""


@dataclass(frozen=True)
class Demonstration:
    observations: list[Vector]
    actions: list[int]
    rewards: list[float]


class Model(Protocol):
    def outcomes(self) -> Iterator[tuple[int, Gain | None]]:
        """Each measurement that it is built on: the action, and its gain or failure."""

    def begin(self, rng: np.random.Generator, budget: int) -> Episode: ...

    def example(self, rng: np.random.Generator, budget: int) -> Iterator[tuple[Episode, int, Episode]]:
        """A good episode with its wasted steps left out: before each step, its action, and after it."""


class Practice:
    """What an algorithm learns from: environments, a prior over the actions, and demonstrations."""

    def __init__(
        self,
        experience: Experience,
        action_set: ActionSet,
        observations: Mapping[str, Observation],
        state: State,
        reward: RewardFunction,
        horizon: int,
        noise: float = NOISE.default,
    ) -> None:
        sweeps, self._noise = experience.second or experience.first, noise
        stitched = any(sweep.steps for sweep in sweeps)
        self.actions = _vocabulary(experience, action_set, stitched)
        self.encoder = Encoder(state, len(self.actions), horizon)
        self._budget = max(1, horizon - 1)  # On a real program, measuring the start takes one.
        costs = tuple(sorted({name for sweep in sweeps for each in sweep.recording.transitions for name in each.costs}))
        self._model: Model = (
            StitchedModel(experience.first + experience.second, self.actions, action_set, costs)
            if stitched
            else TableModel(experience, self.actions, action_set.walk, costs, observations)
        )

        unscaled = Rewarder(reward, Rewarder(reward).of(Gain(1.0, dict.fromkeys(costs, 1.0))))
        totals, tries, squares = np.zeros(len(self.actions)), np.zeros(len(self.actions)), 0.0
        for action, gain in self._model.outcomes():
            earned = unscaled.of(gain) if gain and (gain.ratio > 1 or action_set.walk) else 0.0
            totals[action] += earned
            tries[action] += 1
            squares += earned**2
        self.rewarder = replace(unscaled, scale=math.sqrt(squares / max(tries.sum(), 1)) or 1.0)
        self._means = totals / (tries + 1) / self.rewarder.scale
        # Moving on is worth what a middling action is, so that at first only the better half is tried at a focus.
        self._means[[name in action_set.free for name in self.actions]] = np.median(self._means)

    def environment(self, rng: np.random.Generator | None = None) -> TaskEnv:
        """A new environment, seeded from `rng` if one is given."""
        env = TaskEnv(
            functools.partial(self._model.begin, budget=self._budget),
            self.actions,
            self.encoder,
            self.rewarder,
            self._noise,
        )
        if rng:
            env.reset(seed=int(rng.integers(2**31)))
        return env

    def logits(self, sharpness: float) -> Vector:
        """A policy that takes each action in proportion to its mean reward, to the power of `sharpness`."""
        means = self._means.clip(0)
        logs = np.log(means + 0.05 * means.mean() + 1e-9)
        return (sharpness * (logs - logs.mean())).astype(np.float32)

    def action_values(self, discount: float) -> Vector:
        """Each action's mean reward, and the discounted rewards of the best others after it."""
        later = np.sort(self._means)[::-1][: self.encoder.horizon]
        future = later.mean() * sum(discount**step for step in range(1, len(later) // 2 + 1))
        return (self._means + future).astype(np.float32)

    def demonstration(self, rng: np.random.Generator) -> Demonstration:
        steps = list(self._model.example(rng, self._budget))
        encoder = self.encoder.blurred(self._noise, rng)
        observations = [*(encoder(before) for before, _, _ in steps), encoder(steps[-1][2])]
        return Demonstration(observations, [step[1] for step in steps], [self.rewarder(step[2]) for step in steps])


def _vocabulary(experience: Experience, action_set: ActionSet, stitched: bool) -> tuple[str, ...]:
    tally = Tally((experience.between or experience.first) + experience.second)
    known = tally.tries if stitched else {name for s in experience.second or experience.first for name in s.legal}
    names = [name for name in action_set.actions if name in known and name not in action_set.free]
    best = sorted(names or action_set.actions, key=lambda name: -tally.mean_gain(name))[:ACTIONS]
    return tuple(dict.fromkeys((*best, *(action_set.free if stitched else ()))))
