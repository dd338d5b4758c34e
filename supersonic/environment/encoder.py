"""The encoder turns a position and its choices into the numbers that a policy sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from supersonic.environment.episode import Vector, columns_of, is_listed
from supersonic.environment.state import State, scaled, scaling
from supersonic.protocol import Choice, Observation

TEXT_COMPONENTS = 8
"""A site's embedding is reduced to this many principal components: it has far more dimensions than there are labels."""
FIT_SAMPLE_SIZE = 1000
ACTION, LISTED, INPUTS = 0, 1, 2
"""A choice is encoded as a *slot*: its action's number, 1 if it is listed, and from here on its inputs."""
SAVED = "saved "
"""A choice feature whose name begins so is a *saving*: a share of the metric that the task expects a choice to save."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """A listed choice's inputs are its features and, if the state is an embedding, those of its site's text."""

    state: State
    actions: tuple[str, ...]
    arrays: Mapping[str, Vector] = field(default_factory=dict)
    """The inputs' scaling, and the text's PCA `basis` if any. Empty if there were no listed choices to fit on."""
    savings: tuple[int, ...] = ()
    """The inputs that are savings. They are not scaled, so that they still add up. Only training needs this."""

    @classmethod
    def fit(cls, state: State, actions: tuple[str, ...], choices: Sequence[Choice], names: Sequence[str] = ()) -> Self:
        """`names` are those of the choices' features."""
        if not (listed := list(filter(is_listed, choices))):
            return cls(state, actions)
        sample = np.random.default_rng(0).permutation(len(listed))[:FIT_SAMPLE_SIZE]
        texts, basis = np.array([state.of_site(listed[each].text) for each in sample], np.float32), {}
        if texts.size:
            _, sizes, directions = np.linalg.svd(texts - texts.mean(axis=0), full_matrices=False)
            # A direction in which the texts differ only by rounding would be scaled up to noise.
            basis = {"basis": directions[sizes > 1e-5 * np.linalg.norm(texts)][:TEXT_COMPONENTS].T}
        arrays = scaling(cls(state, actions, basis)._unscaled(listed))
        savings = [at for at, name in enumerate(names) if name.startswith(SAVED)]
        arrays["bend"][savings], arrays["mean"][savings], arrays["factor"][savings] = 0, 0, 1
        return cls(state, actions, basis | arrays, tuple(savings))

    @property
    def state_size(self) -> int:
        return self.state.size(len(self.actions))

    @property
    def choice_size(self) -> int:
        return len(self.arrays.get("mean", ()))

    def of_position(self, observation: Observation, recent: Sequence[str]) -> Vector:
        return self.state.vector(observation, recent, self.actions)

    def slots(self, choices: Sequence[Choice]) -> Vector:
        """Return a row for each choice. A plain action's inputs are 0, and an unknown action's number is -1."""
        slots, columns = np.zeros((len(choices), INPUTS + self.choice_size), np.float32), columns_of(self.actions)
        listed = [at for at, each in enumerate(choices) if is_listed(each)]
        slots[:, ACTION], slots[listed, LISTED] = [columns.get(each.action, -1) for each in choices], 1
        if listed and self.choice_size:
            slots[listed, INPUTS:] = scaled(self._unscaled([choices[at] for at in listed]), self.arrays)
        return slots

    def _unscaled(self, choices: Sequence[Choice]) -> np.ndarray:
        features = np.array([each.features for each in choices], np.float64)
        if self.choice_size:  # A task may have added features since the client was trained.
            features = features[:, : self.choice_size - np.shape(self.arrays.get("basis", [[]]))[1]]
        if "basis" not in self.arrays:
            return features
        embeddings = np.array([self.state.of_site(each.text) for each in choices], np.float64)
        return np.hstack([features, embeddings @ self.arrays["basis"]])
