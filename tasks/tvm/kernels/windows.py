"""Writes depthwise convolutions and pools, with a vector of channels by a few pixels of a row in registers.

Nothing is copied for the padding. Its rows are skipped, and the tiles at a row's ends have code of their own.
"""

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from tvm import tirx

from supersonic_tasks.tvm.kernels.code import WORD, Memory, extreme, splat
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import FLOAT, Slide, Window
from supersonic_tasks.tvm.kernels.schedule import Schedule, covering

_MOST_TAPS_IN_ONE_SUM = 16
Taps = tuple[tuple[int, ...], ...]
"""For each pixel of a tile, the taps that fall inside the image."""


def slide(operation: Window, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    code = inputs[0].code
    with code.grid((operation.images, operation.y.outputs), schedule.parallel) as (n, row):
        for start, count, taps, checked in _stretches(operation.x, schedule.width):
            with code.loop(count) as tile, code.vectors(operation.columns, schedule.lanes) as first:
                place = n, row, start + tile * len(taps), first
                _tile(operation, schedule.lanes, inputs, output, place, taps, checked)


def _stretches(x: Slide, width: int) -> Iterator[tuple[Any, Any, Taps, bool]]:
    """Cut a row into runs of equal tiles: where each starts, how many, their taps, and if those must be checked."""
    if isinstance(x.size, int):
        for taps, alike in itertools.groupby(range(0, x.outputs, width), lambda start: _taps(x, start, width)):
            starts = list(alike)
            yield starts[0], len(starts), taps, False
        return
    every, first = (tuple(range(x.taps)),), tirx.min(covering(x.before, x.stride), x.outputs)
    inner = tirx.max(0, (x.size - 1 - x.source(first, x.taps - 1)) // x.stride + 1) // width
    if x.before:
        yield 0, first, every, True
    yield first, inner, every * width, False
    yield first + inner * width, x.outputs - first - inner * width, every, True


def _value(operation: Window, inputs: Sequence[Memory], at: Any, lanes: int) -> Any:
    value = inputs[0].load(at, lanes)
    return inputs[0].code.let(value - inputs[1].load(0, lanes, 0) if operation.levels else value)


def _taps(x: Slide, start: int, width: int) -> Taps:
    pixels = range(start, min(start + width, x.outputs))
    return tuple(tuple(tap for tap in range(x.taps) if 0 <= x.source(each, tap) < x.size) for each in pixels)


def _tile(
    operation: Window, lanes: int, inputs: Sequence[Memory], output: Output, place: Any, taps: Taps, checked: bool
) -> None:
    weights, (n, row, left, first), y, x = inputs[len(operation.sources) :], place, operation.y, operation.x
    code, kind, channels = inputs[0].code, operation.kind, operation.columns

    def inside(column: int) -> Any:
        at = tirx.const(column, WORD) + left * x.stride
        return tirx.all(at >= 0, at < x.size)

    sums = code.registers(len(taps), lanes)
    join = functools.partial(extreme, tirx.Max) if kind == "max" else operator.add
    for pixel in range(len(taps)):
        sums.store(pixel, splat(-math.inf if kind == "max" else 0, lanes))
    above = tirx.const(0, "int32") + y.source(row, 0)
    top = code.let(tirx.max(0, (y.dilation - 1 - above) // y.dilation))
    rows = code.let(tirx.min(y.taps, (y.size - above + y.dilation - 1) // y.dilation) - top)
    with code.loop(rows) as down:
        line = code.let(((n * y.size + y.source(row, top + down)) * x.size + left * x.stride) * channels)
        factors = [
            code.let(each.load(((top + down) * x.taps + tap) * channels + first, lanes))
            for each in weights
            for tap in range(x.taps)
        ]
        reads = sorted((x.source(pixel, tap), pixel, tap) for pixel, own in enumerate(taps) for tap in own)
        # One long sum of a whole image would lose digits, so each row of a wide mean is added up by itself.
        totals = code.registers(len(taps), lanes) if kind.endswith("mean") and x.taps > _MOST_TAPS_IN_ONE_SUM else sums
        apart = range(len(taps) * (totals is not sums))
        for pixel in apart:
            totals.store(pixel, splat(0, lanes))
        for column, uses in itertools.groupby(reads, lambda each: each[0]):
            with code.when(inside(column)) if checked else contextlib.nullcontext():
                value = _value(operation, inputs, line + column * channels + first, lanes)
                for _, pixel, tap in uses:
                    term = value * factors[tap] if factors else value
                    totals.store(pixel, join(term, totals.load(pixel)))
        for pixel in apart:
            sums.store(pixel, totals.load(pixel) + sums.load(pixel))
    for pixel, own in enumerate(taps):
        value = sums.load(pixel)
        if kind == "mean":
            count = sum(tirx.Cast(WORD, inside(x.source(0, tap))) for tap in own) if checked else len(own)
            value *= splat(tirx.Div(splat(1, 1), tirx.Cast(FLOAT, rows * count)), lanes)
        elif kind == "padded_mean":
            value *= splat(1 / operation.depth, lanes)
        output.store(((n * y.outputs + row) * x.outputs + left + pixel) * channels + first, first, value, lanes)
