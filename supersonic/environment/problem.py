"""A `RealProblem` is one program on its task, with a budget of evaluations."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from supersonic.environment.episode import RECENT_ACTIONS, Episode, Gain, Key, Place, columns_of
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.protocol import ActionSet, Candidate, Choice, Measurement
from supersonic.protocol.errors import BrokenContract
from supersonic.protocol.values import Position

_UNOBSERVED = np.zeros(0, bool)


class BudgetSpent(Exception):
    """The budget allows no further evaluation. As an exception, it ends any search from any depth."""


@dataclass(frozen=True)
class Budget:
    """A budget limits a search by its number of evaluations, by a deadline, or by both."""

    evaluations: float = math.inf
    deadline: float = math.inf
    """This is a `time.time` value, because other processes share that clock."""
    least: int = 0
    """The deadline applies only once this many evaluations have been made."""


class RealProblem:
    """Counts evaluations against the budget, and remembers every candidate that it measured.

    `seed` is for actions that are random searches themselves.
    """

    slots: int | None = None
    """If set, a position lists at most this many choices, drawn at random, to fit an environment's fixed size."""

    def __init__(
        self,
        evaluator: Evaluator,
        subject: Subject,
        action_set: ActionSet,
        budget: Budget,
        on_evaluation: Callable[[], object] = lambda: None,
        seed: Sequence[int] = (0,),
    ) -> None:
        self.evaluator, self.subject, self.budget = evaluator, subject, budget
        self.actions, self.walk, self.searches = action_set.actions, action_set.walk, action_set.searches
        self.looks, self.finishing, self.additive = action_set.looks, action_set.finishing, action_set.additive
        self._rng = np.random.default_rng(seed)
        self.evaluations = 0
        self.measured: dict[str, tuple[Gain, Place]] = {}
        self.failed: set[str] = set()
        self.failure = ""
        """The outcome and message of the first candidate that failed."""
        self.best = 1.0
        self.curve: list[tuple[int, float]] = []
        """Each improvement of the best ratio, as the number of evaluations so far and the new ratio."""
        self._action_set, self._on_evaluation = action_set, on_evaluation
        self.first_start = subject.opened.start
        """The measurement of the task's first start, once it is known."""
        self.proposals: Sequence[Candidate] = subject.opened.starts[:1]
        """What to export if nothing is evaluated: the rollout's result, and then the start that it began from."""

    @property
    def left(self) -> float:
        return self.budget.evaluations - self.evaluations

    @property
    def late(self) -> bool:
        """Whether time is up, or the search was halted."""
        return self.evaluator.halted or (time.time() >= self.budget.deadline and self.evaluations >= self.budget.least)

    def start(self, path: Sequence[str] = (), number: int = 0, observed: bool = True) -> Place:
        """Return the place that the actions in `path` lead to from the task's start of this `number`."""
        keys = [(action, "") for action in path]
        return self._apply(self.subject.opened.starts[number], keys, (), candidate_only=not observed)

    def begin(self, place: Place) -> Episode | None:
        """Measure a place and begin an episode there. Return `None` if its candidate fails."""
        gain = self.evaluate(place)
        return Episode(self, self.observe(place), gain, self.left) if gain else None

    def move(self, place: Place, *keys: Key) -> Place:
        recent = (*place.recent, *dict.fromkeys(action for action, _ in keys))[-RECENT_ACTIONS:]
        return self._apply(place.candidate, keys, recent, candidate_only=not self.walk)

    def observe(self, place: Place) -> Place:
        return place if len(place.legal) else self._apply(place.candidate, (), place.recent, candidate_only=False)

    def evaluate(self, place: Place) -> Gain | None:
        opened = self.subject.opened
        measurement = opened.start if place.candidate == opened.starts[0] else None
        measurement = measurement or self._spend_evaluation(place.candidate)
        if place.candidate == opened.starts[0]:
            self.first_start = measurement
        if not measurement.ok:
            self.failed.add(place.candidate.plan)
            self.failure = self.failure or f"{measurement.outcome}: {measurement.message}".splitlines()[0]
            return None
        baseline = opened.baseline
        costs = {
            name: baseline.costs[name] / cost for name, cost in measurement.costs.items() if name in baseline.costs
        }
        sites = {name: part / baseline.value for name, part in measurement.sites.items()}
        gain = Gain(self.evaluator.description.ratio(baseline.value, measurement.value), costs, sites)
        self.measured.setdefault(place.candidate.plan, (gain, place))
        if gain.ratio > self.best:
            self.best = gain.ratio
            self.curve.append((self.evaluations, gain.ratio))
        return gain

    def gain_of(self, place: Place) -> Gain | None:
        """Evaluate a place, unless this search already has."""
        if (plan := place.candidate.plan) in self.measured:
            return self.measured[plan][0]
        return None if plan in self.failed else self.evaluate(place)

    def ratio_of(self, choice: Choice, before: Gain, after: Gain) -> float:
        """Return the gain of one of several independent choices that were measured together.

        It is computed from the change at the sites that the choice touches.
        """
        description = self.evaluator.description
        change = sum(after.sites.get(site, 0) - before.sites.get(site, 0) for site in touched(choice))
        value = before.ratio if description.higher_is_better else 1 / before.ratio
        return round(description.ratio(value, max(value + change, value / 100)), 12)

    def _spend_evaluation(self, candidate: Candidate) -> Measurement:
        if self.left <= 0 or self.late:
            raise BudgetSpent
        measurement = self._measure(candidate)
        self.evaluations += 1
        self._on_evaluation()
        return measurement

    def _measure(self, candidate: Candidate) -> Measurement:
        return self.evaluator.measure(self.subject.program, candidate)

    def _position(self, *arguments: Any) -> Position:
        return self.evaluator.connection.apply(self.subject.program, *arguments)

    def _apply(self, candidate: Candidate, keys: Sequence[Key], recent: tuple[str, ...], candidate_only: bool) -> Place:
        if self.searches and keys:
            candidate = replace(candidate, seed=int(self._rng.integers(2**63)))
        program, initial = self.subject.program, self.subject.opened.observation
        actions, sites = tuple(action for action, _ in keys), tuple(site for _, site in keys)
        position = self._position(candidate, self._action_set.name, actions, sites, candidate_only)
        if candidate_only and not position.mask:
            return Place(position.candidate, _UNOBSERVED, initial, (), recent)
        if fault := position.fault(self.evaluator.description, self._action_set):
            raise BrokenContract(fault, program.name)
        legal, columns = np.array(position.mask), columns_of(self.actions)
        if self.finishing:
            legal[columns[self.finishing]] = False
        choices = [each for each in position.choices if each.site or legal[columns[each.action]]]
        # An action that is also listed as a choice with no site is offered only as that choice, which has features.
        legal[[columns[each.action] for each in choices if not each.site]] = False
        if self.slots is not None and len(choices) > self.slots:
            choices = [choices[each] for each in sorted(self._rng.choice(len(choices), self.slots, replace=False))]
        seen = position.observation or initial
        return Place(position.candidate, legal, replace(seen, text=seen.text or initial.text), tuple(choices), recent)


class TrainingProblem(RealProblem):
    """This problem bypasses the store and the log. It is for training on a cheap task itself."""

    def _measure(self, candidate: Candidate) -> Measurement:
        return self.evaluator.measure_for_training(self.subject.program, candidate)

    def _position(self, *arguments: Any) -> Position:
        return self.evaluator.apply_for_training(self.subject.program, *arguments)


def touched(choice: Choice) -> tuple[str, ...]:
    """Return the sites whose measurements a choice may change."""
    return choice.touches or (choice.site,)


def rivalry(choice: Choice) -> tuple[str, ...]:
    """Return what rival choices have in common: the one site that they touch, or else the site that they are at.

    Of rivals, only one is taken at a time. All plain actions are rivals.
    """
    return choice.touches if len(choice.touches) == 1 else (choice.site,)


def independent(choices: Sequence[Choice], most: float = math.inf) -> list[Choice]:
    """Select up to `most` choices greedily, in order, so that no two touch the same site."""
    taken: list[Choice] = []
    taken_sites: set[str] = set()
    for choice in choices:
        if len(taken) < most and taken_sites.isdisjoint(touched(choice)):
            taken.append(choice)
            taken_sites.update(touched(choice))
    return taken
