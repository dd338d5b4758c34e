"""Tries the actions on the training programs once, for all the trials of a search.

Two rounds of sweeps: from the task's start, and then from the start that the first round suggests, which
is where clients will work. Each sweep tries the actions that still promise most, in a random order, so
that the evaluations drift towards the actions that pay. A large survey of edits has a round between the two:
edits that pay one by one do not all pay together, and others pay only beside them.
"""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic.environment.episode import Place
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.experience import Experience, Situation, Sweep, Tally
from supersonic.environment.problem import Budget, BudgetSpent, RealProblem
from supersonic.protocol import ActionSet, SuperSonicError

PER_PROGRAM = 170
"""The most evaluations that a program is worth. A larger survey takes in more programs, while there are any."""
SHARES = {2: (0.55, 0.45), 3: (0.35, 0.3, 0.35)}
"""Of the budget, by the number of rounds."""
LARGE = 8000
"""The evaluations from which there are three."""
LAG = 4
"""A sweep chooses its actions by the sweeps this far before it, so that up to so many can run at a time
and the outcome still does not depend on how many do."""
LEAST = 8
GOOD_EPISODES = 2
MOVE_ON = 0.06, 0.2
"""The chance of leaving the first focus, where a task offers what acts on the whole program, and any other."""


def programs_for(evaluations: int, action_set: ActionSet) -> int:
    """How many programs a survey of this size should cover."""
    return math.ceil(evaluations / min(PER_PROGRAM, 2 * (len(action_set.actions) + 1)))


@dataclass(frozen=True)
class Surveyor:
    evaluator: Evaluator
    action_set: ActionSet
    pool: Executor
    seed: int
    on_evaluation: Callable[[], object]

    def survey(self, subjects: Sequence[Subject], budget: Budget) -> Experience:
        now = time.time()
        edits = not (self.action_set.walk or self.action_set.free)
        share, *middle, last = SHARES[3 if edits and budget.evaluations >= LARGE else 2]
        early = Budget(budget.evaluations * share, now + (budget.deadline - now) * share)
        experience = Experience(self._round(subjects, early, (), ()), (), ())
        if not experience.first:
            raise SuperSonicError("the survey measured nothing: the task's start candidate fails on every program")
        reached = [each for each in subjects if each.program.digest in {sweep.program for sweep in experience.first}]
        # If time cut the first round short, the others are narrowed to match, so that they reach as far.
        spent = sum(1 + len(sweep.recording.transitions) for sweep in experience.first)
        narrowed = min(1, spent / early.evaluations) if time.time() >= early.deadline else 1

        def again(share: float, until: float) -> tuple[Sweep, ...]:
            allowed = Budget(budget.evaluations * share * narrowed, now + (budget.deadline - now) * until)
            start = experience.start(self.action_set)
            return self._round(reached, allowed, start, experience.first + experience.between)

        if middle:
            experience = replace(experience, between=again(middle[0], 1 - last))
        second = again(last, 1)
        good = [
            Sweep(subject.program.digest, (), recording)
            for subject in reached
            for recording in self.evaluator.store.best_episodes(
                self.evaluator.key(subject.program, self.action_set.name), GOOD_EPISODES
            )
        ]
        return replace(experience, second=second, good=tuple(good))

    def _round(
        self, subjects: Sequence[Subject], budget: Budget, start: tuple[str, ...], earlier: tuple[Sweep, ...]
    ) -> tuple[Sweep, ...]:
        width = max(2, math.ceil(budget.evaluations / len(subjects)))
        futures: list[Future[Sweep | None]] = []
        for number, subject in enumerate(subjects):
            known = [sweep for future in futures[: max(0, number - LAG + 1)] if (sweep := future.result())]
            # However little time there is, the first few programs are swept: a fold must have something.
            needed = number < LAG and not earlier
            if time.time() >= budget.deadline and not needed:
                break
            rng = np.random.default_rng([self.seed, len(earlier), number])
            allowed = Budget(width, budget.deadline, LEAST * needed)
            futures.append(self.pool.submit(self._sweep, subject, allowed, start, Tally([*earlier, *known]), rng))
        return tuple(sweep for future in futures if (sweep := future.result()))

    def _sweep(
        self, subject: Subject, budget: Budget, start: tuple[str, ...], tally: Tally, rng: np.random.Generator
    ) -> Sweep | None:
        seed = [self.seed, int(rng.integers(2**63))] if self.action_set.searches else [0]
        problem = RealProblem(self.evaluator, subject, self.action_set, budget, (), self.on_evaluation, seed)
        transitions, places = [], []
        with contextlib.suppress(BudgetSpent):
            origin = episode = problem.begin(problem.start(start))
            if not (origin and episode):
                return None
            # The jitter breaks ties, and keeps sweeps that run side by side from all choosing alike.
            promise = np.array([tally.promise(name) for name in problem.actions]) * rng.uniform(
                0.7, 1.3, len(problem.actions)
            )
            wanted = problem.free.copy()
            wanted[np.argsort(-promise * origin.mask, kind="stable")[: int(problem.left)]] = True
            while problem.left > 0:
                # A search gains most in its first steps, so most of its walks are cut short.
                cut = problem.searches and rng.random() * (episode.spent + 3) < 1
                if (episode.over or cut) and problem.walk:
                    episode = origin
                choices = np.flatnonzero(episode.mask & wanted)
                if not len(choices):
                    break
                action = (
                    _at_a_focus(problem, episode.place.focus, choices, promise, rng)
                    if problem.free.any()
                    else int(rng.choice(choices))
                )
                before, episode = episode.place, episode.step(action)
                transitions.append(episode.transition(action))
                places.append((before, episode.place))
        if not (transitions and origin):
            return None
        legal = tuple(name for name, unmasked in zip(problem.actions, origin.mask, strict=True) if unmasked)
        sweep = Sweep(subject.program.digest, legal, problem.record(start, transitions, problem.best))
        return _traced(sweep, problem.actions, places) if problem.searches or problem.free.any() else sweep


def _at_a_focus(
    problem: RealProblem, focus: int, choices: NDArray[np.intp], promise: Any, rng: np.random.Generator
) -> int:
    """There are too many sites to try every action at each: draw by promise, and often move on."""
    moves, edits = choices[problem.free[choices]], choices[~problem.free[choices]]
    if len(moves) and (not len(edits) or rng.random() < MOVE_ON[focus > 0]):
        return int(rng.choice(moves))
    return int(rng.choice(edits, p=promise[edits] / promise[edits].sum()))


def _traced(sweep: Sweep, actions: Sequence[str], places: Sequence[tuple[Place, Place]]) -> Sweep:
    numbers: dict[Situation, int] = {}

    def number(place: Place) -> int:
        masked = tuple(name for name, legal in zip(actions, place.legal, strict=True) if not legal)
        return numbers.setdefault(Situation(place.observation, place.focus, masked), len(numbers))

    steps = tuple((number(before), number(after)) for before, after in places)
    return replace(sweep, situations=tuple(numbers), steps=steps)
