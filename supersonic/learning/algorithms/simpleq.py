"""Deep Q-learning as in Mnih et al. (2015): uniform replay and a target network, without later extensions."""

from ray.rllib.algorithms.dqn import DQNConfig

from supersonic.learning.algorithms.base import DISCOUNT, EPSILON, SHAPE, ValueBased
from supersonic.learning.algorithms.rllib import Online
from supersonic.learning.algorithms.rllib_modules import QModule
from supersonic.learning.training.knobs import Knob

REPLAY_STEPS = 50_000


class SimpleQ(ValueBased, Online):
    module_class = QModule
    knobs = SHAPE | DISCOUNT | EPSILON | {
        "learning_rate": Knob(2e-3, 1e-4, 2e-2, log=True),
        "target_period": Knob(128, 64, 2048, log=True),
    }  # fmt: skip

    def configure(self) -> DQNConfig:
        config = DQNConfig().env_runners(rollout_fragment_length=4)
        return config.training(
            lr=self.settings["learning_rate"],
            gamma=self.settings["discount"],
            epsilon=self.settings["epsilon"],
            target_network_update_freq=self.settings["target_period"],
            train_batch_size_per_learner=64,
            num_steps_sampled_before_learning_starts=256,
            td_error_loss_fn="mse",  # Rewards are rare and large, and Huber's loss would learn their median.
            double_q=False,
            dueling=False,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": REPLAY_STEPS},
        )
