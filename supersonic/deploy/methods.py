"""The searches that deploy can run on one program: a client, or a plain method on the same actions.

Each runs until the problem's budget stops it. None returns a result, because the problem records every measurement.
"""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from supersonic.deploy.editing import Editing, Rate
from supersonic.deploy.ranking import SEARCH_FACTOR, Ranking
from supersonic.environment.encoder import ChoiceInputs, Encoder
from supersonic.environment.episode import Episode, Key, Place, Vector, columns_of
from supersonic.environment.problem import BudgetSpent, RealProblem
from supersonic.environment.rewarder import Rewarder
from supersonic.environment.state import Fitted, State
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.learning.models.effects import EffectModel
from supersonic.learning.models.scorer import Network, Policy
from supersonic.learning.models.tree_search import Tree
from supersonic.learning.states.plain import Actionhistory
from supersonic.protocol import ActionSet

Chooser = Callable[[Episode], int]
Search = Callable[[RealProblem, np.random.Generator], None]

REPEAT_RANDOMNESS = 0.3
"""The share of random steps in every walk after the first, which would otherwise retrace it."""
SITE_TRANSFER = 0.5
"""How far a result at one site moves the same action's scores at the others, in standard deviations of the scores."""
STALL_EXPONENT = 0.2
"""Of several climbs, the next step goes to the one with the highest ratio / (1 + its vain steps in a row) ** this."""
LEAST_GAIN = 1.02
"""A step that gains less than this in a timing counts as vain."""
POPULATION = 8
INITIAL_GENOME_LENGTH = 4
MAX_DUPLICATES = 200
"""The genetic algorithm stops after breeding this many known candidates in a row."""


@dataclass(frozen=True)
class Method:
    """A search, and the order of actions that it needs."""

    search: Search
    actions: tuple[str, ...] = ()
    """The order in which the problem must list the actions. Empty if any will do."""

    def run(self, problem: RealProblem, rng: np.random.Generator) -> None:
        with contextlib.suppress(BudgetSpent):
            self.search(problem, rng)


def _starts(
    problem: RealProblem, learned: Sequence[Sequence[str]], begin: Callable[[Place], Episode | None]
) -> Iterator[Episode]:
    """Measure the start candidates, and yield episodes at them, the best first.

    Learned starts are built on the task's first start. If one beats the baseline, that first start is not measured
    until all the others are exhausted. A timed task's is measured before them: what was learned from timings is less
    sure, and its learned starts may all lie far above the baseline.
    """
    timed = problem.evaluator.description.timed
    places = {each.candidate: each for each in map(problem.start, ((), *learned) if timed else learned)}
    episodes = list(map(begin, places.values()))
    defer_first = problem.best > 1 and not timed
    episodes += [
        begin(problem.start((), number))
        for number, candidate in enumerate(problem.subject.opened.starts)
        if not ((timed or defer_first) and number == 0) and candidate.plan not in problem.measured
    ]
    yield from sorted(filter(None, episodes), key=lambda episode: -episode.gain.ratio)
    reached = problem.subject.opened.starts[0].plan in problem.measured
    if defer_first and not reached and (last := begin(problem.start())):
        yield last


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


def _steps(problem: RealProblem, episode: Episode, choose: Chooser) -> Iterator[Episode]:
    """Repeat sweeps until one finds nothing, and yield the episode after each step."""
    while True:
        origin = episode = replace(episode, left=problem.left, spent=0, tried=frozenset())
        while not episode.over:
            yield (episode := episode.step(choose(episode)))
            episode = replace(episode, left=problem.left)
        if episode.place is origin.place:
            return


