"""Replaces calls by calls to our kernels, which are named for their operations and have no code yet.

An image stays with its channels innermost from one kernel to the next, and what is transposed, sliced or reshaped stays
where it is. Every variable still gets its value in the model's own layout too, and what nothing uses is dropped at the
end. So only the copies that are needed remain.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tvm import relax

from supersonic_tasks.tvm.kernels import calls, sizes
from supersonic_tasks.tvm.kernels.operations import (
    COLUMN,
    FLOAT,
    SPREAD,
    WHOLE,
    Convolution,
    Copy,
    Join,
    Operation,
    Product,
    Selection,
    Sizes,
    Window,
    mapped,
    strides_of,
)
from supersonic_tasks.tvm.lowering import chains, patterns
from supersonic_tasks.tvm.lowering.block import Block, array_of, rewritten, shape_of, type_of
from supersonic_tasks.tvm.lowering.chains import Chain
from supersonic_tasks.tvm.lowering.constants import simplified
from supersonic_tasks.tvm.lowering.patterns import CHANNELS, Channels, Match, ViewOf
from supersonic_tasks.tvm.lowering.views import View

MAX_PLANAR_CHANNELS = 4
"""A convolution reads so few channels straight from planes. More are transposed first."""
_CONVOLUTIONS = ("nn.conv1d", "nn.conv2d")
_MATCHERS: Mapping[str, Callable[[Block, Any, ViewOf], Match | None]] = {
    **dict.fromkeys(_CONVOLUTIONS, patterns.convolution),
    **dict.fromkeys(("nn.max_pool1d", "nn.max_pool2d", "nn.avg_pool1d", "nn.avg_pool2d"), patterns.pool),
    **dict.fromkeys(("sum", "mean", "max", "min"), patterns.reduction),
    "matmul": patterns.product,
    "nn.softmax": patterns.softmax,
    "nn.layer_norm": patterns.layer_norm,
    "divide": patterns.spelled_layer_norm,
    "concat": patterns.join,
}


def with_kernels(module: Any) -> Any:
    return rewritten(simplified(module), lambda block: _Rewriter(block).bindings())


class _Rewriter:
    def __init__(self, block: Block) -> None:
        self._block, self._bindings = block, list[Any]()
        self._views: dict[Any, View] = {}
        self._copies: dict[tuple[Any, int], Any] = {}
        """For a variable and an axis, the tensor that has it with that axis innermost."""
        self._channels: dict[Any, Channels] = {}
        self._pending: dict[Any, tuple[Match, Chain]] = {}
        """The kernels that wait for their last variable's turn, since by then their operands are computed."""
        self._taken: set[Any] = set()

    def bindings(self) -> list[Any]:
        for binding in self._block.bindings:
            var = binding.var
            if var not in self._taken and var in self._block.values and shape_of(var):
                self._plan(var)
            if var in self._pending:
                self._emit(var, *self._pending.pop(var))
            elif var in self._views:
                self._bind(var)
            else:
                self._bindings.append(binding)
        return self._bindings

    def _view(self, var: Any) -> View:
        return self._views.get(var) or View.of(var, shape_of(var))

    def _plan(self, var: Any) -> None:
        """If a kernel can compute a variable, find what else of the block it can do."""
        block, matcher = self._block, _MATCHERS.get(self._block.name(var))
        if match := self._selection(var) or (matcher and matcher(block, var, self._view)):
            match, chain = self._first_steps(var, match)
            if not isinstance(match.operation, Join):
                match, chain = self._transposed(match, chains.extended(block, chain, self._taken))
            if self._is_lone_window(match, chain):
                self._taken.update(chain.numbers)  # TVM fuses these with it.
                return
        elif found := self._elementwise(var):
            match, chain = found
        else:
            if view := patterns.view(block, var, self._view):
                self._views[var] = view
            return
        self._taken.update(chain.numbers)
        self._pending[chain.last] = match, chain

    def _is_lone_window(self, match: Match, chain: Chain) -> bool:
        """With no convolution before or after it, transposing there and back would cost more than the window itself."""
        image = match.sources[0]
        if not isinstance(match.operation, Window) or self._view(image).moved(CHANNELS).is_whole:
            return False
        if sizes.symbols(shape_of(image)) or type_of(image) != FLOAT or patterns.is_image(self._view(image)):
            return False
        return all(self._block.name(each) not in _CONVOLUTIONS for each in self._block.users(chain.last))

    def _first_steps(self, var: Any, match: Match) -> tuple[Match, Chain]:
        chain = Chain(var, match.axis, sizes.plain(match.operation.columns), {var: 0})
        if match.weights is None:
            return match, chains.with_affine(chain, *match.affine)
        factor, term = chains.scaled(self._block, chain, self._taken)
        if factor is not None and not getattr(match.operation, "integers", ""):
            match, factor = replace(match, weights=match.weights * factor), None
        return match, chains.with_affine(chain, factor, term)

    def _transposed(self, match: Match, chain: Chain) -> tuple[Match, Chain]:
        """Have a product store its result where a following transposition would put it."""
        block, operation, (user, *others) = self._block, match.operation, [*self._block.users(chain.last), None]
        if (
            not (isinstance(operation, Product) and operation.right)
            or len(others) != 1
            or block.name(user) != "permute_dims"
        ):
            return match, chain
        order, strides = patterns.order_of(block, user), strides_of(shape_of(user))
        is_unshaped = shape_of(chain.last) == (*operation.batch, operation.height, operation.columns)
        if not is_unshaped or order[-1] != len(order) - 1 or chain.reads(WHOLE, SPREAD):
            return match, chain
        output = tuple(strides[order.index(axis)] for axis in range(len(order)))
        chain.numbers[user], chain.last = 0, user
        return replace(match, operation=replace(operation, output=output)), chain

    def _selection(self, var: Any) -> Match | None:
        found = patterns.channels(self._block, var, self._channels)
        sources = list(dict.fromkeys(image for image, _ in found))
        if not any(patterns.is_image(self._view(each)) for each in sources):
            return None
        self._channels[var], widths = found, tuple(shape_of(each)[1] for each in sources)
        starts = {each: sum(widths[:at]) for at, each in enumerate(sources)}
        picks = tuple(starts[image] + channel for image, channel in found)
        return Match(Selection(shape_of(var)[0] * math.prod(shape_of(var)[2:]), widths, picks), sources, CHANNELS)

    def _elementwise(self, var: Any) -> tuple[Match, Chain] | None:
        """Match elementwise operators that follow no kernel."""
        block, shape = self._block, shape_of(var)
        whole = [each for each in block.arguments(var, *chains.ELEMENTWISE) if shape_of(each) == shape]
        sources = [chains.source_of(block, each) for each in whole if array_of(each) is None]
        if not (sources := sorted(sources, key=lambda each: block.name(each) == "broadcast_to")):
            return None
        source, axis = sources[0], CHANNELS if any(patterns.is_image(self._view(each)) for each in sources) else -1
        chain = chains.extended(block, Chain(source, axis, shape[axis], {source: 0}), self._taken, var)
        if var not in chain.numbers:
            return None
        view, by_columns = self._view(source).moved(axis), chain.reads(COLUMN, SPREAD)
        if by_columns and len(view.axes[-1]) > 1:
            view = View.of(self._laid_out(source, axis), shape, axis).moved(axis)
        return Match(_copy(view, by_columns), [view], axis), chain

    def _emit(self, var: Any, match: Match, chain: Chain) -> None:
        operation, shape, axis = replace(match.operation, steps=tuple(chain.steps)), shape_of(var), match.axis
        sources = list(match.sources)
        if isinstance(operation, Convolution) and self._is_planar(sources[0]):
            operation, sources[0] = replace(operation, planar=True), self._view(sources[0])
        arguments = [each.base if isinstance(each, View) else self._laid_out(each, axis) for each in sources]
        operands = [self._laid_out(each, axis if kind == WHOLE else -1) for kind, each in chain.operands]
        weights = []
        if (array := match.weights) is not None:
            if isinstance(operation, Convolution):
                array = np.moveaxis(array.reshape(*array.shape[:3], operation.groups, -1), 3, 0)
            weights.append(relax.const(np.ascontiguousarray(array)))
        call = _call(operation, arguments, var, weights, operands)
        if View.of(var, shape, axis).is_whole:
            self._bindings.append(relax.VarBinding(var, call))
        else:
            self._views[var] = View.of(self._named(call), shape, axis)
            self._bind(var)

    def _bind(self, var: Any) -> None:
        """Give a variable that is a view its value."""
        view = self._views[var]
        value = relax.op.reshape(view.base, var.ty.shape) if view.is_whole else _call(_copy(view), [view.base], var)
        self._bindings.append(relax.VarBinding(var, value))

    def _is_planar(self, image: Any) -> bool:
        return self._view(image).is_whole and 1 < shape_of(image)[CHANNELS] <= MAX_PLANAR_CHANNELS

    def _laid_out(self, var: Any, axis: int) -> Any:
        """Return a tensor that has a variable's values with an axis innermost, in any shape."""
        if set(shape := shape_of(var)) <= {1}:
            return var
        if (view := self._view(var).moved(axis)).is_whole:
            return view.base
        if View.of(var, shape, axis).is_whole:
            return var
        if (array := array_of(var)) is not None:
            return relax.const(np.ascontiguousarray(np.moveaxis(array, axis, -1)))
        if (var, axis) not in self._copies:
            self._copies[var, axis] = self._named(_call(_copy(view), [view.base], var))
        return self._copies[var, axis]

    def _named(self, call: Any) -> Any:
        var = relax.DataflowVar("moved", call.ty_args[0])
        self._bindings.append(relax.VarBinding(var, call))
        return var


def _copy(view: View, by_columns: bool = False) -> Copy:
    """Return the kernel that reads a view in order, in rows that are as long as can be, or else are its last axis."""
    factors = (*replace(view, axes=view.axes[:-1]).flat, *(view.axes[-1] or [(1, 0)])) if by_columns else view.flat
    shape: Sizes
    shape, strides = zip(*(factors or [(1, 0)]), strict=True)
    return Copy(shape, strides, start=view.start)


def _call(operation: Operation, sources: Sequence[Any], result: Any, weights: Any = (), operands: Any = ()) -> Any:
    """The call's output has the type of `result`, whichever way its values lie."""
    types = tuple(map(type_of, (*sources, *operands, result)))
    operation = replace(mapped(operation, sizes.plain), types=() if set(types) == {FLOAT} else types)
    return calls.call(operation, [*sources, *weights, *operands], result.ty)
