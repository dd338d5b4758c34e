"""The survey: records real outcomes on the training programs, in rounds, for all the trials of a search.

The first round begins at the task's start. After each round the learned start is corrected, and a policy is fitted to
the outcomes so far. The next round begins at that start and also visits the positions that this policy leads to, so the
records drift to where a client will work.
"""

import contextlib
import copy
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

import numpy as np

from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import options_at
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.problem import Budget, BudgetSpent, RealProblem
from supersonic.environment.rollout import Rate
from supersonic.learning import rewards, start_check
from supersonic.learning.models.policy import Policy
from supersonic.learning.states.plain import Features
from supersonic.learning.training.experience import Experience, Sweep, Tally
from supersonic.learning.training.outcomes import Outcomes
from supersonic.learning.training.practice import NOISE, Practice, horizon
from supersonic.learning.training.review import held_back
from supersonic.learning.visit import Known, Visit
from supersonic.protocol import ActionSet, SuperSonicError

ROUND_SHARES = (0.35, 0.3, 0.35)
"""Each round's share of the budget."""
CHECK_SHARE = 0.15
"""The check of the learned start takes at most this share more. It has a like share of the time."""
LAG = 4
"""A visit uses only the results of visits at least this many places before it.

So this many can run at a time, and the outcome does not depend on how many do.
"""
LEAST_EVALUATIONS, USUAL_EVALUATIONS = 10, 30
"""A visit to a program's edits makes at least so many evaluations, and by default programs are few enough for more."""
LEAST_CHECKED = 8
"""If the check of the start cannot afford this many programs, it would drop good edits by chance, and is not made."""
SEARCH_EVALUATIONS = 16
EVALUATIONS_PER_WALKED_PROGRAM = 40
GUIDE_STEPS = 4000
CHEAP_SECONDS = 0.008
"""If the median evaluation is quicker than this, walks are trained on the task itself."""
TIMING_SAMPLES = 5


def visit_size(action_set: ActionSet) -> int:
    """Return the evaluations of one visit to a program. A walk is seen whole, since its late positions differ."""
    if action_set.searches:
        return SEARCH_EVALUATIONS
    return (
        action_set.walk + 1
        if action_set.walk
        else min(max(len(action_set.actions) + 1, LEAST_EVALUATIONS), USUAL_EVALUATIONS)
    )


