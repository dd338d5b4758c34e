"""One real program as a problem: every judgement is an evaluation by the task."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from supersonic.environment.episode import Episode, Gain, Place
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.protocol import ActionSet, Candidate, SuperSonicError
from supersonic.runs.store import Recording, Transition


class BudgetSpent(Exception):
    """Raised in place of an evaluation that the budget does not allow. It ends any search, at any depth."""


@dataclass(frozen=True)
class Budget:
    evaluations: float = math.inf
    deadline: float = math.inf
    """On the clock of `time.time`, which other processes share."""
    least: int = 0
    """So many evaluations are allowed even after the deadline."""


class RealProblem:
    """Counts evaluations against the budget, and remembers every candidate that it measured.

    `actions` are a client's names, in its order. Those that this task does not offer are always masked.
    `seed` is for actions that are random searches themselves.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        subject: Subject,
        action_set: ActionSet,
        budget: Budget,
        actions: Sequence[str] = (),
        on_evaluation: Callable[[], object] = lambda: None,
        seed: Sequence[int] = (0,),
    ) -> None:
        self.evaluator, self.subject, self.budget = evaluator, subject, budget
        self.actions = tuple(actions or action_set.actions)
        self.walk, self.searches = action_set.walk, action_set.searches
        self._seeds = np.random.default_rng(seed)
        self.free = np.array([name in action_set.free for name in self.actions])
        self.evaluations = 0
        self.measured: dict[str, tuple[Gain, Place]] = {}
        self.failure = ""
        """Why the first candidate that failed did."""
        self.best = 1.0
        self.curve: list[tuple[int, float]] = []
        """The evaluations at which the best ratio rose, and what it rose to."""
        self._action_set, self._on_evaluation = action_set, on_evaluation
        offered = {name: index for index, name in enumerate(action_set.actions)}
        self._columns = np.array([offered.get(name, len(offered)) for name in self.actions])

    @property
    def left(self) -> float:
        return self.budget.evaluations - self.evaluations

    def start(self, path: Sequence[str] = (), number: int = 0) -> Place:
        """The place that a list of actions leads to from one of the task's starts."""
        return self._apply(self.subject.opened.starts[number], (), tuple(path))

    def begin(self, place: Place) -> Episode | None:
        """Measure a place and begin an episode there, unless it fails."""
        gain = self.judge(place)
        return Episode.begin(self, place, gain, self.left) if gain else None

    def move(self, place: Place, *actions: int) -> Place:
        return self._apply(place.candidate, place.path, tuple(self.actions[each] for each in actions))

    def judge(self, place: Place) -> Gain | None:
        late = time.time() >= self.budget.deadline and self.evaluations >= self.budget.least
        if self.left <= 0 or late or self.evaluator.halted:
            raise BudgetSpent
        measurement = self.evaluator.measure(self.subject.program, place.candidate)
        self.evaluations += 1
        self._on_evaluation()
        if not measurement.ok:
            self.failure = self.failure or f"{measurement.outcome}: {measurement.message}".splitlines()[0]
            return None
        baseline = self.subject.opened.baseline
        costs = {
            name: baseline.costs[name] / cost for name, cost in measurement.costs.items() if name in baseline.costs
        }
        gain = Gain(self.evaluator.description.ratio(baseline.value, measurement.value), costs)
        self.measured.setdefault(place.candidate.plan, (gain, place))
        if gain.ratio > self.best:
            self.best = gain.ratio
            self.curve.append((self.evaluations, gain.ratio))
        return gain

    def record(self, start: Sequence[str], transitions: Sequence[Transition], ratio: float) -> Recording:
        """Keep an episode in the store, for the algorithms that learn from good ones."""
        recording = Recording(tuple(start), tuple(transitions), ratio)
        self.evaluator.store.add_episode(self.episode_key, recording)
        return recording

    @property
    def episode_key(self) -> bytes:
        return self.evaluator.key(self.subject.program, self._action_set.name)

    def _apply(self, candidate: Candidate, path: tuple[str, ...], actions: tuple[str, ...]) -> Place:
        name, offered = self._action_set.name, len(self._action_set.actions)
        if self.searches and actions:
            candidate = replace(candidate, seed=int(self._seeds.integers(2**63)))
        position = self.evaluator.connection.apply(self.subject.program, candidate, name, actions)
        if len(position.mask) != offered:
            raise SuperSonicError(f"the task gave a mask of {len(position.mask)} for the {offered} actions of '{name}'")
        legal = np.array([*position.mask, False])[self._columns]
        observation = position.observation or self.subject.opened.observation
        return Place(position.candidate, legal, observation, position.candidate.focus, path + actions)
