"""A model of the task, fitted to the survey, on which clients train without a compiler.

Each surveyed program has a gain for each action, as measured in its sweep. An action that its sweep did
not try borrows the gain from another program, drawn anew in each episode. Gains multiply, and an action
gains once. Scores never come from this model.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Episode, Gain, Mask, Place, Vector
from supersonic.environment.experience import Experience, Sweep, Tally, log_gain
from supersonic.environment.gym_env import TaskEnv
from supersonic.environment.rewarder import Rewarder
from supersonic.policy_definition.knobs import Knob
from supersonic.policy_definition.rewards import RewardFunction
from supersonic.policy_definition.states.base import State
from supersonic.protocol import ActionSet, Observation

ACTIONS = 96
"""The most that a client chooses among. Deploy goes on to the rest in their ranked order."""
NOISE = Knob(0.5, 0.0, 1.5)
"""How much the program's state is blurred in practice, in standard deviations."""

Table = NDArray[np.float64]
"""For each action, the log of its gain in the metric and then in each cost. NaN where it fails."""


@dataclass(frozen=True)
class Demonstration:
    observations: list[Vector]
    actions: list[int]
    rewards: list[float]


@dataclass(frozen=True, eq=False)
class _Modelled:
    """A `Problem` whose candidate is the set of actions taken."""

    actions: tuple[str, ...]
    free: Mask
    walk: int
    costs: tuple[str, ...]
    table: Table

    def move(self, place: Place, action: int) -> Place:
        taken, logs = place.candidate
        logs = logs if action in taken else logs + self.table[action]
        return Place((taken | {action}, logs), place.legal, place.observation)

    def judge(self, place: Place) -> Gain | None:
        return _gain(place.candidate[1], self.costs)


def _gain(logs: Table, costs: tuple[str, ...]) -> Gain | None:
    ratio, *ratios = np.exp(logs).tolist()
    return None if math.isnan(ratio) else Gain(ratio, dict(zip(costs, ratios, strict=True)))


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
        self._sweeps = experience.second or experience.first
        self._observations, self._walk, self._noise = observations, action_set.walk, noise
        self.actions = self._vocabulary(experience, action_set)
        self.encoder = Encoder(state, len(self.actions), horizon)
        self._index = {name: index for index, name in enumerate(self.actions)}
        transitions = [each for sweep in self._sweeps for each in sweep.recording.transitions]
        self._costs = tuple(sorted({name for each in transitions for name in each.costs}))
        self._good = [sweep for sweep in experience.good if self._kept(sweep)]

        # What the first sweep measured fills the gaps in the second.
        earlier = {sweep.program: sweep for sweep in experience.first}
        tables = [self._tabulate(earlier.get(sweep.program, sweep), sweep) for sweep in self._sweeps]
        self._tables = np.array([table for table, _ in tables])
        self._known = np.array([known for _, known in tables])
        self._legal = np.array(
            [[name in legal for name in self.actions] for legal in (set(s.legal) for s in self._sweeps)]
        )
        self._lenders = np.argsort(~self._known, axis=0, kind="stable")

        neutral = Rewarder(reward).of(Gain(1.0, dict.fromkeys(self._costs, 1.0)))
        rewards = np.array(
            [[self._reward(Rewarder(reward, neutral), logs) for logs in table] for table in self._tables]
        )
        self.rewarder = Rewarder(reward, neutral, math.sqrt((rewards**2).sum() / max(self._known.sum(), 1)) or 1.0)
        self._means = rewards.sum(axis=0) / (self._known.sum(axis=0) + 1) / self.rewarder.scale

    def environment(self, rng: np.random.Generator | None = None) -> TaskEnv:
        """A new environment, seeded from `rng` if one is given."""
        env = TaskEnv(self._begin, self.actions, self.encoder, self.rewarder, self._noise)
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
        """A good episode with its wasted steps left out, and its best steps first."""
        # Where nothing has ever helped there is nothing to imitate, and any sweep's first action will do.
        sweeps = self._good or self._sweeps
        sweep = sweeps[rng.integers(len(sweeps))]
        episode = self._episode(sweep.program, self._tabulate(sweep)[0], np.ones(len(self.actions), bool))
        encoder = self.encoder.blurred(self._noise, rng)
        shown = Demonstration([encoder(episode)], [], [])
        for action in self._kept(sweep)[: self.encoder.horizon] or [0]:
            episode = episode.step(action)
            shown.observations.append(encoder(episode))
            shown.actions.append(action)
            shown.rewards.append(self.rewarder(episode))
        return shown

    def _vocabulary(self, experience: Experience, action_set: ActionSet) -> tuple[str, ...]:
        tally = Tally(experience.first + experience.second)
        legal = {name for sweep in self._sweeps for name in sweep.legal} - set(action_set.free)
        names = [name for name in action_set.actions if name in legal] or list(action_set.actions)
        return tuple(sorted(names, key=lambda name: -tally.mean_gain(name))[:ACTIONS])

    def _kept(self, sweep: Sweep) -> list[int]:
        helped = [each for each in sweep.recording.transitions if log_gain(each) > 0 and each.action in self._index]
        return list(dict.fromkeys(self._index[each.action] for each in sorted(helped, key=log_gain, reverse=True)))

    def _tabulate(self, *sweeps: Sweep) -> tuple[Table, Mask]:
        """The gains, by the last sweep that tried each action and its first try there; and which are known."""
        table = np.zeros((len(self.actions), 1 + len(self._costs)))
        known = np.zeros(len(self.actions), bool)
        for each in (each for sweep in sweeps for each in reversed(sweep.recording.transitions)):
            if each.action in self._index:
                ratios = [each.ratio or math.nan, *(each.costs.get(name, 1.0) for name in self._costs)]
                table[self._index[each.action]] = np.log(ratios)
                known[self._index[each.action]] = True
        return table, known

    def _reward(self, rewarder: Rewarder, logs: Table) -> float:
        gain = _gain(logs, self._costs)
        return rewarder.of(gain) if gain and (gain.ratio > 1 or self._walk) else 0.0

    def _begin(self, rng: np.random.Generator) -> Episode:
        row, columns = int(rng.integers(len(self._sweeps))), np.arange(len(self.actions))
        lenders = self._lenders[rng.integers(self._known.sum(axis=0).clip(1)), columns]
        table = self._tables[np.where(self._known[row], row, lenders), columns]
        legal = self._legal[row] if self._legal[row].any() else ~self._legal[row]
        return self._episode(self._sweeps[row].program, table, legal)

    def _episode(self, program: str, table: Table, legal: Mask) -> Episode:
        problem = _Modelled(self.actions, np.zeros(len(self.actions), bool), self._walk, self._costs, table)
        place = Place((frozenset(), np.zeros(table.shape[1])), legal, self._observations[program])
        budget = max(1, self.encoder.horizon - 1)  # On a real program, measuring the start takes one.
        return Episode.begin(problem, place, Gain(1.0, dict.fromkeys(self._costs, 1.0)), budget)
