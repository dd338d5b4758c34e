"""Computes an operation with NumPy, as the reference for every schedule of its kernel."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic_tasks.tvm.kernels.operations import (
    COLUMN,
    SCALAR,
    WHOLE,
    Convolution,
    Copy,
    Normalisation,
    Operation,
    Product,
    Sizes,
    Window,
    operands,
)

Array = NDArray[Any]


def inputs_for(operation: Operation) -> list[Array]:
    """Return random arguments. The weights are scaled so that the results are about as large as the sources."""
    rng = np.random.default_rng(0)

    def drawn(shape: Any, largest: float) -> Array:
        return (rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(2 * largest)

    weights = [drawn(operation.weights, math.sqrt(3 / operation.depth))] if operation.weights else []
    # Operands keep away from zero, as they may be divisors.
    extra = [each + np.copysign(np.float32(0.25), each) for each in (drawn(size, 1) for size in operands(operation))]
    return [*(drawn(size, 2) for size in operation.sources), *weights, *extra]


def computed(operation: Operation, inputs: Sequence[Array]) -> Array:
    count = len(inputs) - len(operands(operation))
    values, extra = [_result(operation, inputs[:count]).reshape(-1, operation.columns)], iter(inputs[count:])
    with np.errstate(all="ignore"):
        for step in operation.steps:
            if step.name == SCALAR:
                values.append(np.array(step.value, np.float32))
            elif step.name in (COLUMN, WHOLE):
                values.append(next(extra).reshape(-1, operation.columns))
            else:
                function = np.vectorize(math.erf, [np.float32]) if step.name == "erf" else getattr(np, step.name)
                values.append(function(*(values[each] for each in step.inputs)))
    return values[-1].astype(np.float32).ravel()


def _result(operation: Operation, inputs: Sequence[Array]) -> Array:
    if isinstance(operation, Convolution):
        return _convolution(operation, *inputs)
    if isinstance(operation, Product):
        return _product(operation, *inputs)
    if isinstance(operation, Window):
        return _window(operation, *inputs)
    if isinstance(operation, Normalisation):
        return _normalisation(operation, inputs[0].reshape(operation.rows, -1).astype(float))
    if isinstance(operation, Copy):
        return _view(inputs[0], operation.shape, operation.strides)
    return np.hstack([each.reshape(operation.rows, -1) for each in inputs])[:, list(operation.picks)]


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
