"""Replaces calls by calls to our kernels, which are named for their operations and have no code yet.

An image stays with its channels innermost from one kernel to the next. Every variable still gets its value in the
model's own layout too, and what nothing uses is dropped at the end. So only the transpositions that are needed remain.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tvm import relax

from supersonic_tasks.tvm.kernels import operations
from supersonic_tasks.tvm.kernels.operations import (
    COLUMN,
    WHOLE,
    Convolution,
    Copy,
    Operation,
    Product,
    Selection,
    Sizes,
    Window,
    strides_of,
)
from supersonic_tasks.tvm.lowering import chains, patterns
from supersonic_tasks.tvm.lowering.block import Block, array_of, operator_of, rewritten, shape_of
from supersonic_tasks.tvm.lowering.chains import Chain
from supersonic_tasks.tvm.lowering.constants import simplified
from supersonic_tasks.tvm.lowering.patterns import Channels, Match

MAX_PLANAR_CHANNELS = 4
"""A convolution reads so few channels straight from planes. More are transposed first."""
_PREFIX = "kernel:"
_MATCHERS: Mapping[str, Callable[[Block, Any], Match | None]] = {
    "nn.conv2d": patterns.convolution,
    "nn.max_pool2d": patterns.pool,
    "nn.avg_pool2d": patterns.pool,
    "nn.adaptive_avg_pool2d": patterns.global_mean,
    "mean": patterns.global_mean,
    "matmul": patterns.product,
    "nn.softmax": patterns.softmax,
    "nn.layer_norm": patterns.layer_norm,
    "divide": patterns.spelled_layer_norm,
    "permute_dims": patterns.transposition,
}


def with_kernels(module: Any) -> Any:
    return rewritten(simplified(module), lambda block: _Rewriter(block).bindings())


def operation_of(value: Any) -> Operation | None:
    """Return the operation of a call that `with_kernels` made, or `None` for anything else."""
    name = getattr(value.args[0], "global_symbol", "") if operator_of(value) == "call_dps_packed" else ""
    return operations.from_json(json.loads(name.removeprefix(_PREFIX))) if name.startswith(_PREFIX) else None


class _Rewriter:
    def __init__(self, block: Block) -> None:
        self._block, self._bindings = block, list[Any]()
        self._innermost: dict[Any, Any] = {}
        """For an image, the tensor that has it with its channels innermost."""
        self._channels: dict[Any, Channels] = {}
        self._taken: set[Any] = set()
        self._pending: dict[Any, tuple[Match, Chain]] = {}
        """The kernels that wait for their last variable's turn, since by then their operands are computed."""

    def bindings(self) -> list[Any]:
        variables = [each.var for each in self._block.bindings]
        for at, binding in enumerate(self._block.bindings):
            var = binding.var
            if var not in self._taken and var in self._block.values and shape_of(var):
                self._plan(var, variables[at:])
            if var in self._pending:
                self._emit(var, *self._pending.pop(var))
            else:
                self._bindings.append(binding)
        return self._bindings

    def _plan(self, var: Any, rest: Sequence[Any]) -> None:
        """If a kernel can compute a variable, find what it can do of the `rest` of the block too."""
        block, matcher = self._block, _MATCHERS.get(self._block.name(var))
        if match := (matcher and matcher(block, var)) or self._selection(var):
            match, chain = self._first_steps(var, match)
            chain = chains.extended(block, chain, rest[1:], self._taken)
            match, chain = self._transposed(match, chain)
            if self._is_lone_window(match, chain):
                self._taken.update(chain.numbers)  # TVM fuses these with it.
                return
        elif found := self._elementwise(var, rest):
            match, chain = found
        else:
            return
        self._taken.update(chain.numbers)
        self._pending[chain.last] = match, chain

    def _is_lone_window(self, match: Match, chain: Chain) -> bool:
        """With no convolution before or after it, transposing there and back would cost more than the window itself."""
        image = match.sources[0]
        if (
            not isinstance(match.operation, Window)
            or image in self._innermost
            or _same_in_both_layouts(shape_of(image))
        ):
            return False
        return all(self._block.name(each) != "nn.conv2d" for each in self._block.users(chain.last))

    def _first_steps(self, var: Any, match: Match) -> tuple[Match, Chain]:
        axis = 1 if match.images else -1
        if match.weights is not None:
            chain, factors = chains.scaled(self._block, var, axis, self._taken)
            return match if factors is None else replace(match, weights=match.weights * factors), chain
        chain = Chain(var, axis, {var: 0})
        for name, operand in zip(("multiply", "add"), match.affine, strict=False):
            chain.numbers[var] = chain.add(name, chain.numbers[var], chain.read(COLUMN, operand))
        return match, chain

    def _transposed(self, match: Match, chain: Chain) -> tuple[Match, Chain]:
        """Have a product store its result where a following transposition would put it."""
        block, operation, (user, *others) = self._block, match.operation, [*self._block.users(chain.last), None]
        if not isinstance(operation, Product) or len(others) != 1 or block.name(user) != "permute_dims":
            return match, chain
        order, strides = patterns.order_of(block, user), strides_of(shape_of(user))
        if len(order) != len(operation.output) or order[-1] != len(order) - 1 or WHOLE in dict(chain.operands):
            return match, chain
        output = tuple(strides[order.index(axis)] for axis in range(len(order)))
        chain.numbers[user], chain.last = 0, user
        return replace(match, operation=replace(operation, output=output)), chain

    def _selection(self, var: Any) -> Match | None:
        found = patterns.channels(self._block, var, self._channels)
        sources = list(dict.fromkeys(image for image, _ in found))
        if not any(each in self._innermost for each in sources):
            return None
        self._channels[var], widths = found, tuple(shape_of(each)[1] for each in sources)
        starts = {each: sum(widths[:at]) for at, each in enumerate(sources)}
        picks = tuple(starts[image] + channel for image, channel in found)
        return Match(Selection(math.prod(shape_of(var)) // len(picks), widths, picks), sources, True)

    def _elementwise(self, var: Any, rest: Sequence[Any]) -> tuple[Match, Chain] | None:
        """Match elementwise operators that follow no kernel."""
        shape = shape_of(var)
        whole = [each for each in self._block.arguments(var, *chains.ELEMENTWISE) if shape_of(each) == shape]
        if not (sources := [each for each in whole if array_of(each) is None]):
            return None
        source, images = sources[0], any(each in self._innermost for each in sources)
        chain = chains.extended(self._block, Chain(source, 1 if images else -1, {source: 0}), rest, self._taken, source)
        if var not in chain.numbers:
            return None
        columns = shape[chain.axis]
        return Match(Copy((math.prod(shape) // columns, columns), (columns, 1)), [source], images), chain

    def _emit(self, var: Any, match: Match, chain: Chain) -> None:
        operation, shape = replace(match.operation, steps=tuple(chain.steps)), shape_of(var)
        laid_out = self._with_channels_innermost if match.images else self._block.unshaped
        if isinstance(operation, Convolution) and self._is_planar(match.sources[0]):
            operation, arguments = replace(operation, planar=True), [self._block.unshaped(match.sources[0])]
        else:
            arguments = list(map(laid_out, match.sources))
        if (weights := match.weights) is not None:
            if isinstance(operation, Convolution):
                weights = np.moveaxis(weights.reshape(*weights.shape[:3], operation.groups, -1), 3, 0)
            arguments.append(relax.const(np.ascontiguousarray(weights)))
        arguments += [laid_out(each) if kind == WHOLE else self._block.unshaped(each) for kind, each in chain.operands]
        if match.images and not _same_in_both_layouts(shape):
            images, channels, area = shape[0], shape[1], shape[2] * shape[3]
            self._innermost[var] = self._named(_call(operation, arguments, (images, area, channels)))
            operation = Copy((images, channels, area), (area * channels, 1, channels))
            arguments = [self._innermost[var]]
        self._bindings.append(relax.VarBinding(var, _call(operation, arguments, shape)))

    def _is_planar(self, image: Any) -> bool:
        return image not in self._innermost and 1 < shape_of(image)[1] <= MAX_PLANAR_CHANNELS

    def _with_channels_innermost(self, image: Any) -> Any:
        shape = shape_of(image)
        if _same_in_both_layouts(shape):
            return self._block.unshaped(image)
        if (array := array_of(image)) is not None:
            return relax.const(np.ascontiguousarray(np.moveaxis(array, 1, -1)))
        if image not in self._innermost:
            images, channels, area = shape[0], shape[1], shape[2] * shape[3]
            copy = Copy((images, area, channels), (area * channels, 1, area))
            self._innermost[image] = self._named(_call(copy, [self._block.unshaped(image)], copy.shape))
        return self._innermost[image]

    def _named(self, call: Any) -> Any:
        var = relax.DataflowVar("innermost", call.ty_args[0])
        self._bindings.append(relax.VarBinding(var, call))
        return var


def _same_in_both_layouts(shape: Sizes) -> bool:
    return shape[1] == 1 or math.prod(shape[2:]) == 1


def _call(operation: Operation, arguments: Sequence[Any], shape: Sizes) -> Any:
    name = _PREFIX + json.dumps(operations.to_json(operation))
    return relax.call_dps_packed(name, relax.Tuple(arguments), relax.TensorType(shape, "float32"))
