"""Augmented random search (Mania et al., 2018): a linear policy steps along its best few directions.

The paper's second version whitens the inputs; the states arrive here standardised already.
"""

from supersonic.learning.algorithms.base import SHARPNESS
from supersonic.learning.algorithms.perturbation import PERTURBATIONS, PerturbationSearch
from supersonic.learning.training.knobs import Knob


class ARS(PerturbationSearch):
    knobs = SHARPNESS | {
        "learning_rate": Knob(0.2, 1e-3, 1.0, log=True),
        **PERTURBATIONS,
        "best_share": Knob(0.5, 0.2, 1.0),
    }  # fmt: skip

    def train(self, until: int) -> None:
        while self.steps < until:
            directions, returns = self.try_directions()
            best = (-returns.max(axis=1)).argsort()[: max(1, round(self.settings["best_share"] * len(returns)))]
            directions, returns = directions[best], returns[best]
            if spread := returns.std():
                step = (returns[:, 0] - returns[:, 1]) @ directions / (len(best) * spread)
                self.network = self.network.moved(self.settings["learning_rate"] * step)
