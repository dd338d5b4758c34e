"""Makes TVM agree with ONNX Runtime on a model.

Each node that TVM computes differently is repaired, which means replaced by equivalent nodes that TVM gets right. If
one cannot be repaired, the model is refused.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from supersonic_tasks.tvm.measure import samples
from supersonic_tasks.tvm.measure.errors import CallFailed, Unusable, gist
from supersonic_tasks.tvm.onnx import graphs, reference, repairs
from supersonic_tasks.tvm.onnx.comparison import Build, Comparison, Fault, Step
from supersonic_tasks.tvm.onnx.graphs import Values


def establish(model: onnx.ModelProto, given: Values | None, build: Build) -> list[onnx.NodeProto]:
    """Compare every node, replace in `model` those that differ, and return them.

    `given` are the user's inputs. Raise `Unusable` if a node cannot be repaired.
    """
    runs = _reference_runs(model, given)
    comparison = Comparison(model, runs, graphs.varying(model), build)
    replacements: list[Step] = []
    fixed_shapes = functools.cache(lambda: reference.fixed_shapes(model))  # Most models need no repair.
    for fault in comparison.faults():
        site = repairs.Site(model, fault.node, runs[0], graphs.varying(model, fixed_shapes()), fixed_shapes())
        proposed = (Step(fault.node, nodes) for nodes in repairs.proposals(site))
        accepted = next(filter(comparison.accepts, proposed), None)
        if accepted is None:
            raise Unusable(_refusal(fault, graphs.operator_set(model)))
        replacements.append(accepted)
    replaced = [graphs.renamed(each.node, {}, {}) for each in replacements]
    if by_outputs := {tuple(each.node.output): each.nodes for each in replacements}:
        graphs.keep_needed(model, [new for old in model.graph.node for new in by_outputs.get(tuple(old.output), [old])])
    return replaced


def cases(model: onnx.ModelProto, given: Values | None) -> list[tuple[Values, list[Any]]]:
    """Return inputs with ONNX Runtime's outputs for them: the user's, if there are any, and then random ones."""
    run = functools.partial(reference.outputs, model)
    found = _runs(model, given, run, lambda outputs: all(np.isfinite(each).all() for each in outputs))
    return [each for each in found if each[0] is given or each is found[-1]]


def first_to_drift(model: onnx.ModelProto, given: Values, build: Build) -> str:
    """Name the first node whose output differs when TVM computes the earlier nodes too. Return "" if none does."""
    with contextlib.suppress(CallFailed):
        for fault in Comparison(model, [reference.every_value(model, given)], given, build).faults():
            return graphs.label(fault.node)
    return ""


def _reference_runs(model: onnx.ModelProto, given: Values | None) -> list[Values]:
    """Return every value of ONNX Runtime's runs on the user's inputs, and on `samples.plain` and `samples.wide`."""
    run = functools.partial(reference.every_value, model)
    found = _runs(model, given, run, lambda values: not any(np.isnan(each).any() for each in values.values()))
    runs = [values for _, values in found]
    for integers in (True, False):
        with contextlib.suppress(CallFailed):  # An index may be out of range.
            runs.append(run(named(model, samples.wide(tensors(model).values(), integers))))
            break
    return runs


def _runs(
    model: onnx.ModelProto, given: Values | None, run: Callable[[Values], Any], defined: Callable[[Any], bool]
) -> list[tuple[Values, Any]]:
    """Run the user's inputs, and plain ones of both signs. If the result of those is not `defined`, try positive ones.

    Return the inputs and the result of each run that ONNX Runtime could make. The user's must be one.
    """
    found, failures = [], []
    plain = (samples.plain(tensors(model).values(), signed, graphs.table_sizes(model)) for signed in (True, False))
    for inputs in (*filter(None, [given]), *(named(model, each) for each in plain)):
        try:
            found.append((inputs, run(inputs)))
        except CallFailed as failure:
            failures.append(failure)
            if inputs is given:
                break
        else:
            if inputs is not given and defined(found[-1][1]):
                break
    if not found:
        raise _not_runnable(failures[-1])
    return found


def tensors(model: onnx.ModelProto) -> dict[str, tuple[list[int], str]]:
    """Return the shape and the type of each input."""
    return {each.name: _tensor(each) for each in graphs.inputs(model)}


def _tensor(declared: onnx.ValueInfoProto) -> tuple[list[int], str]:
    tensor = declared.type.tensor_type
    if tensor.elem_type not in helper.get_all_tensor_dtypes():
        raise Unusable(f"has an input '{declared.name}' that is no tensor of a known type")
    kind = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if kind.name not in np.sctypeDict or kind.kind not in "fiub" or kind.isbuiltin != 1:
        name = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
        raise Unusable(f"has an input '{declared.name}' of type {name}, which cannot be checked")
    return [axis.dim_value for axis in tensor.shape.dim], kind.name


def named(model: onnx.ModelProto, inputs: Sequence[NDArray[Any]]) -> Values:
    return {declared.name: value for declared, value in zip(graphs.inputs(model), inputs, strict=True)}


def _not_runnable(failure: CallFailed) -> Unusable:
    cause = re.sub(r"Load model from \S+ failed:|\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(failure))
    cause = re.sub(r"/onnxruntime_src/\S+ (?:[^(\n]*\([^\n]*?\)(?: const)? )?", "", cause)
    return Unusable(f"cannot be run by ONNX Runtime, which is the reference for it: {gist(Exception(cause))}")


def _refusal(fault: Fault, operator_set: int) -> str:
    node = graphs.label(fault.node)
    if fault.ran:
        return f"is refused: TVM computes its {node} otherwise than ONNX Runtime: {fault.cause}"
    if "NoneType" in fault.cause:
        return f"is refused: TVM's importer mishandles its {node}, as operator set {operator_set} writes it"
    return f"is refused: TVM fails on its {node}: {fault.cause}"
