"""The supervised way: fits each recorded choice's score to the reward that it earned at once.

It sees every outcome of a decision, and not only that of one option, so it learns edits from few steps. It cannot see a
gain that comes later than the step that prepared it.
"""

import copy
from typing import Any

import torch
from torch.optim.adamw import adamw  # The class `AdamW` imports torch's compiler: seconds, and a stray folder.

from supersonic.learning.algorithms.base import SHAPE, ValueBased
from supersonic.learning.algorithms.tensors import TorchAlgorithm, TorchNetwork
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.knobs import Knob, Settings
from supersonic.learning.training.practice import Practice

BATCH, STEPS_PER_UPDATE = 256, 8
"""An update takes about as long as this many steps of another algorithm, and counts as so many."""
ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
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
        self._means, self._squares = (copy.deepcopy(self.latest).requires_grad_(False) for _ in range(2))
        for each in (*self._means.parameters(), *self._squares.parameters()):
            each.zero_()
        self.module = torch.nn.ModuleList([self.latest, self.average, self._means, self._squares])

    def train(self, until: int) -> None:
        while self.steps < until:
            seen, rewards = map(torch.from_numpy, self.practice.recorded.draw(self.rng, BATCH))
            offered = seen[:, -rewards.shape[1] :]
            loss = ((self.latest.scores(seen) - rewards) ** 2 * offered).sum() / offered.sum()
            self.latest.zero_grad()
            loss.backward()
            self._update("weights", self.settings["weight_decay"])
            self._update("biases", 0.0)
            self.steps += STEPS_PER_UPDATE
            share = max(1 / AVERAGED_UPDATES, min(4 * STEPS_PER_UPDATE / self.steps, 1))
            with torch.no_grad():
                for mean, latest in zip(self.average.parameters(), self.latest.parameters(), strict=True):
                    mean.lerp_(latest, share)
            self.losses = {"squared_error_loss": loss.item()}

    def export(self) -> Network:
        return self.average.export()

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return []

    @torch.no_grad()
    def _update(self, kind: str, decay: float) -> None:
        own, means, squares = (list(getattr(each, kind)) for each in (self.latest, self._means, self._squares))
        updates = [torch.tensor(self.steps / STEPS_PER_UPDATE) for _ in own]
        settings: dict[str, Any] = ADAM | {"lr": self.settings["learning_rate"], "weight_decay": decay}
        adamw(own, [each.grad for each in own], means, squares, [], updates, fused=True, **settings)
