"""Folds constants, and undoes the importer's detours, so that the graph's patterns can be seen.

TVM's own folding compiles a function for each operator, which takes half a minute for a network's batch
normalisations. So the common ones are folded with NumPy first.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from numpy.typing import NDArray
from tvm import relax

from supersonic_tasks.tvm.lowering.block import RESHAPES, Block, array_of, integers, rewritten, shape_of, sizes_of

_ARITHMETIC = ("add", "subtract", "multiply", "divide", "sqrt", "negative")


def simplified(module: Any) -> Any:
    passes = relax.transform.DecomposeOpsForInference(), relax.transform.CanonicalizeBindings()
    given = tvm.transform.Sequential(passes)(module)
    return relax.transform.FoldConstant()(rewritten(given, lambda block: _simpler(block, given)))


def _simpler(block: Block, module: Any) -> Iterator[Any]:
    known: dict[Any, NDArray[Any]] = {}
    for binding in block.bindings:
        var, name = binding.var, block.name(binding.var)
        arguments = block.arguments(var, name) if name and shape_of(var) else []
        arrays = [known.get(each, array_of(each)) for each in arguments if not isinstance(each, relax.ShapeExpr)]
        constant = arrays and all(each is not None for each in arrays)
        if constant and (folded := _folded(name, binding, arrays)) is not None:
            known[var] = folded
            yield relax.VarBinding(var, relax.const(np.ascontiguousarray(folded)))
        elif name == "broadcast_to" and arguments and sizes_of(arguments[0]) == shape_of(var):
            yield relax.VarBinding(var, arguments[0])
        elif name == "sum" and arguments and (terms := _stacked(block, binding)):
            yield relax.VarBinding(var, functools.reduce(relax.op.add, terms))
        elif name == "call_tir" and arguments and (limit := _limit(module, *arguments)) is not None:
            yield relax.VarBinding(var, limit)
        else:
            yield binding


def _limit(module: Any, callee: Any, arguments: Any, *_: Any) -> Any:
    """Return the operator for one side of ONNX's `Clip`, which is imported as a TIR function. Else return `None`."""
    name, operands = callee.name_hint.rstrip("0123456789"), list(arguments.fields)
    if name not in ("maximum", "minimum"):
        return None
    if len(operands) == 1:  # Before operator set 11, the limit is a constant in the function.
        limits: list[Any] = []
        tvm_ffi.structural_walk(module[callee].body, (tvm.tirx.FloatImm, limits.append))
        operands += [relax.const(each.value, "float32") for each in limits]
    return getattr(relax.op, name)(*operands) if len(operands) == 2 else None


def _folded(name: str, binding: Any, arrays: list[Any]) -> NDArray[Any] | None:
    if name in _ARITHMETIC:
        with np.errstate(all="ignore"):
            return getattr(np, name)(*arrays)
    if name in RESHAPES:
        return arrays[0].reshape(shape_of(binding.var))
    if name in ("broadcast_to", "full"):
        return np.broadcast_to(arrays[0], shape_of(binding.var))
    if name == "permute_dims":
        axes = binding.value.attrs.axes
        return arrays[0].transpose(None if axes is None else integers(axes))
    return None


def _stacked(block: Block, binding: Any) -> list[Any]:
    """Return the terms of ONNX's `Sum`, which is imported as a sum over a stack."""
    stack, axis = binding.value.args[0], binding.value.attrs.axis
    if block.name(stack) != "stack" or axis is None or integers(axis) != (0,) or block.values[stack].attrs.axis != 0:
        return []
    listed = block.values[stack].args[0]
    terms = list(listed.fields) if isinstance(listed, relax.Tuple) else []
    return terms if all(shape_of(each) == shape_of(binding.var) for each in terms) else []
