"""Walks an ONNX graph. Each node is folded if it can be, or else converted by our converter or by TVM's."""

import contextlib
import io
import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import replace
from typing import Any

import onnx
import tvm
from onnx import numpy_helper
from tvm import relax

from supersonic_tasks.tvm.importing import corrections, folding, layers, movements, quantisation, recurrent
from supersonic_tasks.tvm.importing.nodes import STOCK, Converter, Node, Result
from supersonic_tasks.tvm.importing.values import Builder, Value, constant, to_tir
from supersonic_tasks.tvm.measure.errors import CallFailed, gist
from supersonic_tasks.tvm.onnx import graphs, inputs

_OURS: Mapping[str, Converter] = {
    **movements.CONVERTERS,
    **layers.CONVERTERS,
    **quantisation.CONVERTERS,
    **recurrent.CONVERTERS,
    "NonMaxSuppression": movements.suppression,
}
_BROADCASTING = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Mod", "Max", "Min", "Sum", "Mean", "Where", "And", "Or", "Xor"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
)
_PLAIN = (
    *("Add", "Sub", "Mul", "Neg", "Abs", "Where", "And", "Or", "Not", "IsNaN", "Transpose", "Cast"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "MaxPool"),
)
_PLAIN_FOR_FLOATS = (
    *("Div", "Pow", "Reciprocal", "Sqrt", "Exp", "Log", "Floor", "Erf", "Tanh", "Sigmoid", "Relu", "LeakyRelu"),
    *("HardSigmoid", "HardSwish", "BatchNormalization", "GlobalAveragePool", "GlobalMaxPool", "ReduceMean"),
)
"""TVM's converters for these are as well tested as ours, unless a node has one of the `_UNUSUAL` attributes."""
_UNUSUAL = ("auto_pad", "ceil_mode", "training_mode", "noop_with_empty_axes")


def converted(model: onnx.ModelProto, own_kernels: bool = True) -> Any:
    """Convert a model to a Relax module. Raise `CallFailed` if a node cannot be converted.

    Without `own_kernels`, TVM's converters are used where they can be, so that its database fits a user's pipeline.
    """
    walk = _Walk(model, own_kernels)
    if failures := list(filter(None, walk.doubts.values())):
        raise CallFailed(failures[0])
    passes = relax.transform.ConvertToDataflow(1), relax.transform.DeadCodeElimination()
    return tvm.transform.Sequential(passes)(walk.builder.blocks.get())


def doubts(model: onnx.ModelProto, own_kernels: bool = True) -> dict[str, str]:
    """Return the outputs of the nodes that must be compared with ONNX Runtime, with any cause of a failure."""
    return _Walk(model, own_kernels).doubts


