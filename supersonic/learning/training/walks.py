"""Training on walks: on the task itself if its evaluations are cheap, and otherwise along the recorded steps."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from supersonic.environment.encoder import INPUTS
from supersonic.environment.episode import RECENT_ACTIONS, Gain, Place, Vector, options_at
from supersonic.environment.problem import RealProblem
from supersonic.environment.rewarder import Rewarder, even
from supersonic.learning.models.scorer import observations
from supersonic.learning.training.decisions import Decision, Demonstration
from supersonic.learning.training.outcomes import Outcomes
from supersonic.protocol import Choice, Observation, SuperSonicError

MAX_SLOTS = 32
"""A step offers at most this many choices, drawn at random. At deploy, all are scored."""
STOPPING_SHARE = 0.2
"""The share of episodes in which a walk may end early. If all could, a policy whose first steps lose would learn to
stop before it had learned anything else."""
DEMONSTRATION_SHARE = 0.25
"""The share of the survey's walks, best first, that serve as demonstrations."""

NewProblem = Callable[[np.random.Generator], RealProblem]
"""Draws one of the training programs."""


class Walks:
    def __init__(self, outcomes: Outcomes, rewards: np.ndarray, rewarder: Rewarder, real: NewProblem | None) -> None:
        self._outcomes, self._rewards, self._rewarder, self._real = outcomes, rewards, rewarder, real
        self._encoder, self._length = outcomes.encoder, outcomes.action_set.walk
        self.slots = min(MAX_SLOTS, max(each.open or len(self._encoder.actions) for each in outcomes.situations))

    def begin(self, rng: np.random.Generator) -> Decision:
        may_stop = rng.random() < STOPPING_SHARE
        if not self._real:
            firsts = np.flatnonzero(np.diff(self._outcomes.sweep_of, prepend=-1))
            return self._recorded(self._outcomes.before[rng.choice(firsts)], (), self._length, may_stop, rng)
        for _ in range(len(self._outcomes.experience.sweeps)):
            problem = self._real(rng)
            place = problem.start()
            gain = problem.evaluate(place)
            if gain and (decision := self._on_task(problem, place, gain, self._length, may_stop, rng)).take:
                return decision
        raise SuperSonicError(f"the start candidate of {problem.subject.program.name} fails, or has no open action")

    def demonstration(self, rng: np.random.Generator) -> Demonstration:
        """Replay one of the best recorded walks, up to its best candidate."""
        outcomes, seen, actions = self._outcomes, [], []
        rows = self._best_walks[rng.integers(len(self._best_walks))]
        for step, row in enumerate(rows):
            situation, taken = outcomes.situations[outcomes.before[row]], outcomes.transitions[row].choice
            others = situation.options or tuple(map(Choice, self._encoder.actions))
            choices = [each for each in others if each.key != taken.key][: self.slots - 1]
            actions.append(int(rng.integers(len(choices) + 1)))
            choices.insert(actions[-1], taken)
            state = outcomes.states[outcomes.before[row]]
            seen.append(self._observation(state, self._encoder.slots(choices), self._length - step, may_stop=False))
        return Demonstration([*seen, seen[-1]], actions, self._rewards[rows].tolist())

    def _on_task(
        self, problem: RealProblem, place: Place, gain: Gain, left: int, may_stop: bool, rng: np.random.Generator
    ) -> Decision:
        choices = options_at(place, problem.actions) if left else []
        if len(choices) > self.slots:
            choices = [choices[each] for each in rng.choice(len(choices), self.slots, replace=False)]
        state = self._encoder.of_position(place.observation, place.recent)
        seen = self._observation(state, self._encoder.slots(choices), left, may_stop)

        def take(option: int) -> tuple[Decision, float]:
            if option == self.slots:
                return Decision(seen), 0.0
            after = problem.move(place, choices[option].key)
            if not (reached := problem.evaluate(after)):  # A rollout would not notice, and would lose all that it had.
                return Decision(seen), self._rewarder(even(self._outcomes.failure / max(gain.ratio, 1), gain.costs))
            return self._on_task(problem, after, reached, left - 1, may_stop, rng), self._rewarder(reached.over(gain))

        return Decision(seen, take if choices else None)

    def _recorded(
        self, position: int, recent: tuple[str, ...], left: int, may_stop: bool, rng: np.random.Generator
    ) -> Decision:
        """Offer the choices that were tried at this position, or at any other that looks exactly the same."""
        outcomes, observation = self._outcomes, self._outcomes.observations[position]
        tried = self._tried.get(observation, []) if left else []
        rows = [tried[each][rng.integers(len(tried[each]))] for each in rng.permutation(len(tried))[: self.slots]]
        seen = self._observation(self._encoder.of_position(observation, recent), outcomes.slots[rows], left, may_stop)

        def take(option: int) -> tuple[Decision, float]:
            if option == self.slots:
                return Decision(seen), 0.0
            step, reward = outcomes.transitions[rows[option]], float(self._rewards[rows[option]])
            if not step.ratio:
                return Decision(seen), reward
            history = (*recent, step.choice.action)[-RECENT_ACTIONS:]
            return self._recorded(outcomes.after[rows[option]], history, left - 1, may_stop, rng), reward

        return Decision(seen, take if rows else None)

    def _observation(self, state: Vector, slots: Vector, left: int, may_stop: bool) -> Vector:
        padded = np.zeros((1, self.slots, INPUTS + self._encoder.choice_size), np.float32)
        padded[0, : len(slots)] = slots
        offered = np.arange(self.slots)[None] < len(slots)
        return observations(state[None], padded, offered, may_stop or not len(slots), left / self._length)[0]

    @functools.cached_property
    def _tried(self) -> dict[Observation, list[Sequence[int]]]:
        """For each observation, the rows of each choice that was tried there."""
        found = defaultdict[Observation, dict[Choice, list[int]]](dict)
        for row, step in enumerate(self._outcomes.transitions):
            found[self._outcomes.observations[self._outcomes.before[row]]].setdefault(step.choice, []).append(row)
        return {observation: [*rows.values()] for observation, rows in found.items()}

    @functools.cached_property
    def _best_walks(self) -> list[np.ndarray]:
        outcomes, walks = self._outcomes, []
        effects = np.nan_to_num(outcomes.effects, neginf=0)
        for rows in np.split(np.arange(len(effects)), np.flatnonzero(np.diff(outcomes.sweep_of)) + 1):
            walks.append(rows[: effects[rows].cumsum().argmax() + 1])
        walks.sort(key=lambda rows: -effects[rows].sum())
        return walks[: math.ceil(DEMONSTRATION_SHARE * len(walks))]
