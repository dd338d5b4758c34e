"""The superoptimiser's engine without a client: at fixed settings, or at those that a general tuner picks."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from AE.peers.space import Configuration, Cost, Parameter, Space
from supersonic.deploy.methods import Method
from supersonic.environment.problem import RealProblem
from supersonic_tasks.stoke.engine.settings import SETTINGS
from supersonic_tasks.stoke.search.plan import Plan

CHUNKS = 3
"""A tuner's configuration is the settings of so many chunks."""


class _Search:
    """One search, carried on chunk by chunk."""

    def __init__(self, problem: RealProblem) -> None:
        self._problem, self._place = problem, problem.start()
        problem.evaluate(self._place)

    def advance(self, setting: str) -> None:
        # No setting rests here, as one that has found nothing does for a client.
        problem, candidate = self._problem, self._place.candidate
        rested = replace(candidate, plan=replace(Plan.parse(candidate.plan), fruitless=()).text())
        place = problem.move(replace(self._place, candidate=rested), (setting, ""))
        if problem.evaluate(place):
            self._place = place


def fixed(settings: Sequence[str]) -> Method:
    """The settings in turn, from one that the seed picks."""

    def search(problem: RealProblem, rng: np.random.Generator) -> None:
        under_way = _Search(problem)
        for setting in itertools.islice(itertools.cycle(settings), int(rng.integers(len(settings))), None):
            under_way.advance(setting)

    return Method(search)


def _cost(problem: RealProblem) -> Cost:
    under_way = _Search(problem)

    def cost(chosen: Configuration) -> float:
        for number in chosen.values():
            under_way.advance(list(SETTINGS)[number])
        return 1 / problem.best

    return cost


SPACE = Space({f"chunk {number}": Parameter(tuple(SETTINGS)) for number in range(CHUNKS)}, (), _cost)
