"""How one Func's dimensions are blocked and tiled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from supersonic_tasks.halide.analysis import Func
from supersonic_tasks.halide.choices import WHOLE, Choices

SHORT = 4
"""A dimension of at most this extent, such as colour, may be unrolled whole."""
MARGIN = 8
"""Splits leave so much of a long dimension over, so that a schedule also serves slightly smaller images."""


@dataclass(frozen=True)
class Machine:
    vector_bits: int
    threads: int


@dataclass(frozen=True)
class Shape:
    across: int | None
    """The dimension that is vectorised."""
    down: int | None
    lanes: int
    rows: int
    unrolled: tuple[int, ...]
    inside: tuple[int, ...]
    outside: tuple[int, ...]
    box: tuple[int, ...]
    """The extents that it is computed over at a time."""
    tile: tuple[int, ...]

    @property
    def block(self) -> list[int]:
        sizes = {self.across: self.lanes, self.down: self.rows} | {d: self.box[d] for d in self.unrolled}
        return [sizes.get(d, 1) for d in range(len(self.box))]


def shape(func: Func, choices: Choices, box: Sequence[int], machine: Machine, tiled: bool) -> Shape:
    long = [d for d, extent in enumerate(func.extents) if extent > SHORT]
    turn = choices.axis if choices.axis < len(long) else 0
    across, down = (*long[turn : turn + 1], *long[:turn], *long[turn + 1 :], None, None)[:2]
    lanes = rows = 1
    if across is not None:
        lanes = max(1, choices.vectors * machine.vector_bits // func.bits)
        while lanes > _usable(box[across], func.output):
            lanes //= 2
    if down is not None:
        rows = min(choices.rows, box[down])
    others = [d for d in range(len(box)) if d not in (across, down)]
    unrolled = tuple(d for d in others if 1 < box[d] <= SHORT and choices.others in ("auto", "unrolled"))
    inside = tuple(d for d in others if d not in unrolled and choices.others in ("unrolled", "inside"))
    outside = tuple(d for d in others if d not in unrolled + inside)
    tile = [1 if d in outside and tiled else extent for d, extent in enumerate(box)]
    if tiled and across is not None:
        tile[across] = _even(box[across], choices.width if down is not None else choices.width * choices.height, lanes)
    if tiled and down is not None and choices.height != WHOLE:
        shared = machine.threads if choices.parallel and machine.threads > 1 else 1
        tile[down] = _even(box[down], min(choices.height, -(-box[down] // shared)), rows, shared)
    return Shape(across, down, lanes, rows, unrolled, inside, outside, tuple(box), tuple(tile))


def _usable(extent: int, output: bool) -> int:
    return extent - MARGIN if output and extent > 16 * MARGIN else extent


def _even(extent: int, most: int, step: int, shared: int = 1) -> int:
    """A tile size in whole blocks that wastes little in the last tile, and gives each thread equally many."""
    tiles = math.ceil(extent / most / shared) * shared
    size = math.ceil(extent / tiles / step) * step
    return size if size <= extent - min(MARGIN, extent // 4) else extent
