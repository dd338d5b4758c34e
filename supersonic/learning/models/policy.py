"""A policy is a trained network with the encoder of its inputs. It scores choices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from supersonic.environment.encoder import ACTION, INPUTS, LISTED, Encoder
from supersonic.environment.episode import Place, Vector, columns_of
from supersonic.environment.state import scaled
from supersonic.learning.models.scorer import Network
from supersonic.protocol import BadInput, Choice
from supersonic.protocol.errors import choose

CHUNK = 4096
"""Choices are scored this many at a time, which bounds the memory."""


@dataclass(frozen=True, eq=False)
class Policy:
    encoder: Encoder
    network: Network

    def rate(self, place: Place, choices: Sequence[Choice]) -> Vector:
        """Score the choices at a place. An action that the policy has never seen scores minus infinity."""
        if not choices:
            return np.zeros(0, np.float32)
        state, slots = self.encoder.of_position(place.observation, place.recent), self.encoder.slots(choices)
        scores = [self.network.scores(state, slots[at : at + CHUNK]) for at in range(0, len(slots), CHUNK)]
        return np.where(slots[:, ACTION] < 0, np.float32(-np.inf), np.concatenate(scores))

    def score(self, state: ArrayLike, action: str, features: ArrayLike = ()) -> float:
        """Score one choice from the numbers that an export takes. `features` are empty for a plain action."""
        encoder, vector, given = self.encoder, np.asarray(state, float), np.asarray(features, float)
        if vector.shape != (encoder.state_size,) or given.shape not in ((0,), (self.feature_count,)):
            raise BadInput(f"a state has {encoder.state_size} numbers, and features {self.feature_count} or none")
        slot = np.zeros(INPUTS + encoder.choice_size, np.float32)
        slot[ACTION], slot[LISTED] = (
            columns_of(encoder.actions)[choose("action", action, encoder.actions)],
            len(given) > 0,
        )
        if len(given):
            if (basis := encoder.arrays.get("basis")) is not None:
                given = np.concatenate([given[: -len(basis)], given[-len(basis) :] @ basis])
            slot[INPUTS:] = scaled(given, encoder.arrays)
        vector = scaled(vector, encoder.state.fitted.arrays) if encoder.state.of_program else vector
        return float(self.network.scores(vector.astype(np.float32), slot[None])[0])

    def embed(self, text: str) -> list[float]:
        """Return the vector of a program's or a site's text. It is empty unless the state is an embedding."""
        return self.encoder.state.of_site(text).tolist()

    @property
    def feature_count(self) -> int:
        """How many numbers describe a listed choice: its features, and then any embedding of its site's text."""
        dimensions, components = np.shape(self.encoder.arrays.get("basis", np.zeros((0, 0))))
        return self.encoder.choice_size - components + dimensions
