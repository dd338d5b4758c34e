"""Converts every form of 8-bit quantisation to one: plain arithmetic on floats, between casts to and from bytes.

A product of quantised operands is that of their whole numbers, scaled afterwards, which is what our integer kernels
compute. Signed codes are shifted by 128, as are their zero points, so that the kernels meet unsigned ones only.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from tvm import relax
from tvm.relax import op

from supersonic_tasks.tvm.importing.nodes import Converter, Node, Result
from supersonic_tasks.tvm.importing.values import Builder, Levels, Value, constant
from supersonic_tasks.tvm.kernels import calls, sizes
from supersonic_tasks.tvm.kernels.code import BYTE, WORD
from supersonic_tasks.tvm.kernels.operations import FLOAT, Calibration

SIGNED = "int8"
_ONE, _MIDDLE = constant(1, FLOAT), constant(128, BYTE)
_MOVING = (
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather", "Expand", "Tile"),
    *("DepthToSpace", "MaxPool", "Resize", "Concat"),
)
_BETWEEN_LEVELS = ("Add", "Mul", "Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool", "Softmax", "MatMul")
"""The operators that have a form with `QLinear` before their name, which dequantises, computes and quantises."""


def shortcut(node: Node) -> Result:
    """Convert a node that can work on its input's codes, or on the floats that integer sums come as."""
    x, builder = node.x if node.inputs else None, node.builder
    if x and x.real and node.kind == "Cast" and node.attributes["to"] == onnx.TensorProto.FLOAT:
        return x.real
    if x and x.real and node.kind == "Add":
        real = node.apply("Add", x.real, builder.cast(node.inputs[1], FLOAT))
        return replace(node.apply("Add", replace(x, real=None), node.inputs[1]), real=real)
    if not (x and x.levels and node.kind in _MOVING):
        return None
    data: Sequence[Any] = node.inputs if node.kind == "Concat" else [x]
    is_positive = x.levels.scale.numbers is not None and x.levels.scale.numbers > 0
    if node.kind == "MaxPool" and (node.outputs > 1 or not is_positive):
        return None
    if node.kind == "Resize" and not _takes_nearest(node.attributes):
        return None
    if not all(each.levels and _alike(each.levels, x.levels.scale, x.levels.zero) for each in data):
        return None
    inputs = [*(each.levels.codes for each in data), *node.inputs[len(data) :]]
    moved = node.convert(replace(node, inputs=inputs))[: node.outputs]
    return [_from_levels(builder, replace(x.levels, codes=each), x.kind) for each in moved]


def contracted(node: Node, x: Value, weights: Value, axis: int, multiply: Callable[[Value, Value], Value]) -> Value:
    """Return a product or a convolution. `axis` is that of the weights along which each result has its own."""
    if not x.levels or weights.scales is None:
        return multiply(x, weights)
    scales = np.moveaxis(np.broadcast_to(weights.scales, weights.shape), axis, 0).reshape(weights.shape[axis], -1)
    if (scales != scales[:, :1]).any():
        return multiply(x, weights)
    whole = constant(np.rint(weights.array / weights.scales))
    sums = multiply(_centred(node.builder, x.levels.codes, x.levels.zero), whole)
    columns = constant(scales[:, 0].reshape(-1, *[1] * (len(weights.shape) - 2)))
    return node.apply("Mul", sums, node.apply("Mul", x.levels.scale, columns))


def _takes_nearest(attributes: Mapping[str, Any]) -> bool:
    crops = attributes.get("coordinate_transformation_mode") == b"tf_crop_and_resize"
    return attributes.get("mode", b"nearest") == b"nearest" and not crops


def _alike(levels: Levels, scale: Value, zero: Value) -> bool:
    pairs = (levels.scale, scale), (levels.zero, zero)
    return all(a is b or (a.numbers is not None and a.listed == b.listed) for a, b in pairs)


def _unsigned(builder: Builder, value: Value) -> Value:
    if value.kind == BYTE:
        return value
    if value.numbers is not None:
        return constant(value.numbers.view(BYTE) ^ 128)
    return value.levels.codes if value.levels else builder.call(op.bitwise_xor, builder.cast(value, BYTE), _MIDDLE)


