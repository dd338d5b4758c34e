"""Reads and replaces the bindings of a Relax dataflow block."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import relax

from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.kernels.code import BYTE
from supersonic_tasks.tvm.kernels.operations import FLOAT, Sizes

RESHAPES = ("reshape", "squeeze", "expand_dims", "flatten")


class Block:
    """A block's bindings in order, with what defines and what uses each variable."""

    def __init__(self, bindings: Sequence[Any]) -> None:
        self.bindings = list(bindings)
        self.values = {each.var: each.value for each in bindings if isinstance(each, relax.VarBinding)}
        self.places = {each.var: at for at, each in enumerate(bindings)}
        self.has_bytes = any(shape_of(each) and type_of(each) == BYTE for each in self.values)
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


def operator_of(value: Any) -> str:
    called = isinstance(value, relax.Call) and isinstance(value.op, tvm.ir.Op)
    return str(value.op.name).removeprefix("relax.") if called else ""


def sizes_of(value: Any) -> Sizes | None:
    """Return a tensor's shape, or `None` if it is no tensor of a known shape."""
    try:
        return tuple(map(sizes.from_tir, value.ty.shape))
    except (AttributeError, KeyError, TypeError):
        return None


def type_of(value: Any) -> str:
    return str(value.ty.dtype)


def shape_of(value: Any) -> Sizes:
    """Return the shape of a tensor that kernels can handle: float32 or bytes, never empty or huge. Else return ()."""
    shape = sizes_of(value)
    return shape if shape and sizes.fit_kernels(shape) and type_of(value) in (FLOAT, BYTE) else ()


def is_single(value: Any) -> bool:
    """Return whether a tensor has one value that kernels can read, with or without axes."""
    shape = sizes_of(value)
    return shape is not None and set(shape) <= {1} and type_of(value) in (FLOAT, BYTE)


def array_of(value: Any) -> NDArray[Any] | None:
    """Return a float32 constant's values without copying them, or `None` for anything else."""
    constant = isinstance(value, tvm.ir.GenericConst) and isinstance(value.value, tvm.runtime.Tensor)
    return np.from_dlpack(value.value) if constant and type_of(value) == FLOAT else None


def integers(values: Any) -> Sizes:
    return tuple(map(int, values))


def every_binding(body: Any) -> Iterator[Any]:
    """Yield the bindings of a function's body, with those of its branches."""
    for binding in (each for block in body.blocks for each in block.bindings):
        yield binding
        if isinstance(binding.value, relax.If):
            yield from every_binding(binding.value.true_branch)
            yield from every_binding(binding.value.false_branch)


def with_bindings(function: Any, rewrite: Callable[[Block], Iterable[Any]]) -> Any:
    """Return a function with new bindings in each of its dataflow blocks, those of its branches too."""

    def in_branches(binding: Any) -> Any:
        if not isinstance(value := binding.value, relax.If):
            return binding
        return relax.VarBinding(binding.var, relax.If(value.cond, new(value.true_branch), new(value.false_branch)))

    def new(body: Any) -> Any:
        blocks = [
            relax.DataflowBlock([*rewrite(Block(each.bindings))])
            if isinstance(each, relax.DataflowBlock)
            else relax.BindingBlock(list(map(in_branches, each.bindings)))
            for each in body.blocks
        ]
        return relax.SeqExpr(blocks, body.body)

    return relax.Function(function.params, new(function.body), function.ret_ty, function.is_pure, function.attrs)


def tidied(module: Any) -> Any:
    """Infer the types of new bindings, and drop what nothing uses any more."""
    passes = relax.transform.Normalize(), relax.transform.CanonicalizeBindings(), relax.transform.DeadCodeElimination()
    return tvm.transform.Sequential(passes)(module)


def rewritten(module: Any, rewrite: Callable[[Block], Iterable[Any]]) -> Any:
    module = module.clone()
    module["main"] = with_bindings(module["main"], rewrite)
    return tidied(module)
