"""What every algorithm exports: small networks that run on NumPy alone."""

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
    """Linear layers, as (weight, bias), with tanh between them. It reads an observation up to its mask."""

    layers: tuple[tuple[Vector, Vector], ...]

    @classmethod
    def fresh(
        cls, inputs: int, hidden: Sequence[int], bias: Vector, rng: np.random.Generator, spread: float = 0.0
    ) -> Self:
        """A network that gives `bias` whatever it sees, give or take `spread`: learning starts from a prior."""
        sizes = [inputs, *hidden, len(bias)]
        weights = [rng.normal(0, fan**-0.5, (size, fan)).astype(np.float32) for fan, size in pairwise(sizes)]
        inner = [(weight, np.zeros(len(weight), np.float32)) for weight in weights[:-1]]
        return cls((*inner, (weights[-1] * np.float32(spread), bias.astype(np.float32))))

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> Self:
        def get(layer: int, part: str) -> Vector:
            return np.array(arrays[f"{name}.{layer}.{part}"], np.float32)

        count = sum(key.startswith(f"{name}.") for key in arrays) // 2
        return cls(tuple((get(layer, "weight"), get(layer, "bias")) for layer in range(count)))

    def arrays(self, name: str) -> Iterator[tuple[str, Vector]]:
        for layer, (weight, bias) in enumerate(self.layers):
            yield f"{name}.{layer}.weight", weight
            yield f"{name}.{layer}.bias", bias

    @property
    def inputs(self) -> int:
        return int(self.layers[0][0].shape[1])

    @property
    def hidden(self) -> list[int]:
        return [len(bias) for _, bias in self.layers[:-1]]

    def __call__(self, observation: Vector) -> Vector:
        values = observation[..., : self.inputs]
        for weight, bias in self.layers[:-1]:
            values = np.tanh(values @ weight.T + bias)
        weight, bias = self.layers[-1]
        return values @ weight.T + bias

    def masked(self, observation: Vector) -> Vector:
        """A score for each action, and minus infinity for those that the observation masks."""
        return np.where(observation[..., self.inputs :] > 0, self(observation), np.float32(-np.inf))

    def flat(self) -> Vector:
        return np.concatenate([part.ravel() for layer in self.layers for part in layer])

    def moved(self, step: NDArray[np.floating]) -> "Network":
        """The network with a vector, laid out as `flat` is, added to its parameters."""
        parts = [part for layer in self.layers for part in layer]
        pieces = np.split(step.astype(np.float32), np.cumsum([part.size for part in parts[:-1]]))
        parts = [part + piece.reshape(part.shape) for part, piece in zip(parts, pieces, strict=True)]
        return Network(tuple(zip(parts[::2], parts[1::2], strict=True)))


@dataclass(frozen=True)
class Lookahead:
    """The settings of tree search."""

    simulations: int
    """Evaluations before the root moves."""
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
