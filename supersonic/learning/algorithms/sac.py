"""Soft actor-critic for discrete actions (Christodoulou, 2019), from RLlib."""

import math
from typing import Any

from ray.rllib.algorithms.sac import SACConfig

from supersonic.learning.algorithms.base import DISCOUNT, SHAPE, SHARPNESS
from supersonic.learning.algorithms.rllib import Online
from supersonic.learning.algorithms.rllib_modules import SoftModule
from supersonic.learning.algorithms.simpleq import REPLAY_STEPS
from supersonic.learning.training.knobs import Knob


class SAC(Online):
    module_class = SoftModule
    knobs = SHAPE | SHARPNESS | DISCOUNT | {
        "learning_rate": Knob(3e-3, 1e-4, 2e-2, log=True),
        "temperature": Knob(0.1, 0.01, 1.0, log=True),
        "entropy_share": Knob(0.5, 0.1, 0.9),  # The target entropy, as a share of the maximum entropy.
    }  # fmt: skip

    def networks(self) -> dict[str, Any]:
        values = self.practice.action_values(self.settings["discount"])
        return {"scores": self.network, "critics": (self.fresh_scorer(values), self.fresh_scorer(values))}

    def configure(self) -> SACConfig:
        rate = self.settings["learning_rate"]
        config = SACConfig().env_runners(rollout_fragment_length=4)
        return config.training(
            actor_lr=rate,
            critic_lr=rate,
            alpha_lr=rate,
            gamma=self.settings["discount"],
            initial_alpha=self.settings["temperature"],
            target_entropy=self.settings["entropy_share"] * math.log(self.practice.options),
            tau=0.05,
            train_batch_size_per_learner=64,
            num_steps_sampled_before_learning_starts=256,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": REPLAY_STEPS},
        )
