"""Arithmetic on a loop's factors, outermost first, and on the tile that is held in registers."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from supersonic_tasks.tvm.decisions import Decision

AWKWARD = 4
"""LLVM keeps a vector that is longer than a register, and fills no whole number of them, as scalars across a loop."""


@functools.cache
def divisors(number: int) -> tuple[int, ...]:
    low = [each for each in range(1, math.isqrt(number) + 1) if not number % each]
    return tuple(sorted({*low, *(number // each for each in low)}))


def choices(tile: Decision, factors: Sequence[int], level: int) -> list[int]:
    """What a level can hold, by trading with the levels outside it."""
    most = tile.most if level == tile.levels - 1 else math.inf
    return [each for each in divisors(math.prod(factors[: level + 1])) if each <= most]


def resized(factors: Sequence[int], level: int, size: int) -> list[int]:
    """The outer levels keep what they can. What is left over goes to the outermost one in use."""
    after, rest = list(factors), math.prod(factors[: level + 1]) // size
    after[level], spare = size, next((n for n in range(level) if factors[n] > 1), 0)
    for n in reversed(range(level)):
        after[n] = rest if n == spare else math.gcd(factors[n], rest)
        rest //= after[n]
    return after


def nearest(sizes: Sequence[int], wanted: float) -> int:
    return sizes[-1] if wanted == math.inf else min(sizes, key=lambda each: abs(math.log(each / wanted)))


@dataclass(frozen=True)
class Machine:
    lanes: int
    """Of the operator's widest type, in a vector register."""
    registers: int

    def accumulators(self, sizes: Mapping[str, int]) -> int:
        return math.ceil(sizes["vector"] / self.lanes) * sizes["column"] * sizes["row"]

    def speed(self, tiles: Mapping[str, Decision], sizes: Mapping[str, int]) -> float:
        """A register tile's share of peak, with two multiplies and two loads a cycle, at a latency of four."""
        width, vector = sizes["vector"], tiles.get("vector")
        whole, rest = divmod(width, self.lanes)
        loads = width if vector and vector.stride > 1 else whole + 2 * rest.bit_count() - bool(rest)
        held = self.accumulators(sizes)
        spilled = max(0, held + held // sizes["row"] + 1 - self.registers)
        cycles = max(held / 2, (sizes["column"] * loads + sizes["row"]) / 2 + 2 * spilled, 4)
        # Where whole rows lie end to end, TVM makes one vector of them.
        if vector and vector.extent == width and not ("window" in tiles and tiles["window"].extent > 1):
            width *= sizes["column"] if width * sizes["column"] <= vector.most else 1
        awkward = width > self.lanes and width % self.lanes
        return math.prod(sizes.values()) / self.lanes / 2 / cycles / (AWKWARD if awkward else 1)

    def register_tile(self, tiles: Mapping[str, Decision], vector: int = 0) -> dict[str, int]:
        """The fastest by `speed`, of that vector width if one is given. Of equals, the one that loads least."""
        roles = "vector", "column", "row"
        options = [choices(tiles[r], [tiles[r].extent, 1, 1, 1], 3) if r in tiles else [1] for r in roles]
        options[0] = [vector] if vector else options[0]
        every = (dict(zip(roles, each, strict=True)) for each in itertools.product(*options))
        return max(
            (each for each in every if self.accumulators(each) < self.registers or each["row"] * each["column"] == 1),
            key=lambda each: (round(self.speed(tiles, each), 2), -each["column"], each["vector"], each["row"]),
        )
