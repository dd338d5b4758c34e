"""The base class of states that describe the program, which standardises and caches their vectors."""

import functools
import hashlib
import json
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from supersonic.environment.episode import Vector
from supersonic.environment.state import EMPTY, SCALING, Fitted, State, scaled, scaling
from supersonic.protocol import BadInput, Observation
from supersonic.protocol.fingerprint import is_own
from supersonic.storage.store import Store, key

DEFAULT_BERT = "google/bert_uncased_L-2_H-128_A-2"


class ProgramState(State):
    """Embeds an observation, scaled to mean 0 and standard deviation 1 over the training programs."""

    of_program = True
    embeds_text: ClassVar[bool] = False
    """Whether the vector depends on the text alone, and is expensive enough to cache in the evaluation store.

    Such a state also embeds the text of each site.
    """

    def __init__(self, fitted: Fitted, store: Store | None = None) -> None:
        super().__init__(fitted, store)
        self._scaled = functools.lru_cache(1 << 14)(self._scale)
        self._site_vector = functools.lru_cache(1 << 16)(
            lambda text: np.asarray(self.embed(Observation(text)), np.float32)
        )

    @classmethod
    def learn(cls, observations: Sequence[Observation], bert_model: str) -> Fitted:
        """Train whatever `embed` needs, on observations with distinct texts."""
        return Fitted()

    @abstractmethod
    def embed(self, observation: Observation) -> ArrayLike:
        """Return the observation's vector, before scaling."""

    @classmethod
    def fit(cls, observations: Sequence[Observation], bert_model: str, store: Store | None = None) -> Self:
        texts = list({each.text: each for each in observations}.values())
        unscaled = cls(cls.learn(texts, bert_model), store)
        vectors = [unscaled.raw(each) for each in observations]
        for vector in vectors:
            unscaled._check(vector, len(vectors[0]))
        unscaled.fitted = Fitted(unscaled.fitted.config, {**unscaled.fitted.arrays, **scaling(vectors)})
        return unscaled

    def size(self, actions: int) -> int:
        return len(self.fitted.arrays["mean"])

    def vector(self, observation: Observation, recent: Sequence[str], actions: tuple[str, ...]) -> Vector:
        return self._scaled(observation)

    def of_site(self, text: str) -> Vector:
        return self._site_vector(text) if self.embeds_text else EMPTY

    def raw(self, observation: Observation) -> Vector:
        """Return the unscaled vector, from the store if it is cached there."""
        if not (self.embeds_text and self._store and is_own(type(self))):  # A user's own may have been edited since.
            return np.asarray(self.embed(observation), np.float32).ravel()
        address = key(self._fingerprint, observation.text)
        content = self._store.embedding(address)
        if content is None:
            content = np.asarray(self.embed(observation), np.float32).tobytes()
            self._store.add_embedding(address, content)
        return np.frombuffer(content, np.float32)

    @functools.cached_property
    def _fingerprint(self) -> str:
        named = [type(self).__name__, self.fitted.config, *self._outside_files()]
        digest = hashlib.sha256(json.dumps(named, sort_keys=True).encode())
        for name in sorted(self.fitted.arrays.keys() - set(SCALING)):
            digest.update(self.fitted.arrays[name].tobytes())
        return digest.hexdigest()

    def _outside_files(self) -> list[str]:
        """Identify the files that `embed` reads and that the fitted state does not hold."""
        return []

    def _scale(self, observation: Observation) -> Vector:
        vector = self.raw(observation)
        self._check(vector, self.size(0))
        return scaled(vector, self.fitted.arrays)

    def _check(self, vector: Vector, size: int) -> None:
        if len(vector) != size or not np.isfinite(vector).all():
            raise BadInput(
                f"state '{type(self).__name__}' must give {size} finite numbers for every program, "
                f"and gave {len(vector)}, of which {np.isfinite(vector).sum()} are finite"
            )
