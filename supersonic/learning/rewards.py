"""Rewards. Each turns the gain of one step into a number, and in each, better code earns more."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from supersonic.environment.episode import Gain
from supersonic.learning.training.knobs import Knob

TAN_LIMIT = 1.5
"""The largest angle, in radians. The tangent has a pole just beyond it; this keeps the reward within 14.1 of zero."""
SCALE = Knob(20.0, 1.0, 200.0, log=True)
"""Multiplies the gain. Without it, a gain of a few percent lies where tan and tanh are both the identity."""


@dataclass(frozen=True)
class Reward:
    """A reward function and its hyper-parameters."""

    function: Callable[..., float]
    knobs: Mapping[str, Knob] = field(default_factory=dict)
    """Passed to the function by name, and tuned with the algorithm's."""

    def arguments(self, settings: Mapping[str, float], weights: Mapping[str, float]) -> dict[str, Any]:
        """Return the keyword arguments that the function takes besides the gain."""
        return dict(settings) | ({"weights": dict(weights)} if self.function is weight else {})


def relative_measure(gain: Gain) -> float:
    """The speed-up or size ratio."""
    return gain.ratio


def tan(gain: Gain, scale: float) -> float:
    """Favours large gains."""
    return math.tan(max(-TAN_LIMIT, min(TAN_LIMIT, scale * (gain.ratio - 1))))


def tanh(gain: Gain, scale: float) -> float:
    """Favours frequent gains, by saturating on large ones."""
    return math.tanh(scale * (gain.ratio - 1))


def func(gain: Gain) -> float:
    """1 if better, else 0."""
    return float(gain.ratio > 1)


def weight(gain: Gain, weights: Mapping[str, float]) -> float:
    """The weighted sum of the relative gains in time, memory and size, or the metric's if none is measured."""
    if not gain.costs:
        return gain.ratio - 1
    return sum(weights.get(name, 0.0) * (ratio - 1) for name, ratio in gain.costs.items())


REWARDS = {
    "relative_measure": Reward(relative_measure),
    "tan": Reward(tan, {"scale": SCALE}),
    "tanh": Reward(tanh, {"scale": SCALE}),
    "func": Reward(func),
    "weight": Reward(weight),
}
