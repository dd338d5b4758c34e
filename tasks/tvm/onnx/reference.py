"""Runs ONNX Runtime, which is the reference for what an ONNX model computes.

It is imported only in a child process that ends with the call, because its threads would not survive the worker's
forks.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

from supersonic_tasks.tvm.measure import runtimes
from supersonic_tasks.tvm.measure.errors import CallFailed
from supersonic_tasks.tvm.measure.isolation import Result, isolated
from supersonic_tasks.tvm.onnx import graphs
from supersonic_tasks.tvm.onnx.graphs import Values

_NUMBERS = ("float16", "float", "double", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_NUMPY_TYPES = {f"tensor({each})" for each in (*_NUMBERS, "bool")}


def with_session(model: onnx.ModelProto, use: Callable[[Any], Result]) -> Result:
    """Call `use` with an `InferenceSession` of the model, in another process. It may raise `CallFailed`."""
    return isolated(lambda: use(_session(model)))


def outputs(model: onnx.ModelProto, inputs: Values) -> list[Any]:
    return list(runtimes.arrays(with_session(model, lambda session: session.run(None, inputs))))


def every_value(model: onnx.ModelProto, inputs: Values) -> Values:
    """Run the model. Return its inputs and every tensor that a node computes, if NumPy has the tensor's type."""

    def run() -> Values:
        _expose_every_value(model)
        session = _session(model)
        names = [each.name for each in session.get_outputs() if each.type in _NUMPY_TYPES]
        return dict(zip(names, session.run(names, inputs), strict=True)) if names else {}

    return {**inputs, **isolated(run)}


def fixed_shapes(model: onnx.ModelProto) -> set[str]:
    """Return the names of the values whose shapes are known before the model runs, or none if inference fails."""

    def infer() -> set[str]:
        del model.graph.value_info[:]  # The shapes that a model declares may hold for only one input.
        del model.graph.output[:]
        graphs.unlist_weights(model)
        _expose_every_value(model)
        session = _session(model, fold_constants=True)
        values = (*session.get_inputs(), *session.get_outputs())
        # A value of unknown rank has an empty shape here, just like a scalar, so both are left out.
        return {each.name for each in values if each.shape and all(isinstance(size, int) for size in each.shape)}

    try:
        return isolated(infer)
    except CallFailed:
        return set()


def _expose_every_value(model: onnx.ModelProto) -> None:
    declared = {each.name for each in model.graph.output}
    for node in model.graph.node:
        model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in node.output if n and n not in declared)


def _session(model: onnx.ModelProto, fold_constants: bool = False) -> Any:
    # Its optimiser may change values, as when it turns a float convolution into one of 8 bits.
    optimiser = "ORT_ENABLE_BASIC" if fold_constants else "ORT_DISABLE_ALL"
    with tempfile.TemporaryDirectory() as folder:
        return runtimes.session(str(graphs.save(model, Path(folder))), 1, optimiser)
