"""Converts `LSTM`, `GRU` and `RNN`. The inputs of all steps are multiplied at once, and one kernel does the rest."""

from collections.abc import Mapping

import numpy as np
from tvm import relax

from supersonic_tasks.tvm.importing import quantisation
from supersonic_tasks.tvm.importing.nodes import Converter, Node, Result
from supersonic_tasks.tvm.importing.values import Value, constant, known, to_tir
from supersonic_tasks.tvm.kernels import calls, dots, sizes
from supersonic_tasks.tvm.kernels.operations import FLOAT, Recurrence

_QUANTISED = "DynamicQuantizeLSTM"
_ACTIVATIONS = {"lstm": (b"sigmoid", b"tanh", b"tanh"), "gru": (b"sigmoid", b"tanh"), "rnn": (b"tanh",)}


def _layer(node: Node) -> Result:
    builder, attributes, kind = node.builder, node.attributes, node.kind.removeprefix("DynamicQuantize").lower()
    directions = node.inputs[1].shape[0]
    usual = _ACTIVATIONS[kind] * directions
    if tuple(each.lower() for each in attributes.get("activations", usual))[: len(usual)] != usual:
        raise ValueError("it has other activations than the usual ones")
    if any(attributes.get(each) for each in ("clip", "input_forget", "layout")) or node.input(7):
        raise ValueError("it has a clip, coupled gates, peepholes, or its batch first")
    if any(each.numbers is None for each in filter(None, (*node.inputs[1:4], *node.inputs[8:]))):
        raise ValueError("its weights are not constant")
    if node.x.kind != FLOAT or not sizes.fit_kernels(node.x.shape):
        raise ValueError("its input is not float32, or has a size that depends on the data or may be zero")
    length, batch, _ = node.x.shape
    mask = builder.broadcast(constant(1, FLOAT), (length, batch))
    if node.input(4):
        steps = builder.reshaped(node.apply("Range", constant(0), known(length), constant(1)), (length, 1))
        mask = builder.cast(node.apply("Less", steps, builder.cast(node.inputs[4], "int64")), FLOAT)
    found = [_direction(node, kind, number, mask) for number in range(directions)]
    results = []
    for axis, start, count in ((1, 0, length), (0, length, 1), (0, length + 1, 1))[: node.outputs]:
        parts = [builder.sliced(each, 0, start, count) for each in found]
        if axis:
            parts = [builder.reshaped(each, (length, 1, *each.shape[1:])) for each in parts]
        elif node.input(4):  # An empty sequence ends in zeros, whatever it began with.
            parts = [
                node.apply("Mul", each, builder.reshaped(builder.sliced(mask, 0, 0, 1), (batch, 1))) for each in parts
            ]
        results.append(node.apply("Concat", *parts, axis=axis))
    return results


def _direction(node: Node, kind: str, number: int, mask: Value) -> Value:
    builder, (length, batch, _) = node.builder, node.x.shape
    inward, recurrent = (node.inputs[at].array[number] for at in (1, 2))
    scales, integers = [], ""
    if node.kind == _QUANTISED:
        scale, zero, own_scale, own_zero = (each.array[number] for each in node.inputs[8:])
        x, x_scale, x_zero = quantisation.dynamic_codes(node, node.x)
        given = node.apply("DequantizeLinear", *map(constant, (inward, scale, zero)))
        sums = node.apply("MatMul", node.apply("DequantizeLinear", x, x_scale, x_zero), given)
        recurrent = recurrent.astype(FLOAT) - own_zero.astype(FLOAT)
        scales, integers = [constant(np.broadcast_to(own_scale, recurrent.shape[1:]))], dots.kind_of(recurrent)
    else:
        sums, recurrent = node.apply("MatMul", node.x, constant(inward.T)), recurrent.T
    columns, width = recurrent.shape
    bias, own = (node.inputs[3].array[number] if node.input(3) else np.zeros(2 * width, FLOAT)).reshape(2, -1).copy()
    inside = np.zeros(columns, FLOAT)
    if node.attributes.get("linear_before_reset"):
        kind, inside, own[-columns:] = "linear_gru", own[-columns:].copy(), 0
    states = [
        builder.sliced(builder.matched(each, (each.shape[0], batch, columns)), 0, number, 1)
        if each
        else builder.broadcast(constant(default), (1, batch, columns))
        for each, default in ((node.input(5), 0 * inside), (node.input(6), inside))
    ]
    arguments = node.apply("Add", sums, constant(bias + own)), node.apply("Concat", *states, axis=0), mask, *scales
    reverse = number == 1 or node.attributes.get("direction") == b"reverse"
    operation = Recurrence(kind, length, batch, columns, reverse, integers=integers)
    result = relax.TensorType(to_tir((length + 2, batch, columns)), FLOAT)
    return builder.emit(calls.call(operation, list(map(builder.tensor, (*arguments, constant(recurrent)))), result))


CONVERTERS: Mapping[str, Converter] = dict.fromkeys(("LSTM", "GRU", "RNN", _QUANTISED), _layer)
