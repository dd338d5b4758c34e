"""A schedule says how a kernel computes its operation."""

import functools
import math
from dataclasses import dataclass
from typing import Self

DIRECT, PATCHES, WINOGRAD = "direct", "patches", "winograd"


@dataclass(frozen=True)
class Schedule:
    """Tiles need not divide what they cover: the last is moved back, and computes some results again."""

    algorithm: str = DIRECT
    """`DIRECT`; `PATCHES`, which copies each output's inputs into a row; or `winogradN`, for N by N outputs."""
    lanes: int = 1
    """The values in a vector."""
    vectors: int = 1
    """The register tile is this many vectors of columns, by `height` by `width` rows."""
    height: int = 1
    width: int = 1
    blocks: int = 1
    """The rows are cut into this many blocks, and each meets all the weights before the next begins."""
    depth: int = 0
    """A sum is cut into parts of this length, so that their weights stay in the nearest cache. 0 leaves it whole."""
    prefetch: bool = False
    """Whether the next weights are fetched while these are used."""
    parallel: bool = True

    @property
    def winograd(self) -> int:
        """The side of Winograd's output tile, or 0 for another algorithm."""
        return int(self.algorithm.removeprefix(WINOGRAD)) if self.algorithm.startswith(WINOGRAD) else 0

    @classmethod
    def parse(cls, text: str) -> Self:
        algorithm, *words = text.split()
        values = dict(each.split("=") for each in words)
        height, width, vectors, lanes = map(int, values["tile"].split("x"))
        flags = (values[each] == "yes" for each in ("prefetch", "parallel"))
        return cls(algorithm, lanes, vectors, height, width, int(values["blocks"]), int(values["depth"]), *flags)

    def __str__(self) -> str:
        prefetch, parallel = ("yes" if each else "no" for each in (self.prefetch, self.parallel))
        tile = f"{self.height}x{self.width}x{self.vectors}x{self.lanes}"
        cuts = f"blocks={self.blocks} depth={self.depth}"
        return f"{self.algorithm} tile={tile} {cuts} prefetch={prefetch} parallel={parallel}"


def covering(size: int, tile: int) -> int:
    """Return how many tiles cover a size."""
    return -(-size // tile)


def widest(size: int, lanes: int) -> int:
    """Return the widest vector, of at most `lanes` values, that fits in a size."""
    return min(lanes, 1 << (size.bit_length() - 1))


@functools.cache
def divisors(number: int) -> tuple[int, ...]:
    low = [each for each in range(1, math.isqrt(number) + 1) if not number % each]
    return tuple(sorted({*low, *(number // each for each in low)}))