def programs_for(evaluations: int, action_set: ActionSet) -> int:
    """Return how many programs a survey of this size should cover."""
    count = math.ceil(evaluations / visit_size(action_set) / (1 if action_set.walk else 2))
    # A long walk's survey reaches few programs. Training on the task itself uses the others too.
    return max(count, evaluations // EVALUATIONS_PER_WALKED_PROGRAM) if horizon(action_set) else count


@dataclass(frozen=True)
class Surveyor:
    """Runs the survey of one action set, on several programs at a time."""

    evaluator: Evaluator
    action_set: ActionSet
    pool: Executor
    seed: int
    on_evaluation: Callable[[], object]

    def survey(self, subjects: Sequence[Subject], budget: Budget, given: tuple[str, ...] = ()) -> Experience:
        """Collect every round's sweeps within the budget. The first begins from the `given` start."""
        experience, began, waiting = replace(Experience.of(subjects), given=given), time.time(), list(subjects)
        self.evaluator.durations.clear()
        for number, share in enumerate(ROUND_SHARES):
            deadline = began + (budget.deadline - began) * sum(ROUND_SHARES[: number + 1]) / (1 + CHECK_SHARE)
            if number > 0 and time.time() >= deadline:
                continue
            sweeps, visited = self._round(waiting, Budget(budget.evaluations * share, deadline), number, experience)
            experience = replace(experience, sweeps=experience.sweeps + sweeps)
            waiting = waiting[visited:] + waiting[:visited]  # The next round goes on where this one stopped.
            if not experience.sweeps:
                raise SuperSonicError("the survey measured nothing: the task's start candidate fails on every program")
        experience = replace(experience, cheap=self._is_cheap(subjects[0]))
        added = sum(map(len, experience.additions(self.action_set).values()))
        count, allowed = int(CHECK_SHARE * budget.evaluations / (added + 1)), Budget(deadline=budget.deadline)
        if min(count, len(subjects)) < LEAST_CHECKED:
            return experience
        problems = [
            RealProblem(self.evaluator, each, self.action_set, allowed, self.on_evaluation) for each in waiting[:count]
        ]
        return start_check.checked(experience, self.action_set, problems, self.pool)

    def _round(
        self, subjects: Sequence[Subject], budget: Budget, number: int, earlier: Experience
    ) -> tuple[tuple[Sweep, ...], int]:
        """Run one round, and return its sweeps and how many of the programs it visited."""
        least = visit_size(self.action_set) if self.action_set.walk else LEAST_EVALUATIONS
        size = max(least, math.ceil(budget.evaluations / len(subjects)))
        start, known = earlier.start(self.action_set), self._known(earlier)
        guide = self._guide(earlier) if number > 0 else None
        futures: list[Future[tuple[list[Sweep], int]]] = []
        tally, spent = Tally(earlier.transitions()), 0
        for at, subject in enumerate(subjects):
            if at >= LAG:
                sweeps, evaluations = futures[at - LAG].result()
                tally.add(each for sweep in sweeps for each in sweep.transitions)
                spent += evaluations
            # However little there is to spend, the first few programs are visited: a fold needs some outcomes.
            required, left = at < LAG and number == 0, budget.evaluations - spent - min(at, LAG - 1) * size
            if (time.time() >= budget.deadline or left <= 0) and not required:
                break
            count = min(size, max(math.ceil(left), LEAST_EVALUATIONS if self.action_set.walk else size // LAG, 3))
            allowed, seed = Budget(count, budget.deadline, LEAST_EVALUATIONS * required), [self.seed, number, at]
            problem = RealProblem(self.evaluator, subject, self.action_set, allowed, self.on_evaluation, [*seed, 1])
            rng, own = np.random.default_rng(seed), known[subject.program.digest]
            futures.append(
                self.pool.submit(self._visit, Visit(problem, number, start, own, copy.deepcopy(tally), guide, rng))
            )
        return tuple(sweep for each in futures for sweep in each.result()[0]), len(futures)

    def _visit(self, visit: Visit) -> tuple[list[Sweep], int]:
        """Make a visit, unless the store has it from a search with the same settings, such as one that was killed."""
        problem, description, store = visit.problem, self.evaluator.description, self.evaluator.store
        asked = self.action_set, description.features, description.choice_features, self.seed, visit.round, visit.start
        key = self.evaluator.key(problem.subject.program, repr((*asked, problem.left, len(visit.known))))
        if stored := store.episode(key):
            for _ in range(stored["evaluations"]):
                self.on_evaluation()
            return list(map(Sweep.from_json, stored["sweeps"])), stored["evaluations"]
        with contextlib.suppress(BudgetSpent):
            visit.make()
        if not problem.late:
            store.add_episode(
                key, {"sweeps": list(map(Sweep.to_json, visit.sweeps)), "evaluations": problem.evaluations}
            )
        return visit.sweeps, problem.evaluations

    def _known(self, experience: Experience) -> dict[str, Known]:
        """Return what was recorded of each program since the learned start last changed."""
        changed = max((number for number, added in experience.additions(self.action_set).items() if added), default=-1)
        known = defaultdict[str, Known](set)
        for sweep in (each for each in experience.sweeps if each.round > changed):
            seen = sweep.situations
            known[sweep.program] |= {
                (seen[each.before].observation.features, each.choice) for each in sweep.transitions
            }
        return known

    def _guide(self, experience: Experience) -> Rate:
        """Fit the quickest policy there is to the outcomes so far."""
        from supersonic.learning.algorithms.pricing import Pricing
        from supersonic.learning.algorithms.regression import Regression

        state, names = Features.fit(experience.observations(), ""), self.evaluator.description.choice_features
        encoder = Encoder.fit(state, self.action_set.actions, experience.choices(), names)
        noise = 0.0 if horizon(self.action_set) else NOISE.default
        practice = Practice(Outcomes(experience, encoder, self.action_set), rewards.relative_measure, noise)
        algorithm = (Pricing if encoder.savings else Regression)(practice, {}, self.seed)
        algorithm.train(min(GUIDE_STEPS, 2 * len(practice.outcomes.transitions)))
        network = algorithm.export()
        return Policy(encoder, held_back(practice, network) if algorithm.memorises else network).rate

    def _is_cheap(self, subject: Subject) -> bool:
        """Return whether evaluations are exact, and quick enough to train on the task itself."""
        if not self.evaluator.description.exact or self.action_set.searches:
            return False
        seconds = list(self.evaluator.durations)
        if len(seconds) < TIMING_SAMPLES:  # The store answered instead, so the task's caches cannot skew a timing.
            problem = RealProblem(self.evaluator, subject, self.action_set, Budget())
            place = problem.start()
            for choice in options_at(place, problem.actions)[:TIMING_SAMPLES]:
                candidate, began = problem.move(place, choice.key).candidate, time.monotonic()
                self.evaluator.connection.measure(subject.program, candidate)
                seconds.append(time.monotonic() - began)
        return bool(seconds) and statistics.median(seconds) < CHEAP_SECONDS
