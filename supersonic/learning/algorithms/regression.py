"""The supervised way: fits each recorded choice's score to the reward that it earned at once.

It sees every outcome of a decision, and not only that of one option, so it learns edits from few steps. It cannot see a
gain that comes later than the step that prepared it.
"""

import copy
from typing import Any

import torch

from supersonic.learning.algorithms.base import SHAPE, ValueBased
from supersonic.learning.algorithms.tensors import TorchAlgorithm, TorchNetwork
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.knobs import Knob, Settings
from supersonic.learning.training.practice import Practice

BATCH, STEPS_PER_UPDATE = 256, 8
"""An update takes about as long as this many steps of another algorithm, and counts as so many."""
AVERAGED_UPDATES = 100
"""The exported weights are a moving average over about this many updates."""


class Regression(ValueBased, TorchAlgorithm):
    knobs = SHAPE | {
        "learning_rate": Knob(4e-3, 3e-4, 2e-2, log=True),
        "weight_decay": Knob(0.1, 0.003, 3.0, log=True),
    }  # fmt: skip

    def __init__(self, practice: Practice, settings: Settings, seed: int) -> None:
        super().__init__(practice, settings, seed)
        torch.set_num_threads(1)
        self.latest = TorchNetwork(self.network)
        self.average = copy.deepcopy(self.latest)
        self.module = torch.nn.ModuleList([self.latest, self.average])
        groups: list[Any] = [{"params": self.latest.weights}, {"params": self.latest.biases, "weight_decay": 0.0}]
        rate, decay = self.settings["learning_rate"], self.settings["weight_decay"]
        self.optimiser = torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)

    def train(self, until: int) -> None:
        while self.steps < until:
            seen, rewards = map(torch.from_numpy, self.practice.recorded.draw(self.rng, BATCH))
            offered = seen[:, -rewards.shape[1] :]
            loss = ((self.latest.scores(seen) - rewards) ** 2 * offered).sum() / offered.sum()
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            self.steps += STEPS_PER_UPDATE
            share = max(1 / AVERAGED_UPDATES, min(4 * STEPS_PER_UPDATE / self.steps, 1))
            with torch.no_grad():
                for mean, latest in zip(self.average.parameters(), self.latest.parameters(), strict=True):
                    mean.lerp_(latest, share)
            self.losses = {"squared_error_loss": loss.item()}

    def export(self) -> Network:
        return self.average.export()

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [self.optimiser]
