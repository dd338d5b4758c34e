"""Base classes for the algorithms that RLlib runs. All of RLlib's parts run inside the trial's process."""

import tempfile
import weakref
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np
import ray
import torch
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.metrics import LEARNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME

from supersonic.learning.algorithms.rllib_modules import ActorCriticModule
from supersonic.learning.algorithms.tensors import TorchAlgorithm
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.knobs import Settings
from supersonic.learning.training.practice import Practice
from supersonic.protocol import SuperSonicError

ENVIRONMENTS = 16
"""How many environments are stepped together, which makes a step several times cheaper."""
ADAPTED = ("curr_log_alpha", "curr_kl_coeffs_per_module", "moving_avg_sqd_adv_norms_per_module")
"""What learners adapt outside their modules: SAC's temperature, PPO's KL penalty and MARWIL's scale of advantages."""

_PRACTICES: "weakref.WeakValueDictionary[int, Practice]" = weakref.WeakValueDictionary()
"""The live practices by id. RLlib pickles its configuration even within one process, so that holds only the id."""


class _Environment(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, config: Mapping[str, int]) -> None:
        super().__init__(_PRACTICES[config["practice"]].environment())


class _RLlibAlgorithm(TorchAlgorithm):
    """An algorithm whose weights live in the module of an RLlib learner."""

    module_class: ClassVar[type] = ActorCriticModule
    learner: Any

    @abstractmethod
    def configure(self) -> AlgorithmConfig:
        """Return the algorithm's own part of the configuration."""

    def networks(self) -> dict[str, Any]:
        """Return the initial networks, which the module receives as its `model_config`."""
        return {"scores": self.network, "value": self.fresh_critic()}

    def complete_configuration(self) -> AlgorithmConfig:
        if not ray.is_initialized():
            raise SuperSonicError("RLlib would start Ray with its own defaults; train inside search or tune")
        torch.manual_seed(self.seed)
        spec = RLModuleSpec(self.module_class, model_config=self.networks())
        config = self.configure().rl_module(rl_module_spec=spec).learners(num_learners=0)
        return config.debugging(seed=self.seed, log_level="ERROR", log_sys_usage=False)

    def export(self) -> Network:
        return self.module.scores.export()

    def checkpoint(self) -> dict[str, Any]:
        return super().checkpoint() | {name: each.detach().numpy().copy() for name, each in self._adapted().items()}

    def restore(self, arrays: Mapping[str, Any]) -> None:
        super().restore(arrays)
        for name, variable in self._adapted().items():
            if name in arrays:  # A checkpoint of an earlier release lacks them.
                variable.data = torch.tensor(arrays[name], dtype=variable.dtype)

    def _adapted(self) -> dict[str, torch.Tensor]:
        names = [name for name in ADAPTED if hasattr(self.learner, name)]
        return {f"learner/{name}": getattr(self.learner, name)[DEFAULT_MODULE_ID] for name in names}

    def _record_losses(self, results: Mapping[str, Any]) -> None:
        for name, value in results.get(DEFAULT_MODULE_ID, {}).items():
            if name.endswith("loss"):
                self.losses[name] = float(value.peek() if hasattr(value, "peek") else value)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [optimiser for _, optimiser in self.learner.get_optimizers_for_module(DEFAULT_MODULE_ID)]


class Online(_RLlibAlgorithm):
    """A whole RLlib algorithm, sampling from the practice environment."""

    def __init__(self, practice: Practice, settings: Settings, seed: int) -> None:
        super().__init__(practice, settings, seed)
        config = self.complete_configuration()
        config.env_runners(num_env_runners=0, num_envs_per_env_runner=ENVIRONMENTS)
        _PRACTICES[id(practice)] = practice
        config.environment(_Environment, env_config={"practice": id(practice)}, disable_env_checking=True)
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=256)

        class WithoutLogFolder(config.algo_class):  # type: ignore[name-defined]
            def _setup_logdir(self) -> None:
                self._logdir = tempfile.gettempdir()  # Nothing is logged, and the default is in the home folder.

        self.rllib = WithoutLogFolder(config)
        self.learner = self.rllib.learner_group._learner
        self.module = self.learner.module[DEFAULT_MODULE_ID]
        self._sampled = 0
        if self.rllib.local_replay_buffer is not None:
            self.rllib.local_replay_buffer.rng = np.random.default_rng(seed)  # RLlib leaves it unseeded.

    def train(self, until: int) -> None:
        while self.steps < until:
            results = self.rllib.train()
            self._record_losses(results.get(LEARNER_RESULTS, {}))
            sampled = int(results[NUM_ENV_STEPS_SAMPLED_LIFETIME])
            self.steps += sampled - self._sampled
            self._sampled = sampled

    def restore(self, arrays: Mapping[str, Any]) -> None:
        super().restore(arrays)
        self.rllib.env_runner.module.load_state_dict(self.module.state_dict(), strict=False)

    def close(self) -> None:
        self.rllib.stop()


class Offline(_RLlibAlgorithm):
    """An RLlib learner that trains on demonstrations: the survey's best decisions or walks.

    They are handed to it directly, because RLlib's own way, through Ray Data, costs far more than the learning.
    """

    def __init__(self, practice: Practice, settings: Settings, seed: int) -> None:
        super().__init__(practice, settings, seed)
        env = practice.environment()
        config = self.complete_configuration()
        config.environment(observation_space=env.observation_space, action_space=env.action_space)
        self.learner = config.offline_data(dataset_num_iters_per_learner=1).build_learner(env=env)
        self.module = self.learner.module[DEFAULT_MODULE_ID]

    def train(self, until: int) -> None:
        while self.steps < until:
            episodes, steps = [], 0
            while steps < self.settings["batch"]:
                demonstration = self.practice.demonstration(self.rng)
                episode = SingleAgentEpisode(
                    observations=demonstration.observations,
                    actions=demonstration.actions,
                    rewards=demonstration.rewards,
                    terminated=True,
                    len_lookback_buffer=0,
                )
                episodes.append(episode.to_numpy())
                steps += len(demonstration.actions)
            self._record_losses(self.learner.update(episodes=episodes))
            self.steps += steps
