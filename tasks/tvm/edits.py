"""The actions: each changes a few decisions of one sketch, or changes the sketch."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from supersonic_tasks.tvm import tiles
from supersonic_tasks.tvm.decisions import LOCATIONS, UNROLL, Decision

Edit = Callable[[Sequence[Decision], dict[str, Any]], None]
"""Changes the values of the decisions that are in focus."""
REGISTER_ROLES = ("vector", "row", "column")
NEXT = "next"


def _set(role: str, level: int, wanted: float, decisions: Sequence[Decision], values: dict[str, Any]) -> None:
    for tile in (each for each in decisions if each.role == role):
        size = tiles.nearest(tiles.choices(tile, values[tile.key], level), wanted)
        values[tile.key] = tiles.resized(values[tile.key], level, size)


def _step(role: str, by: int, decisions: Sequence[Decision], values: dict[str, Any]) -> None:
    for tile in (each for each in decisions if each.role == role):
        sizes = tiles.choices(tile, values[tile.key], 3)
        if 0 <= (place := sizes.index(values[tile.key][3]) + by) < len(sizes):
            values[tile.key] = tiles.resized(values[tile.key], 3, sizes[place])


def _trade(giver: str, taker: str, decisions: Sequence[Decision], values: dict[str, Any]) -> None:
    """The register tile keeps about its area."""
    roles = {each.role: each.key for each in decisions}
    if giver in roles and taker in roles:
        before = dict(values)
        _step(giver, -1, decisions, values)
        freed = before[roles[giver]][3] / values[roles[giver]][3]
        _set(taker, 3, before[roles[taker]][3] * freed, decisions, values)
        if values[roles[taker]] == before[roles[taker]]:
            values.update(before)


def _choose(kind: str, value: Any, decisions: Sequence[Decision], values: dict[str, Any]) -> None:
    values.update({each.key: value for each in decisions if each.kind == kind})


def _sizes(role: str, name: str, level: int, sizes: Sequence[float]) -> dict[str, Edit]:
    return {f"{name}={'all' if n == math.inf else n}": partial(_set, role, level, n) for n in sizes}


EDITS: dict[str, Edit] = {}
for _role in REGISTER_ROLES:
    EDITS |= {f"{_role}+": partial(_step, _role, 1), f"{_role}-": partial(_step, _role, -1)}
    EDITS |= _sizes(_role, f"{_role}:inner", 2, (1, 4, 16, math.inf))
    EDITS |= _sizes(_role, f"{_role}:outer", 1, (1, 4, math.inf))
EDITS |= {f"{a}>{b}": partial(_trade, a, b) for a, b in itertools.permutations(REGISTER_ROLES, 2)}
EDITS |= _sizes("vector", "vector", 3, (16, 32, math.inf)) | _sizes("row", "row", 3, (4, 8, 16))
EDITS |= _sizes("column", "column", 3, (1, math.inf)) | _sizes("batch", "batch:outer", 1, (1, math.inf))
EDITS |= _sizes("depth", "depth", 1, (1, 4, 8, 16, 32, math.inf)) | _sizes("window", "window", 1, (1, math.inf))
EDITS |= _sizes("split", "split", 1, (4, 8, 16, 32, math.inf))
EDITS |= {f"unroll={steps}": partial(_choose, "unroll", steps) for steps in UNROLL}
EDITS |= {f"location={name}": partial(_choose, "location", name) for name in LOCATIONS}
SKETCHES = {
    f"{trait}={name}": (trait, level)
    for trait in ("cache", "rfactor")
    for level, name in enumerate(("none", "outer", "inner"))
}
ACTIONS = (*EDITS, *SKETCHES, NEXT)
