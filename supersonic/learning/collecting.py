"""The survey: collects real transitions on the training programs, in rounds, for all the trials of a search.

The first round begins at the task's start, and favours the actions that have paid or are little tried. After each
round the start is corrected and the effect model is fitted again, and the next round begins at that start and favours
what the model expects of each program. So the evaluations drift to where a client will work.
"""

import contextlib
import copy
import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

import numpy as np

from supersonic.environment.encoder import ChoiceInputs
from supersonic.environment.episode import Episode, Gain, Place, Vector
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.problem import Budget, BudgetSpent, RealProblem, independent
from supersonic.learning import fitting
from supersonic.learning.models.effects import UPSIDES
from supersonic.learning.states.plain import Features
from supersonic.learning.training.experience import SHARED, Experience, Situation, Sweep, Tally, Transition
from supersonic.protocol import ActionSet, Choice, Observation, SuperSonicError

MAX_EVALUATIONS_PER_PROGRAM = 100
"""A larger survey takes in more programs, while there are any, instead of spending more than this on each."""
ROUND_SHARES = (0.35, 0.3, 0.35)
"""Each round's share of the budget."""
LAG = 4
"""A program's sweeps use only the results of programs at least this many places before it.

So this many can run at a time, and the outcome does not depend on how many do.
"""
MIN_EVALUATIONS = 8
"""The evaluations that each of the first `LAG` programs gets even after the deadline."""
GROUP_SHARE = 0.3
"""The share of a sweep's evaluations that try many sites at once, where measurements are split by site."""
OTHER_STARTS_SHARE = 0.35
"""The share of a timed task's sweeps that begin at another of its starts than the first, as a client's may."""
KEPT_CHOICES, KEPT_IN_LARGE_SURVEYS, LARGE_SURVEY = 64, 24, 500
"""The most listed choices that a sweep records. Every trial loads them all, so a large survey keeps fewer."""
SHARED_SWEEPS = 8
"""The most sweeps of other runs that are taken from the store for one program."""
CHEAP_SECONDS = 0.008
"""If the median evaluation is quicker than this, algorithms train on the task itself."""
TIMING_SAMPLES = 5

Upsides = Callable[[Episode], Vector]
"""Gives the expected gain of each option, given that a loss is not kept."""


def programs_for(evaluations: int, action_set: ActionSet) -> int:
    """Return how many programs a survey of this size should cover."""
    per_program = 2 * (max(len(action_set.actions), 3 * action_set.walk) + 1)
    return math.ceil(evaluations / min(MAX_EVALUATIONS_PER_PROGRAM, per_program))


