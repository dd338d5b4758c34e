"""The rules of an episode, written once for the real task and for the model that clients practise on.

An episode is a value: a step returns a new one. So tree search can branch wherever it likes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from supersonic.protocol import Observation
from supersonic.runs.store import Transition

Mask = NDArray[np.bool_]
Vector = NDArray[np.float32]

FREE_MOVES = 64
"""So many moves of the focus in a row, and only actions that measure are left."""


@dataclass(frozen=True)
class Gain:
    """How many times better one candidate is than another: above 1 is better, whichever way the metric points.

    `ratio` is for the task's metric, and `costs` for those of time, memory and size that the task measures.
    """

    ratio: float = 1.0
    costs: Mapping[str, float] = field(default_factory=dict)

    def over(self, other: "Gain") -> "Gain":
        costs = {name: ratio / other.costs.get(name, 1.0) for name, ratio in self.costs.items()}
        return Gain(self.ratio / other.ratio, costs)


@dataclass(frozen=True, eq=False)
class Place:
    """A candidate, and what can be seen and done from it."""

    candidate: Any
    legal: Mask
    observation: Observation
    focus: int = 0
    path: tuple[str, ...] = ()
    """The actions that lead here from the task's start."""


class Problem(Protocol):
    """One program under one list of actions."""

    @property
    def actions(self) -> tuple[str, ...]: ...

    @property
    def free(self) -> Mask: ...

    @property
    def walk(self) -> int: ...

    def move(self, place: Place, action: int) -> Place: ...

    def judge(self, place: Place) -> Gain | None:
        """One evaluation: the gain over the baseline, or `None` if the candidate fails."""


@dataclass(frozen=True, eq=False)
class Episode:
    problem: Problem
    place: Place
    gain: Gain
    """Of the current candidate over the baseline."""
    left: float
    """Evaluations. Infinite where only time limits the episode."""
    history: Vector
    """For each action, 1 if it last helped, -1 if it did not, and 0 if it is untried."""
    tried: Mapping[int, Mask] = field(default_factory=dict)
    """For each focus, the edits that this sweep has tried."""
    spent: int = 0
    free_moves: int = 0
    outcome: Gain | None = field(default_factory=Gain)
    """What the last action's result gained over the candidate before it, kept or not. `None` if it failed."""
    moved: bool = False
    """Whether the last action's result was kept."""

    @classmethod
    def begin(cls, problem: Problem, place: Place, gain: Gain, budget: float) -> Self:
        return cls(problem, place, gain, budget, np.zeros(len(problem.actions), np.float32))

    @property
    def mask(self) -> Mask:
        mask = self.place.legal
        if self.place.focus in self.tried:
            mask = mask & ~self.tried[self.place.focus]
        return mask & ~self.problem.free if self.free_moves >= FREE_MOVES else mask

    @property
    def over(self) -> bool:
        """The budget is spent, the sweep has tried everything, or the walk has reached its length."""
        return self.left <= 0 or 0 < self.problem.walk <= self.spent or not self.mask.any()

    def step(self, action: int) -> Self:
        place = self.problem.move(self.place, action)
        if self.problem.free[action]:
            return replace(self, place=place, free_moves=self.free_moves + 1, outcome=Gain(), moved=True)
        gain = self.problem.judge(place)
        outcome = gain and gain.over(self.gain)
        better = outcome is not None and outcome.ratio > 1
        after = replace(self.noting(action, better), outcome=outcome, moved=False)
        if gain and (better or self.problem.walk):
            return replace(after, place=place, gain=gain, moved=True)
        return after

    def noting(self, action: int, helped: bool) -> Self:
        """Count an evaluation of the action, without moving."""
        history = self.history.copy()
        history[action] = 1 if helped else -1
        tried = self.tried
        if not self.problem.walk:
            here = tried.get(self.place.focus, np.zeros(len(history), bool)).copy()
            here[action] = True
            tried = {**tried, self.place.focus: here}
        return replace(self, left=self.left - 1, spent=self.spent + 1, free_moves=0, history=history, tried=tried)

    def transition(self, action: int) -> Transition:
        """The record of the step that made this episode."""
        name = self.problem.actions[action]
        return (
            Transition(name, self.outcome.ratio, dict(self.outcome.costs))
            if self.outcome
            else Transition(name, None, {})
        )
