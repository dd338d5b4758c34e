"""The policy that every algorithm exports: small networks that run on NumPy alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from supersonic.environment.episode import Vector

Arrays = Mapping[str, NDArray[np.generic]]


@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron: linear layers, as (weight, bias), with tanh between them.

    As a scorer it has an output for each action. Its input is the state, and then a choice's own inputs, which are zero
    for a plain action. A listed choice gets the output of its action, so every site has the same weights.
    """

    layers: tuple[tuple[Vector, Vector], ...]
    choice_inputs: int = 0

    @classmethod
    def fresh(
        cls,
        inputs: int,
        hidden: Sequence[int],
        bias: Vector,
        rng: np.random.Generator,
        spread: float = 0.0,
        choice_inputs: int = 0,
    ) -> Self:
        """Make a network that outputs `bias` for any input, so that learning starts from a prior.

        `spread` scales the last layer's random weights, which are zero by default.
        """
        sizes = [inputs + choice_inputs, *hidden, len(bias)]
        weights = [rng.normal(0, fan**-0.5, (size, fan)).astype(np.float32) for fan, size in pairwise(sizes)]
        inner = [(weight, np.zeros(len(weight), np.float32)) for weight in weights[:-1]]
        return cls((*inner, (weights[-1] * np.float32(spread), bias.astype(np.float32))), choice_inputs)

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str, choice_inputs: int = 0) -> Self:
        def get(layer: int, part: str) -> Vector:
            return np.array(arrays[f"{name}.{layer}.{part}"], np.float32)

        count = sum(key.startswith(f"{name}.") for key in arrays) // 2
        return cls(tuple((get(layer, "weight"), get(layer, "bias")) for layer in range(count)), choice_inputs)

    def arrays(self, name: str) -> Iterator[tuple[str, Vector]]:
        for layer, (weight, bias) in enumerate(self.layers):
            yield f"{name}.{layer}.weight", weight
            yield f"{name}.{layer}.bias", bias

    @property
    def inputs(self) -> int:
        """How many numbers it reads from the start of an observation."""
        return int(self.layers[0][0].shape[1]) - self.choice_inputs

    @property
    def hidden(self) -> list[int]:
        return [len(bias) for _, bias in self.layers[:-1]]

    def __call__(self, observation: Vector) -> Vector:
        """Return the outputs for the plain actions, ignoring any listed choices."""
        return self._after_first(self._first(observation))

    def masked(self, observation: Vector) -> Vector:
        """Return a score for each action and each slot, with minus infinity for those that the observation masks."""
        scores, slots = self(observation), self.slots(observation)
        if slots.shape[-2]:
            choice_weights = self.layers[0][0][:, self.inputs :]
            values = self._first(observation)[..., None, :] + slots[..., 1:] @ choice_weights.T
            actions = np.rint(slots[..., 0] * scores.shape[-1]).astype(np.intp)
            scores = np.concatenate([scores, self._after_first(values, actions)], axis=-1)
        return np.where(observation[..., -scores.shape[-1] :] > 0, scores, np.float32(-np.inf))

    def slots(self, observation: Vector) -> Vector:
        """Return the observation's slots, one row for each: a listed choice's action, and then its inputs."""
        width = 1 + self.choice_inputs
        count = (observation.shape[-1] - self.inputs - len(self.layers[-1][1])) // (width + 1)
        slots = observation[..., self.inputs : self.inputs + count * width]
        return slots.reshape(*observation.shape[:-1], count, width)

    def _first(self, observation: Vector) -> Vector:
        weight, bias = self.layers[0]
        return observation[..., : self.inputs] @ weight[:, : self.inputs].T + bias

    def _after_first(self, values: Vector, actions: NDArray[np.intp] | None = None) -> Vector:
        """Apply the layers after the first. With `actions`, compute only that one output of each row."""
        for weight, bias in self.layers[1:-1]:
            values = np.tanh(values) @ weight.T + bias
        weight, bias = self.layers[-1]
        if len(self.layers) == 1:
            return values if actions is None else np.take_along_axis(values, actions[..., None], -1)[..., 0]
        if actions is None:
            return np.tanh(values) @ weight.T + bias
        return (np.tanh(values) * weight[actions]).sum(axis=-1) + bias[actions]

    def flat(self) -> Vector:
        """Return all the parameters as one vector."""
        return np.concatenate([part.ravel() for layer in self.layers for part in layer])

    def moved(self, step: NDArray[np.floating]) -> "Network":
        """Return a copy with `step`, laid out like `flat()`, added to the parameters."""
        parts = [part for layer in self.layers for part in layer]
        pieces = np.split(step.astype(np.float32), np.cumsum([part.size for part in parts[:-1]]))
        parts = [part + piece.reshape(part.shape) for part, piece in zip(parts, pieces, strict=True)]
        return Network(tuple(zip(parts[::2], parts[1::2], strict=True)), self.choice_inputs)


@dataclass(frozen=True)
class Lookahead:
    """The settings of tree search."""

    simulations: int
    """The number of evaluations before the root moves."""
    exploration: float
    discount: float


@dataclass(frozen=True)
class Policy:
    """Takes the unmasked action with the highest score or, given `value` and `lookahead`, searches a tree."""

    scores: Network
    value: Network | None = None
    lookahead: Lookahead | None = None

    def act(self, observation: Vector) -> int:
        return int(self.scores.masked(observation).argmax())

    def arrays(self) -> dict[str, Vector]:
        return dict(self.scores.arrays("scores")) | dict(self.value.arrays("value") if self.value else ())
