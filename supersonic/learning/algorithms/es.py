"""Evolution strategies (Salimans et al., 2017): mirrored noise on a network, weighted by centred ranks."""

import numpy as np

from supersonic.learning.algorithms.base import SHARPNESS
from supersonic.learning.algorithms.perturbation import PERTURBATIONS, PerturbationSearch
from supersonic.learning.training.knobs import Knob


class ES(PerturbationSearch):
    knobs = SHARPNESS | PERTURBATIONS | {
        "learning_rate": Knob(0.2, 1e-3, 1.0, log=True),
        "width": Knob(16, choices=(8, 16, 32)),  # A few directions cannot find their way among many weights.
        "depth": Knob(1, 1, 2),
    }  # fmt: skip

    def train(self, until: int) -> None:
        while self.steps < until:
            directions, returns = self.try_directions()
            ranks = np.sign(returns[..., None] - returns.ravel()).sum(axis=-1) / (2 * (returns.size - 1))
            gradient = (ranks[:, 0] - ranks[:, 1]) @ directions / (returns.size * self.settings["sigma"])
            self.network = self.network.moved(self.settings["learning_rate"] * gradient)
