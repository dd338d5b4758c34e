"""Defines plans, which are this task's candidates, and the actions that edit them.

A plan holds scheduling choices for the whole pipeline, and overrides for single Funcs. Each action sets a few.
"""

import functools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

ALL = "all:"
"""The prefix of an action that applies to the whole pipeline."""
WHOLE = 1 << 20
"""A tile width or height that leaves the dimension unsplit."""


@dataclass(frozen=True)
class Choices:
    """Holds the scheduling choices for one Func. A block is the vectorised and unrolled body of its inner loop."""

    place: str = "auto"
    """Where the Func is computed: `inline`, at `root`, or in its consumers' loops, once for each `tile`, `row` or
    `block`. `slide` is for each row, with a sliding window over the tile. `auto` decides by the next three fields."""
    fuse: str = "tile"
    """The place that `auto` gives a Func that it computes within its consumers' tiles."""
    inline: int = 4
    """`auto` inlines a Func if that adds at most this many operations for each of its points."""
    overlap: int = 35
    """`auto` computes a Func within tiles if their overlap adds at most this percentage of points."""
    width: int = 256
    height: int = 32
    vectors: int = 1
    """The width of a block, in native vectors. With 0 the block is scalar."""
    rows: int = 1
    """The rows of a block, which are unrolled."""
    axis: int = 0
    """Which of the long dimensions is vectorised."""
    others: str = "auto"
    """Further dimensions are `unrolled` in the block, looped over `inside` a row, or `outside` the tile."""
    order: str = "rows"
    """A tile is traversed by `rows` or by `columns`."""
    parallel: bool = True
    tail: str = "auto"
    """How a split handles a remainder: `guard`, `shift`, or with `auto` the fastest strategy that is safe."""
    storage: str = "auto"
    """Whether the Func's buffer goes on the `stack`, is `hoisted` out of the loop over tiles, is `folded` to the rows
    of its sliding window, or is left to Halide."""
    layout: str = "planar"
    """Whether a Func's further dimensions are stored outside its rows (`planar`), or between them (`rows`)."""
    copy: str = "none"
    """Whether its later consumers get a `clone` of the Func, or each a `stage` that holds what it reads. With
    `scatter`, only those get a stage that cannot be vectorised themselves."""
    even: bool = False
    """Whether its region starts and ends at even coordinates, so that upsampling needs no gathers or selects."""
    partition: bool = True
    """Whether loops are cloned to keep boundary conditions out of their middle."""
    reduce: str = "auto"
    """What a reduction's loops enclose: a `block`, a `row` or a `tile`. `auto` is `row` for a scan, else `block`.
    `step` is a tile, for which the producers are computed afresh at each step of the reduction."""
    unroll: int = 0
    """How many of a reduction's loops are unrolled, from the innermost."""
    reverse: bool = False
    """Whether the nesting of a factorable reduction's loops is reversed."""
    rfactor: str = "none"
    """Whether a reduction is factored into `parallel` slices, or into the lanes of a `vector`."""


_choices = functools.lru_cache(4096)(Choices)
"""Equal choices are one object, which a cache compares at once."""


def _one_per_value(name: str, *values: Any) -> dict[str, Mapping[str, Any]]:
    """Return an action `name=VALUE` for each value, which sets the choice `name` to it."""
    return {f"{name}={_label(value)}": {name: value} for value in values}


def _label(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "whole" if value == WHOLE else str(value)


_FOR_EITHER = {
    **_one_per_value("width", 32, 64, 128, 256, 512, WHOLE),
    **_one_per_value("height", 4, 8, 16, 32, 64, 256, WHOLE),
    **_one_per_value("vectors", 1, 2, 4),
    **_one_per_value("rows", 1, 2, 4),
    **_one_per_value("others", "unrolled", "inside", "outside"),
    **_one_per_value("reduce", "block", "row"),
    **_one_per_value("unroll", 1, 2),
    **_one_per_value("tail", "guard", "shift"),
    **_one_per_value("storage", "stack", "hoisted", "folded"),
    **_one_per_value("partition", False, True),
    **_one_per_value("even", True),
    **_one_per_value("axis", 1),
    **_one_per_value("layout", "rows"),
    "block=2x4": {"vectors": 2, "rows": 4},
    "block=2x6": {"vectors": 2, "rows": 6},
    "block=3x4": {"vectors": 3, "rows": 4},
    "block=4x2": {"vectors": 4, "rows": 2},
    "block=4x4": {"vectors": 4, "rows": 4},
    "block=4x6": {"vectors": 4, "rows": 6},
}
_FOR_PIPELINE = {
    **_one_per_value("fuse", "tile", "slide"),
    **_one_per_value("inline", 0, 4, 12, 40),
    **_one_per_value("overlap", 10, 35, 100),
    "strips": {"fuse": "slide", "width": WHOLE, "height": 128},
    "thin-strips": {"fuse": "slide", "width": WHOLE, "height": 32},
    "bands": {"fuse": "tile", "width": WHOLE, "height": 16},
    "windows": {"fuse": "slide", "width": 256, "height": 256},
    "columns": {"fuse": "tile", "width": 128, "height": WHOLE},
}
_FOR_SITE = {
    **_one_per_value("place", "inline", "root", "tile", "row", "slide", "block"),
    **_one_per_value("vectors", 0),
    **_one_per_value("order", "columns"),
    **_one_per_value("parallel", False),
    **_one_per_value("reduce", "tile", "step"),
    "steps": {"place": "tile", "reduce": "step"},
    **_one_per_value("reverse", True),
    **_one_per_value("copy", "clone", "stage"),
    "copy=scatter": {"copy": "scatter", "place": "inline"},
    **_one_per_value("rfactor", "none", "parallel", "vector"),
}
EDITS = {ALL + name: edit for name, edit in (_FOR_EITHER | _FOR_PIPELINE).items()} | _FOR_SITE | _FOR_EITHER


@dataclass(frozen=True)
class Plan:
    """Holds the choices that differ from the defaults: `common` for every Func, and `own` by a Func's name."""

    milliseconds: float
    """The baseline's time, to which paired timings are scaled. It is part of the plan so that a stored measurement
    is never reused with another baseline."""
    common: Mapping[str, Any] = field(default_factory=dict)
    own: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    base: str = ""
    """The baseline whose schedule the choices change. If there is none, they make a schedule of our own."""

    def of(self, func: str) -> Choices:
        """Return the choices that apply to a Func."""
        return _choices(**{**self.common, **self.own[func]}) if func in self.own else self._of_others

    @functools.cached_property
    def _of_others(self) -> Choices:
        return _choices(**self.common)

    def edited(self, action: str, funcs: Iterable[str]) -> Self:
        """Return the plan after an action on `funcs`. An action on the whole pipeline ignores them."""
        if action.startswith(ALL):
            return replace(self, common={**self.common, **EDITS[action]})
        own = dict(self.own)
        for name in funcs:
            own[name] = {**self.own.get(name, {}), **EDITS[action]}
        return replace(self, own=own)

    def text(self) -> str:
        fields = {"milliseconds": self.milliseconds, "common": self.common, "own": self.own, "base": self.base}
        return json.dumps(fields, sort_keys=True, separators=(",", ":"))

    @classmethod
    @functools.lru_cache(64)
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text))
