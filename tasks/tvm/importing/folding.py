"""Computes the nodes that read only constants and shapes. ONNX's own evaluator says what each operator does."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from supersonic_tasks.tvm.importing.nodes import Node
from supersonic_tasks.tvm.importing.values import Value, constant, known
from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.kernels.sizes import Size
from supersonic_tasks.tvm.onnx import graphs

_MOVING = ("Gather", "Slice", "Squeeze", "Unsqueeze", "Reshape", "Flatten", "Transpose", "Expand", "Tile", "Split")
_WIDE_INTEGERS = {onnx.TensorProto.INT32: "int32", onnx.TensorProto.INT64: "int64"}


class _Undecided(Exception):
    """A result depends on where in their ranges the sizes are."""


def folded(node: Node) -> list[Value] | None:
    """Return a node's outputs, or `None` if they are not known before the model runs."""
    if node.kind == "Shape":
        return [known(node.x.shape[node.attributes.get("start") : node.attributes.get("end")])]
    if node.kind == "Size":
        return [known(node.x.size)]
    given = list(filter(None, node.inputs))
    if node.kind in graphs.RANDOM or any(each.array is None for each in given):
        return None
    if all(each.numbers is not None for each in given):
        with contextlib.suppress(Exception):  # It lacks the operators of other domains, and has no one type of error.
            return list(map(constant, _evaluated(node, [each and each.array for each in node.inputs])))
        return None
    with contextlib.suppress(_Undecided):
        return _of_sizes(node, [each.array.astype(object) for each in given])
    return None


def _evaluated(node: Node, arrays: Sequence[Any]) -> list[Any]:
    names = ["" if each is None else f"x{number}" for number, each in enumerate(arrays)]
    results = [f"y{number}" for number in range(len(node.proto.output))]
    alone = onnx.NodeProto(op_type=node.kind, input=names, output=results, attribute=node.proto.attribute)
    graph = helper.make_graph([alone], "folded", [], [])
    with np.errstate(all="ignore"):
        evaluator = ReferenceEvaluator(graph, opsets={"": node.version})
        found = evaluator.run(results, {name: each for name, each in zip(names, arrays, strict=True) if name})
    if not all(isinstance(each, np.ndarray | np.generic) for each in found):
        raise TypeError("a sequence is no constant")
    return list(found)


def _of_sizes(node: Node, arrays: Sequence[Any]) -> list[Value] | None:
    kind = node.kind
    if kind == "Cast" and node.attributes["to"] in _WIDE_INTEGERS:
        return [known(arrays[0], _WIDE_INTEGERS[node.attributes["to"]])]
    if kind == "ReduceProd" and len(node.x.shape) == len(node.inputs) == 1:
        return [known(np.full([1] * node.attributes.get("keepdims", 1), math.prod(arrays[0]), object), node.x.kind)]
    if kind == "Where":
        return [known(np.where(arrays[0].astype(bool), *arrays[1:]), node.inputs[1].kind)]
    if kind in _COMPARISONS:
        return [constant(np.frompyfunc(functools.partial(_compared, _COMPARISONS[kind]), 2, 1)(*arrays), "bool")]
    if kind in _ARITHMETIC:
        return [known(functools.reduce(np.frompyfunc(_ARITHMETIC[kind], 2, 1), arrays), node.x.kind)]
    if kind == "Neg":
        return [known(-arrays[0], node.x.kind)]
    if kind == "Concat":
        return [known(np.concatenate(arrays, node.attributes["axis"]), node.x.kind)]
    if kind in _MOVING and all(each.numbers is not None for each in filter(None, node.inputs[1:])):
        places = np.arange(arrays[0].size).reshape(arrays[0].shape)
        moved = _evaluated(node, [places, *(each and each.array for each in node.inputs[1:])])
        return [known(arrays[0].ravel()[each], node.x.kind) for each in moved]
    return None


def _compared(comparison: Callable[[int, int], bool], a: Size, b: Size) -> bool:
    low, high = sizes.bounds(sizes.plain(a - b))
    outcomes = {comparison(each, 0) for each in (low, min(max(low, 0), high), high)}
    if len(outcomes) > 1:
        raise _Undecided
    return outcomes.pop()


def _quotient(a: Size, b: Size) -> Size:
    """ONNX rounds towards zero. Where that is not downwards, or the divisor may be zero, it is left to run time."""
    if sizes.bounds(a)[0] < 0 or sizes.bounds(b)[0] < 1:
        raise _Undecided
    return sizes.quotient(a, b) or a // b


_COMPARISONS = {
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}
_ARITHMETIC: Mapping[str, Callable[[Size, Size], Size]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _quotient,
    "Mod": lambda a, b: a - _quotient(a, b) * b,
    "Min": sizes.least,
    "Max": sizes.most,
}
