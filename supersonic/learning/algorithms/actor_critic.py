"""A policy and a value network under one optimiser, for the algorithms that are written here in torch."""

import torch

from supersonic.learning.algorithms.tensors import TorchAlgorithm, TorchNetwork
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.knobs import Settings
from supersonic.learning.training.practice import Practice


class ActorCritic(TorchAlgorithm):
    def __init__(self, practice: Practice, settings: Settings, seed: int) -> None:
        super().__init__(practice, settings, seed)
        self.actor = TorchNetwork(self.network)
        self.critic = TorchNetwork(self.fresh_critic())
        self.module = torch.nn.ModuleList([self.actor, self.critic])
        self.optimiser = torch.optim.Adam(self.module.parameters(), lr=self.settings["learning_rate"])

    def export(self) -> Network:
        return self.actor.export()

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [self.optimiser]
