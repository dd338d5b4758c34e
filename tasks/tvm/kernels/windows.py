"""Writes depthwise convolutions and pools, with a vector of channels by a few pixels of a row in registers.

Nothing is copied for the padding. Its rows are skipped, and the tiles at a row's ends have code of their own.
"""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from tvm import tirx

from supersonic_tasks.tvm.kernels.code import FLOAT, Memory, extreme, splat
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import Slide, Window
from supersonic_tasks.tvm.kernels.schedule import Schedule

_MOST_TAPS_IN_ONE_SUM = 16
Taps = tuple[tuple[int, ...], ...]
"""For each pixel of a tile, the taps that fall inside the image."""


def slide(operation: Window, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    code, x, width = inputs[0].code, operation.x, schedule.width
    with code.grid((operation.images, operation.y.outputs), schedule.parallel) as (n, row):
        for taps, alike in itertools.groupby(range(0, x.outputs, width), lambda start: _taps(x, start, width)):
            starts = list(alike)
            with code.loop(len(starts)) as tile, code.vectors(operation.columns, schedule.lanes) as first:
                place = n, row, starts[0] + tile * width, first
                _tile(operation, schedule.lanes, inputs, output, place, taps)


def _taps(x: Slide, start: int, width: int) -> Taps:
    pixels = range(start, min(start + width, x.outputs))
    return tuple(tuple(tap for tap in range(x.taps) if 0 <= x.source(each, tap) < x.size) for each in pixels)


def _tile(
    operation: Window, lanes: int, inputs: Sequence[Memory], output: Output, place: Sequence[Any], taps: Taps
) -> None:
    (image, *weights), (n, row, left, first), y, x = inputs, place, operation.y, operation.x
    code, kind, channels = image.code, operation.kind, operation.columns
    sums = code.registers(len(taps), lanes)
    join = functools.partial(extreme, tirx.Max) if kind == "max" else operator.add
    for pixel in range(len(taps)):
        sums.store(pixel, splat(-math.inf if kind == "max" else 0, lanes))
    above = tirx.const(0, "int32") + y.source(row, 0)
    top = code.let(tirx.max(0, (y.dilation - 1 - above) // y.dilation))
    rows = code.let(tirx.min(y.taps, (y.size - above + y.dilation - 1) // y.dilation) - top)
    with code.loop(rows) as down:
        line = image.after(code.let(((n * y.size + y.source(row, top + down)) * x.size + left * x.stride) * channels))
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
            value = code.let(line.load(column * channels + first, lanes))
            for _, pixel, tap in uses:
                term = value * factors[tap] if factors else value
                totals.store(pixel, join(term, totals.load(pixel)))
        for pixel in apart:
            sums.store(pixel, totals.load(pixel) + sums.load(pixel))
    for pixel, own in enumerate(taps):
        value = sums.load(pixel)
        if kind == "mean":
            value *= splat(tirx.Div(splat(1, 1), tirx.Cast(FLOAT, rows * len(own))), lanes)
        elif kind == "padded_mean":
            value *= splat(1 / operation.depth, lanes)
        output.store(((n * y.outputs + row) * x.outputs + left + pixel) * channels + first, first, value, lanes)
