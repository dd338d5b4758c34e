"""Defines the task's actions. Each changes a few decisions of the current sketch, or moves to another sketch."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

from supersonic_tasks.tvm.metaschedule import tiles
from supersonic_tasks.tvm.metaschedule.decisions import LOCATIONS, UNROLL, Decision
from supersonic_tasks.tvm.metaschedule.tiles import Machine

REGISTER_ROLES = ("vector", "row", "column")
REGISTER, INNER, OUTER = 3, 2, 1
"""The tiling levels of a spatial axis. Level 0, the outermost, takes what is left. A reduction has only 0 and 1."""


@dataclass(frozen=True)
class Editor:
    """Changes the values of the decisions of one site, or of the whole operator."""

    decisions: Sequence[Decision]
    values: dict[str, Any]
    machine: Machine

    def size(self, role: str, level: int = -1) -> int:
        """Return the product of the factors that the axes with this role have at a level, by default the innermost."""
        return math.prod(self.values[each.key][level] for each in self.decisions if each.role == role)

    def set(self, role: str, level: int, wanted: float) -> None:
        """Give each axis with this role the legal factor nearest to `wanted` at a level."""
        for tile in (each for each in self.decisions if each.role == role):
            size = tiles.nearest(tiles.choices(tile, self.values[tile.key], level), wanted)
            self.values[tile.key] = tiles.resized(self.values[tile.key], level, size)

    def step(self, role: str, by: int) -> None:
        """Move the register factor of each axis with this role to the next larger (1) or smaller (-1) legal one."""
        for tile in (each for each in self.decisions if each.role == role):
            factors = self.values[tile.key]
            sizes = tiles.choices(tile, factors, REGISTER)
            index = sizes.index(factors[REGISTER]) + by
            if 0 <= index < len(sizes):
                self.values[tile.key] = tiles.resized(factors, REGISTER, sizes[index])

    def trade(self, shrinking: str, growing: str) -> None:
        """Shrink the register tile along one role and grow it along another, so that it keeps about its area.

        If the second role's size would stay the same, nothing changes.
        """
        before = dict(self.values)
        shrinking_size, growing_size = self.size(shrinking), self.size(growing)
        self.step(shrinking, -1)
        self.set(growing, REGISTER, growing_size * shrinking_size / self.size(shrinking))
        if self.size(growing) == growing_size:
            self.values.update(before)

    def refit(self, width: float) -> None:
        """Set the vector's width, and the rest of the register tile to suit it."""
        before = self.size("vector")
        self.set("vector", REGISTER, width)
        roles = {each.role: each for each in self.decisions}
        if self.size("vector") != before:
            for role, size in self.machine.register_tile(roles, self.size("vector")).items():
                self.set(role, REGISTER, size)

    def unroll_reduction(self, steps: int) -> None:
        """Keep the partial sums in memory, and unroll about `steps` multiply-adds between their loads and stores."""
        if any(each.role == "depth" for each in self.decisions):
            self.set("depth", 1, steps / self.size("row") / self.size("column") / self.size("window"))
            self.set("row", INNER, max(2, self.size("row", INNER)))
            self.choose("unroll", UNROLL[-1])

    def choose(self, kind: str, value: Any) -> None:
        """Set every decision of this kind to `value`."""
        self.values.update({each.key: value for each in self.decisions if each.kind == kind})


Edit = Callable[[Editor], None]


def _one_per_size(name: str, sizes: Sequence[float], method: str, *arguments: Any) -> dict[str, Edit]:
    """Return an action `name=SIZE` for each size. It calls an `Editor` method with `arguments` and then the size."""
    return {f"{name}={'all' if n == math.inf else n}": methodcaller(method, *arguments, n) for n in sizes}


def _edits() -> dict[str, Edit]:
    """Return the actions that stay within a sketch. Their order matters: it numbers a trained policy's outputs."""
    edits: dict[str, Edit] = {}
    for role in REGISTER_ROLES:
        edits[f"{role}+"] = methodcaller("step", role, 1)
        edits[f"{role}-"] = methodcaller("step", role, -1)
        edits |= _one_per_size(f"{role}:inner", (1, 4, 16, math.inf), "set", role, INNER)
        edits |= _one_per_size(f"{role}:outer", (1, 4, math.inf), "set", role, OUTER)
    for shrinking, growing in itertools.permutations(REGISTER_ROLES, 2):
        edits[f"{shrinking}>{growing}"] = methodcaller("trade", shrinking, growing)
    edits |= _one_per_size("vector", (8, 16, 32, math.inf), "refit")
    edits |= _one_per_size("row", (4, 8, 16), "set", "row", REGISTER)
    edits |= _one_per_size("column", (1, math.inf), "set", "column", REGISTER)
    edits |= _one_per_size("batch:outer", (1, math.inf), "set", "batch", OUTER)
    edits |= _one_per_size("depth", (1, 4, 8, 16, 32, math.inf), "set", "depth", 1)
    edits |= _one_per_size("window", (1, math.inf), "set", "window", 1)
    edits |= _one_per_size("straight", (64, 192), "unroll_reduction")
    edits |= _one_per_size("split", (4, 8, 16, 32, math.inf), "set", "split", 1)
    edits |= _one_per_size("unroll", UNROLL, "choose", "unroll")
    for location in LOCATIONS:
        edits[f"location={location}"] = methodcaller("choose", "location", location)
    return edits


EDITS = _edits()
SKETCHES = {
    f"{trait}={name}": (trait, level)
    for trait in ("cache", "rfactor")
    for level, name in enumerate(("none", "outer", "inner"))
}
"""The actions that move to another sketch, each with the trait that it asks for and that trait's level."""
ACTIONS = (*EDITS, *SKETCHES)
