"""Imports an ONNX model with TVM's importer, corrected for the inputs that no comparison of a few runs would meet.

Those are indices out of range, integer division by zero, NaN and the infinities, and data whose mean is far larger
than its spread.
"""

import contextlib
import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax import op
from tvm.relax.frontend.onnx import onnx_frontend

from supersonic_tasks.tvm.measure.errors import CallFailed, gist
from supersonic_tasks.tvm.onnx import graphs

_NO_INDEX = -1
_DIVISORS = {"Div": 1, "Mod": 1, "Range": 2}
"""The position of the input that each of these operators divides by."""


def converted(model: onnx.ModelProto) -> Any:
    """Convert an ONNX model to a Relax module. Raise `CallFailed` if TVM's importer fails."""
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            return _Importer({}, "float32").from_onnx(model.graph, graphs.operator_set(model))
    except tvm.error.OpNotImplemented as error:
        raise CallFailed(f"the importer does not support: {str(error).rpartition('ONNX: ')[2]}") from None
    except Exception as error:
        raise CallFailed(gist(error)) from None


@dataclass(frozen=True)
class Node:
    """An ONNX node on its way through the importer."""

    kind: str
    inputs: list[Any]
    attributes: dict[str, Any]
    stock: Callable[..., Any]
    """Converts it as TVM does, with any other first input or as any other kind of node."""

    @property
    def x(self) -> Any:
        return self.inputs[0]

    @property
    def label(self) -> Any:
        """Its name in an error at run time, as a tensor of characters."""
        name = self.attributes["tvm_custom"]["name"]
        return relax.const(np.frombuffer((f"{self.kind} node" + f" '{name[:200]}'" * bool(name)).encode(), np.uint8))

    def constant(self, value: float) -> Any:
        return relax.const(value, self.x.ty.dtype)


class _Importer(onnx_frontend.ONNXGraphImporter):
    def _convert_operator(self, kind: str, inputs: Any, attributes: Any, opset: int) -> Any:
        convert = super()._convert_operator

        def stock(first: Any = None, kind: str = kind) -> Any:
            given = inputs if first is None else onnx_frontend.onnx_input([self.bb.normalize(first), *inputs[1:]])
            return convert(kind, given, attributes, opset)

        node = Node(kind, inputs, attributes, stock)
        for position, sizes in _indexed(node):
            if inputs[position] is not None and self._varies(inputs[position], sizes):
                inputs[position] = self.bb.emit(_checked(node, inputs[position], sizes, inputs[position].ty))
        if kind in _DIVISORS:
            inputs[_DIVISORS[kind]] = self._checked_divisor(node, inputs[_DIVISORS[kind]])
        floats = kind in _OF_FLOATS and "float" in str(getattr(node.x.ty, "dtype", ""))
        if floats and not all(isinstance(each, tvm.ir.GenericConst) for each in inputs):
            return self.bb.normalize(_OF_FLOATS[kind](node))
        if kind == "Compress":  # ONNX Runtime ignores what a condition has too many.
            shape = list(node.x.ty.shape)
            size = shape[attributes["axis"]] if "axis" in attributes else math.prod(shape)
            inputs[1] = self.bb.normalize(op.strided_slice(inputs[1], [0], [0], [size]))
        if kind == "Expand" and self._varies(inputs[1], ()):
            inputs[1] = self.bb.emit(_broadcast_shape(node))
        return stock()

    def _convert_subgraph(self, builder: Any, graph: Any) -> Any:
        """TVM would compute both branches of an `If` before it, and so check the indices of one that is not taken."""
        builder._begin_binding_block()
        result = builder.emit(super()._convert_subgraph(builder, graph))
        return relax.SeqExpr([builder._end_block()], result)

    def _checked_divisor(self, node: Node, divisor: Any) -> Any:
        """Pass a divisor that must not be zero through the check in runtime.c."""
        if tvm.ir.is_prim_var(divisor) and self._varies(node.x, ()):  # It is a size that depends on the data.
            divisor = self.bb.emit(op.reshape(op.shape_to_tensor(relax.ShapeExpr([divisor])), ()))
        elif not self._varies(divisor, ()) or (node.kind != "Range" and "float" in str(divisor.ty.dtype)):
            return divisor
        divisor = self.bb.emit(relax.call_dps_packed("supersonic.checked_divisors", (divisor, node.label), divisor.ty))
        if node.kind == "Mod" and str(divisor.ty.dtype).startswith("int"):  # The least integer over -1 would trap.
            return self.bb.emit(op.where(op.equal(divisor, node.constant(-1)), node.constant(1), divisor))
        return divisor

    def _varies(self, indices: Any, sizes: Sequence[Any]) -> bool:
        """Constant indices into a fixed shape were checked by ONNX Runtime's run, and must stay free to be folded."""
        if not isinstance(indices.ty, relax.TensorType):
            return False
        values, seen = [indices], set[Any]()
        while values and values[-1] is not None:  # An input has no binding.
            found = set(relax.analysis.free_vars(values.pop())) - seen
            seen |= found
            values += map(self.bb.lookup_binding, found)
        return bool(values) or not all(isinstance(each, int | tvm.tirx.IntImm) for each in sizes)


