"""Lists the kernels that a graph calls, and gives each its code."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from tvm import relax

from supersonic_tasks.tvm.kernels import functions, sizes
from supersonic_tasks.tvm.kernels.calls import operation_of
from supersonic_tasks.tvm.kernels.operations import Operation, mapped, title
from supersonic_tasks.tvm.kernels.schedule import Schedule
from supersonic_tasks.tvm.lowering.block import Block, array_of, every_binding, sizes_of, tidied, type_of, with_bindings


def called(module: Any) -> Counter[Operation]:
    """Return how often each operation is called. One that has ranges counts at each of its points."""
    return Counter(each for operation in _operations(module) for each in functions.at_points(operation))


def weight_bytes(module: Any) -> int:
    return sum(math.prod(each.weights) * (1 if getattr(each, "integers", "") else 4) for each in _operations(module))


def _operations(module: Any) -> Iterator[Operation]:
    return filter(None, (operation_of(each.value) for each in every_binding(module["main"].body)))


def scheduled(module: Any, schedule_of: Callable[[Operation], Schedule]) -> Any:
    """Write each kernel's function, and pack its weights."""
    builder, written = relax.BlockBuilder(module), dict[Any, Any]()

    def bindings(block: Block) -> Iterator[Any]:
        for binding in block.bindings:
            if not (operation := operation_of(binding.value)):
                yield binding
                continue
            points, arguments = functions.at_points(operation), list(binding.value.args[1].fields)
            if operation.weights:  # They are packed alike at every point.
                weights = array_of(arguments[place := len(operation.sources)])
                assert weights is not None
                arguments[place] = relax.const(functions.packed(points[0], schedule_of(points[0]), weights))
            tensors = tuple((sizes_of(each) or (), type_of(each)) for each in (*arguments, binding.var))
            used = [size for shape, _ in tensors for size in shape]
            mapped(operation, used.append)
            names = sizes.symbols(used)
            if (operation, tensors) not in written:
                function = functions.function(operation, list(map(schedule_of, points)), tensors, names)
                written[operation, tensors] = builder.add_func(function, title(points[-1]))
            arguments = [*map(sizes.variable, names), *arguments]
            yield relax.VarBinding(binding.var, relax.call_tir(written[operation, tensors], arguments, binding.var.ty))

    main = with_bindings(module["main"], bindings)
    module = builder.get()
    module["main"] = main
    return tidied(module)
