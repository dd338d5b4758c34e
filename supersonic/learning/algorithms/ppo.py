"""Proximal policy optimisation (Schulman et al., 2017), from RLlib."""

from ray.rllib.algorithms.ppo import PPOConfig

from supersonic.learning.algorithms.base import DISCOUNT, ENTROPY, SHAPE, SHARPNESS
from supersonic.learning.algorithms.rllib import Online
from supersonic.learning.training.knobs import Knob


class PPO(Online):
    knobs = SHAPE | SHARPNESS | DISCOUNT | ENTROPY | {
        "learning_rate": Knob(2e-3, 1e-4, 2e-2, log=True),
        "clip": Knob(0.2, 0.05, 0.4),
        "lambda": Knob(0.8, 0.0, 1.0),
        "epochs": Knob(4, 2, 8),
    }  # fmt: skip

    def configure(self) -> PPOConfig:
        return PPOConfig().training(
            lr=self.settings["learning_rate"],
            gamma=self.settings["discount"],
            lambda_=self.settings["lambda"],
            clip_param=self.settings["clip"],
            entropy_coeff=self.settings["entropy"],
            num_epochs=self.settings["epochs"],
            train_batch_size_per_learner=512,
            minibatch_size=256,
            vf_clip_param=100.0,
        )
