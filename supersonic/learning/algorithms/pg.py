"""The plain policy gradient, REINFORCE (Williams, 1992): whole episodes, their returns, and no critic."""

from typing import Any

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns

from supersonic.learning.algorithms.base import DISCOUNT, SHAPE, SHARPNESS
from supersonic.learning.algorithms.rllib import Online
from supersonic.learning.training.knobs import Knob, Settings


class OneStepLearner(PPOTorchLearner):
    """Minimises `step_losses`, by default REINFORCE's. From PPO's learner it takes only the computing of returns."""

    def step_losses(self, module: Any, batch: Any, policy: Any, config: PPOConfig) -> torch.Tensor:
        # Episodes are complete and lambda is 1, so the targets are the discounted returns themselves.
        return -policy.log_prob(batch[Columns.ACTIONS]) * batch[Columns.VALUE_TARGETS]

    def compute_loss_for_module(self, *, module_id: str, config: PPOConfig, batch: Any, fwd_out: Any) -> torch.Tensor:
        policy = torch.distributions.Categorical(logits=fwd_out[Columns.ACTION_DIST_INPUTS])
        return self.step_losses(self.module[module_id], batch, policy, config)[batch[Columns.LOSS_MASK]].mean()


def one_step_config(learner: type[OneStepLearner], settings: Settings, batch: int) -> PPOConfig:
    """Configure RLlib's synchronous loop of sampling and learning, with one gradient step on each batch."""
    return (
        PPOConfig()
        .learners(learner_class=learner)
        .training(
            lr=settings["learning_rate"],
            gamma=settings["discount"],
            lambda_=1.0,
            use_kl_loss=False,
            num_epochs=1,
            minibatch_size=None,
            train_batch_size_per_learner=batch,
        )
    )


class PG(Online):
    knobs = SHAPE | SHARPNESS | DISCOUNT | {
        "learning_rate": Knob(1e-2, 1e-4, 3e-2, log=True),
        "batch": Knob(128, choices=(128, 256, 512)),
    }  # fmt: skip

    def configure(self) -> PPOConfig:
        config = one_step_config(OneStepLearner, self.settings, self.settings["batch"])
        return config.env_runners(batch_mode="complete_episodes")
