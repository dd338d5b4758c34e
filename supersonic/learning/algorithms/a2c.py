"""Synchronous advantage actor-critic (Mnih et al., 2016): one gradient step on each batch of short rollouts.

RLlib samples and estimates the n-step returns. The loss is written here, because RLlib's own advantages
are standardised and A2C's are not.
"""

from typing import Any

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns

from supersonic.learning.algorithms.base import DISCOUNT, ENTROPY, SHAPE, SHARPNESS
from supersonic.learning.algorithms.pg import OneStepLearner, one_step_config
from supersonic.learning.algorithms.rllib import ENVIRONMENTS, Online
from supersonic.learning.training.knobs import Knob


class A2CLearner(OneStepLearner):
    def step_losses(self, module: Any, batch: Any, policy: Any, config: PPOConfig) -> torch.Tensor:
        advantages = batch[Columns.VALUE_TARGETS] - module.compute_values(batch)
        actor = -policy.log_prob(batch[Columns.ACTIONS]) * advantages.detach()
        return actor + 0.5 * advantages**2 - config.entropy_coeff * policy.entropy()


class A2C(Online):
    knobs = SHAPE | SHARPNESS | DISCOUNT | ENTROPY | {
        "learning_rate": Knob(5e-3, 1e-4, 3e-2, log=True),
        "rollout": Knob(5, 2, 16),
    }  # fmt: skip

    def configure(self) -> PPOConfig:
        config = one_step_config(A2CLearner, self.settings, ENVIRONMENTS * self.settings["rollout"])
        return config.training(entropy_coeff=self.settings["entropy"])
