"""The network that every algorithm trains, and the layout of the observations that it is trained on.

An observation holds, in order: the state, a context that only critics read, a slot for each choice on offer, and a mask
over those slots and one more option, which is to leave things as they are. That option always scores 0.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from supersonic.environment.encoder import ACTION, INPUTS, LISTED
from supersonic.environment.episode import Mask, Vector

Arrays = Mapping[str, NDArray[np.generic]]


def observations(states: Vector, slots: Vector, offered: Mask, may_leave: ArrayLike, left: ArrayLike) -> Vector:
    """Lay out a batch of observations. The context is the share of a walk that is `left`, and the slots' mean."""
    slots, count = slots * offered[..., None], len(states)
    means = slots[..., INPUTS:].sum(axis=1) / offered.sum(axis=1, keepdims=True).clip(1)
    left, may_leave = (np.broadcast_to(each, count)[:, None] for each in (left, may_leave))
    return np.concatenate([states, left, means, slots.reshape(count, -1), offered, may_leave], 1, dtype=np.float32)


def slots_of(observation: Any, state_size: int, choice_size: int) -> Any:
    """Return the slots of an array or a tensor of observations, one row for each."""
    first, width = state_size + 1 + choice_size, INPUTS + choice_size
    count = (observation.shape[-1] - first - 1) // (width + 1)
    return observation[..., first : first + count * width].reshape(*observation.shape[:-1], count, width)


@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron: linear layers, as (weight, bias), with tanh between them.

    As a scorer, its input is the state and then a choice's own inputs. It has an output for each action, and a last
    one that is added for every listed choice, through which what is learned of one action's features serves the others.
    """

    layers: tuple[tuple[Vector, Vector], ...]
    choice_inputs: int = 0

    @classmethod
    def fresh(
        cls,
        inputs: int,
        hidden: Sequence[int],
        bias: NDArray[np.floating],
        rng: np.random.Generator,
        spread: float = 0.0,
        choice_inputs: int = 0,
    ) -> Self:
        """Make a network that outputs `bias` for any input, so that learning starts from a prior.

        `spread` scales the last layer's random weights, which are zero by default.
        """
        sizes = [inputs + choice_inputs, *hidden, len(bias)]
        weights = [rng.normal(0, max(fan, 1) ** -0.5, (size, fan)).astype(np.float32) for fan, size in pairwise(sizes)]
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
        """Return the outputs of a network that has no choice inputs, such as a critic."""
        weight, bias = self.layers[-1]
        return self._last_hidden(observation[..., : self.inputs]) @ weight.T + bias

    def scores(self, state: Vector, slots: Vector) -> Vector:
        """Return the score of each slot. A batch has a state for each group of slots."""
        states = np.broadcast_to(state[..., None, :], (*slots.shape[:-1], self.inputs))
        values = self._last_hidden(np.concatenate([states, slots[..., INPUTS:]], axis=-1))
        (weight, bias), actions = self.layers[-1], slots[..., ACTION].astype(np.intp)
        shared = slots[..., LISTED] * (values @ weight[-1] + bias[-1]) if self.choice_inputs else 0
        return (values * weight[actions]).sum(axis=-1) + bias[actions] + shared

    def masked(self, observation: Vector) -> Vector:
        """Return a score for each option, with minus infinity for those that the observation masks."""
        scores = self.scores(observation[..., : self.inputs], self.slots(observation))
        scores = np.concatenate([scores, np.zeros((*scores.shape[:-1], 1), np.float32)], axis=-1)
        return np.where(observation[..., -scores.shape[-1] :] > 0, scores, np.float32(-np.inf))

    def act(self, observation: Vector) -> int:
        return int(self.masked(observation).argmax())

    def slots(self, observation: Vector) -> Vector:
        return slots_of(observation, self.inputs, self.choice_inputs)

    def _last_hidden(self, values: Vector) -> Vector:
        for weight, bias in self.layers[:-1]:
            values = np.tanh(values @ weight.T + bias)
        return values

    def flat(self) -> Vector:
        """Return all the parameters as one vector."""
        return np.concatenate([part.ravel() for layer in self.layers for part in layer])

    def moved(self, step: NDArray[np.floating]) -> "Network":
        """Return a copy with `step`, laid out like `flat()`, added to the parameters."""
        parts = [part for layer in self.layers for part in layer]
        pieces = np.split(step.astype(np.float32), np.cumsum([part.size for part in parts[:-1]]))
        parts = [part + piece.reshape(part.shape) for part, piece in zip(parts, pieces, strict=True)]
        return Network(tuple(zip(parts[::2], parts[1::2], strict=True)), self.choice_inputs)

    def raised(self, offsets: Vector | float) -> "Network":
        """Return a scorer that scores every action higher, all by one offset or each by its own."""
        weight, bias = self.layers[-1]
        bias = bias.copy()
        bias[:-1] += offsets
        return replace(self, layers=(*self.layers[:-1], (weight, bias)))

    def negated(self) -> "Network":
        """Return the scorer with every score's sign turned. A policy that decides anything does worse with it."""
        weight, bias = self.layers[-1]
        return replace(self, layers=(*self.layers[:-1], (-weight, -bias)))
