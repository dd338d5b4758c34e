"""IMPALA (Espeholt et al., 2018), from RLlib: a learner thread corrects stale samples with V-trace."""

from ray.rllib.algorithms.impala import IMPALAConfig

from supersonic.learning.algorithms.base import DISCOUNT, ENTROPY, SHAPE, SHARPNESS
from supersonic.learning.algorithms.rllib import ENVIRONMENTS, Online
from supersonic.learning.training.knobs import Knob

ROLLOUT = 6


class IMPALA(Online):
    knobs = SHAPE | SHARPNESS | DISCOUNT | ENTROPY | {"learning_rate": Knob(5e-3, 1e-4, 3e-2, log=True)}

    def configure(self) -> IMPALAConfig:
        return self.with_vtrace(IMPALAConfig())

    def with_vtrace(self, config: IMPALAConfig) -> IMPALAConfig:
        return config.env_runners(rollout_fragment_length=ROLLOUT).training(
            lr=self.settings["learning_rate"],
            gamma=self.settings["discount"],
            entropy_coeff=self.settings["entropy"],
            train_batch_size_per_learner=ROLLOUT * ENVIRONMENTS,
        )

    def train(self, until: int) -> None:
        super().train(until)
        self.learner._learner_thread_in_queue.join()  # The weights must not change during an export.