@dataclass(frozen=True)
class Surveyor:
    """Runs the survey of one action set, on several programs at a time."""

    evaluator: Evaluator
    action_set: ActionSet
    pool: Executor
    seed: int
    on_evaluation: Callable[[], object]

    def survey(self, subjects: Sequence[Subject], budget: Budget) -> Experience:
        """Collect every round's sweeps within the budget, and add those that other runs left in the store."""
        experience, began, budget_factor = Experience.of(subjects), time.time(), 1.0
        self.evaluator.durations.clear()
        for number, share in enumerate(ROUND_SHARES):
            deadline = began + (budget.deadline - began) * sum(ROUND_SHARES[: number + 1])
            allowed = Budget(budget.evaluations * share * budget_factor, deadline)
            sweeps, spent = self._round(subjects, allowed, number, experience)
            experience = replace(experience, sweeps=experience.sweeps + sweeps)
            if not experience.sweeps:
                raise SuperSonicError("the survey measured nothing: the task's start candidate fails on every program")
            subjects = [each for each in subjects if each.program.digest in experience.programs]
            if number == 0 and time.time() >= deadline:
                # Time ran out first, so later rounds spend less on each program in order to reach as many.
                budget_factor = min(1, spent / allowed.evaluations)
        shared = self._exchange_sweeps(subjects, experience.sweeps)
        return replace(experience, sweeps=experience.sweeps + shared, cheap=self._is_cheap(subjects[0]))

    def _round(
        self, subjects: Sequence[Subject], budget: Budget, number: int, earlier: Experience
    ) -> tuple[tuple[Sweep, ...], int]:
        """Run one round, and return its sweeps and the number of evaluations that they took."""
        if number > 0 and time.time() >= budget.deadline:
            return (), 0
        per_program, start = max(2, math.ceil(budget.evaluations / len(subjects))), earlier.start(self.action_set)
        upsides = self._fit_upsides(earlier) if number > 0 and not self.action_set.walk else None
        futures: list[Future[_Collector]] = []
        tally = Tally(earlier.transitions())
        kept = KEPT_CHOICES if len(subjects) < LARGE_SURVEY else KEPT_IN_LARGE_SURVEYS
        for at, subject in enumerate(subjects):
            if at >= LAG:
                tally.add(each for sweep in futures[at - LAG].result().sweeps for each in sweep.transitions)
            # However little time there is, the first few programs are swept: a fold needs some transitions.
            required = at < LAG and number == 0
            if time.time() >= budget.deadline and not required:
                break
            rng = np.random.default_rng([self.seed, number, at])
            allowed = Budget(per_program, budget.deadline, MIN_EVALUATIONS if required else 0)
            seed = [self.seed, number, at, 1]
            problem = RealProblem(self.evaluator, subject, self.action_set, allowed, (), self.on_evaluation, seed)
            collector = _Collector(problem, number, copy.deepcopy(tally), upsides, rng, kept)
            futures.append(self.pool.submit(collector.collect, start))
        done = [each.result() for each in futures]
        return tuple(sweep for each in done for sweep in each.sweeps), sum(each.problem.evaluations for each in done)

    def _fit_upsides(self, experience: Experience) -> Upsides:
        inputs = ChoiceInputs.fit(Features.fit(experience.observations(), ""), experience.choices())
        model = fitting.fit(experience, inputs, self.action_set.actions, walk=False)
        return lambda episode: model.of_options(inputs, episode) @ UPSIDES

    def _exchange_sweeps(self, subjects: Sequence[Subject], own: Sequence[Sweep]) -> tuple[Sweep, ...]:
        """Leave this survey's sweeps in the store, and take the best of those that other runs left."""
        description, store, taken = self.evaluator.description, self.evaluator.store, list[Sweep]()
        kind = repr((self.action_set, description.features, description.choice_features))
        by_program = defaultdict[str, list[Sweep]](list)
        for sweep in own:
            by_program[sweep.program].append(replace(sweep, round=SHARED))
        for subject in subjects:
            key, ours = self.evaluator.key(subject.program, kind), by_program[subject.program.digest]
            stored = map(Sweep.from_json, store.best_episodes(key, SHARED_SWEEPS))
            taken += [each for each in stored if each not in ours]
            for sweep in ours:
                store.add_episode(key, sweep.ratio, sweep.to_json())
        return tuple(taken)

    def _is_cheap(self, subject: Subject) -> bool:
        """Return whether evaluations are exact, and quick enough to train on the task itself."""
        if not self.evaluator.description.exact or self.action_set.searches:
            return False
        seconds = list(self.evaluator.durations)
        if len(seconds) < TIMING_SAMPLES:  # The store answered instead, so the task's caches cannot skew a timing.
            problem = RealProblem(self.evaluator, subject, self.action_set, Budget())
            episode = Episode.begin(problem, problem.start(), Gain(), math.inf)
            for number in np.flatnonzero(episode.mask)[:TIMING_SAMPLES]:
                candidate, began = problem.move(episode.place, episode.option(number).key).candidate, time.monotonic()
                self.evaluator.connection.measure(subject.program, candidate)
                seconds.append(time.monotonic() - began)
        return bool(seconds) and statistics.median(seconds) < CHEAP_SECONDS


