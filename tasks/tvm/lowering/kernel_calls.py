"""Lists the kernels that a rewritten graph calls, and gives each its code."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from tvm import relax

from supersonic_tasks.tvm.kernels import functions
from supersonic_tasks.tvm.kernels.operations import Operation, title
from supersonic_tasks.tvm.kernels.schedule import Schedule
from supersonic_tasks.tvm.lowering.block import Block, array_of, shape_of, tidied, with_bindings
from supersonic_tasks.tvm.lowering.rewriter import operation_of


def called(module: Any) -> Counter[Operation]:
    """Return how often each operation is called."""
    values = (binding.value for block in module["main"].body.blocks for binding in block.bindings)
    return Counter(filter(None, map(operation_of, values)))


def scheduled(module: Any, schedule_of: Callable[[Operation], Schedule]) -> Any:
    """Write each kernel's function, and pack its weights."""
    builder, names = relax.BlockBuilder(module), dict[Any, Any]()

    def bindings(block: Block) -> Iterator[Any]:
        for binding in block.bindings:
            if not (operation := operation_of(binding.value)):
                yield binding
                continue
            schedule, arguments = schedule_of(operation), list(binding.value.args[1].fields)
            if operation.weights:
                weights = array_of(arguments[1])
                assert weights is not None
                arguments[1] = relax.const(functions.packed(operation, schedule, weights))
            key = operation, tuple(map(shape_of, (*arguments, binding.var)))
            if key not in names:
                names[key] = builder.add_func(functions.function(operation, schedule, key[1]), title(operation))
            yield relax.VarBinding(binding.var, relax.call_tir(names[key], arguments, binding.var.ty))

    main = with_bindings(module["main"], bindings)
    module = builder.get()
    module["main"] = main
    return tidied(module)
