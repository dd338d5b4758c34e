"""The loops that every convolution and matrix product ends in.

A tile of sums stays in registers. At each step of the sum, a few vectors of weights are loaded, and one value of each
row is broadcast and multiplied by them. The weights are packed in panels, in the order in which they are read.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic_tasks.tvm.kernels.code import LINE, Code, Memory, moved_back, offset, splat, unravel
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.schedule import Schedule, covering


@dataclass(frozen=True)
class Axis:
    """A loop's extent, and how far each step moves in each array."""

    extent: int
    left: int
    output: int = 0
    right: int = 0
    """In whole packed matrices."""
    column: int = 0


@dataclass(frozen=True)
class Contraction:
    """Sums of products, over any `batch` axes, two axes of `rows`, and the columns."""

    batch: tuple[Axis, ...]
    rows: tuple[Axis, Axis]
    depth: tuple[Axis, ...]
    columns: int


def panels(columns: int, schedule: Schedule) -> int:
    return covering(columns, schedule.vectors * schedule.lanes)


def packed_size(depth: int, columns: int, schedule: Schedule) -> int:
    return depth * panels(columns, schedule) * schedule.vectors * schedule.lanes


def packed(matrices: NDArray[Any], schedule: Schedule) -> NDArray[np.float32]:
    """Pack constant matrices, given as (matrices, depth, columns)."""
    (count, depth, columns), lanes = matrices.shape, schedule.lanes
    result = np.empty((count, panels(columns, schedule), depth, schedule.vectors, lanes), np.float32)
    for panel, vector in np.ndindex(result.shape[1], schedule.vectors):
        start = _column(panel, vector, columns, schedule)
        result[:, panel, :, vector] = matrices[:, :, start : start + lanes]
    return result.ravel()


def pack(source: Memory, target: Memory, depth: Axis, columns: Axis, panel: Any, schedule: Schedule) -> None:
    """Write the code that packs one panel of a matrix that is not constant."""
    with source.code.loop(depth.extent) as k:
        for vector in range(schedule.vectors):
            column = _column(panel, vector, columns.extent, schedule)
            value = source.load(k * depth.left + column * columns.left, schedule.lanes, columns.left)
            at = ((panel * depth.extent + k) * schedule.vectors + vector) * schedule.lanes
            target.store(at, value, schedule.lanes)


def multiply(shape: Contraction, schedule: Schedule, left: Memory, right: Memory, output: Output) -> None:
    """Write the loops: over blocks of rows, panels, the parts of the sum, and the tiles of a block."""
    code, count = left.code, panels(shape.columns, schedule)
    depth = math.prod(each.extent for each in shape.depth)
    jobs = (*(each.extent for each in shape.batch), schedule.blocks, count)
    with code.grid(jobs, schedule.parallel) as (*batch, block, panel):
        along = {
            name: offset(batch, [getattr(each, name) for each in shape.batch])
            for name in ("left", "right", "output", "column")
        }
        weights = right.after((along["right"] * count + panel) * depth * schedule.vectors * schedule.lanes)
        columns = [_column(panel, vector, shape.columns, schedule) for vector in range(schedule.vectors)]
        job = _Job(code, shape, schedule, left.after(along["left"]), weights, output)
        job.run(block, [(along["output"] + each, along["column"] + each) for each in columns])


def _column(panel: Any, vector: int, columns: int, schedule: Schedule) -> Any:
    start = (panel * schedule.vectors + vector) * schedule.lanes
    if columns % (schedule.vectors * schedule.lanes):
        return moved_back(start, schedule.lanes, columns)
    return start


