"""MARWIL (Wang et al., 2018), from RLlib: imitation in which a step weighs more the greater its advantage."""

from ray.rllib.algorithms.marwil import MARWILConfig

from supersonic.learning.algorithms.base import DISCOUNT
from supersonic.learning.algorithms.bc import BC
from supersonic.learning.algorithms.rllib import Offline
from supersonic.learning.training.knobs import Knob


class MARWIL(Offline):
    knobs = BC.knobs | DISCOUNT | {"beta": Knob(0.5, 0.1, 1.0)}

    def configure(self) -> MARWILConfig:
        return MARWILConfig().training(
            lr=self.settings["learning_rate"],
            gamma=self.settings["discount"],
            beta=self.settings["beta"],
            # RLlib's defaults suit millions of updates: the advantages would never come to matter.
            moving_average_sqd_adv_norm_start=10.0,
            moving_average_sqd_adv_norm_update_rate=0.1,
            grad_clip=10.0,
        )
