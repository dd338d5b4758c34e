"""Writes a convolution by Winograd's minimal filtering, which needs two to five times fewer multiplications.

Each tile of the image is transformed, with its padding. Each point of the transformed tiles is then a matrix product
with the weights, which were transformed ahead of time. A last transform gives the tile's outputs.

The transforms would spread a NaN or an infinity over its whole tile, so a row that one reaches is computed directly.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tvm import tirx

from supersonic_tasks.tvm.kernels import contraction
from supersonic_tasks.tvm.kernels.code import LINE, Code, Memory, splat, unravel
from supersonic_tasks.tvm.kernels.contraction import Axis, Contraction, multiply
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import Convolution
from supersonic_tasks.tvm.kernels.products import channels_of, inside
from supersonic_tasks.tvm.kernels.schedule import Schedule, covering, widest

_POINTS = {4: (1,), 6: (0.6875, 1.5), 8: (1, 2, 0.5)}
"""By the side of a transformed tile, where polynomials are evaluated: at 0, at infinity, and at plus and minus these.

These lose the least precision, and a pair of them shares half of its sums.
"""


@functools.cache
def matrices(outputs: int, taps: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the transforms of the image, the weights and the products, by the Toom-Cook construction."""
    side = outputs + taps - 1
    points = np.array([0, *(sign * each for each in _POINTS[side] for sign in (1, -1))], float)
    others = [np.delete(points, at) for at in range(side - 1)]
    image = np.array([*([*np.poly(each)[::-1], 0] for each in others), np.poly(points)[::-1]])
    scales = [*(np.prod(point - each) for point, each in zip(points, others, strict=True)), 1]

    def evaluation(length: int) -> NDArray[Any]:
        return np.vstack([np.vander(points, length, increasing=True), np.eye(length)[-1]])

    return image, evaluation(taps) / np.array(scales)[:, None], evaluation(outputs).T


def packed(weights: NDArray[Any], schedule: Schedule) -> NDArray[np.float32]:
    """Transform and pack the weights of a convolution with one group. The plain weights follow them."""
    _, taps, _, channels, filters = weights.shape
    transform = matrices(schedule.winograd, taps)[1]
    points = np.kron(transform, transform).astype(np.float32) @ weights.reshape(taps * taps, -1)
    return np.append(contraction.packed(points.reshape(-1, channels, filters), schedule), weights)


