"""Checks the edits that a survey added to the learned start, now that they stand together.

Each was chosen for what it did alone, on few programs, among hundreds. So some were luck, and some now do harm.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace

from supersonic.environment.problem import BudgetSpent, RealProblem
from supersonic.learning.training.experience import Experience
from supersonic.protocol import ActionSet


def checked(
    experience: Experience, action_set: ActionSet, problems: Sequence[RealProblem], pool: Executor
) -> Experience:
    """Take out each added edit, the last round's first, if the start does better on these programs without it."""
    added = [name for each in reversed(experience.additions(action_set).values()) for name in each]

    def total(start: Sequence[str]) -> float:
        return sum(pool.map(_log_gain(start), problems))

    with contextlib.suppress(BudgetSpent):
        best = total(experience.start(action_set)) if added else 0
        for name in dict.fromkeys(added):
            without = replace(experience, dropped=(*experience.dropped, name))
            if (found := total(without.start(action_set))) > best:
                experience, best = without, found
    return experience


def _log_gain(start: Sequence[str]) -> Callable[[RealProblem], float]:
    """A start that fails on a program gains nothing there."""

    def on(problem: RealProblem) -> float:
        gain = problem.gain_of(problem.start(start, observed=False))
        return math.log(gain.ratio) if gain else 0.0

    return on