def _climb_in_turns(problem: RealProblem, episodes: Sequence[Episode], chooser: Callable[[], Chooser]) -> None:
    """Climb from all the task's starts, mostly from the best. One that is behind may have more room to gain."""
    others = problem.subject.opened.starts[1:]
    # The learned start is an edit of the first, so only the better of those two is climbed from.
    twins = [each for each in episodes if each.place.candidate not in others][1:]
    ratios = {_steps(problem, each, chooser()): each.gain.ratio for each in episodes if each not in twins}
    vain = dict.fromkeys(ratios, 0)
    while ratios:
        climb = max(ratios, key=lambda each: ratios[each] / (1 + vain[each]) ** STALL_EXPONENT)
        before = ratios.pop(climb)
        if episode := next(climb, None):
            ratios[climb] = episode.gain.ratio
            vain[climb] = 0 if episode.gain.ratio > LEAST_GAIN * before else vain[climb] + 1


def _random_option(rng: np.random.Generator, episode: Episode) -> int:
    return int(rng.choice(np.flatnonzero(episode.mask)))


def _in_order(episode: Episode) -> Vector:
    """Return scores that keep the problem's actions in their order, and each action's sites in theirs."""
    columns = columns_of(episode.problem.actions)
    return -np.array([*columns.values(), *(columns[each.action] for each in episode.place.choices)], np.float32)


def _by_score(scores: Rate, learns: bool = True) -> Chooser:
    """Make a chooser of the best-scored open option.

    If it `learns`, each result at a site shifts the scores of that action at the other sites.
    """
    net_wins: Counter[str] = Counter()
    last_action = last_site = ""

    def choose(episode: Episode) -> int:
        nonlocal last_action, last_site
        rated, first = scores(episode), len(episode.problem.actions)
        if learns and episode.place.choices:
            if last_site:
                net_wins[last_action] += 1 if episode.outcome and episode.outcome.ratio > 1 else -1
            spread = rated[episode.mask].std()
            wins = np.array([net_wins[each.action] for each in episode.place.choices])
            rated[first:] += SITE_TRANSFER * spread * wins
        number = int(np.where(episode.mask, rated, -np.inf).argmax())
        last_action, last_site = episode.option(number).key
        return number

    return choose


def random(problem: RealProblem, rng: np.random.Generator) -> None:
    """Take open options uniformly at random."""
    for episode in _starts(problem, (), problem.begin):
        _climb(problem, episode, functools.partial(_random_option, rng), rng)


def greedy(problem: RealProblem, rng: np.random.Generator) -> None:
    """Climb by steepest ascent: try every option, take the best, and repeat."""
    for episode in _starts(problem, (), problem.begin):
        while True:
            tries = [episode.step(int(number)) for number in rng.permutation(np.flatnonzero(episode.mask))]
            # `max` takes the first of equals, so a tie moves on only where actions are searches.
            best = max([*tries, episode] if problem.searches else [episode, *tries], key=lambda each: each.gain.ratio)
            if best is episode:
                break
            episode = replace(best, tried=frozenset())


def genetic(problem: RealProblem, rng: np.random.Generator) -> None:
    """A steady-state genetic algorithm on lists of actions: tournaments, uniform crossover and mutation."""
    origin = next(_starts(problem, (), problem.begin), None)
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


def _all_actions(action_set: ActionSet, *orders: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in (*orders, action_set.actions) for name in each))


def ranked(client: Client, action_set: ActionSet) -> Method:
    """Make the method that tries actions in the order of their mean gain in training, from the task's own starts."""

    def search(problem: RealProblem, rng: np.random.Generator) -> None:
        for episode in _starts(problem, (), problem.begin):
            _climb(problem, episode, _by_score(_in_order, learns=False), rng)

    return Method(search, _all_actions(action_set, client.ranking))


def _makes_bundles(problem: RealProblem) -> bool:
    """Return whether one evaluation should try several edits. Timed choices at sites interact too much for that."""
    if problem.walk or problem.searches:
        return False
    starts = (problem.start((), number) for number in range(len(problem.subject.opened.starts)))
    return not (problem.evaluator.description.timed and any(each.choices for each in starts))