def convolve(operation: Convolution, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    """Threads share the blocks of tiles. If there is only one block, they share each of its three stages."""
    (image, weights), size = inputs, schedule.winograd
    code, side = image.code, size + operation.y.taps - 1
    grid = operation.images, covering(operation.y.outputs, size), covering(operation.x.outputs, size)
    tiles = grid[0] * grid[1] * grid[2]
    count, stages = covering(tiles, schedule.blocks), schedule.parallel and schedule.blocks == 1
    # Odd numbers of cache lines between rows and between points keep them from falling into the same sets of a cache.
    rows = [(covering(each, LINE) | 1) * LINE for each in (operation.channels, operation.filters)]
    points = [(count | 1) * each for each in rows]
    plain = weights.after(side * side * contraction.packed_size(operation.channels, operation.filters, schedule))
    directly = functools.partial(_sum, operation, image, plain, schedule.lanes)
    with code.loop(schedule.blocks, schedule.parallel) as block:
        before, after = (code.scratch(side * side * each) for each in points)
        with code.loop(count, stages) as tile:
            place = unravel(tirx.min(block * count + tile, tiles - 1), grid)
            _transform_image(operation, schedule, image, place, before.after(tile * rows[0]), points[0])
        shape = Contraction(
            (Axis(side * side, points[0], points[1], 1),),
            (Axis(1, 0), Axis(count, *rows)),
            (Axis(operation.channels, 1),),
            operation.filters,
        )
        multiply(shape, replace(schedule, blocks=1, parallel=stages), before, weights, Output(after))
        with code.loop(count, stages) as tile, code.when(block * count + tile < tiles):
            place = unravel(block * count + tile, grid)
            _transform_products(operation, schedule, after.after(tile * rows[1]), points[1], place, output, directly)


def _transform_image(
    operation: Convolution, schedule: Schedule, image: Memory, place: Sequence[Any], target: Memory, apart: int
) -> None:
    code, size, lanes = image.code, schedule.winograd, widest(operation.channels, schedule.lanes)
    transform = matrices(size, operation.y.taps)[0]
    side, n = len(transform), code.let(place[0])
    top, left = code.let(place[1] * size - operation.y.before), code.let(place[2] * size - operation.x.before)
    with code.vectors(operation.channels, lanes) as first:
        halfway = code.registers(side * side, lanes)
        with code.loop(side) as row:
            pixels = [(n, top + row, left + column) for column in range(side)]
            values = [
                tirx.if_then_else(
                    inside(operation, *each[1:]), channels_of(operation, image, each, first, lanes), splat(0, lanes)
                )
                for each in pixels
            ]
            for column, value in enumerate(_to_points(code, transform, values, lanes)):
                halfway.store(column * side + row, value)
        with code.loop(side) as column:
            values = [halfway.load(column * side + row) for row in range(side)]
            for row, value in enumerate(_to_points(code, transform, values, lanes)):
                target.store((row * side + column) * apart + first, value, lanes)


def _transform_products(
    operation: Convolution,
    schedule: Schedule,
    source: Memory,
    apart: int,
    place: Sequence[Any],
    output: Output,
    directly: Callable[..., Any],
) -> None:
    code, size, lanes, y, x = source.code, schedule.winograd, schedule.lanes, operation.y, operation.x
    transform = matrices(size, y.taps)[2]
    side, (n, top, left) = transform.shape[1], map(code.let, (place[0], place[1] * size, place[2] * size))
    with code.vectors(operation.filters, lanes) as first:
        halfway = code.registers(size * side, lanes)
        with code.loop(side) as column:
            values = [source.load((row * side + column) * apart + first, lanes) for row in range(side)]
            for row, value in enumerate(_from_points(code, transform, values, lanes)):
                halfway.store(row * side + column, value)
        with code.loop(tirx.min(size, y.outputs - top)) as row:
            values = [halfway.load(row * side + column) for column in range(side)]
            results = _from_points(code, transform, values, lanes)
            start = code.let(((n * y.outputs + top + row) * x.outputs + left) * operation.filters + first)
            for column, value in enumerate(results):
                with code.when(left + column < x.outputs):
                    output.store(start + column * operation.filters, first, value, lanes)
            # The two ends read all of the row's pixels between them, and every filter reads the same.
            ends = code.let(results[0] + results[-1])
            finite = tirx.abs(tirx.Shuffle([ends], [0]) if lanes > 1 else ends) < splat(math.inf, 1)
            with code.when(tirx.Select(finite, False, True)), code.loop(tirx.min(size, x.outputs - left)) as column:
                value = directly(n, top + row, left + column, first)
                output.store(start + column * operation.filters, first, value, lanes)


def _sum(operation: Convolution, image: Memory, weights: Memory, lanes: int, *place: Any) -> Any:
    """Compute one pixel's vector of outputs term by term. `place` is its image, row, column and first filter."""
    (n, row, column, first), code, y, x = place, image.code, operation.y, operation.x
    total = code.registers(1, lanes)
    total.store(0, splat(0, lanes))
    with code.loop(y.taps * x.taps) as tap:
        pixel = n, y.source(row, tap // x.taps), x.source(column, tap % x.taps)
        with code.when(inside(operation, *pixel[1:])), code.loop(operation.channels) as channel:
            weight = weights.load((tap * operation.channels + channel) * operation.filters + first, lanes)
            total.store(0, splat(channels_of(operation, image, pixel, channel, 1), lanes) * weight + total.load(0))
    return total.load(0)


def _to_points(code: Code, transform: NDArray[Any], values: Sequence[Any], lanes: int) -> list[Any]:
    """The rows of a pair of points differ only in the signs of their odd terms."""
    values, odd = list(map(code.let, values)), np.arange(len(values)) % 2
    results = [_combined(code, transform[0], values, lanes)]
    for row in transform[1:-1:2]:
        evens, odds = (_combined(code, row * each, values, lanes) for each in (1 - odd, odd))
        results += evens + odds, evens - odds
    return [*results, _combined(code, transform[-1], values, lanes)]


def _from_points(code: Code, transform: NDArray[Any], values: Sequence[Any], lanes: int) -> list[Any]:
    """Even outputs need only the sum of each pair of points, and odd ones only its difference."""
    first, *paired, last = map(code.let, values)
    pairs = list(zip(paired[::2], paired[1::2], strict=True))
    mixed = [code.let(plus + minus) for plus, minus in pairs], [code.let(plus - minus) for plus, minus in pairs]
    return [
        _combined(code, [row[0], *row[1:-1:2], row[-1]], [first, *mixed[number % 2], last], lanes)
        for number, row in enumerate(transform)
    ]


def _combined(code: Code, factors: Any, values: Sequence[Any], lanes: int) -> Any:
    terms = [(float(factor), value) for factor, value in zip(factors, values, strict=True) if abs(factor) > 1e-9]
    total = None
    for factor, value in sorted(terms, key=lambda each: each[0] != 1):
        term = value if factor == 1 else value * splat(factor, lanes)
        total = code.let(term if total is None else term + total)
    return total
