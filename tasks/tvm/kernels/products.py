"""Writes matrix products, and convolutions that are computed directly or as a product of patches."""

import math
from collections.abc import Sequence
from typing import Any

from tvm import tirx

from supersonic_tasks.tvm.kernels import contraction
from supersonic_tasks.tvm.kernels.code import Memory, offset, splat
from supersonic_tasks.tvm.kernels.contraction import Axis, Contraction, multiply
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import Convolution, Product, strides_of
from supersonic_tasks.tvm.kernels.schedule import Schedule, widest

_ONCE = Axis(1, 0)


def product(operation: Product, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    (left, right), batch, matrices = inputs, operation.batch, (0,) * len(operation.batch)
    if operation.right:
        code, matrices = left.code, strides_of(batch)
        size = contraction.packed_size(operation.depth, operation.columns, schedule)
        source, right = right, code.scratch(math.prod(batch) * size)
        axes = Axis(operation.depth, operation.right[-2]), Axis(operation.columns, operation.right[-1])
        with code.grid((*batch, contraction.panels(operation.columns, schedule)), schedule.parallel) as (*at, panel):
            matrix, target = source.after(offset(at, operation.right[:-2])), right.after(offset(at, matrices) * size)
            contraction.pack(matrix, target, *axes, panel, schedule)
    shape = Contraction(
        tuple(map(Axis, batch, operation.left, operation.output, matrices)),
        (_ONCE, Axis(operation.height, operation.left[-2], operation.output[-2])),
        (Axis(operation.depth, operation.left[-1]),),
        operation.columns,
    )
    multiply(shape, schedule, left, right, output)


def direct(operation: Convolution, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    """Read the image in place. One that needs padding, or is planar, is first copied."""
    (image, weights), y, x = inputs, operation.y, operation.x
    pixel, columns, height, width = operation.groups * operation.channels, operation.columns, y.size, x.size
    if y.padded or x.padded or operation.planar:
        code, height, width, source = image.code, y.reach, x.reach, image
        image = code.scratch(operation.images * height * width * pixel)
        with code.grid((operation.images, height), schedule.parallel) as (n, row), code.loop(width) as column:
            target = image.after(((n * height + row) * width + column) * pixel)
            _copy_pixel(operation, schedule, source, (n, row - y.before, column - x.before), target, 0)
    rows = (
        Axis(y.outputs, y.stride * width * pixel, x.outputs * columns),
        Axis(x.outputs, x.stride * pixel, columns),
    )
    batch = (Axis(operation.images, height * width * pixel, y.outputs * x.outputs * columns),)
    if operation.pointwise:
        batch, rows = (_ONCE,), (_ONCE, Axis(operation.rows, pixel, columns))
    depth: tuple[Axis, ...] = Axis(x.taps, x.dilation * pixel), Axis(operation.channels, 1)
    if operation.run > operation.channels:
        depth = (Axis(operation.run, 1),)
    depth = Axis(y.taps, y.dilation * width * pixel), *depth
    shape = Contraction((*batch, _groups(operation, operation.channels)), rows, depth, operation.filters)
    multiply(shape, schedule, image, weights, output)


def patches(operation: Convolution, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    """Copy each output's inputs into a row of a matrix, padding included, and multiply that."""
    (image, weights), y, x = inputs, operation.y, operation.x
    code, length = image.code, operation.groups * operation.depth
    matrix = code.scratch(operation.rows * length)
    with (
        code.grid((operation.images, y.outputs), schedule.parallel) as (n, row),
        code.loop(x.outputs) as column,
        code.loop(y.taps) as down,
        code.loop(x.taps) as across,
    ):
        at = ((n * y.outputs + row) * x.outputs + column) * length + (down * x.taps + across) * operation.channels
        place = n, y.source(row, down), x.source(column, across)
        _copy_pixel(operation, schedule, image, place, matrix.after(at), operation.depth)
    rows = _ONCE, Axis(operation.rows, length, operation.columns)
    shape = Contraction((_groups(operation, operation.depth),), rows, (Axis(operation.depth, 1),), operation.filters)
    multiply(shape, schedule, matrix, weights, output)


def inside(operation: Convolution, row: Any, column: Any) -> Any:
    """Return the condition that a pixel is no padding."""
    row, column = (tirx.const(0, "int32") + each for each in (row, column))
    return tirx.all(row >= 0, row < operation.y.size, column >= 0, column < operation.x.size)


def channels_of(operation: Convolution, image: Memory, place: Sequence[Any], first: Any, lanes: int) -> Any:
    """Load a vector of a pixel's channels, from the `first` on."""
    (n, row, column), area = place, operation.y.size * operation.x.size
    pixel, channels = row * operation.x.size + column, operation.groups * operation.channels
    if operation.planar:
        return image.load((n * channels + first) * area + pixel, lanes, area)
    return image.load((n * area + pixel) * channels + first, lanes)


def _groups(operation: Convolution, left: int) -> Axis:
    return Axis(operation.groups, left, operation.filters, 1, operation.filters)


def _copy_pixel(
    operation: Convolution, schedule: Schedule, image: Memory, place: Sequence[Any], target: Memory, apart: int
) -> None:
    """Copy a pixel's channels, or zeros if it is padding. The groups go `apart`, or stay together if that is 0."""
    code, real = image.code, inside(operation, *place[1:])
    groups, channels = (operation.groups, operation.channels) if apart else (1, operation.groups * operation.channels)
    lanes = channels if channels < 4 else widest(channels, schedule.lanes)
    for condition in (real, tirx.Not(real)):
        with code.when(condition), code.loop(groups) as group, code.vectors(channels, lanes) as first:
            value = channels_of(operation, image, place, group * channels + first, lanes)
            target.store(group * apart + first, value if condition is real else splat(0, lanes), lanes)
