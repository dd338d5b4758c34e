"""The loops that every convolution and matrix product ends in.

A tile of sums stays in registers. At each step of the sum, a few vectors of weights are loaded, and one value of each
row is broadcast and multiplied by them. The weights are packed in panels, in the order in which they are read.

With integers, a value is a word of several narrow numbers. Bytes are multiplied as they are, and the sums are then
corrected for the zero point of the source and for any shift of the weights.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tvm import tirx

from supersonic_tasks.tvm.kernels import dots
from supersonic_tasks.tvm.kernels.code import LINE, WORD, Memory, moved_back, offset, splat, unravel, vector_of
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import FLOAT
from supersonic_tasks.tvm.kernels.schedule import UNPACKED, VNNI, Schedule, covering, divides


@dataclass(frozen=True)
class Axis:
    """A loop's extent, and how far each step moves in each array."""

    extent: int
    left: int
    output: int = 0
    right: int = 0
    """In whole matrices, if they are packed."""
    column: int = 0


@dataclass(frozen=True)
class Contraction:
    """Sums of products, over any `batch` axes, two axes of `rows`, and the columns."""

    batch: tuple[Axis, ...]
    rows: tuple[Axis, Axis]
    depth: tuple[Axis, ...]
    columns: int
    zero: Any = None
    """For bytes, the zero point."""
    shifted: bool = False
    """For bytes, whether some weights were shifted, so that the sum of each row is needed."""


def panels(columns: int, schedule: Schedule) -> int:
    return covering(columns, schedule.vectors * schedule.lanes)


def packed_size(depth: int, columns: int, schedule: Schedule) -> int:
    return depth * panels(columns, schedule) * schedule.vectors * schedule.lanes


def packed(matrices: NDArray[Any], schedule: Schedule) -> NDArray[Any]:
    """Pack constant matrices, given as (matrices, depth, columns)."""
    (count, depth, columns), lanes = matrices.shape, schedule.lanes
    result = np.empty(
        (count, panels(columns, schedule), depth, schedule.vectors, lanes), WORD if schedule.dot else FLOAT
    )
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
    depth = math.prod(each.extent for each in shape.depth[:-1]) * covering(shape.depth[-1].extent, schedule.group)
    extents, size = [each.extent for each in shape.batch], packed_size(depth, shape.columns, schedule)
    with code.grid((*extents, schedule.blocks, count), schedule.parallel) as (*batch, block, panel):
        along = {
            name: offset(batch, [getattr(each, name) for each in shape.batch])
            for name in ("left", "right", "output", "column")
        }
        start = along["right"] * size + panel * depth * schedule.vectors * schedule.lanes
        weights = right.after(along["right"] if schedule.algorithm == UNPACKED else start)
        columns = [_column(panel, vector, shape.columns, schedule) for vector in range(schedule.vectors)]
        job = _Job(shape, schedule, left.after(along["left"]), weights, output)
        if schedule.dot == VNNI:
            matrices = math.prod(each.extent for each in shape.batch if each.right)
            job.corrections = right.after(matrices * size), right.after(matrices * (size + shape.columns))
        job.run(block, [(code.let(along["output"] + each), code.let(along["column"] + each)) for each in columns])


def _column(panel: Any, vector: int, columns: int, schedule: Schedule) -> Any:
    start = (panel * schedule.vectors + vector) * schedule.lanes
    return start if divides(schedule.vectors * schedule.lanes, columns) else moved_back(start, schedule.lanes, columns)


