"""A guide is what steers a search: a client's policy, or a control in its place."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Place, Vector
from supersonic.environment.rollout import Rate
from supersonic.protocol import Choice

Climb = Iterator[float]
"""A search from one start. After each evaluation it yields the best ratio that it has reached."""


@dataclass(frozen=True)
class Guide:
    start: Sequence[str]
    """The learned start."""
    rate: Rate
    chances: Callable[[Place, Sequence[Choice]], Vector]
    """Gives each choice a distribution of effects."""
    encoder: Encoder
    """Its slots say which choices resemble each other."""
