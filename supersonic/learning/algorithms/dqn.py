"""RLlib's DQN: deep Q-learning with double Q-values, a duelling network and prioritised replay."""

from ray.rllib.algorithms.dqn import DQNConfig

from supersonic.learning.algorithms.simpleq import REPLAY_STEPS, SimpleQ
from supersonic.learning.training.knobs import Knob


class DQN(SimpleQ):
    knobs = SimpleQ.knobs | {"priority": Knob(0.4, 0.1, 0.8)}

    def configure(self) -> DQNConfig:
        replay = {
            "type": "PrioritizedEpisodeReplayBuffer",
            "capacity": REPLAY_STEPS,
            "alpha": self.settings["priority"],
            "beta": 1.0,
        }
        return super().configure().training(double_q=True, dueling=True, replay_buffer_config=replay)