def _indexed(node: Node) -> Iterator[tuple[int, Sequence[Any]]]:
    """Yield the position of each input that holds indices, and the sizes of the axes that its values index in turn."""
    kind, inputs = node.kind, node.inputs

    def shape(value: Any) -> list[Any]:
        return list(value.ty.shape) if isinstance(value.ty, relax.TensorType) else [value.ty.ndim]

    if kind in ("Gather", "GatherElements", "Scatter", "ScatterElements"):
        yield 1, [shape(node.x)[node.attributes.get("axis", 0)]]
    elif kind in ("GatherND", "ScatterND"):
        yield 1, shape(node.x)[node.attributes.get("batch_dims", 0) :][: int(shape(inputs[1])[-1])]
    elif kind == "MaxUnpool":
        yield 1, [math.prod(map(int, shape(node.stock())))]
    elif kind == "RoiAlign":
        yield 2, shape(node.x)[:1]
    elif kind == "MaxRoiPool":
        yield 1, [shape(node.x)[0], *[_NO_INDEX] * 4]
    elif kind == "EmbedLayerNormalization":
        tables = {0: inputs[2], 1: inputs[4], 8: inputs[3]}
        yield from ((position, shape(table)[:1]) for position, table in tables.items() if table is not None)


def _checked(node: Node, indices: Any, sizes: Sequence[Any], kind: Any) -> Any:
    """Pass indices through the check in runtime.c."""
    from_end = relax.prim_value(int(node.kind.startswith(("Gather", "Scatter"))))
    arguments = relax.Tuple([indices, relax.ShapeExpr(sizes), from_end, node.label])
    return relax.call_dps_packed("supersonic.checked_indices", arguments, kind)


def _broadcast_shape(node: Node) -> Any:
    """TVM takes the shape of an `Expand` as it comes. An axis that is longer than 1 must keep its size."""
    shape, rank = node.inputs[1], int(node.inputs[1].ty.shape[0])
    sizes = np.array([getattr(each, "value", 1) for each in (*[1] * rank, *node.x.ty.shape)[-rank:]])
    one = relax.const(1, "int64")
    last = _checked(node, op.subtract(shape, one), np.where(sizes == 1, _NO_INDEX, sizes).tolist(), shape.ty)
    return op.where(relax.const(sizes == 1), op.add(last, one), relax.const(sizes, "int64"))


def _centred(node: Node) -> Any:
    """TVM takes a variance as the difference of two large means. That is harmless once the mean is about zero."""
    shape = list(node.x.ty.shape)
    if node.kind == "MeanVarianceNormalization":
        return node.stock(node.x - op.mean(node.x, node.attributes.get("axes", (0, 2, 3)), keepdims=True))
    groups = op.reshape(node.x, [shape[0], node.attributes.get("num_groups", shape[1]), -1])
    return node.stock(op.reshape(groups - op.mean(groups, 2, keepdims=True), shape))


def _of_numbers(node: Node) -> Any:
    """Find the place of the largest or smallest value as ONNX Runtime does, which passes over NaN."""
    worst = node.constant(math.inf if node.kind == "ArgMin" else -math.inf)
    return node.stock(op.where(op.isnan(node.x), worst, node.x))


def _log_sum_exp(node: Node) -> Any:
    """TVM subtracts the largest value even if that is infinite."""
    largest = node.stock(kind="ReduceMax")
    return op.where(op.isinf(largest), largest, node.stock())


def _clipped(node: Node) -> Any:
    """A limit that is not given is the largest finite value."""
    limits = np.finfo(str(node.x.ty.dtype))
    for position, name in enumerate(("min", "max"), 1):
        node.attributes.setdefault(name, getattr(limits, name))
        if node.inputs[position] is None:
            node.inputs[position : position + 1] = [node.constant(getattr(limits, name))]
    return node.stock()


def _cancelled(node: Node) -> Any:
    """TVM simplifies x - x and 0 * x to 0, which holds only for finite values."""
    for x, other in (node.inputs, node.inputs[::-1]):
        scalar = isinstance(other, tvm.ir.GenericConst) and not other.ty.ndim
        if other.same_as(x) if node.kind == "Sub" else scalar and other.value.numpy() == 0:
            return op.where(op.isfinite(x), node.stock(), node.constant(math.nan))
    return node.stock()


_OF_FLOATS: Mapping[str, Callable[[Node], Any]] = {
    **dict.fromkeys(("MeanVarianceNormalization", "GroupNormalization", "InstanceNormalization"), _centred),
    **dict.fromkeys(("ArgMax", "ArgMin", "Hardmax"), _of_numbers),
    **dict.fromkeys(("Sub", "Mul"), _cancelled),
    "Clip": _clipped,
    "ReduceLogSumExp": _log_sum_exp,
    "Sign": lambda node: op.where(op.isnan(node.x), node.x, node.stock()),
    "ThresholdedRelu": lambda node: op.where(
        node.x > node.constant(node.attributes.get("alpha", 1.0)), node.x, node.constant(0)
    ),
}