class _Job:
    """One block of rows by one panel of weights."""

    corrections: tuple[Memory, Memory]
    """For bytes, the sum and the shift of each column of the weights."""

    def __init__(self, shape: Contraction, schedule: Schedule, left: Memory, weights: Memory, output: Output) -> None:
        self._code, self._shape, self._schedule = left.code, shape, schedule
        self._left, self._weights, self._output = left, weights, output
        self._tile = schedule.height, schedule.width
        self._tiles = tuple(covering(axis.extent, size) for axis, size in zip(shape.rows, self._tile, strict=True))
        self._points = list(np.ndindex(self._tile))
        self._panel, self._kind = schedule.vectors * schedule.lanes, WORD if schedule.dot else FLOAT
        self._sums = schedule.vectors + shape.shifted  # Of each row of the tile.
        *outer, inner = shape.depth
        words = Axis(covering(inner.extent, schedule.group), inner.left * schedule.group)
        self._parts: tuple[Axis, ...] = ()
        self._steps = (*outer, words)
        if schedule.depth and isinstance(words.extent, int):
            self._parts = (*outer, Axis(words.extent // schedule.depth, words.left * schedule.depth))
            self._steps = (Axis(schedule.depth, words.left),)

    def run(self, block: Any, columns: list[tuple[Any, Any]]) -> None:
        """`columns` has, for each vector of the panel, its offset in the output and its column."""
        code, schedule, lanes = self._code, self._schedule, self._schedule.lanes
        tiles, sums = code.let(math.prod(self._tiles)), len(self._points) * self._sums
        first, most = block * tiles // schedule.blocks, covering(tiles, schedule.blocks)
        count = most if divides(schedule.blocks, tiles) else (block + 1) * tiles // schedule.blocks - first
        parts = tuple(each.extent for each in self._parts)
        partial = code.scratch(most * sums * lanes, self._kind) if math.prod(parts) > 1 else None
        with code.loop(math.prod(parts)) as part, code.loop(count) as tile:
            corner = [
                code.let(moved_back(number * size, size, axis.extent))
                for number, size, axis in zip(
                    unravel(first + tile, self._tiles), self._tile, self._shape.rows, strict=True
                )
            ]
            registers = code.registers(sums, lanes, self._kind)
            for each in range(sums):
                registers.store(each, splat(tirx.const(0, self._kind), lanes))
            if partial:
                with code.when(part > 0):
                    for each in range(sums):
                        registers.store(each, partial.load((tile * sums + each) * lanes, lanes))
            start = offset(corner, [each.left for each in self._shape.rows])
            start += offset(unravel(part, parts), [each.left for each in self._parts])
            self._accumulate(registers, self._left.after(code.let(start)), (part, tile, most), columns)
            if partial:
                with code.when(part < math.prod(parts) - 1):
                    for each in range(sums):
                        partial.store((tile * sums + each) * lanes, registers.load(each), lanes)
            with code.when(part >= math.prod(parts) - 1):
                self._finish(registers, corner, columns)

    def _accumulate(self, registers: Memory, left: Memory, place: tuple[Any, Any, Any], columns: Any) -> None:
        code, schedule, lanes, (part, tile, tiles) = self._code, self._schedule, self._schedule.lanes, place
        *outer, inner = self._steps
        extents = tuple(each.extent for each in outer)
        length = math.prod(extents) * inner.extent
        stride, starts = self._panel, [each * lanes for each in range(schedule.vectors)]
        if schedule.algorithm == UNPACKED:
            stride, starts = self._shape.depth[-1].right, [column for _, column in columns]
        weights, share = self._weights.after(part * length * stride), code.let(covering(self._panel, tiles))
        with code.loop(math.prod(extents)) as run, code.loop(inner.extent) as k:
            step = run * inner.extent + k
            if schedule.prefetch:  # The tiles of a block share the fetching of the weights that come next.
                ahead = weights.after(length * self._panel + (tile * length + step) * share)
                for line in range(0, share if isinstance(share, int) else self._panel, LINE):
                    ahead.prefetch(line if isinstance(share, int) else tirx.min(line, share - 1))
            loaded = [code.let(weights.load(step * stride + each, lanes)) for each in starts]
            if self._shape.shifted:
                loaded.append(code.let(splat(self._ones(part * length + step), lanes)))
            start = offset(unravel(run, extents), [each.left for each in outer]) + k * inner.left
            for row, point in enumerate(self._points):
                at = start + offset(point, [each.left for each in self._shape.rows])
                value = code.let(dots.word(left, at, schedule))
                for number, weight in enumerate(loaded, row * self._sums):
                    registers.store(number, dots.multiply_add(schedule, registers.load(number), value, weight))

    def _ones(self, step: Any) -> Any:
        """Return weights that add up the bytes of a word, but for those that lie beyond the end of its run."""
        words, rest = divmod(self._shape.depth[-1].extent, 4)
        ones, last = (tirx.const(int.from_bytes(b"\1" * count), WORD) for count in (4, rest))
        return tirx.Select(tirx.const(0, WORD) + step % (words + 1) < words, ones, last) if rest else ones

    def _finish(self, registers: Memory, corner: list[Any], columns: list[tuple[Any, Any]]) -> None:
        """Store the tile. Long steps are written once, in a loop over a copy of it, to keep the code short."""
        code, lanes, strides = self._code, self._schedule.lanes, [each.output for each in self._shape.rows]
        start, dot = code.let(offset(corner, strides)), self._schedule.dot
        if dot == VNNI:
            sums, shifts = ([each.load(column, lanes) for _, column in columns] for each in self.corrections)
            zeros = [code.let(splat(self._shape.zero, lanes) * each) for each in sums]

        def store_row(source: Memory, row: Any, point: Any) -> None:
            for vector, (at, column) in enumerate(columns):
                value = source.load(row * self._sums + vector)
                if dot == VNNI:
                    value -= zeros[vector]
                if self._shape.shifted:
                    value += shifts[vector] * source.load(row * self._sums + len(columns))
                value = tirx.Cast(vector_of(FLOAT, lanes), value) if dot else value
                self._output.store(start + offset(point, strides) + at, column, value, lanes)

        if not self._output.is_long:
            for row, point in enumerate(self._points):
                store_row(registers, row, point)
            return
        copy = code.registers(len(self._points) * self._sums, lanes, self._kind)
        for each in range(len(self._points) * self._sums):
            copy.store(each, registers.load(each))
        with code.loop(len(self._points)) as row:
            store_row(copy, row, unravel(row, self._tile))
