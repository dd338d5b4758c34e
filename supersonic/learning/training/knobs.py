"""Hyper-parameters: each has a default for the search and a range for tuning."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Knob:
    """A hyper-parameter: a number between `low` and `high` (whole if all three are ints), or one of `choices`."""

    default: float
    low: float = 0
    high: float = 0
    log: bool = False
    choices: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not (self.default in self.choices if self.choices else self.low <= self.default <= self.high):
            raise ValueError(f"the default of {self} lies outside its range")

    def distribution(self) -> Any:
        """Return the range as an Optuna distribution."""
        from optuna import distributions

        if self.choices:
            return distributions.CategoricalDistribution(self.choices)
        if all(isinstance(each, int) for each in (self.default, self.low, self.high)):
            return distributions.IntDistribution(int(self.low), int(self.high), log=self.log)
        return distributions.FloatDistribution(self.low, self.high, log=self.log)


def defaults(knobs: Mapping[str, Knob]) -> dict[str, Any]:
    return {name: knob.default for name, knob in knobs.items()}
