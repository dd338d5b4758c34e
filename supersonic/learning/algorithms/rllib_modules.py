"""RLlib modules built on `TorchNetwork`, so that they honour the mask and export without conversion."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.sac import sac_learner as sac
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import TARGET_NETWORK_ACTION_DIST_INPUTS, QNetAPI, TargetNetworkAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.schedules.scheduler import Scheduler

from supersonic.learning.algorithms.tensors import TorchNetwork, masked

Batch = dict[str, Any]


class _Actor(TorchRLModule):
    def setup(self) -> None:
        self.scores = TorchNetwork(self.model_config["scores"])

    def _forward(self, batch: Batch, **_: Any) -> Batch:
        # NaN would end IMPALA's learner thread and leave training waiting for it. Divergence is found
        # afterwards, in the weights.
        return {Columns.ACTION_DIST_INPUTS: self.scores.masked(batch[Columns.OBS]).nan_to_num()}


class ActorCriticModule(_Actor, ValueFunctionAPI, TargetNetworkAPI):
    """A policy and a value network. Only APPO's learner asks for the target network."""

    def setup(self) -> None:
        super().setup()
        self.value = TorchNetwork(self.model_config["value"])

    def compute_values(self, batch: Batch, embeddings: Any = None) -> torch.Tensor:
        return self.value(batch[Columns.OBS]).squeeze(-1)

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.scores)

    def get_target_network_pairs(self) -> list[tuple[Any, Any]]:
        return [(self.scores, self.target)]

    def forward_target(self, batch: Batch) -> Batch:
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self.target.masked(batch[Columns.OBS]).nan_to_num()}


class QModule(DefaultDQNTorchRLModule):
    """A Q-network under RLlib's own exploration and double Q-learning."""

    def setup(self) -> None:
        config = self.model_config
        self.uses_dueling, self.uses_double_q, self.num_atoms = config["dueling"], config["double_q"], 1
        self.epsilon_schedule = Scheduler(fixed_value_or_schedule=config["epsilon"], framework="torch")
        self.encoder = torch.nn.Identity()
        self.af = TorchNetwork(config["scores"])
        if self.uses_dueling:
            self.vf = TorchNetwork(config["value"])

    @property
    def scores(self) -> TorchNetwork:
        """The Q-values or, with duelling, the advantages, which order the actions in the same way."""
        return self.af

    def _qf_forward_helper(self, batch: Batch, encoder: Any, head: Any) -> Batch:
        observations = batch[Columns.OBS]
        if self.uses_dueling:
            # The advantages are over leaving things as they are, and not over their own mean.
            values = head["af"].scores(observations) + head["vf"](observations)
        else:
            values = head.scores(observations)
        # RLlib explores among the actions whose value is neither minus infinity nor exactly zero.
        values = torch.where(values == 0, values + 1e-12, values)
        return {sac.QF_PREDS: masked(values, observations, -torch.inf)}


class SoftModule(_Actor, TargetNetworkAPI, QNetAPI):
    """The actor and twin critics of discrete SAC. RLlib finds each optimiser's parameters by these attribute names."""

    def setup(self) -> None:
        super().setup()
        self.qf, self.qf_twin = map(TorchNetwork, self.model_config["critics"])
        self.pi_encoder = self.qf_encoder = self.qf_twin_encoder = torch.nn.Identity()

    @property
    def pi(self) -> TorchNetwork:
        return self.scores

    def make_target_networks(self) -> None:
        self.target, self.target_twin = make_target_network(self.qf), make_target_network(self.qf_twin)

    def get_target_network_pairs(self) -> list[tuple[Any, Any]]:
        return [(self.qf, self.target), (self.qf_twin, self.target_twin)]

    def forward_target(self, batch: Batch) -> Any:
        return torch.minimum(self.target.scores(batch[Columns.OBS]), self.target_twin.scores(batch[Columns.OBS]))

    def compute_q_values(self, batch: Batch) -> Batch:
        observations = batch[Columns.OBS]
        return {sac.QF_PREDS: self.qf.scores(observations), sac.QF_TWIN_PREDS: self.qf_twin.scores(observations)}

    def _forward_train(self, batch: Batch, **_: Any) -> Batch:
        log_probs = self.scores.masked(batch[Columns.OBS]).log_softmax(-1)
        next_log_probs = self.scores.masked(batch[Columns.NEXT_OBS]).log_softmax(-1)
        return self.compute_q_values(batch) | {
            sac.ACTION_LOG_PROBS: log_probs,
            sac.ACTION_PROBS: log_probs.exp(),
            sac.ACTION_LOG_PROBS_NEXT: next_log_probs,
            sac.ACTION_PROBS_NEXT: next_log_probs.exp(),
            sac.QF_TARGET_NEXT: self.forward_target({Columns.OBS: batch[Columns.NEXT_OBS]}),
        }
