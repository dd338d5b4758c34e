"""The plain methods, which search one program without a policy and measure every step.

Each runs until the problem's budget stops it. None returns a result, because the problem records every measurement.
"""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from supersonic.environment.episode import Episode, Key, Place
from supersonic.environment.problem import Budget, BudgetSpent, RealProblem
from supersonic.learning.models.prior import EFFECTS, UPSIDES, Prior

Chooser = Callable[[Episode], int]

REPEAT_RANDOMNESS = 0.3
"""The share of random steps in every walk after the first, which would otherwise retrace it."""
FINISHING_SHARE, FIRST_FINISHING = 1 / 3, 3
"""A finishing action gets this share of a budget. Its first few steps gain most, and a small budget goes to them."""
POPULATION = 8
INITIAL_GENOME_LENGTH = 4
MAX_DUPLICATES = 200
"""The genetic algorithm stops after breeding this many known candidates in a row."""


@dataclass(frozen=True)
class Method:
    """A search of one program."""

    search: Callable[[RealProblem, np.random.Generator], None]

    def run(self, problem: RealProblem, rng: np.random.Generator) -> None:
        if not problem.finishing:
            with contextlib.suppress(BudgetSpent):
                self.search(problem, rng)
            return
        whole = problem.budget
        problem.budget = _before_finishing(whole)
        with contextlib.suppress(BudgetSpent):
            self.search(problem, rng)
        problem.budget = whole
        with contextlib.suppress(BudgetSpent):
            if problem.failed and not problem.measured:  # There is nothing to finish yet.
                self.search(problem, rng)
            _finish(problem)


def _before_finishing(whole: Budget) -> Budget:
    evaluations, now = whole.evaluations, time.time()
    if 0 < evaluations < math.inf:
        evaluations = max(evaluations - max(int(FINISHING_SHARE * evaluations), FIRST_FINISHING), 1)
    return Budget(evaluations, now + (whole.deadline - now) * (1 - FINISHING_SHARE), whole.least)


def _finish(problem: RealProblem) -> None:
    """Take the action set's finishing action for as long as that changes the best candidate."""
    if not problem.measured:
        return
    place = max(problem.measured.values(), key=lambda each: each[0].ratio)[1]
    while (after := problem.move(place, (problem.finishing, ""))).candidate != place.candidate:
        problem.gain_of(place := after)


def _starts(problem: RealProblem) -> Iterator[Episode]:
    """Measure the task's start candidates, and yield episodes at them, the best first."""
    episodes = [problem.begin(problem.start((), number)) for number in range(len(problem.subject.opened.starts))]
    yield from sorted(filter(None, episodes), key=lambda episode: -episode.gain.ratio)


def _run_episode(problem: RealProblem, episode: Episode, choose: Chooser) -> tuple[Episode, Episode]:
    """Run one sweep or walk, and return the episode at its end and at its best."""
    best = episode
    while not episode.over:
        episode = episode.step(choose(episode))
        tied = problem.searches and episode.gain.ratio == best.gain.ratio
        if tied or episode.gain.ratio > best.gain.ratio:
            best = episode
    return episode, best


def _climb(problem: RealProblem, episode: Episode, choose: Chooser, rng: np.random.Generator) -> None:
    """Repeat sweeps until one finds nothing, or repeat walks from the best candidate so far."""

    def varied(episode: Episode) -> int:
        return _random_option(rng, episode) if rng.random() < REPEAT_RANDOMNESS else choose(episode)

    chooser, first = choose, episode
    while problem.left > 0:
        origin = replace(episode, left=problem.left, spent=0, tried=frozenset())
        episode, best = _run_episode(problem, origin, chooser)
        if problem.searches and not episode.mask.any():  # The task has ended the search.
            return
        if problem.walk and episode.spent:
            episode, chooser = best if best.mask.any() else first, varied
        elif best is origin:
            return


def _random_option(rng: np.random.Generator, episode: Episode) -> int:
    return int(rng.choice(np.flatnonzero(episode.mask)))


def random(problem: RealProblem, rng: np.random.Generator) -> None:
    """Take open options uniformly at random."""
    for episode in _starts(problem):
        _climb(problem, episode, functools.partial(_random_option, rng), rng)


def greedy(problem: RealProblem, rng: np.random.Generator) -> None:
    """Climb by steepest ascent: try every option, take the best, and repeat."""
    for episode in _starts(problem):
        while True:
            tries = [episode.step(int(number)) for number in rng.permutation(np.flatnonzero(episode.mask))]
            # `max` takes the first of equals, so a tie moves on only where actions are searches.
            best = max([*tries, episode] if problem.searches else [episode, *tries], key=lambda each: each.gain.ratio)
            if best is episode:
                break
            episode = replace(best, tried=frozenset())


def genetic(problem: RealProblem, rng: np.random.Generator) -> None:
    """A steady-state genetic algorithm on lists of actions: tournaments, uniform crossover and mutation."""
    origin = next(_starts(problem), None)
    if origin is None:
        return
    population: list[tuple[float, list[Key]]] = [(origin.gain.ratio, [])]
    seen, duplicates = {origin.place.candidate.plan}, 0

    def parent() -> list[Key]:
        return population[rng.integers(len(population), size=2).min()][1]

    while duplicates < MAX_DUPLICATES and origin.mask.any():
        if len(seen) < POPULATION:
            genome = [origin.option(_random_option(rng, origin)).key for _ in range(INITIAL_GENOME_LENGTH)]
        else:
            mother, father = parent(), parent()
            genome = [each for each in mother if each in father or rng.random() < 0.5]
            genome += [each for each in father if each not in mother and rng.random() < 0.5]
            genome = [each for each in genome if rng.random() > 0.5 / len(genome)]
            genome += [origin.option(_random_option(rng, origin)).key for _ in range(rng.poisson(1.5))]
        place = _run_each(problem, origin.place, genome) if problem.searches else problem.move(origin.place, *genome)
        duplicates = duplicates + 1 if place.candidate.plan in seen else 0
        if not duplicates:
            seen.add(place.candidate.plan)
            if gain := problem.evaluate(place):
                population = sorted([*population, (gain.ratio, genome)], key=lambda each: -each[0])[:POPULATION]


def _run_each(problem: RealProblem, place: Place, genome: Sequence[Key]) -> Place:
    """Apply actions that are searches, and so cost an evaluation each. The caller makes the last evaluation."""
    origin = place
    for key in genome:
        if key[1] or problem.observe(place).legal[problem.actions.index(key[0])]:
            if place is not origin:
                problem.evaluate(place)
            place = problem.move(place, key)
    return place


def ranked(prior: Prior, start: Sequence[str]) -> Method:
    """Make the method that tries actions in the order of their mean gain in training, from the task's own starts.

    The edits of the learned `start` gained most, and come first.
    """
    places = {name: at for at, name in enumerate(start, 1)}

    def best_ranked(episode: Episode) -> int:
        numbers = np.flatnonzero(episode.mask).tolist()
        choices = list(map(episode.option, numbers))
        means = prior.chances(choices) @ (EFFECTS if episode.problem.walk else UPSIDES)
        return int(numbers[(means + [places.get(each.action, 0) * (not each.site) for each in choices]).argmax()])

    def search(problem: RealProblem, rng: np.random.Generator) -> None:
        for episode in _starts(problem):
            _climb(problem, episode, best_ranked, rng)

    return Method(search)
