"""Torch copies of the NumPy networks, and checkpoints of the algorithms that train them."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from supersonic.environment.encoder import ACTION, INPUTS, LISTED
from supersonic.learning.algorithms.base import Algorithm
from supersonic.learning.models.scorer import Network, slots_of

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
        """Return the outputs of a network that has no choice inputs, such as a critic."""
        values = self._last_hidden(observations[..., : self.inputs])
        return nn.functional.linear(values, self.weights[-1], self.biases[-1])

    def scores(self, observations: torch.Tensor) -> torch.Tensor:
        """Return a score for each option, as `Network.masked` does, but 0 for those that are masked."""
        slots = slots_of(observations, self.inputs, self._choice_inputs)
        offered = (observations[..., -slots.shape[-2] - 1 : -1] > 0).nonzero(as_tuple=True)
        rows = slots[offered]
        values = self._last_hidden(torch.cat([observations[..., : self.inputs][offered[:-1]], rows[:, INPUTS:]], -1))
        weight, bias, actions = self.weights[-1], self.biases[-1], rows[:, ACTION].long()
        own = (values * weight.index_select(0, actions)).sum(-1) + bias.index_select(0, actions)
        scores = own + rows[:, LISTED] * (values @ weight[-1] + bias[-1]) if self._choice_inputs else own
        return scores.new_zeros((*slots.shape[:-2], slots.shape[-2] + 1)).index_put(offered, scores)

    def masked(self, observations: torch.Tensor) -> torch.Tensor:
        return masked(self.scores(observations), observations, MASKED_LOGIT)

    def _last_hidden(self, values: torch.Tensor) -> torch.Tensor:
        for layer in range(len(self.weights) - 1):
            values = nn.functional.linear(values, self.weights[layer], self.biases[layer]).tanh()
        return values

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
