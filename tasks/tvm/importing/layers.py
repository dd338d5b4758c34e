"""Converts products, convolutions and activations to the forms that our kernels are matched in."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tvm.relax import op

from supersonic_tasks.tvm.importing import movements, quantisation
from supersonic_tasks.tvm.importing.nodes import Converter, Node, Result
from supersonic_tasks.tvm.importing.values import Value, constant
from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.kernels.operations import FLOAT

_CONVOLUTIONS = {1: op.nn.conv1d, 2: op.nn.conv2d, 3: op.nn.conv3d}
_JOINS = {"Max": op.maximum, "Min": op.minimum, "Sum": op.add}


def _rearranged(weights: Value, move: Callable[[NDArray[Any]], NDArray[Any]]) -> Value:
    """Move constant weights, with their scales if they are quantised."""
    assert weights.array is not None
    scales = None if weights.scales is None else move(np.broadcast_to(weights.scales, weights.shape))
    return replace(constant(move(weights.array)), scales=scales)


def _conv(node: Node) -> Result:
    builder, attributes, (x, weights), count = node.builder, node.attributes, node.inputs[:2], len(node.x.shape) - 2
    strides, dilations = (attributes.get(each, (1,) * count) for each in ("strides", "dilations"))
    pads, groups = attributes.get("pads", (0,) * 2 * count), attributes.get("group", 1)
    if (mode := attributes.get("auto_pad", b"NOTSET")).startswith(b"SAME"):
        totals = [
            sizes.most(0, (taps - 1) * dilation - (0 if stride == 1 else (size - 1) % stride))
            for size, taps, stride, dilation in zip(x.shape[2:], weights.shape[2:], strides, dilations, strict=True)
        ]
        if sizes.symbols(totals):
            raise ValueError("its padding depends on a size that has a range")
        less, more = [each // 2 for each in totals], [each - each // 2 for each in totals]
        pads = less + more if mode == b"SAME_UPPER" else more + less
    x = builder.matched(x, (x.shape[0], weights.shape[1] * groups, *x.shape[2:]))

    def multiply(image: Value, kernel: Value) -> Value:
        return builder.call(_CONVOLUTIONS[count], image, kernel, strides, pads, dilations, groups)

    sums = quantisation.contracted(node, x, weights, 0, multiply)
    return (
        node.apply("Add", sums, builder.reshaped(node.inputs[2], (weights.shape[0], *[1] * count)))
        if node.input(2)
        else sums
    )


def _transposed_conv(node: Node) -> Result:
    """If the stride divides the taps, it is a convolution with a filter for each place between two input pixels."""
    attributes, (x, weights), bias, count = node.attributes, node.inputs[:2], node.input(2), len(node.x.shape) - 2
    strides, pads = attributes.get("strides", (1,) * count), attributes.get("pads", (0,) * 2 * count)
    is_usual = attributes.get("auto_pad", b"NOTSET") == b"NOTSET" and "output_shape" not in attributes
    if not is_usual or max(attributes.get("group", 1), *attributes.get("dilations", [1])) > 1:
        return None
    if any(each.numbers is None for each in filter(None, node.inputs[1:])) or np.mod(weights.shape[2:], strides).any():
        return None
    channels, filters = weights.shape[:2]
    taps, extra = [a // b for a, b in zip(weights.shape[2:], strides, strict=True)], attributes.get("output_padding")

    def phases(array: NDArray[Any]) -> NDArray[Any]:
        split = array.reshape(channels, filters, *np.ravel([taps, strides], "F"))
        within, across = range(3, 2 * count + 2, 2), range(2, 2 * count + 2, 2)
        return np.flip(split, tuple(across)).transpose(*within, 1, 0, *across).reshape(-1, channels, *taps)

    margins = [each - 1 for each in taps] + [each - 1 + any(extra or ()) for each in taps]
    bias = bias and constant(np.tile(bias.array, math.prod(strides)))
    sums = node.apply("Conv", x, _rearranged(weights, phases), bias, pads=margins)
    result = movements.unfolded(node.builder, sums, strides)
    for axis, (size, stride) in enumerate(zip(x.shape[2:], strides, strict=True)):
        length = (size + taps[axis] - 1) * stride + (extra[axis] if extra else 0) - pads[axis] - pads[count + axis]
        result = node.builder.sliced(result, axis + 2, pads[axis], sizes.plain(length))
    return result


def _matmul(node: Node) -> Result:
    builder, (left, right) = node.builder, node.inputs
    if min(len(left.shape), len(right.shape)) > 2:
        left, right = builder.aligned(node.inputs, free=(-1, -2))
    left = builder.matched(left, (*left.shape[:-1], right.shape[-2:][0]))
    multiply = functools.partial(builder.call, op.matmul)
    return quantisation.contracted(node, left, right, 1, multiply) if len(right.shape) == 2 else multiply(left, right)


def _gemm(node: Node) -> Result:
    def turned(value: Value, name: str) -> Value:
        if not node.attributes.get(name):
            return value
        return node.apply("Transpose", value) if value.numbers is None else _rearranged(value, np.transpose)

    def scaled(value: Value, name: str) -> Value:
        factor = node.attributes.get(name, 1)
        return value if factor == 1 else node.apply("Mul", value, constant(factor, value.kind))

    product = scaled(node.apply("MatMul", turned(node.x, "transA"), turned(node.inputs[1], "transB")), "alpha")
    return (
        node.apply("Add", product, scaled(node.inputs[2], "beta"))
        if node.input(2) and node.attributes.get("beta", 1)
        else product
    )


def _clip(node: Node) -> Result:
    given = [node.input(1), node.input(2)]
    if node.x.kind != FLOAT or any(each.numbers is None or np.isnan(each.array) for each in filter(None, given)):
        return None
    low, high = (
        each.array.item() if each else node.attributes.get(name, float(getattr(np.finfo(FLOAT), name)))
        for each, name in zip(given, ("min", "max"), strict=True)
    )
    return node.builder.call(op.clip, node.x, min(low, high), high)


def _joined(node: Node) -> Result:
    return functools.reduce(functools.partial(node.builder.call, _JOINS[node.kind]), node.inputs)


def _leaky(node: Node) -> Result:
    if node.x.kind != FLOAT or node.inputs[1].numbers is None or not np.isfinite(node.inputs[1].array).all():
        return None
    above, below = (node.apply(each, node.x, constant(0, FLOAT)) for each in ("Max", "Min"))
    return node.apply("Add", above, node.apply("Mul", below, node.inputs[1]))


def _softmax(node: Node) -> Result:
    """Before operator set 13, it is over all the axes from the given one on."""
    builder, shape, is_old = node.builder, node.x.shape, node.version < 13
    axis = node.attributes.get("axis", 1 if is_old else -1) % len(shape)
    rows = builder.reshaped(node.x, (*shape[:axis], math.prod(shape[axis:]))) if is_old else node.x
    return builder.reshaped(builder.call(op.nn.softmax, rows, axis), shape)


def _layer_normalisation(node: Node) -> Result:
    shape, affine = node.x.shape, list(filter(None, node.inputs[1:]))
    is_last = node.attributes.get("axis", -1) % len(shape) == len(shape) - 1
    if node.outputs > 1 or not is_last or any(each.shape != shape[-1:] for each in affine):
        return None
    factor, term = (*affine, constant(np.zeros(shape[-1:], node.x.kind)))[:2]
    return node.builder.call(op.nn.layer_norm, node.x, factor, term, -1, node.attributes.get("epsilon", 1e-5))


CONVERTERS: Mapping[str, Converter] = {
    **dict.fromkeys(_JOINS, _joined),
    "Clip": _clip,
    "Conv": _conv,
    "ConvTranspose": _transposed_conv,
    "Gemm": _gemm,
    "LayerNormalization": _layer_normalisation,
    "MatMul": _matmul,
    "PRelu": _leaky,
    "Softmax": _softmax,
}
