"""What a sketch leaves to decide, in plain values that the service can edit without TVM."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

UNROLL = (0, 16, 64, 512)
LOCATIONS = ("inline", "root", "outer", "middle", "inner")
TRACE = -1
"""As a plan's sketch: its one value is a whole MetaSchedule trace. It can be measured and exported, but not edited."""


@dataclass(frozen=True)
class Decision:
    kind: str
    """"tile": the factors of a loop, outermost first. "unroll": one of `UNROLL`. "location": one of `LOCATIONS`."""
    key: str
    """The same in every sketch that has this decision."""
    block: str
    role: str = ""
    """Of a tile. The spatial axes are the `vector`, the `row` that shares the vector's loads, the `column` next to the
    vector, and any `batch`. The reductions are the `depth`, any `window`, and the `split` that rfactor makes."""
    extent: int = 1
    levels: int = 1
    most: int = 1
    """The limit of the innermost factor."""
    stride: int = 1


@dataclass(frozen=True)
class Sketch:
    decisions: tuple[Decision, ...]
    traits: Mapping[str, int]
    """For `BLOCK/cache` and `BLOCK/rfactor`: 1 if that is at the outer of its two loops, 2 at the inner."""
    bands: tuple[int, int, int]
    """The loops that the outer, middle and inner locations stand for."""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(tuple(Decision(**each) for each in data["decisions"]), data["traits"], tuple(data["bands"]))

    def for_tvm(self, values: Mapping[str, Any]) -> list[Any]:
        """In the order and the coding of the sketch's trace."""
        codes: dict[Any, int] = dict(zip(LOCATIONS, (-2, -1, *self.bands), strict=True))
        codes |= {steps: number for number, steps in enumerate(UNROLL)}
        return [values[each.key] if each.kind == "tile" else codes[values[each.key]] for each in self.decisions]


@dataclass(frozen=True)
class Plan:
    milliseconds: float
    """Of the operator's first start, which every candidate is timed against. It keeps stored times comparable."""
    sketch: int
    values: Mapping[str, Any]

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*json.loads(text))

    def __str__(self) -> str:
        return ", ".join([f"sketch {self.sketch}", *(f"{key} = {value}" for key, value in self.values.items())])

    def text(self) -> str:
        return json.dumps([self.milliseconds, self.sketch, self.values], sort_keys=True, separators=(",", ":"))
