"""The interface of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import safetensors.numpy

from supersonic.environment.episode import Vector
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.knobs import Knob, Settings, defaults
from supersonic.storage.files import write_bytes

if TYPE_CHECKING:
    from supersonic.learning.training.practice import Practice

SHAPE = {"width": Knob(64, choices=(16, 32, 64, 128)), "depth": Knob(2, 1, 3)}
SHARPNESS = {"sharpness": Knob(1.5, 0.5, 4.0)}
"""A policy starts out with each edit's mean reward in the survey, times this, as its logit."""
DISCOUNT = {"discount": Knob(0.95, 0.0, 0.995)}
ENTROPY = {"entropy": Knob(0.01, 1e-4, 0.1, log=True)}
EPSILON = {"epsilon": Knob(0.3, 0.05, 0.8)}
LATE_CREDIT = ("discount", "lambda")
"""These settings are 0 for edits, whose decisions have no bearing on each other."""


def fitted_knobs(knobs: Mapping[str, Knob], walk: int) -> dict[str, Knob]:
    """Return the knobs that matter for walks of this length, or for edits if it is 0, with defaults to suit.

    In a long walk `discount` and `lambda` are raised, so that a step is credited with what happens near the end.
    """
    fitted = {name: each for name, each in knobs.items() if name not in (("sharpness",) if walk else LATE_CREDIT)}
    for name, reach in zip(LATE_CREDIT, (1, 5), strict=True):
        if knob := fitted.get(name):
            fitted[name] = replace(knob, default=min(max(knob.default, 1 - reach / walk), knob.high))
    return fitted


class Algorithm(ABC):
    """Improves `self.network`, which scores the choices and starts as the survey's prior.

    A subclass needs only `train`. One that keeps its weights elsewhere also overrides `export`,
    `checkpoint` and `restore`.
    """

    knobs: ClassVar[Mapping[str, Knob]] = {}
    memorises: ClassVar[bool] = True
    """Whether it can learn a few outcomes by heart. Its edits must then pay on programs that were kept from it."""

    def __init__(self, practice: "Practice", settings: Settings, seed: int) -> None:
        self.practice, self.seed = practice, seed
        self.settings: dict[str, Any] = (
            dict.fromkeys(LATE_CREDIT, 0.0) | defaults(fitted_knobs(self.knobs, practice.walk)) | dict(settings)
        )
        self.rng = np.random.default_rng(seed)
        self.steps = 0
        """The number of environment steps so far."""
        self.losses: dict[str, float] = {}
        """The latest value of each loss, by name, for the training curves."""
        self.network = self.fresh_scorer(self.prior())

    def prior(self) -> Vector:
        """Return the scores before any learning. These are logits; `ValueBased` overrides this."""
        return self.practice.logits(self.settings.get("sharpness", 1.0))

    def fresh_scorer(self, scores: Vector) -> Network:
        """Make a scorer that gives each action its score in `scores`, whatever it sees."""
        encoder, bias = self.practice.encoder, np.append(scores, 0)
        network = Network.fresh(encoder.state_size, self._hidden, bias, self.rng, choice_inputs=encoder.choice_size)
        # An input that never varied in the survey has no say until training has seen it vary.
        network.layers[0][0][:, self.practice.outcomes.constant_inputs] = 0
        return network

    def fresh_critic(self) -> Network:
        """Make a network that values a whole decision."""
        return Network.fresh(self.practice.critic_inputs, self._hidden, np.zeros(1), self.rng)

    @property
    def _hidden(self) -> list[int]:
        """Without the knobs `width` and `depth`, networks are linear."""
        return [self.settings.get("width", 0)] * self.settings.get("depth", 0)

    @abstractmethod
    def train(self, until: int) -> None:
        """Learn from `self.practice` until `self.steps` is at least `until`."""

    def export(self) -> Network:
        """Return the trained scorer, in the form that deploy runs."""
        return self.network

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
