"""Writes a TIR function statement by statement, with explicit vectors."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import tvm
import tvm_ffi
from tvm import s_tir, tirx

from supersonic_tasks.tvm.kernels.operations import FLOAT, Sizes
from supersonic_tasks.tvm.kernels.schedule import covering, divides

BYTE, WORD = "uint8", "int32"
LINE = 16
"""The values in a cache line."""
OWN = "supersonic.kernel"
"""The attribute that marks a function as one of our kernels."""
_NARROW = (BYTE, "int8", "int16")
_OPAQUE = 8
"""The `op_pattern` of a function that TVM must not fuse with others."""


def vector_of(kind: str, lanes: int) -> str:
    return f"{kind}x{lanes}" if lanes > 1 else kind


def splat(value: Any, lanes: int) -> Any:
    """Return a vector that has one value in every lane."""
    scalar = tirx.const(value, FLOAT) if isinstance(value, int | float) else value
    return tirx.Broadcast(scalar, lanes) if lanes > 1 else scalar


def extreme(kind: Any, a: Any, b: Any) -> Any:
    """Return the `tirx.Max` or `tirx.Min` of two floats, or NaN if either is NaN.

    TVM's give their second operand then, so with a constant first they are right, and still one instruction.
    """
    for first, second in ((a, b), (b, a)):
        scalar = first.value if isinstance(first, tirx.Broadcast) else first
        if isinstance(scalar, tirx.FloatImm) and not math.isnan(scalar.value):
            return kind(first, second)
    return tirx.Select(tirx.isnan(a), a, kind(a, b))


def as_word(size: Any) -> Any:
    """Kernels index with 32 bits."""
    return size if isinstance(size, int) else tirx.Cast(WORD, size)


def moved_back(start: Any, tile: int, size: int) -> Any:
    """Return where a tile starts, if the last one is moved back so that it ends with the size."""
    if isinstance(start, int) and isinstance(size, int):
        return min(start, size - tile)
    return tirx.min(start, size - tile)


def unravel(index: Any, shape: Sizes) -> list[Any]:
    """Return the coordinates of a flat index."""
    found = []
    for size in reversed(shape[1:]):
        if isinstance(size, int):
            found.append(index % size if size > 1 else 0)
            index //= size
        else:  # Nothing is negative, which TVM cannot see.
            found.append(tirx.truncmod(index, size))
            index = tirx.truncdiv(index, size)
    return [index, *reversed(found)][: len(shape)]


def folded(code: "Code", vectors: Sequence[Any], join: Callable[[Any, Any], Any], lanes: int) -> Any:
    """Join some vectors, and then the lanes of the result, into one value."""
    value = code.let(functools.reduce(join, vectors))
    while lanes := lanes // 2:
        value = code.let(join(*(tirx.Shuffle([value], list(range(start, start + lanes))) for start in (0, lanes))))
    return value


def offset(coordinates: Sequence[Any], strides: Sequence[int]) -> Any:
    return sum(each * stride for each, stride in zip(coordinates, strides, strict=True))


def converted(value: Any, kind: str, lanes: int) -> Any:
    """Convert between floats and narrow integers, by way of the signed words that processors have instructions for."""
    return tirx.Cast(vector_of(kind, lanes), tirx.Cast(vector_of(WORD, lanes), value))


@dataclass(frozen=True)
class Memory:
    """A flat buffer, from `start` on. Narrow integers are loaded as floats, and stored from whole floats."""

    code: "Code"
    buffer: Any
    start: Any = 0

    def after(self, count: Any) -> Self:
        return replace(self, start=self.start + count)

    def read(self, at: Any, lanes: int = 1, stride: Any = 1) -> Any:
        """Load values as they are."""
        if isinstance(stride, int) and not stride:
            return splat(self.read(at), lanes)
        return tirx.BufferLoad(self.buffer, [self._index(at, lanes, stride)])

    def load(self, at: Any, lanes: int = 1, stride: Any = 1) -> Any:
        value = self.read(at, lanes, stride)
        return converted(value, FLOAT, lanes) if self.kind in _NARROW else value

    def store(self, at: Any, value: Any, lanes: int = 1) -> None:
        if self.kind in _NARROW and "float" in str(value.ty.dtype):
            value = converted(value, self.kind, lanes)
        self.code.add(tirx.BufferStore(self.buffer, value, [self._index(at, lanes, 1)]))

    @property
    def kind(self) -> str:
        return str(self.buffer.dtype)

    def prefetch(self, at: Any) -> None:
        """Ask for a line to be read into the second cache. An address past the buffer's end does no harm."""
        address = tirx.address_of(self.read(at))
        self.code.add(tirx.Evaluate(tirx.call_intrin("void", "tirx.prefetch", address, 0, 2, 1)))

    def _index(self, at: Any, lanes: int, stride: Any) -> Any:
        first = tirx.const(0, "int32") + self.start + at
        return tirx.Ramp(first, stride, lanes) if lanes > 1 else first


