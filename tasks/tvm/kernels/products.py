"""Writes matrix products, and convolutions that are computed directly or as a product of patches."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tvm import tirx

from supersonic_tasks.tvm.kernels import contraction, dots, normalisations
from supersonic_tasks.tvm.kernels.code import WORD, Memory, offset, splat, vector_of
from supersonic_tasks.tvm.kernels.contraction import Axis, Contraction, multiply
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import SHIFTED, Convolution, Product, strides_of
from supersonic_tasks.tvm.kernels.schedule import UNPACKED, VNNI, Schedule, widest

_ONCE = Axis(1, 0)


def product(operation: Product, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    if operation.integers:
        direct(operation.convolution, schedule, inputs, output)
        return
    (left, right), batch, matrices = inputs, operation.batch, (0,) * len(operation.batch)
    depth = Axis(operation.depth, operation.left[-1])
    if schedule.algorithm == UNPACKED:
        if not operation.has_adjacent_columns:
            _dot_products(operation, schedule, left, right, output)
            return
        matrices, depth = operation.right[:-2], Axis(operation.depth, operation.left[-1], right=operation.right[-2])
    elif operation.right:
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
        (depth,),
        operation.columns,
    )
    multiply(shape, schedule, left, right, output)


def _dot_products(operation: Product, schedule: Schedule, left: Memory, right: Memory, output: Output) -> None:
    """Multiply operands that both have the terms of a sum side by side."""
    code = left.code
    with code.grid((*operation.batch, operation.height), schedule.parallel) as (*at, row):
        own, matrix = left.after(offset([*at, row], operation.left[:-1])), offset(at, operation.right[:-2])
        start = code.let(offset([*at, row], operation.output[:-1]))
        with code.loop(operation.columns) as column:
            other = right.after(matrix + column * operation.right[-1])

            def term(first: Any, lanes: int) -> Any:
                return own.load(first, lanes) * other.load(first, lanes)

            total = normalisations.reduced(code, operation.depth, schedule, term, operator.add, 0)
            output.store(start + column, column, total, 1)


def direct(operation: Convolution, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    """Read the image in place. One that needs padding or another type, or is planar, is first copied."""
    image, y, x = inputs[0], operation.y, operation.x
    pixel, columns, height, width = operation.groups * operation.channels, operation.columns, y.size, x.size
    if operation.is_copied(schedule):
        code, height, width = image.code, y.reach, x.reach
        image = _scratch(image, operation.images * height * width * pixel, schedule)
        with code.grid((operation.images, height), schedule.parallel) as (n, row), code.loop(width) as column:
            target = image.after(((n * height + row) * width + column) * pixel)
            _copy_pixel(operation, schedule, inputs, (n, row - y.before, column - x.before), target, 0)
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
    multiply(_with_corrections(shape, operation, schedule, inputs), schedule, image, inputs[-1], output)


def patches(operation: Convolution, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    """Copy each output's inputs into a row of a matrix, padding included, and multiply that."""
    code, length, y, x = inputs[0].code, operation.groups * operation.depth, operation.y, operation.x
    matrix = _scratch(inputs[0], operation.rows * length, schedule)
    with (
        code.grid((operation.images, y.outputs), schedule.parallel) as (n, row),
        code.loop(x.outputs) as column,
        code.loop(y.taps) as down,
        code.loop(x.taps) as across,
    ):
        at = ((n * y.outputs + row) * x.outputs + column) * length + (down * x.taps + across) * operation.channels
        place = n, y.source(row, down), x.source(column, across)
        _copy_pixel(operation, schedule, inputs, place, matrix.after(at), operation.depth)
    rows = _ONCE, Axis(operation.rows, length, operation.columns)
    shape = Contraction((_groups(operation, operation.depth),), rows, (Axis(operation.depth, 1),), operation.filters)
    multiply(_with_corrections(shape, operation, schedule, inputs), schedule, matrix, inputs[-1], output)


def _scratch(beside: Memory, size: Any, schedule: Schedule) -> Memory:
    """The last word of a sum may reach beyond its end, where the weights are 0."""
    return beside.code.scratch(size + schedule.group - 1, dots.OPERAND_TYPES[schedule.dot])


def _with_corrections(shape: Contraction, operation: Convolution, schedule: Schedule, inputs: Any) -> Contraction:
    if schedule.dot != VNNI:
        return shape
    zero = inputs[1].code.let(tirx.Cast(WORD, inputs[1].read(0)))
    return replace(shape, zero=zero, shifted=operation.integers == SHIFTED)


def inside(operation: Convolution, row: Any, column: Any) -> Any:
    """Return the condition that a pixel is no padding."""
    row, column = (tirx.const(0, "int32") + each for each in (row, column))
    return tirx.all(row >= 0, row < operation.y.size, column >= 0, column < operation.x.size)


def channels_of(operation: Convolution, image: Memory, place: Sequence[Any], first: Any, lanes: int) -> Any:
    """Read a vector of a pixel's channels, from the `first` on."""
    (n, row, column), area = place, operation.y.size * operation.x.size
    pixel, channels = row * operation.x.size + column, operation.groups * operation.channels
    if operation.planar:
        return image.read((n * channels + first) * area + pixel, lanes, area)
    return image.read((n * area + pixel) * channels + first, lanes)


def _groups(operation: Convolution, left: int) -> Axis:
    return Axis(operation.groups, left, operation.filters, 1, operation.filters)


def _copy_pixel(
    operation: Convolution, schedule: Schedule, inputs: Sequence[Memory], place: Any, target: Memory, apart: int
) -> None:
    """Copy a pixel's channels, or zeros if it is padding. The groups go `apart`, or stay together if that is 0.

    Levels that stay bytes are padded with their zero point. From any others it is taken away.
    """
    code, real = target.code, inside(operation, *place[1:])
    groups, channels = (operation.groups, operation.channels) if apart else (1, operation.groups * operation.channels)
    lanes = channels if channels < 4 else widest(channels, schedule.lanes * schedule.group)
    kind, padding = vector_of(target.kind, lanes), splat(tirx.const(0, target.kind), lanes)
    zero = code.let(splat(tirx.Cast(target.kind, inputs[1].read(0)), lanes)) if operation.integers else padding
    for condition in (real, tirx.Not(real)):
        with code.when(condition), code.loop(groups) as group, code.vectors(channels, lanes) as first:
            value = channels_of(operation, inputs[0], place, group * channels + first, lanes)
            if schedule.dot == VNNI:
                padding = zero
            elif operation.integers:
                value = tirx.Cast(kind, value) - zero
            target.store(group * apart + first, value if condition is real else padding, lanes)
