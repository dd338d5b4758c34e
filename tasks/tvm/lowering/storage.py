"""Mends TVM's plan of a graph's memory, which reuses a buffer from one branch where that branch has not run."""

from collections.abc import Iterator, Mapping
from typing import Any

import tvm
from tvm import relax

from supersonic_tasks.tvm.lowering.block import every_binding

_STORAGE, _TENSOR = (tvm.ir.Op.get(f"relax.memory.alloc_{each}") for each in ("storage", "tensor"))


def allocated_in_scope(module: Any, _: Any) -> Any:
    """Allocate each buffer anew where it is used outside the branch that made it."""
    for name, function in module.functions_items():
        if isinstance(function, relax.Function):
            allocations = {each.var: each.value for each in every_binding(function.body) if _is(each.value, _STORAGE)}
            body = _scoped(function.body, allocations, {})
            module[name] = relax.Function(function.params, body, function.ret_ty, function.is_pure, function.attrs)
    return relax.transform.Normalize()(module)


def _is(value: Any, operator: Any) -> bool:
    return isinstance(value, relax.Call) and value.op.same_as(operator)


def _scoped(body: Any, allocations: Mapping[Any, Any], outer: Mapping[Any, Any]) -> Any:
    """`outer` has, for each buffer of the plan that exists before the body runs, the variable that holds it."""
    held = dict(outer)

    def mended(binding: Any) -> Iterator[Any]:
        value = binding.value
        if isinstance(value, relax.If):
            branches = (_scoped(each, allocations, held) for each in (value.true_branch, value.false_branch))
            binding = relax.VarBinding(binding.var, relax.If(value.cond, *branches))
        elif _is(value, _STORAGE):
            held[binding.var] = binding.var
        elif _is(value, _TENSOR):
            storage, *place = value.args
            if storage not in held:
                held[storage] = relax.Var("storage", storage.ty)
                yield relax.VarBinding(held[storage], allocations[storage])
            binding = relax.VarBinding(binding.var, relax.Call(_TENSOR, [held[storage], *place]))
        yield binding

    blocks = [relax.BindingBlock([new for each in block.bindings for new in mended(each)]) for block in body.blocks]
    return relax.SeqExpr(blocks, body.body)
