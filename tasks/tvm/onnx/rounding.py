"""Measures what rounding alone does to a model, by running ONNX Runtime on weights and inputs that are a little off."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.shape_inference import infer_shapes

from supersonic_tasks.tvm.measure import outputs
from supersonic_tasks.tvm.measure.isolation import isolated
from supersonic_tasks.tvm.measure.outputs import Error
from supersonic_tasks.tvm.onnx import graphs, reference
from supersonic_tasks.tvm.onnx.graphs import Values

NUDGE = 2.0**-21
"""About the relative error of a long sum of floats."""
QUANTISED_NUDGE = 2.0**-15
"""Rounding moves a rare value to the next level, and one such move leads to others. This makes sure to meet some."""
TRIALS = 3
_MOST_SETTINGS = 8
"""A constant of so few values may be an exponent, a limit or a factor of a size, and must stay exact."""


def largest_error(model: onnx.ModelProto, cases: Sequence[tuple[Values, Sequence[NDArray[Any]]]]) -> Error:
    """Return the largest error that the nudges cause. Each case has inputs, and the outputs with no nudge."""
    return Error.worst(isolated(functools.partial(_trial, model, cases, seed)) for seed in range(TRIALS))


def _trial(model: onnx.ModelProto, cases: Sequence[tuple[Values, Sequence[NDArray[Any]]]], seed: int) -> Error:
    nodes, rng = list(graphs.nested(model.graph.node)), np.random.default_rng(seed)
    quantising = [each for each in nodes if "Quantize" in each.op_type or each.op_type.startswith(("QLinear", "QGemm"))]
    scales = {name for node in quantising for name in node.input}
    size = QUANTISED_NUDGE if any(each.op_type != "DequantizeLinear" for each in quantising) else NUDGE

    def nudged(array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype != np.float32:
            return array
        return np.asarray(array * (1 + size * (2 * rng.random(array.shape, np.float32) - 1)), np.float32)

    for name, tensor in graphs.constants(model.graph).items():
        if tensor.data_type == onnx.TensorProto.FLOAT and (np.prod(tensor.dims) > _MOST_SETTINGS or name in scales):
            tensor.CopyFrom(numpy_helper.from_array(nudged(numpy_helper.to_array(tensor)), tensor.name))
    if not seed:
        _with_exact_sums(model)
    run = reference.runner(model)
    errors = (outputs.error(run({name: nudged(each) for name, each in given.items()}), found) for given, found in cases)
    return Error.worst(errors)


def _with_exact_sums(model: onnx.ModelProto) -> None:
    """ONNX Runtime's long sums may round the same way at each term, which no nudge would show."""
    sums = {each.output[0] for each in model.graph.node if each.op_type in ("ReduceSum", "ReduceMean")}
    if not sums or model.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
        return
    single, nodes = onnx.TensorProto.FLOAT, []
    sums &= {each.name for each in infer_shapes(model).graph.value_info if each.type.tensor_type.elem_type == single}
    for node in model.graph.node:
        if (name := node.output[0]) not in sums:
            nodes.append(node)
            continue
        nodes.append(helper.make_node("Cast", node.input[:1], [f"{name}/terms"], to=onnx.TensorProto.DOUBLE))
        nodes.append(graphs.renamed(node, {node.input[0]: f"{name}/terms"}, {name: f"{name}/sum"}))
        nodes.append(helper.make_node("Cast", [f"{name}/sum"], [name], to=single))
    graphs.keep_needed(model, nodes)
