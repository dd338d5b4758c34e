"""Corrects TVM's converters for the inputs that no comparison of a few runs would meet.

Those are indices out of range, integer division by zero, NaN and the infinities, and data whose mean is far larger
than its spread.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import op

from supersonic_tasks.tvm.importing.nodes import Node
from supersonic_tasks.tvm.importing.values import Value, constant, to_tir
from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.kernels.sizes import Size

_NO_INDEX = -1
_DIVISORS = {"Div": 1, "Mod": 1, "Range": 2}
"""The position of the input that each of these operators divides by."""


def checked(node: Node) -> Node:
    """Return the node with its indices and divisors passed through the checks in runtime.c, if they may be wrong."""
    for position, limits in _indexed(node):
        if node.input(position) and not _are_inside(node, node.inputs[position], limits):
            node = node.with_input(position, _checked_indices(node, node.inputs[position], limits))
    if node.kind in _DIVISORS:
        node = node.with_input(_DIVISORS[node.kind], _checked_divisor(node, node.inputs[_DIVISORS[node.kind]]))
    if node.kind == "Expand" and node.inputs[1].array is None:
        node = node.with_input(1, _broadcast_shape(node))
    if node.kind == "Compress":  # ONNX Runtime ignores what a condition has too many.
        size = node.x.shape[node.attributes["axis"]] if "axis" in node.attributes else node.x.size
        node = node.with_input(1, node.builder.sliced(node.inputs[1], 0, 0, sizes.least(size, node.inputs[1].size)))
    return node


def stock(node: Node) -> list[Value]:
    """Convert a node as TVM does, but for the floats that it mishandles."""
    is_corrected = node.kind in _OF_FLOATS and "float" in node.x.kind
    return [_OF_FLOATS[node.kind](node)] if is_corrected else node.stock()


def _checked_divisor(node: Node, divisor: Value) -> Value:
    if (divisor.numbers is not None and divisor.numbers.all()) or (node.kind != "Range" and "float" in divisor.kind):
        return divisor
    given = node.builder.tensor(divisor)
    safe = node.builder.blocks.emit(
        relax.call_dps_packed("supersonic.checked_divisors", (given, node.builder.label), given.ty)
    )
    if node.kind == "Mod" and divisor.kind.startswith("int"):  # The least integer over -1 would trap.
        safe = op.where(op.equal(safe, _number(node, -1)), _number(node, 1), safe)
    return node.builder.emit(safe)


def _are_inside(node: Node, indices: Value, limits: Sequence[Size]) -> bool:
    if indices.listed is None or _NO_INDEX in limits:
        return False
    for at, index in enumerate(indices.listed):
        limit, (low, high) = limits[at % len(limits)], sizes.bounds(index)
        from_end = high < 0 and _counts_from_end(node) and sizes.bounds(sizes.plain(limit + index))[0] >= 0
        if not (from_end or (low >= 0 and sizes.bounds(sizes.plain(limit - index))[0] > 0)):
            return False
    return True


def _counts_from_end(node: Node) -> bool:
    return node.kind.startswith(("Gather", "Scatter"))


def _indexed(node: Node) -> Iterator[tuple[int, Sequence[Size]]]:
    """Yield the position of each input that holds indices, and the sizes of the axes that its values index in turn."""
    kind, inputs = node.kind, node.inputs
    if kind in ("Gather", "GatherElements", "Scatter", "ScatterElements"):
        yield 1, [node.x.shape[node.attributes.get("axis", 0)]]
    elif kind in ("GatherND", "ScatterND"):
        yield 1, node.x.shape[node.attributes.get("batch_dims", 0) :][: inputs[1].shape[-1]]
    elif kind == "MaxUnpool":
        yield 1, [node.stock()[0].size]
    elif kind == "RoiAlign":
        yield 2, node.x.shape[:1]
    elif kind == "MaxRoiPool":
        yield 1, [node.x.shape[0], *[_NO_INDEX] * 4]
    elif kind == "EmbedLayerNormalization":
        tables = {0: inputs[2], 1: inputs[4], 8: inputs[3]}
        yield from ((position, table.shape[:1]) for position, table in tables.items() if table)


def _checked_indices(node: Node, indices: Value, limits: Sequence[Size]) -> Value:
    given, from_end = node.builder.tensor(indices), relax.prim_value(int(_counts_from_end(node)))
    arguments = relax.Tuple([given, relax.ShapeExpr(to_tir(limits)), from_end, node.builder.label])
    return node.builder.emit(relax.call_dps_packed("supersonic.checked_indices", arguments, given.ty))


def _broadcast_shape(node: Node) -> Value:
    """TVM takes the shape of an `Expand` as it comes. An axis that is longer than 1 must keep its size."""
    shape, rank = node.inputs[1], node.inputs[1].shape[0]
    own = np.array([each if isinstance(each, int) else 1 for each in (*[1] * rank, *node.x.shape)[-rank:]])
    last = _checked_indices(node, node.apply("Sub", shape, constant(1)), np.where(own == 1, _NO_INDEX, own).tolist())
    return node.apply("Where", constant(own == 1), node.apply("Add", last, constant(1)), constant(own))


def _number(node: Node, value: float) -> Any:
    return relax.const(value, node.x.kind)


def _stock_on(node: Node, first: Any) -> Value:
    return node.with_input(0, node.builder.emit(first)).stock()[0]


def _where(node: Node, condition: Any, chosen: Any, other: Any) -> Value:
    return node.builder.call(op.where, condition, chosen, other)


def _centred(node: Node) -> Value:
    """TVM takes a variance as the difference of two large means. That is harmless once the mean is about zero."""
    x, shape = node.builder.tensor(node.x), to_tir(node.x.shape)
    if node.kind == "MeanVarianceNormalization":
        return _stock_on(node, x - op.mean(x, node.attributes.get("axes", (0, 2, 3)), keepdims=True))
    groups = op.reshape(x, [shape[0], node.attributes.get("num_groups", shape[1]), -1])
    return _stock_on(node, op.reshape(groups - op.mean(groups, 2, keepdims=True), shape))


def _of_numbers(node: Node) -> Value:
    """Find the place of the largest or smallest value as ONNX Runtime does, which passes over NaN."""
    x, worst = node.builder.tensor(node.x), _number(node, math.inf if node.kind == "ArgMin" else -math.inf)
    return _stock_on(node, op.where(op.isnan(x), worst, x))


def _log_sum_exp(node: Node) -> Value:
    """TVM subtracts the largest value even if that is infinite."""
    (largest,) = node.other("ReduceMax", *node.inputs, **node.attributes).stock()
    return _where(node, node.builder.call(op.isinf, largest), largest, node.stock()[0])


def _clipped(node: Node) -> Value:
    """A limit that is not given is the largest finite value."""
    limits = {name: float(getattr(np.finfo(node.x.kind), name)) for name in ("min", "max")} | node.attributes
    given = [node.input(at) or constant(limits[name], node.x.kind) for at, name in ((1, "min"), (2, "max"))]
    return replace(node.other("Clip", node.x, *given), version=max(node.version, 11)).stock()[0]


def _cancelled(node: Node) -> Value:
    """TVM simplifies x - x and 0 * x to 0, which holds only for finite values."""
    for x, other in (node.inputs, node.inputs[::-1]):
        if other is x if node.kind == "Sub" else not other.shape and other.listed == [0]:
            return _where(node, node.builder.call(op.isfinite, x), node.stock()[0], _number(node, math.nan))
    return node.stock()[0]


def _thresholded(node: Node) -> Value:
    above = node.builder.tensor(node.x) > _number(node, node.attributes.get("alpha", 1.0))
    return _where(node, above, node.x, _number(node, 0))


_OF_FLOATS: Mapping[str, Callable[[Node], Value]] = {
    **dict.fromkeys(("MeanVarianceNormalization", "GroupNormalization", "InstanceNormalization"), _centred),
    **dict.fromkeys(("ArgMax", "ArgMin", "Hardmax"), _of_numbers),
    **dict.fromkeys(("Sub", "Mul"), _cancelled),
    "Clip": _clipped,
    "ReduceLogSumExp": _log_sum_exp,
    "Sign": lambda node: _where(node, node.builder.call(op.isnan, node.x), node.x, node.stock()[0]),
    "ThresholdedRelu": _thresholded,
}
