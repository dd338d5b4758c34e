"""Folds constants so that the graph's patterns can be seen.

TVM's own folding compiles a function for each operator, which takes half a minute for a network's batch
normalisations. So the common ones are folded with NumPy first.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import relax

from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.lowering.block import RESHAPES, Block, array_of, integers, rewritten, shape_of

_ARITHMETIC = ("add", "subtract", "multiply", "divide", "sqrt", "negative")


def simplified(module: Any) -> Any:
    passes = relax.transform.DecomposeOpsForInference(), relax.transform.CanonicalizeBindings()
    given = tvm.transform.Sequential(passes)(module)
    return relax.transform.FoldConstant()(rewritten(given, _simpler))


def _simpler(block: Block) -> Iterator[Any]:
    known: dict[Any, NDArray[Any]] = {}
    for binding in block.bindings:
        var, name = binding.var, block.name(binding.var)
        arguments = block.arguments(var, name) if name and shape_of(var) and not sizes.symbols(shape_of(var)) else []
        arrays = [known.get(each, array_of(each)) for each in arguments if not isinstance(each, relax.ShapeExpr)]
        constant = arrays and all(each is not None for each in arrays)
        if constant and (folded := _folded(name, binding, arrays)) is not None:
            known[var] = folded
            yield relax.VarBinding(var, relax.const(np.ascontiguousarray(folded)))
        else:
            yield binding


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
