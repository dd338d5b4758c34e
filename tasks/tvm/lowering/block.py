"""Reads and replaces the bindings of a Relax dataflow block."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import relax

from supersonic_tasks.tvm.kernels.operations import Sizes

RESHAPES = ("reshape", "squeeze", "expand_dims", "flatten")
_MOST_VALUES = 1 << 28
"""Kernels index with 32 bits, and their copies of a tensor may be several times its size."""


class Block:
    """A block's bindings in order, with what defines and what uses each variable."""

    def __init__(self, bindings: Sequence[Any]) -> None:
        self.bindings = list(bindings)
        self.values = {each.var: each.value for each in bindings if isinstance(each, relax.VarBinding)}
        self._users = defaultdict[Any, set[Any]](set)
        for each in self.bindings:
            for used in relax.analysis.free_vars(each.value):
                self._users[used].add(each.var)

    def users(self, var: Any) -> set[Any]:
        """Return the variables that are computed from one. `None` stands for any outside the block."""
        return self._users[var] | (set() if isinstance(var, relax.DataflowVar) else {None})

    def name(self, var: Any) -> str:
        """Return the operator that gives a variable, such as `nn.relu`, or "" if none in the block does."""
        return operator_of(self.values.get(var))

    def arguments(self, var: Any, *names: str) -> list[Any]:
        """Return the arguments of the call that gives a variable, or none unless it is to one of these operators."""
        return list(self.values[var].args) if self.name(var) in names else []

    def unshaped(self, var: Any) -> Any:
        """Look through reshapes, which move nothing, for the tensor that holds a variable's values."""
        while (earlier := self.arguments(var, *RESHAPES)) and shape_of(earlier[0]):
            var = earlier[0]
        return var


def operator_of(value: Any) -> str:
    called = isinstance(value, relax.Call) and isinstance(value.op, tvm.ir.Op)
    return str(value.op.name).removeprefix("relax.") if called else ""


def sizes_of(value: Any) -> Sizes | None:
    """Return a tensor's shape, or `None` if it is no tensor of fixed shape."""
    try:
        return tuple(each.value for each in value.ty.shape.values)
    except AttributeError:
        return None


def shape_of(value: Any) -> Sizes:
    """Return the shape of a tensor that kernels can handle: float32, and neither empty nor huge. Else return ()."""
    shape = sizes_of(value)
    return shape if shape and 0 < math.prod(shape) <= _MOST_VALUES and str(value.ty.dtype) == "float32" else ()


def array_of(value: Any) -> NDArray[Any] | None:
    """Return a float32 constant's values without copying them, or `None` for anything else."""
    constant = isinstance(value, tvm.ir.GenericConst) and isinstance(value.value, tvm.runtime.Tensor)
    return np.from_dlpack(value.value) if constant and str(value.ty.dtype) == "float32" else None


def integers(values: Any) -> Sizes:
    return tuple(map(int, values))


def with_bindings(function: Any, rewrite: Callable[[Block], Iterable[Any]]) -> Any:
    """Return a function with new bindings in each of its dataflow blocks."""
    blocks = [
        relax.DataflowBlock([*rewrite(Block(each.bindings))]) if isinstance(each, relax.DataflowBlock) else each
        for each in function.body.blocks
    ]
    body = relax.SeqExpr(blocks, function.body.body)
    return relax.Function(function.params, body, function.ret_ty, function.is_pure, function.attrs)


def tidied(module: Any) -> Any:
    """Infer the types of new bindings, and drop what nothing uses any more."""
    passes = relax.transform.Normalize(), relax.transform.CanonicalizeBindings(), relax.transform.DeadCodeElimination()
    return tvm.transform.Sequential(passes)(module)


def rewritten(module: Any, rewrite: Callable[[Block], Iterable[Any]]) -> Any:
    module = module.clone()
    module["main"] = with_bindings(module["main"], rewrite)
    return tidied(module)