class _Job:
    """One block of rows by one panel of weights."""

    def __init__(
        self, code: Code, shape: Contraction, schedule: Schedule, left: Memory, weights: Memory, output: Output
    ) -> None:
        self._code, self._shape, self._schedule = code, shape, schedule
        self._left, self._weights, self._output = left, weights, output
        self._tile = schedule.height, schedule.width
        self._tiles = tuple(covering(axis.extent, size) for axis, size in zip(shape.rows, self._tile, strict=True))
        self._points = list(np.ndindex(self._tile))
        self._panel = schedule.vectors * schedule.lanes
        *outer, inner = shape.depth
        self._parts: tuple[Axis, ...] = ()
        self._steps = shape.depth
        if schedule.depth:
            self._parts = (*outer, Axis(inner.extent // schedule.depth, inner.left * schedule.depth))
            self._steps = (Axis(schedule.depth, inner.left),)

    def run(self, block: Any, columns: list[tuple[Any, Any]]) -> None:
        """`columns` has, for each vector of the panel, its offset in the output and its column."""
        code, schedule, lanes = self._code, self._schedule, self._schedule.lanes
        tiles, sums = math.prod(self._tiles), len(self._points) * schedule.vectors
        first, most = block * tiles // schedule.blocks, covering(tiles, schedule.blocks)
        count = (block + 1) * tiles // schedule.blocks - first if tiles % schedule.blocks else most
        parts = tuple(each.extent for each in self._parts)
        partial = code.scratch(most * sums * lanes) if math.prod(parts) > 1 else None
        with code.loop(math.prod(parts)) as part, code.loop(count) as tile:
            corner = [
                code.let(moved_back(number * size, size, axis.extent))
                for number, size, axis in zip(
                    unravel(first + tile, self._tiles), self._tile, self._shape.rows, strict=True
                )
            ]
            registers = code.registers(sums, lanes)
            for each in range(sums):
                registers.store(each, splat(0, lanes))
            if partial:
                with code.when(part > 0):
                    for each in range(sums):
                        registers.store(each, partial.load((tile * sums + each) * lanes, lanes))
            start = offset(corner, [each.left for each in self._shape.rows])
            start += offset(unravel(part, parts), [each.left for each in self._parts])
            self._accumulate(registers, self._left.after(code.let(start)), part, tile, most)
            if partial:
                with code.when(part < math.prod(parts) - 1):
                    for each in range(sums):
                        partial.store((tile * sums + each) * lanes, registers.load(each), lanes)
            with code.when(part >= math.prod(parts) - 1):
                self._finish(registers, corner, columns)

    def _accumulate(self, registers: Memory, left: Memory, part: Any, tile: Any, tiles: int) -> None:
        code, schedule, lanes = self._code, self._schedule, self._schedule.lanes
        *outer, inner = self._steps
        extents = tuple(each.extent for each in outer)
        length = math.prod(extents) * inner.extent
        weights = self._weights.after(part * length * self._panel)
        with code.loop(math.prod(extents)) as run, code.loop(inner.extent) as k:
            step = run * inner.extent + k
            if schedule.prefetch:  # The tiles of a block share the fetching of the weights that come next.
                share = covering(self._panel, tiles)
                for line in range(0, share, LINE):
                    weights.prefetch(length * self._panel + (tile * length + step) * share + line)
            loaded = [
                code.let(weights.load(step * self._panel + each * lanes, lanes)) for each in range(schedule.vectors)
            ]
            start = offset(unravel(run, extents), [each.left for each in outer]) + k * inner.left
            for row, point in enumerate(self._points):
                at = start + offset(point, [each.left for each in self._shape.rows])
                value = code.let(splat(left.load(at), lanes))
                for number, weight in enumerate(loaded, row * schedule.vectors):
                    registers.store(number, value * weight + registers.load(number))

    def _finish(self, registers: Memory, corner: list[Any], columns: list[tuple[Any, Any]]) -> None:
        """Store the tile. Long steps are written once, in a loop over a copy of it, to keep the code short."""
        code, lanes, strides = self._code, self._schedule.lanes, [each.output for each in self._shape.rows]
        start = code.let(offset(corner, strides))
        columns = [(code.let(at), code.let(column)) for at, column in columns]

        def store_row(source: Memory, row: Any, point: Any) -> None:
            for vector, (at, column) in enumerate(columns):
                value = source.load(row * len(columns) + vector)
                self._output.store(start + offset(point, strides) + at, column, value, lanes)

        if not self._output.is_long:
            for row, point in enumerate(self._points):
                store_row(registers, row, point)
            return
        copy = code.registers(len(self._points) * len(columns), lanes)
        for each in range(len(self._points) * len(columns)):
            copy.store(each, registers.load(each))
        with code.loop(len(self._points)) as row:
            store_row(copy, row, unravel(row, self._tile))
