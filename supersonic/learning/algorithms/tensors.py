"""Torch copies of the NumPy networks, and checkpoints of the algorithms that train them."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from supersonic.learning.algorithms.base import Algorithm
from supersonic.learning.models.scorer import Network

MASKED_LOGIT = -1e9
"""The logit of a masked action. It is finite, so that the action adds 0 and not NaN to an entropy."""


class TorchNetwork(nn.Module):
    """A trainable copy of a `Network`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.inputs, self._choice_inputs = network.inputs, network.choice_inputs
        self.weights = nn.ParameterList(torch.tensor(weight) for weight, _ in network.layers)
        self.biases = nn.ParameterList(torch.tensor(bias) for _, bias in network.layers)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        """Return the outputs for the plain actions, ignoring any listed choices."""
        values = self._first(observations)
        for layer in range(1, len(self.weights)):
            values = nn.functional.linear(values.tanh(), self.weights[layer], self.biases[layer])
        return values

    def scores(self, observations: torch.Tensor) -> torch.Tensor:
        """Return a score for each action and each slot, as `Network.masked` does, but without the mask."""
        plain, width = self(observations), 1 + self._choice_inputs
        count = (observations.shape[-1] - self.inputs - plain.shape[-1]) // (width + 1)
        if not count:
            return plain
        slots = observations[..., self.inputs : self.inputs + count * width].unflatten(-1, (count, width))
        actions = (slots[..., 0] * plain.shape[-1]).round().long()
        values = self._first(observations).unsqueeze(-2) + slots[..., 1:] @ self.weights[0][:, self.inputs :].T
        if len(self.weights) == 1:
            return torch.cat([plain, values.gather(-1, actions.unsqueeze(-1)).squeeze(-1)], -1)
        for layer in range(1, len(self.weights) - 1):
            values = nn.functional.linear(values.tanh(), self.weights[layer], self.biases[layer])
        return torch.cat([plain, (values.tanh() * self.weights[-1][actions]).sum(-1) + self.biases[-1][actions]], -1)

    def masked(self, observations: torch.Tensor) -> torch.Tensor:
        return masked(self.scores(observations), observations, MASKED_LOGIT)

    def _first(self, observations: torch.Tensor) -> torch.Tensor:
        return nn.functional.linear(observations[..., : self.inputs], self.weights[0][:, : self.inputs], self.biases[0])

    def export(self) -> Network:
        layers = zip(self.weights, self.biases, strict=True)
        return Network(tuple((_to_array(weight), _to_array(bias)) for weight, bias in layers), self._choice_inputs)


def _to_array(tensor: torch.Tensor) -> Any:
    return tensor.detach().numpy().copy()


def masked(scores: torch.Tensor, observations: torch.Tensor, fill: float) -> torch.Tensor:
    """Replace with `fill` the scores that the mask at the end of each observation rules out."""
    return scores.masked_fill(observations[..., -scores.shape[-1] :] == 0, fill)


class TorchAlgorithm(Algorithm):
    """An algorithm whose checkpoint is a torch module's weights and its optimisers' state."""

    module: Any

    @abstractmethod
    def optimisers(self) -> list[torch.optim.Optimizer]: ...

    def checkpoint(self) -> dict[str, Any]:
        arrays = {f"module/{name}": tensor for name, tensor in self.module.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers()):
            for parameter, moments in optimiser.state_dict()["state"].items():
                arrays |= {f"optimiser{number}/{parameter}/{name}": tensor for name, tensor in moments.items()}
        return {name: _to_array(tensor) for name, tensor in arrays.items()}

    def restore(self, arrays: Mapping[str, Any]) -> None:
        def under(prefix: str) -> dict[str, torch.Tensor]:
            return {name.removeprefix(prefix): torch.tensor(arrays[name]) for name in arrays if name.startswith(prefix)}

        self.module.load_state_dict(under("module/"))
        for number, optimiser in enumerate(self.optimisers()):
            state: dict[int, dict[str, torch.Tensor]] = {}
            for name, tensor in under(f"optimiser{number}/").items():
                parameter, moment = name.split("/")
                state.setdefault(int(parameter), {})[moment] = tensor
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
