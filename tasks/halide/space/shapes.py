"""Decides how one Func's dimensions are vectorised, unrolled and tiled."""

import functools
import math
from dataclasses import dataclass

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.halide.pipeline.analysis import Func
from supersonic_tasks.halide.space.choices import WHOLE, Choices

SHORT_EXTENT = 4
"""A dimension of at most this extent, such as colour, may be unrolled whole."""
MARGIN_POINTS = 8
"""A split factor stays this far below a long extent, so that a schedule also works on slightly smaller images."""
CACHE_ENTRIES = 1 << 14
"""An edit changes the places of few Funcs. The others are remembered, with all that is derived from them."""


@dataclass(frozen=True)
class Shape:
    """Gives each dimension of a Func its role in the loop nest, and holds the sizes of its blocks and tiles."""

    across: int | None
    """The dimension that is vectorised."""
    down: int | None
    """The dimension along which rows are counted."""
    lanes: int
    rows: int
    unrolled: tuple[int, ...]
    inside: tuple[int, ...]
    outside: tuple[int, ...]
    """Every other dimension is `unrolled` in the block, looped over `inside` a row, or `outside` the tile."""
    box: tuple[int, ...]
    """The extents of the region of the Func that is computed at a time."""
    tile: tuple[int, ...]

    @functools.cached_property
    def block(self) -> tuple[int, ...]:
        """Return the extents of one block: the points that one iteration of the inner loop computes."""
        sizes = {self.across: self.lanes, self.down: self.rows} | {d: self.box[d] for d in self.unrolled}
        return tuple(sizes.get(d, 1) for d in range(len(self.box)))

    @functools.cached_property
    def excess(self) -> float:
        """Return how many times its points are computed, since a last tile is shifted back over the one before."""
        return math.prod(math.ceil(box / tile) * tile / box for box, tile in zip(self.box, self.tile, strict=True))


@functools.lru_cache(CACHE_ENTRIES)
def shape(func: Func, choices: Choices, box: tuple[int, ...], host: Host, tiled: bool) -> Shape:
    """Return the shape that `choices` give a Func that is computed one `box` at a time."""
    long = [d for d, extent in enumerate(func.extents) if extent > SHORT_EXTENT]
    axis = choices.axis if choices.axis < len(long) else 0
    ordered = [*long[axis : axis + 1], *long[:axis], *long[axis + 1 :]]
    across = ordered[0] if ordered else None
    down = ordered[1] if len(ordered) > 1 else None
    lanes = rows = 1
    if across is not None:
        lanes = max(1, choices.vectors * 8 * host.vector_bytes // func.bits)
        while lanes > _max_lanes(box[across], func.output):
            lanes //= 2
    if down is not None:
        rows = min(choices.rows, box[down])
    others = [d for d in range(len(box)) if d not in (across, down)]
    unrolled = tuple(d for d in others if 1 < box[d] <= SHORT_EXTENT and choices.others in ("auto", "unrolled"))
    inside = tuple(d for d in others if d not in unrolled and choices.others in ("unrolled", "inside"))
    outside = tuple(d for d in others if d not in unrolled + inside)
    tile = [1 if d in outside and tiled else extent for d, extent in enumerate(box)]
    if tiled and across is not None:
        tile[across] = _tile_size(
            box[across], choices.width if down is not None else choices.width * choices.height, lanes
        )
    if tiled and down is not None and choices.height != WHOLE:
        threads = host.threads if choices.parallel else 1
        tile[down] = _tile_size(box[down], min(choices.height, -(-box[down] // threads)), rows, threads)
    return Shape(across, down, lanes, rows, unrolled, inside, outside, box, tuple(tile))


def _max_lanes(extent: int, output: bool) -> int:
    return extent - MARGIN_POINTS if output and extent > 16 * MARGIN_POINTS else extent


def _tile_size(extent: int, most: int, step: int, threads: int = 1) -> int:
    """Return a tile size in whole blocks that wastes little in the last tile and gives each thread as many tiles."""
    tiles = math.ceil(extent / most / threads) * threads
    size = math.ceil(extent / tiles / step) * step
    return size if size <= extent - min(MARGIN_POINTS, extent // 4) else extent
