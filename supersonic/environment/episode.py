"""Positions, and episodes in which every step is measured, as the plain methods and `make_env` take them.

An episode is immutable: a step returns a new one, so a search can branch anywhere.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from supersonic.protocol import Choice, Observation

Mask = NDArray[np.bool_]
Vector = NDArray[np.float32]
Key = tuple[str, str]
"""A key identifies a choice by its action and its site. The site is "" if there is none."""
RECENT_ACTIONS = 8


@dataclass(frozen=True)
class Gain:
    """A gain says how many times better one candidate is than another. Above 1 is better, for any metric.

    `ratio` is for the task's metric, and `costs` for those of time, memory and size that the task measures.
    """

    ratio: float = 1.0
    costs: Mapping[str, float] = field(default_factory=dict)
    sites: Mapping[str, float] = field(default_factory=dict)
    """Each site's part of the measured value, divided by the baseline's value.

    It is set only in a gain over the baseline, and only if the task splits its measurements by site.
    """

    def over(self, other: "Gain") -> "Gain":
        """Return this gain relative to `other`, where both are over the same baseline."""
        costs = {name: ratio / other.costs.get(name, 1.0) for name, ratio in self.costs.items()}
        return Gain(self.ratio / other.ratio, costs)

    def raised(self, power: float) -> "Gain":
        """Return this gain as if it were made `power` times over. At -1, that is its opposite."""
        return Gain(self.ratio**power, {name: ratio**power for name, ratio in self.costs.items()})


@dataclass(frozen=True, eq=False)
class Place:
    """A place is a candidate, with its observation and the actions and choices that are legal from it."""

    candidate: Any
    legal: Mask
    """Whether each action is legal. It may be empty until `Problem.observe` fills it in."""
    observation: Observation
    choices: tuple[Choice, ...] = ()
    recent: tuple[str, ...] = ()
    """The last few actions that led here from a start, the latest last."""


class Problem(Protocol):
    """A problem is one program with one list of actions."""

    @property
    def actions(self) -> tuple[str, ...]: ...

    @property
    def walk(self) -> int:
        """The length of a walk, or 0 if the actions are edits."""

    def move(self, place: Place, *keys: Key) -> Place:
        """Apply the choices in order, without measuring the result."""

    def observe(self, place: Place) -> Place:
        """Fill in a place's options and observation. Most edits are reverted, so `move` may leave these out."""

    def evaluate(self, place: Place) -> Gain | None:
        """Spend one evaluation, and return the gain over the baseline, or `None` if the candidate fails."""


@dataclass(frozen=True, eq=False)
class Episode:
    """An episode holds the current candidate, the remaining budget and what has been tried so far.

    A step takes one of the position's options, by number: first come the actions, and then the listed choices.
    """

    problem: Problem
    place: Place
    gain: Gain
    """The current candidate's gain over the baseline."""
    left: float
    """How many evaluations remain. It is infinite if only time limits the episode."""
    tried: frozenset[Key] = frozenset()
    """The choices that were tried, and are now masked. A walk masks only those that changed nothing."""
    spent: int = 0
    outcome: Gain | None = field(default_factory=Gain)
    """The gain of the last step's result over the previous candidate, even if reverted. `None` if it failed."""

    @functools.cached_property
    def mask(self) -> Mask:
        """Whether each option may be taken next."""
        mask, columns = self.place.legal.copy(), columns_of(self.problem.actions)
        mask[[columns[action] for action, site in self.tried if not site]] = False
        return np.concatenate([mask, np.array([each.key not in self.tried for each in self.place.choices], bool)])

    @property
    def over(self) -> bool:
        """Whether the episode has ended: the budget is spent, the walk has reached its length, or no option is left."""
        return self.left <= 0 or 0 < self.problem.walk <= self.spent or not self.mask.any()

    def option(self, number: int) -> Choice:
        actions = self.problem.actions
        return Choice(actions[number]) if number < len(actions) else self.place.choices[number - len(actions)]

    def step(self, number: int) -> Self:
        """Take an option and evaluate it. An edit is kept only if it is better, and a walk's step unless it fails."""
        choice, walk = self.option(number), self.problem.walk
        place = self.problem.move(self.place, choice.key)
        if choice.site and place.candidate == self.place.candidate:  # It changed nothing, so it costs no evaluation.
            return replace(self, tried=self.tried | {choice.key}, outcome=Gain())
        gain = self.problem.evaluate(place)
        tried = frozenset() if walk else self.tried | {choice.key}
        outcome = gain and gain.over(self.gain)
        counted = replace(self, left=self.left - 1, spent=self.spent + 1, tried=tried, outcome=outcome)
        if gain and (walk or gain.ratio > self.gain.ratio):
            return replace(counted, place=self.problem.observe(place), gain=gain)
        return counted


def options_at(place: Place, actions: tuple[str, ...]) -> list[Choice]:
    """Return all that may be done at an observed place: its legal actions, as choices, and then its listed choices."""
    return [*(Choice(actions[each]) for each in np.flatnonzero(place.legal)), *place.choices]


def is_listed(choice: Choice) -> bool:
    """Say whether the task described this choice, as opposed to a plain action, of which only the name is known."""
    return bool(choice.site or choice.features)


@functools.lru_cache(16)
def columns_of(actions: tuple[str, ...]) -> Mapping[str, int]:
    """Map each action's name to its index."""
    return {name: column for column, name in enumerate(actions)}
