"""Makes TVM agree with ONNX Runtime on a model.

Each node that TVM computes differently is repaired, which means replaced by equivalent nodes that TVM gets right. If
one cannot be repaired, the model is refused.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import onnx

from supersonic_tasks.tvm.kernels.sizes import Point
from supersonic_tasks.tvm.measure import samples
from supersonic_tasks.tvm.measure.errors import CallFailed, Unusable, gist
from supersonic_tasks.tvm.measure.isolation import isolated
from supersonic_tasks.tvm.onnx import graphs, inputs, reference, repairs
from supersonic_tasks.tvm.onnx.comparison import Comparison, Compiler, Fault, Step
from supersonic_tasks.tvm.onnx.graphs import Values

Runs = list[tuple[Values, Any]]
"""Inputs, and what ONNX Runtime made of them."""


def establish(model: onnx.ModelProto, given: Values | None, compiler: Compiler) -> list[onnx.NodeProto]:
    """Compare every node that is in doubt, replace in `model` those that differ, and return them.

    `given` are the user's inputs. Raise `Unusable` if a node cannot be repaired.
    """
    doubted: Collection[str] = {name for node in model.graph.node for name in node.output}
    with contextlib.suppress(CallFailed):
        doubted = isolated(lambda: compiler.doubts(model))
    if not doubted:
        return []
    runs = _in_onnx_runtime(lambda: _reference_runs(model, given, doubted))
    comparison = Comparison(model, runs, graphs.varying(model), compiler)
    replacements: list[Step] = []
    fixed_shapes = functools.cache(lambda: reference.fixed_shapes(model))  # Most models need no repair.
    for faults in comparison.faults(doubted):
        refused = []
        for fault in faults:
            site = repairs.Site(model, fault.node, runs[0], graphs.varying(model, fixed_shapes()), fixed_shapes())
            proposed = (Step(fault.node, nodes) for nodes in repairs.proposals(site))
            if accepted := next(filter(comparison.accepts, proposed), None):
                replacements.append(accepted)
            else:
                refused.append(_refusal(fault, graphs.operator_set(model)))
        if refused:
            raise Unusable(f"is refused: {'; '.join(refused)}")
    replaced = [graphs.renamed(each.node, {}, {}) for each in replacements]
    if by_outputs := {tuple(each.node.output): each.nodes for each in replacements}:
        graphs.keep_needed(model, [new for old in model.graph.node for new in by_outputs.get(tuple(old.output), [old])])
    return replaced


def cases(model: onnx.ModelProto, given: Values | None) -> Runs:
    """Return inputs with ONNX Runtime's outputs for them: the user's, if there are any, and then random ones.

    A size in a range at which ONNX Runtime fails is left out, as a model may need a multiple of its stride.
    """

    def found() -> Runs:
        run = reference.runner(model)
        runs = [(given, run(given))] if given else []
        return runs + list(
            _random_runs(model, given, run, lambda outputs: all(np.isfinite(each).all() for each in outputs))
        )

    return _in_onnx_runtime(found)


def first_to_drift(model: onnx.ModelProto, given: Values, compiler: Compiler) -> str:
    """Name the first node whose output differs when TVM computes the earlier nodes too. Return "" if none does."""
    with contextlib.suppress(CallFailed):
        values = isolated(lambda: reference.value_runner(model)(given))
        for faults in filter(None, Comparison(model, [values], given, compiler).faults(values)):
            return graphs.label(faults[0].node)
    return ""


def _reference_runs(model: onnx.ModelProto, given: Values | None, doubted: Collection[str]) -> list[Values]:
    """Return the values around some nodes, for the user's inputs, and for `samples.plain` and `samples.wide`."""
    nodes = [each for each in model.graph.node if any(name in doubted for name in each.output)]
    nodes += graphs.needed(
        model.graph.node, (name for node in nodes for name in graphs.reads(node)), graphs.varying(model)
    )
    run = reference.value_runner(model, {name for node in nodes for name in (*graphs.reads(node), *node.output)})
    runs = [run(given)] if given else []
    for plain, values in _random_runs(
        model, given, run, lambda found: not any(np.isnan(each).any() for each in found.values())
    ):
        tensors = [(each.shape, each.dtype.name) for each in plain.values()]
        for integers in (True, False):
            with contextlib.suppress(Exception):  # An index may be out of range.
                return [*runs, values, run(inputs.named(model, samples.wide(tensors, integers)))]
        return [*runs, values]
    return runs


def _random_runs(
    model: onnx.ModelProto, given: Values | None, run: Callable[[Values], Any], defined: Callable[[Any], bool]
) -> Iterator[tuple[Values, Any]]:
    """At each point, run inputs of both signs. If the result of those is not `defined`, try positive ones."""
    failure, has_run, limits = None, bool(given), graphs.table_sizes(model)
    own: list[Point] = [inputs.point_of(inputs.declared(model), given)] if given else []
    for point in [*own, *(each for each in inputs.points(model) if each not in own)]:
        for switches in _switches(model, given):
            found = None
            for signed in (True, False):
                drawn = {**inputs.named(model, samples.plain(inputs.at(model, point), signed, limits)), **switches}
                try:
                    found = drawn, run(drawn)
                except Exception as error:  # ONNX Runtime's errors have no common base class.
                    failure = error
                if found and defined(found[1]):
                    break
            if found:
                has_run = True
                yield found
    if failure and not has_run:
        raise failure


def _switches(model: onnx.ModelProto, given: Values | None) -> list[Values]:
    """Return values for the single integers and truths that may choose a branch: each truth, and the user's own."""
    if all(each.op_type != "If" for each in model.graph.node):
        return [{}]
    single = {
        name: each for name, each in inputs.declared(model).items() if set(each[0]) <= {1} and "float" not in each[1]
    }
    truths = {name: shape for name, (shape, kind) in single.items() if kind == "bool"}
    found = [
        {name: np.full(shape, truth) for name, shape in truths.items()} for truth in (True, False)[: 1 + bool(truths)]
    ]
    return [*found, {name: given[name] for name in single}] if given and single.keys() - truths else [*found]


def _in_onnx_runtime(function: Callable[[], Any]) -> Any:
    try:
        return isolated(function)
    except CallFailed as failure:
        raise _not_runnable(failure) from None


def _not_runnable(failure: CallFailed) -> Unusable:
    cause = re.sub(r"Load model from \S+ failed:|\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(failure))
    cause = re.sub(r"/onnxruntime_src/\S+ (?:[^(\n]*\([^\n]*?\)(?: const)? )?", "", cause)
    return Unusable(f"cannot be run by ONNX Runtime, which is the reference for it: {gist(Exception(cause))}")


def _refusal(fault: Fault, operator_set: int) -> str:
    node = graphs.label(fault.node)
    if fault.ran:
        return f"TVM computes its {node} otherwise than ONNX Runtime: {fault.cause}"
    if "NoneType" in fault.cause:
        return f"TVM's importer mishandles its {node}, as operator set {operator_set} writes it"
    return f"TVM fails on its {node}: {fault.cause}"
