"""The values of an ONNX graph on their way to Relax, and the builder that emits their operators."""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm
from numpy.typing import ArrayLike, NDArray
from tvm import relax
from tvm.relax import op

from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.kernels.sizes import Size


@dataclass(frozen=True, eq=False)
class Levels:
    """A quantised tensor is `(codes - zero) * scale`. The codes and the zero point are unsigned bytes."""

    codes: "Value"
    scale: "Value"
    zero: "Value"


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor, or with no `kind` a sequence of them."""

    kind: str
    shape: tuple[Size, ...]
    expression: Any = None
    array: NDArray[Any] | None = None
    """Its elements, if they are known before the model runs. An array of objects holds sizes that have ranges."""
    levels: Levels | None = None
    scales: NDArray[Any] | None = None
    """For weights that were quantised, what each is a whole multiple of. It broadcasts to their shape."""
    parts: "tuple[int, Sequence[Value]] | None" = None
    """The axis along which it was joined, and from what."""
    real: "Value | None" = None
    """For sums of integers, the same as floats, which is how our kernels give them."""

    @property
    def numbers(self) -> NDArray[Any] | None:
        """Its elements, if they are constant."""
        return None if self.array is None or self.array.dtype == object else self.array

    @property
    def listed(self) -> list[Size] | None:
        return None if self.array is None else self.array.ravel().tolist()

    @property
    def size(self) -> Size:
        return sizes.plain(math.prod(self.shape))


def constant(numbers: ArrayLike, kind: str | None = None) -> Value:
    array = np.asarray(numbers, kind, order="C")
    return Value(array.dtype.name, array.shape, array=array)


def known(elements: Any, kind: str = "int64") -> Value:
    """Return a tensor of sizes."""
    array = np.asarray(np.frompyfunc(sizes.plain, 1, 1)(np.asarray(elements, object)), object)
    return Value(kind, array.shape, array=array) if sizes.symbols(array.flat) else constant(array, kind)


def to_tir(shape: Sequence[Size]) -> list[Any]:
    return [sizes.to_tir(sizes.plain(each)) for each in shape]


def characters(text: str) -> Any:
    """Return a name for an error at run time."""
    return relax.const(np.frombuffer(text.encode()[:300], np.uint8))


class Builder:
    def __init__(self) -> None:
        self.blocks = relax.BlockBuilder()
        self._constants, self._fresh = dict[Value, Any](), itertools.count()
        self.node = ""
        """The node that is being converted, as an error at run time names it."""

    @property
    def label(self) -> Any:
        return characters(self.node)

    def tensor(self, value: Value) -> Any:
        """Return a value as Relax has it."""
        if value.array is None:
            return value.expression
        if value.numbers is None:
            flat = op.shape_to_tensor(relax.ShapeExpr(to_tir(value.array.ravel().tolist())))
            return self.blocks.emit(op.astype(op.reshape(flat, value.shape), value.kind))
        if value not in self._constants:
            self._constants[value] = relax.const(value.array, value.kind)
        return self._constants[value]

    def emit(self, expression: Any) -> Value:
        """An axis whose size cannot be told gets a symbol of its own."""
        if isinstance(expression, tvm.ir.GenericConst):
            return constant(expression.value.numpy())
        if not isinstance(expression, relax.Expr) or isinstance(expression, relax.Tuple):
            return Value("", (), expression)
        var = expression if isinstance(expression, relax.Var) else self.blocks.emit(expression)
        if not isinstance(var.ty, relax.TensorType):
            return Value("", (), var)
        if var.ty.ndim < 0:
            raise ValueError("the number of its axes depends on the data")
        found = list(map(_size, getattr(var.ty.shape, "values", [None] * var.ty.ndim)))
        kind, shape = str(var.ty.dtype), [sizes.symbol(f"d{next(self._fresh)}") if n is None else n for n in found]
        if None in found:
            var = self.blocks.match_cast(var, relax.TensorType(to_tir(shape), kind))
        return Value(kind, tuple(shape), var)

    def call(self, operator: Callable[..., Any], *arguments: Any, **attributes: Any) -> Value:
        given = (self.tensor(each) if isinstance(each, Value) else each for each in arguments)
        return self.emit(operator(*given, **attributes))

    def matched(self, value: Value, shape: Sequence[Size]) -> Value:
        """Give a value a shape that it cannot be shown to have. The library fails if it has another.

        TVM's `match_cast` would not do, as its passes take the two shapes for equal and drop it.
        """
        if tuple(shape) == value.shape:
            return value
        result = relax.TensorType(to_tir(shape), value.kind)
        return self.emit(relax.call_dps_packed("supersonic.checked_shape", (self.tensor(value), self.label), result))

    def reshaped(self, value: Value, shape: Sequence[Size]) -> Value:
        shape, size = tuple(map(sizes.plain, shape)), sizes.plain(math.prod(shape))
        if value.numbers is not None and isinstance(size, int):
            return constant(value.numbers.reshape(shape))
        if size != value.size:
            value = self.matched(self.reshaped(value, [value.size]), [size])
        return value if shape == value.shape else self.call(op.reshape, value, to_tir(shape))

    def sliced(self, value: Value, axis: int, start: Size, count: Size, step: int = 1) -> Value:
        """The slice must lie inside the axis."""
        if step < 0:
            value, start, step = self.call(op.flip, value, axis), value.shape[axis] - 1 - start, -step
        if start == 0 and step == 1 and count == value.shape[axis]:
            return value
        begin, end = to_tir([start, start + (count - 1) * step + 1 if count != 0 else start])
        return self.call(op.strided_slice, value, [axis % len(value.shape)], [begin], [end], [step], True)

    def broadcast(self, value: Value, shape: Sequence[Size]) -> Value:
        return value if tuple(shape) == value.shape else self.call(op.broadcast_to, value, to_tir(shape))

    def cast(self, value: Value, kind: str) -> Value:
        if value.numbers is not None:
            return constant(value.numbers, kind)
        return value if value.kind == kind else self.call(op.astype, value, kind)

    def aligned(self, values: Sequence[Value], free: Sequence[int] = ()) -> list[Value]:
        """Make tensors agree on each size that is not 1, but for the `free` axes, which count from the end."""
        wanted: dict[int, Size] = {}
        for value in sorted(values, key=lambda each: len(sizes.symbols(each.shape))):
            for axis, size in enumerate(value.shape, -len(value.shape)):
                if size != 1 and axis not in free:
                    wanted.setdefault(axis, size)
        return [
            self.matched(
                each, [1 if n == 1 else wanted.get(at, n) for at, n in enumerate(each.shape, -len(each.shape))]
            )
            for each in values
        ]


def _size(given: Any) -> Size | None:
    def named(var: Any) -> Any:
        if not var.same_as(sizes.variable(sizes.symbol(var.name))):
            raise KeyError(var.name)
        return sizes.symbol(var.name)

    with contextlib.suppress(KeyError):
        return None if given is None else sizes.from_tir(given, named)
    return None
