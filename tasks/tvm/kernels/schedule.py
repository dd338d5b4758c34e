"""A schedule says how a kernel computes its operation."""

import functools
import math
from dataclasses import dataclass
from typing import Self

DIRECT, PATCHES, WINOGRAD, UNPACKED = "direct", "patches", "winograd", "unpacked"
VNNI, PAIRS = "vnni", "pairs"


@dataclass(frozen=True)
class Schedule:
    """Tiles need not divide what they cover: the last is moved back, and computes some results again."""

    algorithm: str = DIRECT
    """`DIRECT`; `PATCHES`, which copies each output's inputs into a row; `winogradN`, for N by N outputs; or
    `UNPACKED`, which reads a product's right operand where it lies."""
    lanes: int = 1
    """The values in a vector."""
    vectors: int = 1
    """The register tile is this many vectors of columns, by `height` by `width` rows."""
    height: int = 1
    width: int = 1
    blocks: int = 1
    """The rows are cut into this many blocks, and each meets all the weights before the next begins."""
    depth: int = 0
    """A sum is cut into parts of this many words, so that their weights stay in the first cache. 0 leaves it whole."""
    prefetch: bool = False
    """Whether the next weights are fetched while these are used."""
    parallel: bool = True
    dot: str = ""
    """How integers are multiplied: as bytes by `VNNI`, as `PAIRS` of 16 bits, or else as floats."""

    @property
    def group(self) -> int:
        """How many terms of a sum one instruction adds to a lane. Together they fill a word of 32 bits."""
        return {VNNI: 4, PAIRS: 2}.get(self.dot, 1)

    @property
    def winograd(self) -> int:
        """The side of Winograd's output tile, or 0 for another algorithm."""
        return int(self.algorithm.removeprefix(WINOGRAD)) if self.algorithm.startswith(WINOGRAD) else 0

    @classmethod
    def parse(cls, text: str) -> Self:
        algorithm, *words = text.split()
        values = dict(each.split("=") for each in words)
        height, width, vectors, lanes = map(int, values["tile"].split("x"))
        prefetch, parallel = (values[each] == "yes" for each in ("prefetch", "parallel"))
        blocks, depth, dot = int(values["blocks"]), int(values["depth"]), values.get("dot", "")
        return cls(algorithm, lanes, vectors, height, width, blocks, depth, prefetch, parallel, dot)

    def __str__(self) -> str:
        prefetch, parallel = ("yes" if each else "no" for each in (self.prefetch, self.parallel))
        tile = f"{self.height}x{self.width}x{self.vectors}x{self.lanes}"
        cuts = f"blocks={self.blocks} depth={self.depth}" + f" dot={self.dot}" * bool(self.dot)
        return f"{self.algorithm} tile={tile} {cuts} prefetch={prefetch} parallel={parallel}"


def covering(size: int, tile: int) -> int:
    """Return how many tiles cover a size."""
    return (size + tile - 1) // tile


def widest(size: int, lanes: int) -> int:
    """Return the widest vector, of at most `lanes` values, that fits in a size."""
    return min(lanes, 1 << (size.bit_length() - 1))


def divides(tile: int, size: int) -> bool:
    """Return whether tiles are known to cover a size exactly. It may be one that is known only at run time."""
    return tile == 1 or (isinstance(size, int) and not size % tile)


@functools.cache
def divisors(number: int) -> tuple[int, ...]:
    low = [each for each in range(1, math.isqrt(number) + 1) if not number % each]
    return tuple(sorted({*low, *(number // each for each in low)}))
