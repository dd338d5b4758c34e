"""The search that follows a rollout where actions are a walk, or are searches themselves."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from supersonic.deploy.beliefs import Beliefs
from supersonic.deploy.guide import Climb, Guide
from supersonic.environment import rollout
from supersonic.environment.episode import Gain, options_at
from supersonic.environment.problem import BudgetSpent, RealProblem
from supersonic.environment.rollout import Look
from supersonic.protocol import Choice

GAP_NOISE = 0.3
"""Detours are tried in the order of their gaps in score, each scaled at random by about this much."""


def detours(problem: RealProblem, guide: Guide, path: Sequence[Look], rng: np.random.Generator) -> Climb:
    """Take another step where the best walk so far was least sure, let the policy finish, and measure the end."""
    tried, best = set[tuple[str, Choice | None]](), 0.0
    walked: Sequence[Look] | None = path
    while walked:
        end = walked[-1].place
        if end.candidate.plan not in problem.failed and (not best or end.candidate.plan not in problem.measured):
            gain = problem.gain_of(end)
            if gain and gain.ratio >= best:
                path, best = walked, gain.ratio
            yield best or math.ulp(0)
        if problem.left <= 0 or problem.late:
            raise BudgetSpent
        walked = _detour(problem, guide, path, tried, rng)


def _detour(
    problem: RealProblem,
    guide: Guide,
    path: Sequence[Look],
    tried: set[tuple[str, Choice | None]],
    rng: np.random.Generator,
) -> list[Look] | None:
    """Return the walk that leaves `path` by the untried option that scored closest to the one taken. `None` stops."""
    options: list[tuple[float, int, Choice | None]] = []
    for at, look in enumerate(path):
        top = float(look.scores[look.choices.index(look.taken[0])]) if look.taken else 0.0
        gaps = {each: abs(top - float(score)) for each, score in zip(look.choices, look.scores, strict=True)}
        own = [(gap, at, each) for each, gap in gaps.items() if each not in look.taken]
        # A policy that never stops early scores every step far above stopping, which says nothing of this program.
        stop = [(min([top, *(2 * gap for gap, *_ in own)]), at, None)] if look.taken else []
        options += [each for each in (*own, *stop) if (look.place.candidate.plan, each[2]) not in tried]
    if not options:
        return None
    noisy = (np.array([gap for gap, *_ in options]) + 1e-9) * rng.lognormal(0, GAP_NOISE, len(options))
    _, at, choice = options[int(noisy.argmin())]
    look = path[at]
    tried.update((look.place.candidate.plan, each) for each in (choice, look.taken[0] if look.taken else None))
    if not choice:
        return [*path[:at], replace(look, taken=())]
    rest = rollout.walk(problem, problem.move(look.place, choice.key), guide.rate, problem.walk - at - 1)
    return [*path[:at], replace(look, taken=(choice,)), *rest]


def searches(problem: RealProblem, guide: Guide, path: Sequence[Look], rng: np.random.Generator) -> Climb:
    """Go on with the search that promises most. Each holds all that was found before it, so none is undone."""
    beliefs, place = Beliefs(rng), path[0].place
    if not (gain := Gain() if path[0].taken else problem.gain_of(place)):
        return
    if not path[0].taken:
        yield gain.ratio
    while choices := options_at(place, problem.actions):
        if problem.left <= 0 or problem.late:
            raise BudgetSpent
        keys = [each.key for each in choices]
        beliefs.meet(keys, guide.encoder.slots(choices), guide.chances(place, choices), forget=True)
        if place is path[0].place and path[0].taken and not problem.evaluations:
            key, after = path[0].taken[0].key, path[1].place
        else:
            key = keys[int(beliefs.upsides(keys).argmax())]
            after = problem.move(place, key)
        reached = problem.evaluate(after)
        beliefs.learn_separately([key], [math.log(reached.ratio / gain.ratio) if reached else -math.inf])
        if reached:
            place, gain = problem.observe(after), reached
        yield gain.ratio