def _centred(builder: Builder, codes: Value, zero: Value, kind: str = FLOAT) -> Value:
    return builder.call(op.subtract, builder.cast(codes, kind), builder.cast(zero, kind))


def _from_levels(builder: Builder, levels: Levels, kind: str) -> Value:
    """Return the floats that levels stand for, or the signed bytes. What nothing reads is dropped later."""
    if kind == SIGNED:
        return replace(builder.cast(builder.call(op.bitwise_xor, levels.codes, _MIDDLE), SIGNED), levels=levels)
    real = builder.call(op.multiply, _centred(builder, levels.codes, levels.zero), levels.scale)
    return replace(real, levels=None if levels.scale.shape else levels)


def _along(builder: Builder, value: Value, axis: int, rank: int) -> Value:
    """Shape a scale or a zero point so that it broadcasts."""
    return builder.reshaped(value, () if value.size == 1 else (value.size, *[1] * (rank - 1 - axis % rank)))


def _parameters(node: Node, kind: str) -> list[Value]:
    given = node.inputs[1], node.input(2) or constant(0, kind)
    return [_along(node.builder, each, node.attributes.get("axis", 1), len(node.x.shape)) for each in given]


def _dequantise(node: Node) -> Result:
    builder, x = node.builder, node.x
    if node.attributes.get("block_size") or node.inputs[1].kind != FLOAT or "int" not in x.kind:
        return None
    scale, zero = _parameters(node, x.kind)
    if x.numbers is not None and scale.numbers is not None and zero.numbers is not None:
        weights = constant((x.numbers.astype(WORD) - zero.numbers.astype(WORD)).astype(FLOAT) * scale.numbers)
        return replace(weights, scales=scale.numbers if (scale.numbers > 0).all() else None)
    if x.kind not in (BYTE, SIGNED):
        return None
    return _from_levels(builder, Levels(_unsigned(builder, x), scale, _unsigned(builder, zero)), FLOAT)


def _quantise(node: Node) -> Result:
    wanted = onnx.helper.tensor_dtype_to_np_dtype(node.attributes.get("output_dtype") or onnx.TensorProto.UINT8).name
    builder, kind = node.builder, node.inputs[2].kind if node.input(2) else wanted
    if node.attributes.get("block_size") or node.x.kind != FLOAT or kind not in (BYTE, SIGNED):
        return None
    scale, zero = _parameters(node, kind)
    codes = _codes(builder, node.x, scale, _unsigned(builder, zero))
    return codes if kind == BYTE else _from_levels(builder, Levels(codes, _ONE, _MIDDLE), SIGNED)


def _codes(builder: Builder, x: Value, scale: Value, zero: Value) -> Value:
    if x.levels and _alike(x.levels, scale, zero):
        return x.levels.codes
    if x.parts and not scale.shape:  # The parts are joined as bytes, and each is quantised by the kernel that makes it.
        axis, parts = x.parts
        return builder.emit(op.concat([builder.tensor(_codes(builder, each, scale, zero)) for each in parts], axis))
    level = op.round(builder.tensor(x) / builder.tensor(scale)) + builder.tensor(builder.cast(zero, FLOAT))
    return builder.emit(op.astype(op.clip(level, 0.0, 255.0), BYTE))


def _quantise_dynamically(node: Node) -> Result:
    builder, x = node.builder, node.x
    if x.kind != FLOAT or not sizes.fit_kernels(x.shape):
        return None
    found = builder.emit(calls.call(Calibration(x.size), [builder.tensor(x)], relax.TensorType((2,), FLOAT)))
    scale, zero = (builder.call(op.take, found, constant(at)) for at in range(2))
    zero = builder.cast(zero, BYTE)
    return _codes(builder, x, scale, zero), scale, zero


def _of_integers(node: Node) -> Result:
    """Convert `MatMulInteger` or `ConvInteger` twice: exactly, and to the floats that a cast usually asks for next."""
    builder, (x, weights), is_conv = node.builder, node.inputs[:2], node.kind == "ConvInteger"
    zero, zeros = (node.input(at) or constant(0, each.kind) for at, each in ((2, x), (3, weights)))
    if zero.size != 1 or len(zeros.shape) > 1:
        return None
    codes, zero = _unsigned(builder, x), _unsigned(builder, builder.reshaped(zero, ()))
    zeros = _along(builder, zeros, 0 if is_conv else -1, len(weights.shape))

    def product(kind: str) -> Value:
        whole = node.apply("Sub", builder.cast(weights, kind), builder.cast(zeros, kind))
        return node.apply(
            node.kind.removesuffix("Integer"), _centred(builder, codes, zero, kind), whole, **node.attributes
        )

    return replace(product(WORD), real=product(FLOAT))