def unsupported(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Return the nodes for whose operator there is no converter, no definition by other operators, and no constant."""
    varying = graphs.varying(model)

    def lacks(node: onnx.NodeProto) -> bool:
        if node.op_type in _OURS or node.op_type in STOCK or node.op_type == "If":
            return False
        schema: Any = onnx.defs.has(node.op_type, node.domain) and onnx.defs.get_schema(node.op_type, node.domain)
        return not (schema and (schema.has_function or schema.has_context_dependent_function))

    needed = graphs.needed(model.graph.node, (each.name for each in model.graph.output))
    return [each for each in graphs.nested(each for each in needed if varying & {*each.output}) if lacks(each)]


class _Walk:
    def __init__(self, model: onnx.ModelProto, own_kernels: bool) -> None:
        self.builder, self.doubts = Builder(), dict[str, str]()
        self._version, self._own = graphs.operator_set(model), own_kernels
        values = {
            name: Value(kind, tuple(shape), relax.Var(name, relax.TensorType(to_tir(shape), kind)))
            for name, (shape, kind) in inputs.declared(model).items()
        }
        blocks, parameters = self.builder.blocks, [each.expression for each in values.values()]
        with (
            contextlib.redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            blocks.function("main", parameters),
        ):
            for proto in _nodes(model.graph, values):
                self._try(proto, values)
            results = [self.builder.tensor(values[each.name]) for each in model.graph.output if each.name in values]
            blocks.emit_func_output(blocks.emit(results[0] if len(results) == 1 else relax.Tuple(results)))

    def _try(self, proto: onnx.NodeProto, values: MutableMapping[str, Value]) -> None:
        """The walk goes on after a failure, so that every node that fails can be named."""
        outputs, self._is_doubtful, cause = list(filter(None, proto.output)), False, ""
        if any(each in self.doubts and each not in values for each in graphs.reads(proto)):
            self._is_doubtful = True
        else:
            try:
                self._add(proto, values)
            except MemoryError:
                raise
            except Exception as error:  # TVM's errors have no common base class.
                cause = gist(error)
        if self._is_doubtful or cause:
            self.doubts |= dict.fromkeys(outputs, cause)

    def _add(self, proto: onnx.NodeProto, values: MutableMapping[str, Value]) -> None:
        given = [values[each] if each else None for each in proto.input]
        node = Node(proto, given, self._version, self.builder, self._convert)
        self.builder.node = f"{node.kind} node" + f" '{proto.name[:200]}'" * bool(proto.name)
        results = self._branched(node, values) if node.kind == "If" else self._convert(node)
        if len(results) < node.outputs:
            raise ValueError(f"it gives {len(results)} outputs for {node.outputs}")
        values.update(zip(proto.output, results, strict=False))

    def _convert(self, node: Node) -> list[Value]:
        if node.kind == "Identity":
            return [node.x]
        # Weights that are dequantised must remember their scales.
        if node.kind != "DequantizeLinear" and (found := folding.folded(node)):
            return found
        if node.kind in _BROADCASTING:
            node = replace(node, inputs=self.builder.aligned(node.inputs))
        result: Result = quantisation.shortcut(node)
        if result is None:
            node = corrections.checked(node)
            if node.kind in _OURS and (self._own or node.kind not in STOCK or node.kind == "NonMaxSuppression"):
                result = _OURS[node.kind](node)
                self._is_doubtful |= node.kind in node.used_stock
        if result is None:
            result = folding.folded(node) or corrections.stock(node)
            self._is_doubtful |= not _is_plain(node, result[0])
        self._is_doubtful |= node.version < graphs.OLDEST_RUNNABLE_SET
        self._is_doubtful |= any(each and each.kind == "float16" for each in node.inputs)
        return [result] if isinstance(result, Value) else list(result)

    def _branched(self, node: Node, values: MutableMapping[str, Value]) -> list[Value]:
        branches, builder = [node.attributes[each] for each in ("then_branch", "else_branch")], self.builder
        if node.x.listed is not None:
            return self._branch(branches[not node.x.listed[0]], values)
        bodies = []
        for graph in branches:
            builder.blocks._begin_binding_block()
            try:
                result = builder.blocks.emit(relax.Tuple(list(map(builder.tensor, self._branch(graph, values)))))
            finally:
                block = builder.blocks._end_block()
            bodies.append(relax.SeqExpr([block], result))
        results = builder.blocks.emit(relax.If(builder.tensor(node.x), *bodies))
        return [builder.emit(relax.TupleGetItem(results, at)) for at in range(len(node.proto.output))]

    def _branch(self, graph: onnx.GraphProto, outer: MutableMapping[str, Value]) -> list[Value]:
        values = ChainMap({}, outer)
        for proto in _nodes(graph, values):
            try:
                self._add(proto, values)
            except Exception as error:
                raise ValueError(f"its {graphs.label(proto)} fails: {error}") from None
        return [values[each.name] for each in graph.output]


def _nodes(graph: onnx.GraphProto, values: MutableMapping[str, Value]) -> Iterator[onnx.NodeProto]:
    """Add a graph's weights to the values, and yield the nodes that its outputs need."""
    values.update((each.name, constant(numpy_helper.to_array(each))) for each in graph.initializer)
    yield from graphs.needed(graph.node, (each.name for each in graph.output))


def _is_plain(node: Node, result: Value) -> bool:
    attributes = node.attributes
    if node.outputs > 1 or any(attributes.get(each, 0) not in (0, b"NOTSET") for each in _UNUSUAL):
        return False
    if node.kind == "Cast" and ("float" in node.x.kind or result.kind == "float16") and result.kind != "float32":
        return False
    return node.kind in _PLAIN or (node.kind in _PLAIN_FOR_FLOATS and node.x.kind == "float32")
