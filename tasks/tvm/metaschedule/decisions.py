"""Describes sketches and their decisions as plain values, which the service can edit without importing TVM."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

UNROLL = (0, 16, 64, 512)
LOCATIONS = ("inline", "root", "outer", "middle", "inner")
TRACE = -1
"""The sketch number of a plan whose one value is a whole MetaSchedule trace. Such a plan can be measured and
exported, but not edited."""


@dataclass(frozen=True)
class Decision:
    """Describes one value that a sketch leaves open: a sampling instruction of its trace."""

    kind: str
    """"tile": the factors of a loop, outermost first. "unroll": one of `UNROLL`. "location": one of `LOCATIONS`."""
    key: str
    """Its name in a plan, which is the same in every sketch that has this decision."""
    block: str
    role: str = ""
    """What a tiled axis does. A spatial axis is the `vector`, the `row` that shares the vector's loads, the `column`
    next to the vector, or a `batch`. A reduction axis is the `depth`, a `window`, or the `split` that rfactor makes."""
    extent: int = 1
    levels: int = 1
    most: int = 1
    """The largest innermost factor allowed."""
    stride: int = 1
    """2 for a vector axis along which some operand is not contiguous, and otherwise 1."""


@dataclass(frozen=True)
class Sketch:
    """Describes a schedule whose tile sizes, unrolling and compute locations are left open."""

    decisions: tuple[Decision, ...]
    traits: Mapping[str, int]
    """Says where a block is cached or factored. The keys are `BLOCK/cache` and `BLOCK/rfactor`, and a value is 1 for
    the outer of the two possible loops and 2 for the inner."""
    bands: tuple[int, int, int]
    """The loops that the outer, middle and inner locations stand for."""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(tuple(Decision(**each) for each in data["decisions"]), data["traits"], tuple(data["bands"]))

    def for_tvm(self, values: Mapping[str, Any]) -> list[Any]:
        """Return a plan's values in the order and the encoding that the sketch's trace expects."""
        codes: dict[Any, int] = dict(zip(LOCATIONS, (-2, -1, *self.bands), strict=True))
        codes |= {steps: number for number, steps in enumerate(UNROLL)}
        return [values[each.key] if each.kind == "tile" else codes[values[each.key]] for each in self.decisions]


@dataclass(frozen=True)
class Plan:
    """A plan is this task's candidate: the index of a sketch, and a value for each of its decisions, by key."""

    milliseconds: float
    """The time of the operator's first starting plan. Every candidate is timed against that plan and scaled to this
    time, which keeps stored times comparable."""
    sketch: int
    values: Mapping[str, Any]

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*json.loads(text))

    def __str__(self) -> str:
        return ", ".join([f"sketch {self.sketch}", *(f"{key} = {value}" for key, value in self.values.items())])

    def text(self) -> str:
        return json.dumps([self.milliseconds, self.sketch, self.values], sort_keys=True, separators=(",", ":"))
