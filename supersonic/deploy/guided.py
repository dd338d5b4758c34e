"""The search of a client, and of the controls that are made from one.

It begins with the rollout, which is all that happens without a budget. It then climbs from there and from the task's
other starts, trying what the policy was least sure of and keeping what measures better.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from supersonic.deploy import walking
from supersonic.deploy.editing import Editing
from supersonic.deploy.guide import Climb, Guide
from supersonic.deploy.methods import Method
from supersonic.environment import rollout
from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Place, Vector
from supersonic.environment.problem import RealProblem
from supersonic.environment.rollout import Look
from supersonic.environment.state import Fitted
from supersonic.learning.client import Client
from supersonic.learning.models.policy import Policy
from supersonic.learning.models.prior import Prior
from supersonic.learning.models.scorer import Network
from supersonic.learning.states.plain import Actionhistory
from supersonic.protocol import Choice

STALL_EXPONENT = 0.2
"""Of timed climbs, the next step goes to the one with the highest ratio / (1 + its vain steps in a row) ** this."""
ADDITIVE_STALL_EXPONENT = 0.02
"""The same where steps are small, so that a climb which is well behind will not catch up."""
LEAST_GAIN = 1.02
"""A step that gains less than this in a timing counts as vain."""
SMALLEST_PART = 8
"""Of a start that fails, one part in so many is given up, rather than halved further."""


def by_client(client: Client, policy: Policy) -> Method:
    return _method(client.start, policy, client.prior)


def by_prior(client: Client) -> Method:
    """Make the control: a client's start, search and budget, with each choice scored by its action's mean alone."""
    prior = client.prior

    def search(problem: RealProblem, rng: np.random.Generator) -> None:
        def rate(place: Place, choices: Sequence[Choice]) -> Vector:
            means = np.append(prior.means, 0)[prior.rows(choices)]
            if problem.walk or problem.searches:
                return means
            # The start has every edit without a site whose mean is above 0 by more than luck.
            return np.where([bool(each.site) for each in choices], means, np.minimum(means, 0))

        blind = Encoder(Actionhistory(Fitted()), prior.actions)
        guide = Guide(client.start, rate, lambda place, choices: prior.chances(choices), blind)
        _search(guide, problem, rng)

    return Method(search)


def untrained(trained: Policy, seed: int) -> Method:
    """Make the same kind of client with random weights, and with no start and no record of any action."""
    encoder, bias = trained.encoder, np.zeros(len(trained.encoder.actions) + 1)
    rng, nothing = np.random.default_rng(seed), np.zeros(0, np.intp)
    network = Network.fresh(encoder.state_size, trained.network.hidden, bias, rng, 1.0, encoder.choice_size)
    prior = replace(Prior.of(encoder.actions, nothing, nothing, nothing), slopes=np.ones(2, np.float32))
    return _method((), Policy(encoder, network), prior)


def _method(start: Sequence[str], policy: Policy, prior: Prior) -> Method:
    def chances(place: Place, choices: Sequence[Choice]) -> Vector:
        return prior.chances(choices, policy.rate(place, choices))

    return Method(functools.partial(_search, Guide(start, policy.rate, chances, policy.encoder)))


def _search(guide: Guide, problem: RealProblem, rng: np.random.Generator) -> None:
    opened, timed = problem.subject.opened, problem.evaluator.description.timed
    origin = problem.start(guide.start)
    path = list(rollout.looks(problem, origin, guide.rate))
    problem.proposals = path[-1].place.candidate, origin.candidate

    def climb(path: Sequence[Look]) -> Climb:
        if problem.searches:
            return walking.searches(problem, guide, path, rng)
        return walking.detours(problem, guide, path, rng) if problem.walk else Editing(problem, guide, rng).climb(path)

    def from_start(number: int) -> Climb:
        """A task's further starts may be tuned already, so edits begin at them as they are."""
        place = problem.start((), number)
        rolls = problem.walk and not problem.searches
        return climb(list(rollout.looks(problem, place, guide.rate)) if rolls else [Look(place, (), np.zeros(0, "f"))])

    ratios: dict[Climb, float] = {}
    edited = origin.candidate != opened.starts[0]
    if opened.start:  # This costs nothing.
        problem.evaluate(problem.start() if edited else origin)
    if ratio := next(first := climb(path), 0):
        ratios[first] = ratio
    elif edited and (mended := _working_part(problem, guide.start)):
        first, edited = climb(list(rollout.looks(problem, problem.start(mended), guide.rate))), False
        ratios[first] = next(first, 0)
    # What was learned from timings is less sure, and a learned start may be worse than the one that it edits.
    if edited and (timed or ratio <= 1) and (bare := next(twin := from_start(0), 0)) > ratio:
        ratios, edited = {twin: bare}, False
    for number in range(1, len(opened.starts)):
        if ratio := next(other := from_start(number), 0):
            ratios[other] = ratio
    _in_turns(ratios, (ADDITIVE_STALL_EXPONENT if problem.additive else STALL_EXPONENT) if timed else 0)
    if edited:
        _in_turns({from_start(0): 1.0}, 0)


def _working_part(problem: RealProblem, start: Sequence[str]) -> list[str]:
    """Return what works of a learned start that fails on this program, by halving what does not a few times."""
    kept, waiting = list[int](), [range(len(start))]
    while waiting:
        part = waiting.pop()
        if problem.gain_of(problem.start([start[at] for at in sorted([*kept, *part])], observed=False)):
            kept += part
        elif len(part) > max(len(start) // SMALLEST_PART, 1):
            waiting = [part[len(part) // 2 :], part[: len(part) // 2], *waiting]
    return [start[at] for at in sorted(kept)]


def _in_turns(ratios: dict[Climb, float], stall_exponent: float) -> None:
    """Climb mostly from the best. One that is behind may have more room to gain."""
    vain = dict.fromkeys(ratios, 0)
    while ratios:
        climb = max(ratios, key=lambda each: ratios[each] / (1 + vain[each]) ** stall_exponent)
        before = ratios.pop(climb)
        if ratio := next(climb, 0):
            ratios[climb], vain[climb] = ratio, 0 if ratio > LEAST_GAIN * before else vain[climb] + 1
