"""Asynchronous PPO, from RLlib: IMPALA's architecture with a clipped objective against a target network."""

from ray.rllib.algorithms.appo import APPOConfig

from supersonic.learning.algorithms.impala import IMPALA
from supersonic.learning.training.knobs import Knob


class APPO(IMPALA):
    knobs = IMPALA.knobs | {"clip": Knob(0.3, 0.1, 0.5)}

    def configure(self) -> APPOConfig:
        return self.with_vtrace(APPOConfig()).training(
            clip_param=self.settings["clip"],
            # RLlib multiplies the target's update period by both buffer sizes, even if the buffer is not used.
            use_circular_buffer=False,
            circular_buffer_num_batches=1,
            circular_buffer_iterations_per_batch=1,
            target_network_update_freq=1,
        )