def _client_search(starts: Sequence[Sequence[str]], scores: Rate, chances: Rate | None, inputs: ChoiceInputs) -> Search:
    """Make the search of a client or of its prior."""

    def search(problem: RealProblem, rng: np.random.Generator) -> None:
        if not (chances and _makes_bundles(problem)):
            episodes = _starts(problem, starts, problem.begin)
            for episode in episodes:
                if not (chances and episode.place.choices) or (problem.walk and not problem.searches):
                    _climb(problem, episode, _by_score(scores), rng)
                elif problem.searches:
                    _climb(problem, episode, Ranking(scores, chances, inputs, SEARCH_FACTOR), rng)
                else:
                    _climb_in_turns(problem, [episode, *episodes], functools.partial(Ranking, scores, chances, inputs))
            return
        searches: dict[Episode | None, Editing] = {}

        def begin(place: Place) -> Episode | None:
            editing = Editing(problem, scores, chances, rng)
            searches[episode := editing.begin(place)] = editing
            return episode

        for episode in _starts(problem, starts, begin):
            searches[episode].climb(episode)

    return search


def prior(
    actions: Sequence[str], starts: Sequence[Sequence[str]], effects: EffectModel | None, action_set: ActionSet
) -> Method:
    """Make the control: a client's starts, grouping and budget, with each choice rated by its action's mean alone."""
    blind = ChoiceInputs(Actionhistory(Fitted()))
    chances = functools.partial(effects.by_action_alone().of_options, blind) if effects else None
    return Method(_client_search(starts, _in_order, chances, blind), _all_actions(action_set, actions))


def guided(client: Client, state: State, action_set: ActionSet, components: Components) -> Method:
    """Make the client's own search. Actions that the client does not know come last."""
    encoder = Encoder(ChoiceInputs(state, client.choice_inputs), client.actions, client.horizon)

    def scores(episode: Episode) -> Vector:
        own, count = client.policy.scores.masked(encoder(episode)), len(client.actions)
        rated = np.concatenate([own[:count], np.full(len(episode.problem.actions) - count, -np.inf), own[count:]])
        known, order = np.isfinite(rated), _in_order(episode)
        return np.where(known, rated, rated[known].min(initial=0) - 1 + order / len(order)).astype(np.float32)

    chances = functools.partial(client.effects.of_options, encoder.choices) if client.effects else None
    search = _client_search(client.starts, scores, chances, encoder.choices)
    if client.policy.lookahead and action_set.walk:
        reward = functools.partial(components.reward(client.combination.RewList).function, **client.reward["arguments"])
        rewarder = Rewarder(reward, client.reward["neutral"], client.reward["scale"])
        search = _with_trees(client.policy, encoder, rewarder, scores)
    return Method(search, _all_actions(action_set, client.actions, client.ranking))


def _with_trees(policy: Policy, encoder: Encoder, rewarder: Rewarder, scores: Rate) -> Search:
    """Make a search that walks once by the scorer, without lookahead, and then grows trees from the best so far."""

    def search(problem: RealProblem, rng: np.random.Generator) -> None:
        for first in _starts(problem, (), problem.begin):
            _run_episode(problem, replace(first, left=problem.left), _by_score(scores))
            while problem.left > 0:
                gain, place = max(problem.measured.values(), key=lambda each: each[0].ratio)
                best = Episode.begin(problem, place, gain, problem.left)
                root = best if best.mask.any() else replace(first, left=problem.left)
                tree = Tree(policy, root, encoder, rewarder, rng)
                list(tree.moves())
                if not tree.steps:
                    break

    return search


def untrained(client: Client, state: State, action_set: ActionSet, components: Components, seed: int) -> Method:
    """Make the same kind of client with random weights, all the actions, and no prior, effect model or start."""
    rng, trained = np.random.default_rng(seed), client.policy
    encoder = Encoder(ChoiceInputs(state, client.choice_inputs), action_set.actions, client.horizon)

    def fresh(outputs: int) -> Network:
        bias = np.zeros(outputs, np.float32)
        return Network.fresh(encoder.inputs, trained.scores.hidden, bias, rng, 1.0, encoder.choices.size)

    policy = Policy(fresh(len(action_set.actions)), trained.value and fresh(1), trained.lookahead)
    blank = replace(client, actions=action_set.actions, starts=(), ranking=(), policy=policy, effects=None)
    return guided(blank, state, action_set, components)