class Code:
    """The function under construction. Each statement goes into the innermost open loop or condition."""

    def __init__(self) -> None:
        self._bodies: list[list[Any]] = [[]]
        self._parameters: list[Any] = []
        self._named: dict[Any, Any] = {}

    def number(self, name: str) -> Any:
        """Add a parameter that is a size."""
        self._parameters.append(tirx.Var(name, "int64"))
        return self._parameters[-1]

    def tensor(self, shape: Sequence[Any], kind: str) -> Memory:
        """Add a parameter that is a tensor, and return a flat view of it."""
        parameter = tirx.decl_buffer(shape, kind, f"p{len(self._parameters)}")
        self._parameters.append(parameter)
        return self._viewed(parameter, as_word(math.prod(shape)), f"flat{len(self._parameters)}")

    def function(self) -> Any:
        attributes = {"tirx.noalias": True, "tirx.is_scheduled": True, "op_pattern": _OPAQUE, "s_tir": True, OWN: True}
        root = s_tir.SBlockRealize([], True, s_tir.SBlock([], [], [], "root", self._closed()))
        return tirx.PrimFunc(self._parameters, root).with_attr(attributes)

    def add(self, statement: Any) -> None:
        self._bodies[-1].append(statement)

    def let(self, value: Any) -> Any:
        """Give a value a name, so that it is computed once."""
        if isinstance(value, int):
            return value
        name = tvm.ir.Var("v", value.ty)
        self._named[name] = value
        self.add(tirx.Bind(name, value))
        return name

    def scratch(self, size: Any, kind: str = FLOAT) -> Memory:
        """Allocate memory until the open loop's body ends. Inside a parallel loop, each thread has its own.

        TVM shrinks a buffer to the indices that it thinks are used, and its bounds overflow if the size varies. It
        leaves alone one that is used through a view, unless its size has a name that a condition bounds on one side.
        """
        size = size if isinstance(size, int) else self._spelled_out(size)
        whole = self._allocated(tirx.decl_buffer((size,), kind, "scratch"), {})
        return whole if isinstance(size, int) else self._viewed(whole.buffer, size, "varying")

    def registers(self, count: int, lanes: int, kind: str = FLOAT) -> Memory:
        """Allocate vectors on the stack. LLVM keeps them in registers if every index is a constant."""
        buffer = tirx.decl_buffer((count,), vector_of(kind, lanes), "registers", scope="local")
        return self._allocated(buffer, {"disable_lower_builtin": tirx.const(1, "int32")})  # Else it goes to the heap.

    @contextlib.contextmanager
    def loop(self, count: Any, parallel: bool = False) -> Iterator[Any]:
        if isinstance(count, int) and count == 1:
            yield 0
            return
        index = tvm.ir.Var("i", "int32")
        self._bodies.append([])
        yield index
        body = self._closed()
        self.add(tirx.For(index, 0, count, tirx.ForKind.PARALLEL if parallel else tirx.ForKind.SERIAL, body))

    @contextlib.contextmanager
    def grid(self, shape: Sizes, parallel: bool = False) -> Iterator[list[Any]]:
        """Open one loop over all the points of a shape, so that threads share them evenly."""
        with self.loop(math.prod(shape), parallel) as index:
            yield unravel(index, shape)

    @contextlib.contextmanager
    def vectors(self, size: int, lanes: int, parallel: bool = False) -> Iterator[Any]:
        """Open a loop over the starts of the vectors that cover a size."""
        with self.loop(covering(size, lanes), parallel) as index:
            yield index * lanes if divides(lanes, size) else moved_back(index * lanes, lanes, size)

    @contextlib.contextmanager
    def when(self, condition: Any) -> Iterator[None]:
        self._bodies.append([])
        yield
        body = self._closed()
        self.add(tirx.IfThenElse(tvm.runtime.convert(condition), body, None))

    def _allocated(self, buffer: Any, annotations: dict[str, Any]) -> Memory:
        self.add(tirx.AllocBuffer(buffer, annotations))
        return Memory(self, buffer)

    def _spelled_out(self, value: Any) -> Any:
        def meaning(name: Any) -> Any:
            return self._spelled_out(self._named[name]) if name in self._named else name

        return tvm_ffi.structural_map(value, [(tvm.ir.Var, meaning)])

    def _viewed(self, buffer: Any, size: Any, name: str) -> Memory:
        flat = tirx.decl_buffer((size,), buffer.dtype, name)
        self.add(tirx.DeclBuffer(flat, data=buffer.data))
        return Memory(self, flat)

    def _closed(self) -> Any:
        body = self._bodies.pop()
        return body[0] if len(body) == 1 else tirx.SeqStmt(body)
