"""What every export computes, and the words in which it explains itself."""

import textwrap
from dataclasses import dataclass
from typing import Self

import numpy as np

from supersonic.environment.episode import Vector
from supersonic.environment.state import SCALING, SOFT_LIMIT
from supersonic.learning.client import Client
from supersonic.learning.states import EMBEDDINGS

MARK = "Written by supersonic export."
WIDTH = 110


@dataclass(frozen=True)
class Formula:
    """The state and the features are each scaled, and then pass through the layers.

    A scaling is three rows, as `environment.state.scaled` reads them. The last layer has a row for each action, and one
    more that is added for a listed choice.
    """

    client: Client
    state_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    state_scaling: Vector | None
    choice_scaling: Vector
    basis: Vector
    """Reduces the embedding at the end of the features. It has no rows if there is none."""
    soft_limit: float = SOFT_LIMIT

    @classmethod
    def of(cls, client: Client) -> Self:
        kind, size, inputs = client.combination.StatList, client.network.inputs, client.choice_inputs
        basis = inputs.get("basis", np.zeros((0, 0), np.float32))
        named = {"Features": client.features, "Actionhistory": client.actions}.get(kind, ())
        own = client.choice_features[: client.network.choice_inputs - basis.shape[1]]
        return cls(
            client,
            tuple(named) if len(named) == size else tuple(f"{kind} {at}" for at in range(size)),
            (*own, *(f"{kind} {at}" for at in range(len(basis)))),
            np.array([client.state.arrays[each] for each in SCALING]) if "mean" in client.state.arrays else None,
            np.array([inputs.get(each, ()) for each in SCALING], np.float32),
            basis,
        )

    def explanation(self, plain: str) -> str:
        """Say how to call `score`. `plain` is how this format gives the features of an action that has none.

        It holds no name from the task, so it is safe within any comment.
        """
        kind = self.client.combination.StatList
        states = dict.fromkeys(EMBEDDINGS, f"the {kind} embedding of the program's text") | {
            "Features": "the task's features of the present candidate, unscaled",
            "Actionhistory": "for each action, 1 if it was taken last, 1/2 if before that, and so on for 8, or else 0",
        }
        state = states.get(kind, "what your own state function gives for the present candidate")
        site = f", followed by the {kind} embedding of its site's text" if len(self.basis) else ""
        paragraphs = [
            f"A learned heuristic. {MARK}",
            f"score(state, action, features) rates one choice. The state is {state}. The features are the choice's "
            f"own, unscaled{site}. For an action that has none, give {plain}.",
            "Leaving things as they are scores 0. Take a choice only if it scores above 0, and of rivals take the best."
            if self.client.anchored
            else "This client is of an earlier release. Its scores put choices in order, and 0 has no meaning.",
        ]
        if kind in EMBEDDINGS:
            paragraphs.append(
                "This file computes no embedding: the caller passes each vector. "
                "supersonic.load_policy(RUN).embed(text) gives it."
            )
        if self.client.start:
            paragraphs.append("The policy was trained to go on from the actions that are listed as its start.")
        return "\n\n".join(textwrap.fill(each, WIDTH) for each in paragraphs)


def numbers(array: np.ndarray, opening: str, closing: str) -> str:
    """Write an array as nested lists of literals that read back as the same float32 values."""
    if array.ndim == 1:
        text = ", ".join(f"{each:.9g}" for each in array.tolist())
        return opening + textwrap.fill(text, WIDTH, subsequent_indent="     ", break_on_hyphens=False) + closing
    return opening + "".join(f"\n    {numbers(row, opening, closing)}," for row in array) + "\n" + closing
