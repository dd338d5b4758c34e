"""A search that makes several edits in each evaluation, and adapts to what has worked on this program."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from supersonic.environment.beliefs import Beliefs, effect_of
from supersonic.environment.episode import Episode, Place, Vector
from supersonic.environment.problem import RealProblem

REPEATS = 50
"""It ends when so many bundles in a row lead only to candidates that it has measured."""


def climb(
    problem: RealProblem,
    episode: Episode,
    prior: Vector,
    lead: Callable[[Episode], int | None],
    rng: np.random.Generator,
) -> None:
    """`lead` may name an edit that the next bundle must have. A kept edit that is in a bundle is taken out again."""
    origin, beliefs, kept = episode.place, Beliefs(prior, rng), list[int]()
    seen, repeats = set(problem.measured), 0

    def toggled(bundle: list[int]) -> tuple[list[int], Place]:
        new = [each for each in bundle if each not in kept]
        edits = [each for each in kept if each not in bundle] + new
        return edits, problem.move(episode.place, *new) if new == bundle else problem.move(origin, *edits)

    while origin.legal.any() and repeats < REPEATS:
        first = None if repeats else lead(replace(episode, left=problem.left))
        forced = [] if first is None else [first]
        bundle = beliefs.slight(origin.legal) if repeats else beliefs.bundle(origin.legal, forced)
        edits, place = toggled(bundle)
        if place.candidate.plan in seen:
            gain, repeats = problem.measured.get(place.candidate.plan, (None,))[0], repeats + 1
        else:
            gain, repeats = problem.judge(place), 0
            seen.add(place.candidate.plan)
        effect = effect_of(gain.ratio / episode.gain.ratio if gain else None)
        beliefs.learn(bundle, effect)
        episode = episode.noting(bundle[0], effect > 0)
        if gain and effect > 0:
            kept, episode = edits, replace(episode, place=place, gain=gain)
