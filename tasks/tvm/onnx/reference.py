"""Runs ONNX Runtime, which is the reference for what an ONNX model computes.

It is imported only in a child process that ends with the call, because its threads would not survive the worker's
forks.
"""

import tempfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from supersonic_tasks.tvm.measure import runtimes
from supersonic_tasks.tvm.measure.errors import CallFailed
from supersonic_tasks.tvm.measure.isolation import Result, isolated
from supersonic_tasks.tvm.onnx import graphs
from supersonic_tasks.tvm.onnx.graphs import Values

_NUMBERS = ("float16", "float", "double", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_NUMPY_TYPES = {f"tensor({each})" for each in (*_NUMBERS, "bool")}
_WEIGHTS_AND_ZEROS = {
    **dict.fromkeys(("MatMulInteger", "ConvInteger", "DynamicQuantizeMatMul"), ((1, 3),)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), ((3, 5),)),
    "MatMulIntegerToFloat": ((1, 5),),
    "DynamicQuantizeLSTM": ((1, 9), (2, 11)),
}
"""The positions of integer weights and their zero points, among the inputs of each operator."""


def with_session(model: onnx.ModelProto, use: Callable[[Any], Result]) -> Result:
    """Call `use` with an `InferenceSession` of the model, in another process. It may raise `CallFailed`."""
    return isolated(lambda: use(_session(model)))


def runner(model: onnx.ModelProto) -> Callable[[Values], list[Any]]:
    """Open a model in this process, which must be an isolated one."""
    session = _session(model)
    return lambda inputs: list(runtimes.arrays(session.run(None, inputs)))


def value_runner(model: onnx.ModelProto, wanted: Collection[str] | None = None) -> Callable[[Values], Values]:
    """The same for the inputs and the `wanted` values that nodes compute, or all, if NumPy has their types."""
    _expose_values(model, wanted)
    session = _session(model)
    names = [each.name for each in session.get_outputs() if each.type in _NUMPY_TYPES]
    return lambda inputs: {**inputs, **dict(zip(names, session.run(names, inputs) if names else (), strict=True))}


def fixed_shapes(model: onnx.ModelProto) -> set[str]:
    """Return the names of the values whose shapes are known before the model runs, or none if inference fails."""

    def infer() -> set[str]:
        del model.graph.value_info[:]  # The shapes that a model declares may hold for only one input.
        del model.graph.output[:]
        graphs.unlist_weights(model)
        _expose_values(model, None)
        session = _session(model, fold_constants=True)
        values = (*session.get_inputs(), *session.get_outputs())
        # A value of unknown rank has an empty shape here, just like a scalar, so both are left out.
        return {each.name for each in values if each.shape and all(isinstance(size, int) for size in each.shape)}

    try:
        return isolated(infer)
    except CallFailed:
        return set()


def _expose_values(model: onnx.ModelProto, wanted: Collection[str] | None) -> None:
    declared = {"", *(each.name for each in model.graph.output)}
    names = (name for node in model.graph.node for name in node.output if name not in declared)
    model.graph.output.extend(onnx.ValueInfoProto(name=each) for each in names if wanted is None or each in wanted)


def _with_unsigned_weights(model: onnx.ModelProto) -> None:
    """Without VNNI, ONNX Runtime's products of unsigned by signed bytes saturate. Those of unsigned ones do not."""
    constants, made = graphs.constants(model.graph), set[str]()

    def is_signed(node: onnx.NodeProto, at: int) -> bool:
        found = constants.get(node.input[at]) if at < len(node.input) else None
        return found is not None and found.data_type == onnx.TensorProto.INT8

    for node in graphs.nested(model.graph.node):
        places = [at for pair in _WEIGHTS_AND_ZEROS.get(node.op_type, ()) for at in pair]
        has_signed_input = node.op_type != "DynamicQuantizeLSTM" and (is_signed(node, 2) or is_signed(node, 4))
        for at in places if all(is_signed(node, at) for at in places) and not has_signed_input else ():
            codes, node.input[at] = constants[node.input[at]], f"{node.input[at]}/unsigned"
            if node.input[at] not in made:
                made.add(node.input[at])
                shifted = np.asarray(numpy_helper.to_array(codes).view(np.uint8) ^ 128)
                model.graph.initializer.append(numpy_helper.from_array(shifted, node.input[at]))


def _session(model: onnx.ModelProto, fold_constants: bool = False) -> Any:
    # Its optimiser may change values, as when it turns a float convolution into one of 8 bits.
    optimiser = "ORT_ENABLE_BASIC" if fold_constants else "ORT_DISABLE_ALL"
    _with_unsigned_weights(model)
    with tempfile.TemporaryDirectory() as folder:
        return runtimes.session(str(graphs.save(model, Path(folder))), 1, optimiser)
