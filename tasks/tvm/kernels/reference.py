"""Computes an operation with NumPy, as the reference for every schedule of its kernel."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic_tasks.tvm.kernels.operations import (
    COLUMN,
    FLOAT,
    SCALAR,
    SHIFTED,
    SINGLE,
    SPREAD,
    WHOLE,
    Calibration,
    Convolution,
    Copy,
    Join,
    Normalisation,
    Operation,
    Product,
    Recurrence,
    Reduction,
    Sizes,
    Window,
    operands,
    types_of,
)

Array = NDArray[Any]


def inputs_for(operation: Operation) -> list[Array]:
    """Return random arguments. The weights are scaled so that the results are about as large as the sources."""
    rng = np.random.default_rng(0)

    def drawn(shape: Any, largest: float, kind: str = FLOAT) -> Array:
        if kind != FLOAT:
            return rng.integers(256, size=shape).astype(kind)
        return (rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(2 * largest)

    integers, kinds, count = getattr(operation, "integers", ""), types_of(operation), len(operation.sources)
    sources = [drawn(size, 2, kind) for size, kind in zip(operation.sources, kinds, strict=False)]
    weights = [drawn(operation.weights, math.sqrt(3 / operation.depth))] if operation.weights else []
    extra = [drawn(size, 1, kind) for size, kind in zip(operands(operation), kinds[count:], strict=False)]
    # Operands keep away from zero, as they may be divisors.
    extra = [each + np.copysign(np.float32(0.25), each) if each.dtype == FLOAT else each for each in extra]
    if integers and not isinstance(operation, Recurrence):  # A zero point is a level, even if a float holds it.
        sources[1] = drawn(operation.sources[1], 0, kinds[0]).astype(kinds[1])
    if integers:
        shifts = drawn(operation.weights[-1], 0, "int8") * (integers == SHIFTED)
        weights = [drawn(operation.weights, 0, "int8").astype(FLOAT) + shifts]
        scales = sources[3:] if isinstance(operation, Recurrence) else extra[:1]
        for each in (each for each in scales if each.dtype == FLOAT):
            each /= 100 * math.sqrt(operation.depth) * (1 if isinstance(operation, Recurrence) else 10)
    return [*sources, *weights, *extra]


def computed(operation: Operation, inputs: Sequence[Array]) -> Array:
    count, floats = len(inputs) - len(operands(operation)), [each.astype(FLOAT, copy=False) for each in inputs]
    values, extra = [_result(operation, floats[:count]).reshape(-1, operation.columns)], iter(floats[count:])
    with np.errstate(all="ignore"):
        for step in operation.steps:
            if step.name == SCALAR:
                values.append(np.array(step.value, np.float32))
            elif step.name in (SINGLE, COLUMN, WHOLE):
                values.append(next(extra).reshape(-1, 1 if step.name == SINGLE else operation.columns))
            elif step.name == SPREAD:
                at = np.arange(values[0].size).reshape(values[0].shape)
                place = tuple(at // stride % size for stride, size in step.axes)
                values.append(next(extra).reshape([size for _, size in step.axes])[place])
            else:
                function = np.vectorize(math.erf, [np.float32]) if step.name == "erf" else getattr(np, step.name)
                values.append(function(*(values[each] for each in step.inputs)))
        return values[-1].astype(types_of(operation)[-1]).ravel()


def _result(operation: Operation, inputs: Sequence[Array]) -> Array:
    if isinstance(operation, Recurrence):
        return _recurrence(operation, *inputs)
    if getattr(operation, "integers", "") or getattr(operation, "levels", False):
        inputs = [inputs[0] - inputs[1], *inputs[2:]]
    if isinstance(operation, Convolution):
        return _convolution(operation, *inputs)
    if isinstance(operation, Product):
        return _product(operation, *inputs)
    if isinstance(operation, Window):
        return _window(operation, *inputs)
    if isinstance(operation, Normalisation):
        return _normalisation(operation, inputs[0].reshape(operation.rows, -1).astype(float))
    if isinstance(operation, Reduction):
        return getattr(np, operation.kind)(inputs[0].reshape(operation.rows, operation.depth, -1).astype(float), 1)
    if isinstance(operation, Copy):
        return _view(inputs[0][operation.start :], operation.shape, operation.strides)
    if isinstance(operation, Calibration):
        return _calibration(inputs[0])
    joined = np.hstack([each.reshape(operation.rows, each.size // operation.rows) for each in inputs])
    return joined if isinstance(operation, Join) else joined[:, list(operation.picks)]


def _calibration(values: Array) -> Array:
    low, high = values.min(initial=0), values.max(initial=0)
    scale = (high - low) / 255 or 1
    return np.array([scale, np.rint(-low / scale)], FLOAT)


def _recurrence(operation: Recurrence, given: Array, state: Array, mask: Array, *rest: Array) -> Array:
    def product(values: Array) -> list[Array]:
        if operation.integers:
            scale, zero = _calibration(values)
            values = (np.clip(np.rint(values / scale) + zero, 0, 255) - zero) * scale
        return np.hsplit(values @ math.prod(rest), gates)

    def sigmoid(x: Array) -> Array:
        return (1 + np.tanh(x / 2)) / 2

    shape, gates = (operation.batch, operation.columns), operation.depth // operation.columns
    (hidden, second), found = state.reshape(2, *shape), np.zeros((operation.length, *shape))
    for step in range(operation.length)[:: -1 if operation.reverse else 1]:
        x, h = np.hsplit(given.reshape(-1, operation.batch, operation.depth)[step], gates), product(hidden)
        shares, cell = [sigmoid(a + b) for a, b in zip(x, h, strict=True)], second
        if operation.kind == "rnn":
            new = np.tanh(x[0] + h[0])
        elif operation.kind == "lstm":
            cell = shares[2] * second + shares[0] * np.tanh(x[3] + h[3])
            new = shares[1] * np.tanh(cell)
        else:
            past = product(shares[1] * hidden)[2] if operation.kind == "gru" else shares[1] * (h[2] + second)
            new = (1 - shares[0]) * np.tanh(x[2] + past) + shares[0] * hidden
        counts = mask.reshape(-1, operation.batch, 1)[step] > 0
        hidden, second, found[step] = np.where(counts, new, hidden), np.where(counts, cell, second), new * counts
    return np.concatenate([found, [hidden, second]])


def _view(flat: Array, shape: Sizes, strides: Sizes) -> Array:
    return np.lib.stride_tricks.as_strided(flat, shape, [each * flat.itemsize for each in strides])


def _taps(operation: Convolution | Window, image: Array, padding: float) -> Iterator[tuple[int, int, Array]]:
    """Yield each tap of the window, with what it reads for every output."""
    y, x = operation.y, operation.x
    margins = [(0, 0), *((each.before, each.reach) for each in (y, x)), (0, 0)]
    padded = np.pad(image.reshape(operation.images, y.size, x.size, -1), margins, constant_values=padding)
    for down, across in np.ndindex(y.taps, x.taps):
        strided = padded[:, down * y.dilation :: y.stride, across * x.dilation :: x.stride]
        yield down, across, strided[:, : y.outputs, : x.outputs]


def _convolution(operation: Convolution, image: Array, weights: Array) -> Array:
    if operation.planar:
        image = image.reshape(operation.images, -1, operation.y.size * operation.x.size).swapaxes(1, 2)
    total = np.zeros((operation.groups, operation.rows, operation.filters))
    for down, across, read in _taps(operation, image, 0):
        total += read.reshape(operation.rows, operation.groups, -1).swapaxes(0, 1) @ weights[:, down, across]
    return total.swapaxes(0, 1)


def _product(operation: Product, left: Array, right: Array) -> Array:
    batch, result = operation.batch, np.empty(operation.rows * operation.columns, np.float32)
    if operation.right:
        right = _view(right, (*batch, operation.depth, operation.columns), operation.right)
    product = _view(left, (*batch, operation.height, operation.depth), operation.left) @ right
    _view(result, product.shape, operation.output)[...] = product
    return result


def _window(operation: Window, image: Array, weights: Array | None = None) -> Array:
    if operation.kind == "max":
        return np.max([read for *_, read in _taps(operation, image, -np.inf)], axis=0)
    if weights is not None:
        return np.sum([read * weights[down, across] for down, across, read in _taps(operation, image, 0)], axis=0)
    counted = _taps(operation, np.ones_like(image), float(operation.kind == "padded_mean"))
    total, count = (np.sum([read for *_, read in each], axis=0) for each in (_taps(operation, image, 0), counted))
    return total / count


def _normalisation(operation: Normalisation, rows: Array) -> Array:
    if operation.kind == "softmax":
        powers = np.exp(rows - rows.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)
    return (rows - rows.mean(axis=1, keepdims=True)) / np.sqrt(rows.var(axis=1, keepdims=True) + operation.epsilon)
