"""Defines the task's actions: each is a named setting for the next chunk of proposals."""

from collections.abc import Mapping
from dataclasses import dataclass

from supersonic_tasks.stoke.x86.instructions import Instruction

MOVES = ("opcode", "operand", "constant", "swap", "insert", "delete", "replace", "graft")
_MIXES = {
    "even": dict(zip(MOVES, (3, 3, 2, 2, 2, 1, 2, 3), strict=True)),
    "order": dict(zip(MOVES, (2, 3, 2, 6, 2, 2, 1, 1), strict=True)),
    "growth": dict(zip(MOVES, (2, 2, 1, 0, 2, 1, 2, 10), strict=True)),
}
_PLAIN = {"arithmetic": 3, "logic": 3, "shift": 2, "address": 0.5, "move": 0.5, "constant": 0.2}
_POOLS: dict[str, Mapping[str, float]] = {
    "all": _PLAIN | {"count": 2, "field": 1, "select": 1, "multiply": 1, "rotate": 0.5, "scatter": 0.5, "rare": 0.1},
    "plain": _PLAIN | {"multiply": 1, "select": 0.5},
    "bits": {"count": 6, "shift": 4, "field": 2, "scatter": 2, "logic": 2, "arithmetic": 2, "rotate": 1, "multiply": 1},
    "select": _PLAIN | {"select": 12, "count": 1, "field": 0.5},
    "count": {"count": 8, "shift": 3, "logic": 3, "arithmetic": 3, "field": 2, "move": 1},
    "scatter": {"scatter": 8, "logic": 2, "shift": 1, "field": 1, "count": 1},
    "multiply": {"multiply": 6, "address": 3, "shift": 3, "logic": 3, "arithmetic": 1},
    "boolean": {"logic": 4, "arithmetic": 4, "field": 1.5, "address": 1},
}


@dataclass(frozen=True)
class Setting:
    """The parameters of the search for one chunk of proposals."""

    restart: str
    """Where the chain starts, and restarts when its patience runs out.

    `best` is the best rewrite so far and `target` a compiler's code. `empty` has no instructions. `part`
    resynthesises one value of the best rewrite from the others. `current` continues the last chunk's chain, and
    restarts from the best rewrite.
    """
    temperature: float
    """The Metropolis temperature, in cycles."""
    weight: float
    """The weight of correctness: the cost, in cycles, of one wrong bit in every test case."""
    mix: str = "even"
    """The name of the moves' weights, in `_MIXES`."""
    pool: str = "all"
    """The name of the instruction families' weights, in `_POOLS`."""
    length: int = 4
    """The most instructions that the chain may add to where it began."""
    patience: int = 10_000
    """The chain restarts after this many proposals without a new lowest cost."""
    part: int = 0
    """The node that `part` rebuilds, or 0 for a random one at each restart."""

    @property
    def moves(self) -> Mapping[str, int]:
        return _MIXES[self.mix]

    def share(self, instruction: Instruction, width: int) -> float:
        """Return the weight with which an opcode is drawn, for a program whose results have this width."""
        weight = _POOLS[self.pool].get(instruction.family, 0)
        is_setcc = instruction.condition == "any" and instruction.width == 8
        if instruction.width == width or is_setcc:
            return weight
        return weight * {64: 0.3, 32: 0.1}.get(instruction.width, 0.02)


SETTINGS = {
    "polish": Setting("best", 0.25, 8, length=3),
    "wander": Setting("best", 0.5, 2, length=5),
    "graft": Setting("best", 0.5, 6, "growth", "bits", length=3, patience=5_000),
    "reorder": Setting("best", 0.5, 6, "order", "plain", length=6, patience=100_000),
    "select": Setting("best", 0.5, 2, "growth", "select", length=3),
    "go-on": Setting("current", 0.7, 4, length=8, patience=1_000_000),
    "retry": Setting("target", 0.4, 2, patience=100_000),
    "part": Setting("part", 1.0, 3, length=3, patience=3_000),
    "part-bits": Setting("part", 0.25, 8, pool="bits", length=6),
    "part-long": Setting("part", 0.8, 2, length=7, patience=100_000),
    "afresh": Setting("empty", 0.25, 4, "growth", length=6),
    "afresh-long": Setting("empty", 1.0, 3, length=9, patience=200_000),
}
REBUILDS = {
    f"rebuild={pool}": Setting("part", 0.7, 4, "growth", pool, length, patience=4_000)
    for pool, length in {"count": 4, "scatter": 3, "multiply": 4, "select": 4, "boolean": 3, "all": 5}.items()
}
"""Each of these is taken at a site: the one value that it builds anew, from the opcodes of its pool."""
