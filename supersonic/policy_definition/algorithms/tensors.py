"""Networks and optimisers between NumPy and torch."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import nn

from supersonic.policy_definition.network import Network

MASKED_LOGIT = -1e9
"""Finite, so that a masked action adds 0 and not NaN to an entropy."""


class TorchNetwork(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.inputs = network.inputs
        self.weights = nn.ParameterList(torch.tensor(weight) for weight, _ in network.layers)
        self.biases = nn.ParameterList(torch.tensor(bias) for _, bias in network.layers)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        values = observations[..., : self.inputs]
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = nn.functional.linear(values.tanh() if layer else values, weight, bias)
        return values

    def masked(self, observations: torch.Tensor, fill: float = MASKED_LOGIT) -> torch.Tensor:
        return self(observations).masked_fill(observations[..., self.inputs :] == 0, fill)

    def export(self) -> Network:
        layers = zip(self.weights, self.biases, strict=True)
        return Network(tuple((w.detach().numpy().copy(), b.detach().numpy().copy()) for w, b in layers))


def checkpoint(module: nn.Module, optimisers: Iterable[torch.optim.Optimizer]) -> dict[str, Any]:
    arrays = {f"module/{name}": tensor for name, tensor in module.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for parameter, moments in optimiser.state_dict()["state"].items():
            arrays |= {f"optimiser{number}/{parameter}/{name}": tensor for name, tensor in moments.items()}
    return {name: tensor.detach().numpy().copy() for name, tensor in arrays.items()}


def restore(module: nn.Module, optimisers: Iterable[torch.optim.Optimizer], arrays: Mapping[str, Any]) -> None:
    def under(prefix: str) -> dict[str, torch.Tensor]:
        return {name.removeprefix(prefix): torch.tensor(arrays[name]) for name in arrays if name.startswith(prefix)}

    module.load_state_dict(under("module/"))
    for number, optimiser in enumerate(optimisers):
        state: dict[int, dict[str, torch.Tensor]] = {}
        for name, tensor in under(f"optimiser{number}/").items():
            parameter, moment = name.split("/")
            state.setdefault(int(parameter), {})[moment] = tensor
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
