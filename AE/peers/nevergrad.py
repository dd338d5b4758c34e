"""Nevergrad's NGOpt, which picks an optimiser for the space and the budget."""

import math

import nevergrad as ng
import numpy as np

from AE.peers.space import Space
from supersonic.environment.problem import RealProblem
from supersonic.stages.methods import Method

OPTIMISER = "NGOpt"
UNBOUNDED = 1000
"""The budget that it is told where only time limits it."""
FAILURE = 10.0


def method(space: Space) -> Method:
    def search(problem: RealProblem, rng: np.random.Generator) -> None:
        choices = {
            name: ng.p.TransitionChoice(range(len(each.values)), ordered=each.ordered)
            for name, each in space.parameters.items()
        }
        parameters, cost = ng.p.Dict(**choices), space.cost(problem)
        parameters.value = dict(space.starts[0])
        parameters.random_state = np.random.RandomState(rng.integers(2**32))
        np.random.seed(int(rng.integers(2**32)))
        budget = int(problem.left) if math.isfinite(problem.left) else UNBOUNDED
        optimiser = ng.optimizers.registry[OPTIMISER](parameters, budget)
        for start in space.starts:
            optimiser.suggest(dict(start))
        while True:
            asked = optimiser.ask()
            optimiser.tell(asked, min(cost(asked.value), FAILURE))

    return Method(search)
