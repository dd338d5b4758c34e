"""The interface of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import safetensors.numpy

from supersonic.environment.episode import Vector
from supersonic.learning.models.scorer import Network, Policy
from supersonic.learning.training.knobs import Knob, Settings, defaults
from supersonic.storage.files import write_bytes

if TYPE_CHECKING:
    from supersonic.learning.training.practice import Practice

SHAPE = {"width": Knob(32, choices=(16, 32, 64, 128)), "depth": Knob(1, 1, 2)}
SHARPNESS = {"sharpness": Knob(1.5, 0.5, 4.0)}
"""A policy starts out choosing each action in proportion to its mean reward in the survey, to this power."""
DISCOUNT = {"discount": Knob(0.95, 0.0, 0.995)}
EDIT_DISCOUNT = 0.5
"""The default discount for edits. An edit is kept only if it gains at once, so later gains are mostly noise."""
ENTROPY = {"entropy": Knob(0.01, 1e-4, 0.1, log=True)}
EPSILON = {"epsilon": Knob(0.3, 0.05, 0.8)}


def default_settings(knobs: Mapping[str, Knob], walk: int) -> dict[str, Any]:
    """Return the knobs' defaults, with the shared `DISCOUNT` and any `lambda` fitted to the kind of action set.

    In a long walk both are raised, so that a step is credited with what happens near the walk's end.
    """
    settings = defaults(knobs)
    if knobs.get("discount") is DISCOUNT["discount"]:
        reaching = min(1 - 1 / max(walk, 1), DISCOUNT["discount"].high)
        settings["discount"] = max(settings["discount"], reaching) if walk else EDIT_DISCOUNT
    if "lambda" in knobs and walk:
        settings["lambda"] = min(max(settings["lambda"], 1 - 5 / walk), knobs["lambda"].high)
    return settings


class Algorithm(ABC):
    """Improves `self.network`, which scores the actions and starts as the survey's prior.

    A subclass needs only `train`. One that keeps its weights elsewhere also overrides `export`,
    `checkpoint` and `restore`.
    """

    knobs: ClassVar[Mapping[str, Knob]] = {}

    def __init__(self, practice: "Practice", settings: Settings, seed: int) -> None:
        self.practice, self.seed = practice, seed
        self.settings = default_settings(self.knobs, practice.walk) | dict(settings)
        self.rng = np.random.default_rng(seed)
        self.steps = 0
        """The number of environment steps so far."""
        self.losses: dict[str, float] = {}
        """The latest value of each loss, by name, for the training curves."""
        self.network = self.fresh(self.prior())

    def prior(self) -> Vector:
        """Return the scores before any learning. These are logits; `ValueBased` overrides this."""
        return self.practice.logits(self.settings.get("sharpness", 1.0))

    def fresh(self, bias: Vector) -> Network:
        """Make a network of the tuned shape that outputs `bias`. Without the knobs `width` and `depth` it is linear."""
        hidden = [self.settings.get("width", 0)] * self.settings.get("depth", 0)
        encoder = self.practice.encoder
        return Network.fresh(encoder.inputs, hidden, bias, self.rng, choice_inputs=encoder.choices.size)

    @abstractmethod
    def train(self, until: int) -> None:
        """Learn from `self.practice` until `self.steps` is at least `until`."""

    def export(self) -> Policy:
        """Return the trained policy, in the form that deploy runs."""
        return Policy(self.network)

    def checkpoint(self) -> dict[str, Any]:
        """Return the arrays from which `restore` can resume training."""
        return dict(self.network.arrays("network"))

    def restore(self, arrays: Mapping[str, Any]) -> None:
        self.network = Network.from_arrays(arrays, "network", self.network.choice_inputs)

    def close(self) -> None:  # noqa: B027
        """Release threads and the like."""

    def save(self, path: Path) -> None:
        write_bytes(path, packed(self))

    def load(self, path: Path) -> None:
        unpack(self, Path(path).read_bytes())


class ValueBased(Algorithm):
    """An algorithm whose scores are action values, and not logits."""

    def prior(self) -> Vector:
        return self.practice.action_values(self.settings["discount"])


def packed(algorithm: Algorithm) -> bytes:
    """Serialise an algorithm's checkpoint and step count as safetensors."""
    arrays = {name: np.array(array, order="C") for name, array in algorithm.checkpoint().items()}
    return safetensors.numpy.save(arrays | {"steps": np.array(algorithm.steps)})


def unpack(algorithm: Algorithm, content: bytes) -> None:
    """Restore an algorithm from the bytes that `packed` returned."""
    arrays = {name: array.copy() for name, array in safetensors.numpy.load(content).items()}
    algorithm.steps = int(arrays.pop("steps"))
    algorithm.restore(arrays)