def _to_floats(node: Node) -> Result:
    """Convert `DynamicQuantizeMatMul` or `MatMulIntegerToFloat`."""
    if node.kind == "DynamicQuantizeMatMul":
        x, scale, zero = dynamic_codes(node, node.x)
        weights, scales, zeros, bias = map(node.input, range(1, 5))
    else:
        x, weights, scale, scales, zero, zeros, bias = map(node.input, range(7))
    product = node.apply("MatMul", _real(node, (x, scale, zero)), _real(node, (weights, scales, zeros), -1))
    return node.apply("Add", product, bias) if bias else product


def dynamic_codes(node: Node, x: Value) -> list[Value]:
    return node.convert(node.other("DynamicQuantizeLinear", x))


def _real(node: Node, given: Sequence[Any], axis: int = 1) -> Value:
    return node.apply("DequantizeLinear", *given, axis=axis)


def _with_bias(kind: str, node: Node) -> Result:
    """Convert `QLinearConv` or `QGemm`. The bias is in units of the product's scale."""
    axis = 0 if kind == "Conv" or node.attributes.get("transB") else 1
    bias, scale, zero = map(node.input, (8, 6, 7) if kind == "Conv" else (6, 7, 8))
    if bias:
        units = node.apply("Mul", node.inputs[1], node.inputs[4])
        bias = node.apply("Mul", node.builder.cast(bias, FLOAT), units)
    attributes = node.attributes | ({"beta": node.attributes.get("alpha", 1.0)} if kind == "Gemm" else {})
    result = node.apply(kind, _real(node, node.inputs[:3]), _real(node, node.inputs[3:6], axis), bias, **attributes)
    return _stored(node, result, scale, zero, node.x.kind) if scale else result


def _between_levels(node: Node) -> Result:
    kind, attributes = node.kind.removeprefix("QLinear"), dict(node.attributes)
    count, turns = 2 if kind in ("Add", "Mul", "MatMul") else 1, attributes.pop("channels_last", 0)
    inputs = [_real(node, node.inputs[3 * at : 3 * at + 3], -1) for at in range(count)]
    rank, inner = len(node.x.shape), replace(node, version=attributes.pop("opset", node.version))
    if turns:
        inputs = [node.apply("Transpose", inputs[0], perm=[0, rank - 1, *range(1, rank - 1)])]
    result = inner.apply(kind, *inputs, **attributes)
    result = node.apply("Transpose", result, perm=[0, *range(2, rank), 1]) if turns else result
    return _stored(node, result, node.inputs[3 * count], node.input(3 * count + 1), node.x.kind)


def _concat(node: Node) -> Result:
    parts = [_real(node, node.inputs[at : at + 3]) for at in range(2, len(node.inputs), 3)]
    return _stored(node, node.apply("Concat", *parts, **node.attributes), node.x, node.inputs[1], node.inputs[2].kind)


def _stored(node: Node, result: Value, scale: Value, zero: Value | None, kind: str) -> Value:
    return node.apply("QuantizeLinear", result, scale, zero or constant(0, kind))


CONVERTERS: Mapping[str, Converter] = {
    **{f"QLinear{each}": _between_levels for each in _BETWEEN_LEVELS},
    **dict.fromkeys(("MatMulInteger", "ConvInteger"), _of_integers),
    **dict.fromkeys(("DynamicQuantizeMatMul", "MatMulIntegerToFloat"), _to_floats),
    "DequantizeLinear": _dequantise,
    "DynamicQuantizeLinear": _quantise_dynamically,
    "QGemm": functools.partial(_with_bias, "Gemm"),
    "QLinearConcat": _concat,
    "QLinearConv": functools.partial(_with_bias, "Conv"),
    "QuantizeLinear": _quantise,
}
