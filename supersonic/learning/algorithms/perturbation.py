"""The base of ES and ARS, which evaluate mirrored random perturbations of a network's weights."""

import numpy as np
from numpy.typing import NDArray

from supersonic.learning.algorithms.base import Algorithm
from supersonic.learning.training.knobs import Knob

PERTURBATIONS = {"sigma": Knob(0.3, 0.01, 1.0, log=True), "directions": Knob(8, 4, 64, log=True)}


class PerturbationSearch(Algorithm):
    def try_directions(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return random directions, and for each the total reward along it and against it."""
        directions = self.rng.normal(size=(self.settings["directions"], len(self.network.flat())))
        returns = np.zeros((len(directions), 2))
        env = self.practice.environment()
        for row, direction in enumerate(directions):
            seed = int(self.rng.integers(2**31))  # Both signs meet the same program, so its luck cancels.
            for column, sign in enumerate((1, -1)):
                network = self.network.moved(sign * self.settings["sigma"] * direction)
                observation, _ = env.reset(seed=seed)
                over = False
                while not over:
                    observation, reward, over, _, _ = env.step(network.act(observation))
                    returns[row, column] += reward
                    self.steps += 1
        return directions, returns
