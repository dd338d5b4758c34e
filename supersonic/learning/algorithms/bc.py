"""Behaviour cloning, from RLlib: imitates the survey's best decisions or walks."""

from ray.rllib.algorithms.bc import BCConfig

from supersonic.learning.algorithms.base import SHAPE, SHARPNESS
from supersonic.learning.algorithms.rllib import Offline
from supersonic.learning.training.knobs import Knob


class BC(Offline):
    knobs = SHAPE | SHARPNESS | {
        "learning_rate": Knob(3e-3, 1e-4, 3e-2, log=True),
        "batch": Knob(64, choices=(32, 64, 128)),
    }  # fmt: skip

    def configure(self) -> BCConfig:
        return BCConfig().training(lr=self.settings["learning_rate"])
