"""Reads and rearranges ONNX graphs. Nothing here runs one."""

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper

Values = Mapping[str, NDArray[Any]]
"""Tensors by their names in a graph."""

OLDEST_RUNNABLE_SET = 7
"""ONNX Runtime has no operators of earlier sets."""
_SHAPE_READERS = ("Shape", "Size")
_KEEPING_VALUES = ("Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand")
RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial")
_UNLISTED_WEIGHTS_VERSION = 4
"""The first ONNX IR version in which a weight need not be listed as an input."""
_MOST_WEIGHTS_IN_ONE_FILE = 1 << 27
"""At eight bytes each, this many weights fill half of the largest possible protocol buffer."""


def label(node: onnx.NodeProto) -> str:
    """Name a node for the user. Many have no name of their own."""
    if node.name:
        return f"{node.op_type} node '{node.name}'"
    return f"{node.op_type} node with the output '{next(filter(None, node.output), '')}'"


def digest(node: onnx.NodeProto) -> str:
    return hashlib.sha256(node.SerializeToString()).hexdigest()[:16]


def inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Return the inputs that a caller must give. Older models list their weights as inputs too."""
    weights = {each.name for each in model.graph.initializer}
    return [each for each in model.graph.input if each.name not in weights]


def unlist_weights(model: onnx.ModelProto) -> None:
    """Remove the weights from the inputs. ONNX Runtime infers nothing from a weight that a caller may override."""
    kept = onnx.GraphProto(input=inputs(model))
    del model.graph.input[:]
    model.graph.input.extend(kept.input)
    model.ir_version = max(model.ir_version, _UNLISTED_WEIGHTS_VERSION)


def fix_shapes(model: onnx.ModelProto, shapes: Mapping[str, Sequence[int | str]]) -> None:
    for each in inputs(model):
        each.type.CopyFrom(helper.make_tensor_type_proto(each.type.tensor_type.elem_type, shapes[each.name]))


def shapes(model: onnx.ModelProto) -> dict[str, list[int | str]]:
    """Return each input's shape, as `fix_shapes` takes it."""
    axes = {each.name: each.type.tensor_type.shape.dim for each in inputs(model)}
    return {name: [each.dim_param or each.dim_value for each in own] for name, own in axes.items()}


def reads(node: onnx.NodeProto) -> list[str]:
    """Return the names of the node's inputs, and of the values that its subgraphs read."""
    names = [each for each in node.input if each]
    for attribute in node.attribute:
        for inner in attribute.g.node:
            names += reads(inner)
        names += [each.name for each in attribute.g.output]
    return names


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield the nodes, each before those of its subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from nested(attribute.g.node)


def constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """Return the weights and the values of `Constant` nodes, in subgraphs too."""
    found = {each.name: each for each in graph.initializer}
    for node in nested(graph.node):
        for attribute in node.attribute:
            found |= {each.name: each for each in attribute.g.initializer}
            if node.op_type == "Constant" and attribute.name == "value":
                found[node.output[0]] = attribute.t
    return found


def needed(nodes: Sequence[onnx.NodeProto], names: Iterable[str], given: Collection[str] = ()) -> list[onnx.NodeProto]:
    """Return the nodes that are needed to compute `names` from the `given` values, in their original order."""
    wanted, found = set(names), []
    for node in reversed(nodes):
        if any(each in wanted and each not in given for each in node.output):
            found.append(node)
            wanted.update(reads(node))
    return found[::-1]


def keep_needed(model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]) -> None:
    """Replace a model's nodes with those of `nodes` that its outputs need."""
    kept = onnx.GraphProto(node=needed(nodes, (each.name for each in model.graph.output)))
    del model.graph.node[:]
    model.graph.node.extend(kept.node)


def varying(model: onnx.ModelProto, fixed_shapes: Collection[str] | None = None) -> set[str]:
    """Return the values that may differ from run to run. Without `fixed_shapes`, every shape counts as fixed."""
    found = {each.name for each in inputs(model)}
    for node in model.graph.node:
        if node.op_type in _SHAPE_READERS and (fixed_shapes is None or node.input[0] in fixed_shapes):
            continue
        if node.op_type in RANDOM or not found.isdisjoint(reads(node)):
            found.update(filter(None, node.output))
    return found


def table_sizes(model: onnx.ModelProto) -> list[int]:
    """Return for each input the size of the smallest table of weights that it indexes, or 0 if it indexes none."""
    tables, origin = (
        {name: each.dims for name, each in constants(model.graph).items()},
        {e.name: e.name for e in inputs(model)},
    )
    sizes: dict[str, list[int]] = {name: [] for name in origin}
    for node in nested(model.graph.node):
        if node.op_type in _KEEPING_VALUES and node.input[0] in origin:
            origin[node.output[0]] = origin[node.input[0]]
        elif node.op_type == "Gather" and node.input[0] in tables and node.input[1] in origin:
            axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
            sizes[origin[node.input[1]]].append(tables[node.input[0]][axis])
    return [min(each, default=0) for each in sizes.values()]


def operator_set(model: onnx.ModelProto) -> int:
    return next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)


def excerpt(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], given: Values, outputs: Sequence[str]
) -> onnx.ModelProto:
    """Make a model of these nodes and the weights that they read. Each `given` value they read becomes an input."""
    read = {name for node in nodes for name in reads(node)}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in given.items()
        if name in read
    ]
    ir_version = max(model.ir_version, _UNLISTED_WEIGHTS_VERSION)
    part = onnx.ModelProto(ir_version=ir_version, opset_import=model.opset_import)
    part.graph.name = "excerpt"
    part.graph.node.extend(nodes)
    part.graph.input.extend(declared)
    part.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    for weight in model.graph.initializer:
        if weight.name in read:
            part.graph.initializer.add().CopyFrom(weight)
    return part


def renamed(node: onnx.NodeProto, reading: Mapping[str, str], writing: Mapping[str, str]) -> onnx.NodeProto:
    """Return a copy of the node, with its inputs renamed by `reading` and its outputs by `writing`."""
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    copy.input[:] = [reading.get(each, each) for each in node.input]
    copy.output[:] = [writing.get(each, each) for each in node.output]
    return copy


def save(model: onnx.ModelProto, folder: Path) -> Path:
    """Write model.onnx. The weights of a large model move out of it, into a file beside it."""
    large = sum(math.prod(each.dims) for each in model.graph.initializer) > _MOST_WEIGHTS_IN_ONE_FILE
    onnx.save(model, folder / "model.onnx", save_as_external_data=large, location="model.weights")
    return folder / "model.onnx"