class _Collector:
    """Collects one program's sweeps in one round."""

    def __init__(
        self,
        problem: RealProblem,
        number: int,
        tally: Tally,
        upsides: Upsides | None,
        rng: np.random.Generator,
        kept_choices: int,
    ) -> None:
        self._kept = kept_choices
        self.problem, self._round, self._tally, self._upsides, self._rng = problem, number, tally, upsides, rng
        self.sweeps: list[Sweep] = []
        self._cached_weights: tuple[Place | None, Vector] = None, np.zeros(0, np.float32)

    def collect(self, start: Sequence[str]) -> "_Collector":
        problem = self.problem
        with contextlib.suppress(BudgetSpent):
            origin = self._begin_elsewhere() or problem.begin(problem.start(start))
            origin = origin or (problem.begin(problem.start()) if start else None)
            while origin and problem.left > 0:
                measured = self._sweep(replace(origin, left=problem.left))
                if not (measured and problem.walk):  # Only walks are repeated.
                    break
        return self

    def _begin_elsewhere(self) -> Episode | None:
        problem, count = self.problem, len(self.problem.subject.opened.starts)
        if problem.evaluator.description.timed and count > 1 and self._rng.random() < OTHER_STARTS_SHARE:
            return problem.begin(problem.start((), int(self._rng.integers(1, count))))
        return None

    def _sweep(self, episode: Episode) -> bool:
        """Run and record one sweep or walk, and return whether it measured anything."""
        origin, best, problem = episode, episode.gain.ratio, self.problem
        situations, transitions, before = {self._situation(episode.place): 0}, [], problem.evaluations
        try:
            while not episode.over:
                here = situations.setdefault(self._situation(episode.place), len(situations))
                if group := self._group(episode):
                    gain = problem.evaluate(problem.move(episode.place, *(each.key for each in group)))
                    if gain or len(group) == 1:  # Else it is not known which of them failed.
                        for choice in group:
                            ratio = problem.ratio_of(choice, episode.gain, gain) if gain else None
                            transitions.append(Transition(_without_touches(choice), ratio, {}, here, here))
                    episode = replace(episode, tried=episode.tried | {each.key for each in group}, left=problem.left)
                    continue
                number = self._draw(episode)
                choice, episode = episode.option(number), episode.step(number)
                there = situations.setdefault(self._situation(episode.place), len(situations))
                outcome, best = episode.outcome, max(best, episode.gain.ratio)
                ratio, costs = (outcome.ratio, dict(outcome.costs)) if outcome else (None, {})
                transitions.append(Transition(_without_touches(choice), ratio, costs, here, there))
                # Actions that are themselves searches gain most in the first steps, so most such walks are cut short.
                if problem.searches and self._rng.random() * (episode.spent + 3) < 1:
                    break
        finally:
            if transitions:
                listed = origin.place.choices
                sample = tuple(_without_touches(listed[at]) for at in self._rng.permutation(len(listed))[: self._kept])
                digest, gained = problem.subject.program.digest, best / origin.gain.ratio
                self.sweeps.append(Sweep(digest, self._round, tuple(situations), sample, tuple(transitions), gained))
        return problem.evaluations > before

    def _weights(self, episode: Episode) -> Vector:
        """Return each option's sampling weight. A walk has to see what follows a loss, so it weighs all alike."""
        if self.problem.walk:
            return episode.mask.astype(np.float32)
        if self._cached_weights[0] is not episode.place:
            names = [*self.problem.actions, *(each.action for each in episode.place.choices)]
            expected = self._upsides(episode) if self._upsides else np.array(list(map(self._tally.mean_gain, names)))
            sites = Counter(names)
            bonus = np.array([self._tally.exploration_bonus(name) for name in names])
            worth = (expected + bonus) ** 2 / [sites[name] for name in names]
            self._cached_weights = episode.place, (worth / worth.max() + 1e-9).astype(np.float32)
        return self._cached_weights[1] * episode.mask

    def _draw(self, episode: Episode) -> int:
        weights = self._weights(episode).astype(float)
        return int(self._rng.choice(len(weights), p=weights / weights.sum()))

    def _group(self, episode: Episode) -> list[Choice]:
        """Return as many untried sites as one measurement can tell apart, or none if this step is to try one option."""
        if self.problem.walk or not episode.gain.sites:
            return []
        first = len(self.problem.actions)
        weights, open_plain = self._weights(episode)[first:], episode.mask[:first].any()
        if not weights.any() or (open_plain and self._rng.random() > GROUP_SHARE):
            return []
        order = np.argsort(-(np.log(weights + 1e-30) / 4 + self._rng.gumbel(size=len(weights))))
        choices = episode.place.choices
        return independent([choices[each] for each in order if weights[each] and choices[each].site])

    def _situation(self, place: Place) -> Situation:
        seen = place.observation
        text = "" if seen.text == self.problem.subject.opened.observation.text else seen.text
        masked = tuple(name for name, legal in zip(self.problem.actions, place.legal, strict=True) if not legal)
        return Situation(Observation(text, seen.features), masked)


def _without_touches(choice: Choice) -> Choice:
    return replace(choice, touches=())
