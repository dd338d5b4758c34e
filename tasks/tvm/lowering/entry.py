"""Prepares a model's graph for its callers' arrays, which it reads where they lie."""

from typing import Any

import tvm
import tvm_ffi
from tvm import relax, tirx
from tvm.tirx import compilation_pipeline

from supersonic_tasks.tvm.importing.values import characters
from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.lowering.block import sizes_of


def with_checked_inputs(module: Any, _: Any) -> Any:
    """Begin with runtime.c's check of each input, and plan memory once, for the ends of the ranges.

    The graph must have no dataflow blocks any more, as the checks give nothing that is used.
    """
    main, checks, largest = module["main"], [], dict[str, int]()
    for each in main.params:
        shape = sizes_of(each) or ()
        ends = relax.const([list(sizes.bounds(size)) for size in shape] or [[0, 0]], "int64")
        call = relax.Call(relax.ExternFunc("supersonic.check_input"), [each, ends, characters(f"input '{each.name}'")])
        checks.append(relax.VarBinding(relax.Var("checked"), call))
        largest |= {str(name): sizes.bounds(name)[1] for name in sizes.symbols(shape)}
    body = relax.SeqExpr([relax.BindingBlock(checks), *main.body.blocks], _owned(main.body.body, main.params))
    main = relax.Function(main.params, body, main.ret_ty, main.is_pure, main.attrs)
    # TVM's pool would else keep a buffer for every size that an output has ever had.
    planned = {"tir_var_upper_bound": largest, "relax.memory_plan_dynamic_func_output": True}
    module["main"] = main.with_attrs(planned) if largest else main
    return relax.transform.Normalize()(module)


def _owned(result: Any, inputs: Any) -> Any:
    """An output that only reshapes an input would share its memory, so runtime.c copies it."""
    if isinstance(kind := result.ty, relax.TupleType):
        return relax.Tuple([_owned(relax.TupleGetItem(result, at), inputs) for at in range(len(kind.fields))])
    return relax.Call(relax.ExternFunc("supersonic.owned"), [result, *inputs], ty_args=[kind])


def unaligned_pipeline() -> str:
    """Return the name of a TIR pipeline whose code does not assume that tensors start at multiples of 64 bytes.

    It leaves strides to runtime.c, since TVM refuses those that NumPy gives an empty array.
    """

    def without_promise(statement: Any) -> Any:
        return statement.body if statement.attr_key == "storage_alignment" else statement

    def without_strides(statement: Any) -> Any:
        is_of_strides = any("compact array" in each.value for each in statement.message_parts)
        return tirx.Evaluate(0) if is_of_strides else statement

    def rewritten(function: Any, *_: Any) -> Any:
        return function.with_body(
            tvm_ffi.structural_map(
                function.body, [(tirx.AttrStmt, without_promise), (tirx.AssertStmt, without_strides)]
            )
        )

    usual, *finishing = compilation_pipeline.get_tir_pipeline("default")
    passes = tvm.transform.Sequential([usual, tirx.transform.prim_func_pass(rewritten, opt_level=0)])
    compilation_pipeline.register_tir_pipeline(__name__, lambda: (passes, *finishing))
    return __name__
