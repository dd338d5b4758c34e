"""The searches that deploy can run on one program: a client, or a plain method on the same actions.

Each goes on until the problem's budget stops it. The problem remembers whatever was measured.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Episode, Place
from supersonic.environment.problem import BudgetSpent, RealProblem
from supersonic.environment.rewarder import Rewarder
from supersonic.policy_definition.components import Components
from supersonic.policy_definition.network import Network, Policy
from supersonic.policy_definition.states.base import State
from supersonic.policy_definition.tree import Tree
from supersonic.protocol import ActionSet
from supersonic.runs.client import Client
from supersonic.stages import bundling

Chooser = Callable[[Episode], int]
Search = Callable[[RealProblem, np.random.Generator], None]

REPEAT_RANDOMNESS = 0.3
"""The share of random steps in every walk after the first, which would else retrace it."""
POPULATION = 8
GENOME = 4
DUPLICATES = 200


@dataclass(frozen=True)
class Method:
    search: Search
    actions: tuple[str, ...] = ()
    """The order in which it wants the actions, if it has one."""

    def run(self, problem: RealProblem, rng: np.random.Generator) -> None:
        with contextlib.suppress(BudgetSpent):
            self.search(problem, rng)


def _starts(problem: RealProblem, learned: Sequence[Sequence[str]] = ()) -> Iterator[Episode]:
    """Measure the start candidates, and yield episodes at them, the best first.

    Learned starts are made from the task's first. If one beats the baseline, that first start is not even
    measured until all the others are exhausted. A timed task's always is: what was learned from timings is less sure,
    and its starts may all lie far above the baseline.
    """
    episodes = [problem.begin(problem.start(path)) for path in learned]
    put_off = int(problem.best > 1 and not problem.evaluator.description.timed)
    episodes += [
        problem.begin(problem.start((), number))
        for number, candidate in enumerate(problem.subject.opened.starts)
        if number >= put_off and candidate.plan not in problem.measured
    ]
    yield from sorted(filter(None, episodes), key=lambda episode: -episode.gain.ratio)
    if put_off and (last := problem.begin(problem.start())):
        yield last


def _climb(problem: RealProblem, episode: Episode, choose: Chooser, rng: np.random.Generator) -> None:
    """Sweep until a sweep finds nothing; or walk, again and again, from the best candidate so far."""
    randomness = 0.0
    while True:
        origin = best = episode = replace(episode, left=problem.left)
        transitions = []
        try:
            while not episode.over:
                action = _any(rng, episode) if rng.random() < randomness else choose(episode)
                episode = episode.step(action)
                transitions.append(episode.transition(action))
                level = problem.searches and episode.gain.ratio == best.gain.ratio
                best = episode if level or episode.gain.ratio > best.gain.ratio else best
        finally:
            if best.gain.ratio > origin.gain.ratio:
                problem.record(origin.place.path, transitions, best.gain.ratio)
        if problem.walk and transitions:
            episode, randomness = replace(best, spent=0), REPEAT_RANDOMNESS
        elif best is not origin or (origin.tried and problem.left > 0):
            episode = replace(episode, tried={}, free_moves=0)
        else:
            return


def _any(rng: np.random.Generator, episode: Episode) -> int:
    return int(rng.choice(np.flatnonzero(episode.mask)))


def _first(episode: Episode) -> int:
    return int(episode.mask.argmax())


def random(problem: RealProblem, rng: np.random.Generator) -> None:
    for episode in _starts(problem):
        _climb(problem, episode, functools.partial(_any, rng), rng)


def greedy(problem: RealProblem, rng: np.random.Generator) -> None:
    """Steepest ascent: try every action, take the best, and again. Where none helps, move the focus."""
    for episode in _starts(problem):
        while True:
            tries = [
                episode.step(int(action)) for action in rng.permutation(np.flatnonzero(episode.mask & ~problem.free))
            ]
            best = max([*tries, episode] if problem.searches else [episode, *tries], key=lambda each: each.gain.ratio)
            moves = np.flatnonzero(episode.mask & problem.free)
            if best is episode and not len(moves):
                break
            episode = episode.step(int(rng.choice(moves))) if best is episode else replace(best, tried={})


def genetic(problem: RealProblem, rng: np.random.Generator) -> None:
    """A steady-state genetic algorithm on lists of actions: tournaments, uniform crossover and mutation."""
    origin = next(_starts(problem), None)
    if origin is None:
        return
    number = problem.subject.opened.starts.index(origin.place.candidate)
    population: list[tuple[float, list[str]]] = [(origin.gain.ratio, [])]
    seen, duplicates = {origin.place.candidate.plan}, 0

    def parent() -> list[str]:
        return population[rng.integers(len(population), size=2).min()][1]

    while duplicates < DUPLICATES and origin.mask.any():
        if len(seen) < POPULATION:
            genome = [problem.actions[_any(rng, origin)] for _ in range(GENOME)]
        else:
            mother, father = parent(), parent()
            genome = [each for each in mother if each in father or rng.random() < 0.5]
            genome += [each for each in father if each not in mother and rng.random() < 0.5]
            genome = [each for each in genome if rng.random() > 0.5 / len(genome)]
            genome += [problem.actions[_any(rng, origin)] for _ in range(rng.poisson(1.5))]
        place = _paid_for(problem, origin.place, genome) if problem.searches else problem.start(genome, number)
        duplicates = duplicates + 1 if place.candidate.plan in seen else 0
        if not duplicates:
            seen.add(place.candidate.plan)
            if gain := problem.judge(place):
                population = sorted([*population, (gain.ratio, genome)], key=lambda each: -each[0])[:POPULATION]


def _paid_for(problem: RealProblem, place: Place, genome: Sequence[str]) -> Place:
    """Where each action is a search, each is an evaluation. The last is left to the caller."""
    origin = place
    for action in map(problem.actions.index, genome):
        if place.legal[action]:
            if place is not origin:
                problem.judge(place)
            place = problem.move(place, action)
    return place


def ranked(client: Client, action_set: ActionSet) -> Method:
    def search(problem: RealProblem, rng: np.random.Generator) -> None:
        for episode in _starts(problem):
            _climb(problem, episode, _first, rng)

    return Method(search, tuple(dict.fromkeys((*client.ranking, *action_set.actions))))


def guided(client: Client, state: State, action_set: ActionSet, components: Components) -> Method:
    """The client chooses while any of its own actions is open. The others follow in their ranked order.

    If it knows the actions' effects, each of its choices leads a bundle instead, and past its horizon the beliefs
    choose alone.
    """
    encoder = Encoder(state, len(client.actions), client.horizon)
    rewarder = None
    if client.policy.lookahead:
        function = functools.partial(
            components.reward(client.combination.RewList).function, **client.reward["arguments"]
        )
        rewarder = Rewarder(function, client.reward["neutral"], client.reward["scale"])

    def choose(episode: Episode) -> int:
        return client.policy.act(encoder(episode)) if episode.mask[: encoder.actions].any() else _first(episode)

    def look_ahead(problem: RealProblem, episode: Episode, reward: Rewarder, rng: np.random.Generator) -> Episode:
        """One tree for a sweep of edits; for a walk, tree after tree from the best candidate so far."""
        explore = None
        while True:
            tree = Tree(client.policy, replace(episode, left=problem.left), encoder, reward, explore)
            *_, last = tree.moves()
            if not (problem.walk and tree.steps):
                return last.episode
            gain, place = max(problem.measured.values(), key=lambda each: each[0].ratio)
            episode, explore = Episode.begin(problem, place, gain, problem.left), rng

    def lead(episode: Episode) -> int | None:
        leading = episode.spent < client.horizon and episode.mask[: encoder.actions].any()
        return client.policy.act(encoder(episode)) if leading else None

    def search(problem: RealProblem, rng: np.random.Generator) -> None:
        for episode in _starts(problem, client.starts):
            if client.effects is not None and not rewarder:
                known, usual = dict(zip(client.ranking, client.effects, strict=True)), client.effects.mean(axis=0)
                bundling.climb(problem, episode, np.array([known.get(n, usual) for n in problem.actions]), lead, rng)
                continue
            _climb(problem, look_ahead(problem, episode, rewarder, rng) if rewarder else episode, choose, rng)

    return Method(search, tuple(dict.fromkeys((*client.actions, *client.ranking, *action_set.actions))))


def untrained(client: Client, state: State, action_set: ActionSet, components: Components, seed: int) -> Method:
    """The same kind of client with random weights, all the actions, and no prior, ranking or start."""
    rng = np.random.default_rng(seed)
    inputs, trained = Encoder(state, len(action_set.actions), client.horizon).inputs, client.policy

    def fresh(outputs: int) -> Network:
        return Network.fresh(inputs, trained.scores.hidden, np.zeros(outputs, np.float32), rng, spread=1.0)

    policy = Policy(fresh(len(action_set.actions)), trained.value and fresh(1), trained.lookahead)
    blank = replace(client, actions=action_set.actions, starts=(), ranking=(), policy=policy, effects=None)
    return guided(blank, state, action_set, components)
