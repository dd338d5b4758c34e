"""The effect model: for a choice in a state, the chance of each effect. It runs on NumPy.

An effect is the log of a gain. The model starts from each action's histogram of effects in the survey. Two small
networks correct that, one for plain actions and one for listed choices, if they predict held-out programs better.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from supersonic.environment.encoder import ChoiceInputs
from supersonic.environment.episode import Episode, Vector, columns_of
from supersonic.learning.models.scorer import Arrays, Network
from supersonic.protocol import Choice, Observation

SIZES = 1e-4 * 2000 ** (np.arange(18) / 13)
EFFECTS = np.concatenate([-SIZES[::-1], [0], SIZES]).astype(np.float32)
"""The effect that each bin stands for; the first is a failure. Stored clients use these bins, so they cannot change."""
NONE = len(SIZES)
"""The index of the bin for no effect."""
UPSIDES = EFFECTS.clip(0)
"""Each bin's gain, given that a loss is not kept."""
PLAIN, LISTED = "plain", "listed"


def bins_of(effects: ArrayLike) -> NDArray[np.intp]:
    """Return the nearest bin to each effect, on a log scale. Minus infinity is a failure."""
    values = np.asarray(effects, float)
    sizes = 1 + np.searchsorted(np.sqrt(SIZES[1:] * SIZES[:-1]), np.abs(values))
    return np.where(values == -np.inf, 0, (NONE + np.sign(values) * sizes).clip(1)).astype(np.intp)


def normalised(weights: NDArray[np.floating]) -> Vector:
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Correction:
    """A network that reweights an action's histogram for a given state and choice."""

    codes: Vector
    """A learned vector for each action."""
    network: Network
    """Maps the state, the choice's inputs and its action's code to the log of a factor for each bin."""

    def __call__(self, inputs: Vector, actions: NDArray[np.intp]) -> Vector:
        logs = self.network(np.hstack([inputs, self.codes[actions]]))
        return np.exp(logs - logs.max(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class EffectModel:
    """Predicts a distribution over `EFFECTS` for each choice."""

    actions: tuple[str, ...]
    histograms: Vector
    corrections: Mapping[str, Correction] = field(default_factory=dict)
    errors: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For each kind of choice, how well held-out real transitions are predicted."""

    @classmethod
    def from_arrays(cls, actions: Sequence[str], arrays: Arrays, errors: Mapping[str, Mapping[str, float]]) -> Self:
        corrections = {
            kind: Correction(np.array(arrays[f"codes.{kind}"], np.float32), Network.from_arrays(arrays, kind))
            for kind in (PLAIN, LISTED)
            if f"codes.{kind}" in arrays
        }
        if arrays["effects"].shape != (len(actions), len(EFFECTS)):
            raise ValueError("its effects are for another number of actions")
        return cls(tuple(actions), np.array(arrays["effects"], np.float32), corrections, errors)

    def arrays(self) -> dict[str, Vector]:
        found = {"effects": self.histograms}
        for kind, each in self.corrections.items():
            found |= {f"codes.{kind}": each.codes, **dict(each.network.arrays(kind))}
        return found

    def by_action_alone(self) -> Self:
        """Return the model with only its histograms, which ignores states and sites."""
        return replace(self, corrections={})

    def of_options(self, inputs: ChoiceInputs, episode: Episode) -> Vector:
        """Return the distribution of effects for each of an episode's options."""
        place = episode.place
        return self.chances(inputs, place.observation, episode.problem.actions, place.choices)

    def chances(
        self, inputs: ChoiceInputs, seen: Observation, actions: Sequence[str], choices: Sequence[Choice]
    ) -> Vector:
        """Return a distribution for each action, and then for each choice. Unknown actions get the mean histogram."""
        columns, state = columns_of(self.actions), inputs.state.of_observation(seen)
        table, parts = np.vstack([self.histograms, self.histograms.mean(axis=0)]), []
        for kind, names in (PLAIN, actions), (LISTED, [each.action for each in choices]):
            rows = np.array([columns.get(name, len(columns)) for name in names], np.intp)
            parts.append(table[rows])
            if kind in self.corrections and (known := rows < len(columns)).any():
                given = np.tile(state, (len(rows), 1))
                if kind == LISTED:
                    given = np.hstack([given, inputs(choices)])
                parts[-1][known] *= self.corrections[kind](given[known], rows[known])
        return normalised(np.vstack(parts) + 1e-12)
