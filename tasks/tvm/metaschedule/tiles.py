"""Edits the tiling factors of a loop, listed outermost first, and chooses the tile that is held in registers."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from supersonic_tasks.tvm.kernels.schedule import divisors
from supersonic_tasks.tvm.metaschedule.decisions import Decision

SCALARISED_SLOWDOWN = 4
"""The slowdown assumed for a vector that is longer than a register and does not fill a whole number of them. LLVM
keeps such a vector as scalars across a loop."""


def choices(tile: Decision, factors: Sequence[int], level: int) -> list[int]:
    """Return the factors, in ascending order, that a level can have if only the levels outside it change with it."""
    most = tile.most if level == tile.levels - 1 else math.inf
    return [each for each in divisors(math.prod(factors[: level + 1])) if each <= most]


def resized(factors: Sequence[int], level: int, size: int) -> list[int]:
    """Return the factors with `level` set to `size`, and the same product.

    The outer levels keep as much of their factors as they can. The rest goes to the outermost one in use.
    """
    after, rest = list(factors), math.prod(factors[: level + 1]) // size
    after[level], spare = size, next((n for n in range(level) if factors[n] > 1), 0)
    for n in reversed(range(level)):
        after[n] = rest if n == spare else math.gcd(factors[n], rest)
        rest //= after[n]
    return after


def nearest(sizes: Sequence[int], wanted: float) -> int:
    """Return the size that is nearest to `wanted` by ratio. For infinity that is the last, which is the largest."""
    return sizes[-1] if wanted == math.inf else min(sizes, key=lambda each: abs(math.log(each / wanted)))


@dataclass(frozen=True)
class Machine:
    """Models a processor's vector registers, to estimate how fast a register tile is."""

    lanes: int
    """How many values of the operator's widest type fit in a vector register."""
    registers: int

    def accumulators(self, sizes: Mapping[str, int]) -> int:
        """Return how many vector registers the sums of a tile take, given its size for each role."""
        return math.ceil(sizes["vector"] / self.lanes) * sizes["column"] * sizes["row"]

    def speed(self, tiles: Mapping[str, Decision], sizes: Mapping[str, int]) -> float:
        """Estimate the fraction of peak throughput that a register tile reaches.

        The model has two multiplies and two loads a cycle, and a latency of four cycles.
        """
        width, vector = sizes["vector"], tiles.get("vector")
        whole, rest = divmod(width, self.lanes)
        if vector and vector.stride > 1:
            loads = width
        elif rest:
            # A partial vector is loaded in pieces that are powers of two, and joining two costs as much as a load.
            loads = whole + 2 * rest.bit_count() - 1
        else:
            loads = whole
        accumulators = self.accumulators(sizes)
        spilled = max(0, accumulators + accumulators // sizes["row"] + 1 - self.registers)
        cycles = max(accumulators / 2, (sizes["column"] * loads + sizes["row"]) / 2 + 2 * spilled, 4)
        # Where whole rows lie end to end, TVM makes one vector of them.
        has_window = "window" in tiles and tiles["window"].extent > 1
        if vector and vector.extent == width and not has_window and width * sizes["column"] <= vector.most:
            width *= sizes["column"]
        scalarised = width > self.lanes and width % self.lanes != 0
        return math.prod(sizes.values()) / self.lanes / 2 / cycles / (SCALARISED_SLOWDOWN if scalarised else 1)

    def register_tile(self, tiles: Mapping[str, Decision], vector: int = 0) -> dict[str, int]:
        """Return the size for each role of the fastest register tile, with the width `vector` if that is given.

        Of tiles with the same `speed`, the one that loads least wins.
        """
        roles = "vector", "column", "row"
        options = [choices(tiles[r], [tiles[r].extent, 1, 1, 1], 3) if r in tiles else [1] for r in roles]
        if vector:
            options[0] = [vector]
        candidates = (dict(zip(roles, each, strict=True)) for each in itertools.product(*options))
        return max(
            (
                each
                for each in candidates
                if self.accumulators(each) < self.registers or each["row"] * each["column"] == 1
            ),
            key=lambda each: (round(self.speed(tiles, each), 2), -each["column"], each["vector"], each["row"]),
        )
