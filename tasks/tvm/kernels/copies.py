"""Writes the kernels that only move values, and apply their steps on the way."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

from tvm import tirx

from supersonic_tasks.tvm.kernels.code import Memory, moved_back, offset
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import Copy, Join, Selection, strides_of
from supersonic_tasks.tvm.kernels.schedule import Schedule


def copy(operation: Copy, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    source, lanes, (*strides, stride) = inputs[0].after(operation.start), schedule.lanes, operation.strides
    is_one_row = isinstance(operation.rows, int) and operation.rows == 1
    with (
        source.code.grid(operation.shape[:-1], schedule.parallel) as row,
        source.code.vectors(operation.columns, lanes, schedule.parallel and is_one_row) as first,
    ):
        value = source.load(offset(row, strides) + first * stride, lanes, stride)
        output.store(offset(row, strides_of(operation.shape)[:-1]) + first, first, value, lanes)


def select(operation: Selection, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    """Shuffle each vector of the output from whole vectors of the sources."""
    code, lanes = inputs[0].code, schedule.lanes
    starts = [0, *itertools.accumulate(operation.widths)]
    with code.loop(operation.rows, schedule.parallel) as row:
        for start in range(0, operation.columns, lanes):
            first = moved_back(start, lanes, operation.columns)
            picks, loaded, lane_of = operation.picks[first : first + lanes], list[Any](), dict[int, int]()
            for pick in sorted(picks):
                if pick not in lane_of:
                    number = bisect.bisect(starts, pick) - 1
                    column = moved_back(pick - starts[number], lanes, operation.widths[number])
                    lane_of |= {starts[number] + column + lane: len(loaded) * lanes + lane for lane in range(lanes)}
                    loaded.append(inputs[number].load(row * operation.widths[number] + column, lanes))
            value = tirx.Shuffle(loaded, [lane_of[each] for each in picks]) if lanes > 1 else loaded[0]
            output.store(row * operation.columns + first, first, value, lanes)


def join(operation: Join, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    code, lanes, starts = inputs[0].code, schedule.lanes, itertools.accumulate(operation.widths, initial=0)
    with code.loop(operation.rows, schedule.parallel) as row:
        for source, width, start in zip(inputs, operation.widths, starts, strict=False):
            with code.vectors(width, lanes) as first:
                value = source.load(row * width + first, lanes)
                output.store(row * operation.columns + start + first, start + first, value, lanes)
