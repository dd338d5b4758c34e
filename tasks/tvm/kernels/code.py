"""Writes a TIR function statement by statement, with explicit vectors."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import tvm
from tvm import s_tir, tirx

from supersonic_tasks.tvm.kernels.operations import Sizes
from supersonic_tasks.tvm.kernels.schedule import covering

FLOAT = "float32"
LINE = 16
"""The values in a cache line."""
OWN = "supersonic.kernel"
"""The attribute that marks a function as one of our kernels."""
_OPAQUE = 8
"""The `op_pattern` of a function that TVM must not fuse with others."""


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


def moved_back(start: Any, tile: int, size: int) -> Any:
    """Return where a tile starts, if the last one is moved back so that it ends with the size."""
    if isinstance(start, int):
        return min(start, size - tile)
    return tirx.min(start, size - tile)


def unravel(index: Any, shape: Sizes) -> list[Any]:
    """Return the coordinates of a flat index."""
    return [index // math.prod(shape[axis + 1 :]) % size if size > 1 else 0 for axis, size in enumerate(shape)]


def offset(coordinates: Sequence[Any], strides: Sequence[int]) -> Any:
    return sum(each * stride for each, stride in zip(coordinates, strides, strict=True))


@dataclass(frozen=True)
class Memory:
    """A flat buffer, from `start` on."""

    code: "Code"
    buffer: Any
    start: Any = 0

    def after(self, count: Any) -> Self:
        return replace(self, start=self.start + count)

    def load(self, at: Any, lanes: int = 1, stride: int = 1) -> Any:
        if not stride:
            return splat(self.load(at), lanes)
        return tirx.BufferLoad(self.buffer, [self._index(at, lanes, stride)])

    def store(self, at: Any, value: Any, lanes: int = 1) -> None:
        self.code.add(tirx.BufferStore(self.buffer, value, [self._index(at, lanes, 1)]))

    def prefetch(self, at: Any) -> None:
        """Ask for a line to be read into the second cache. An address past the buffer's end does no harm."""
        address = tirx.address_of(self.load(at))
        self.code.add(tirx.Evaluate(tirx.call_intrin("void", "tirx.prefetch", address, 0, 2, 1)))

    def _index(self, at: Any, lanes: int, stride: int) -> Any:
        first = tirx.const(0, "int32") + self.start + at
        return tirx.Ramp(first, stride, lanes) if lanes > 1 else first


class Code:
    """The function under construction. Each statement goes into the innermost open loop or condition."""

    def __init__(self, shapes: Sequence[Sizes]) -> None:
        """The parameters have these shapes, and `arguments` are flat views of them."""
        self._bodies: list[list[Any]] = [[]]
        self._parameters = [tirx.decl_buffer(shape, FLOAT, f"p{number}") for number, shape in enumerate(shapes)]
        self.arguments = []
        for number, (parameter, shape) in enumerate(zip(self._parameters, shapes, strict=True)):
            flat = tirx.decl_buffer((math.prod(shape),), FLOAT, f"flat{number}")
            self.add(tirx.DeclBuffer(flat, data=parameter.data))
            self.arguments.append(Memory(self, flat))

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
        self.add(tirx.Bind(name, value))
        return name

    def scratch(self, size: int) -> Memory:
        """Allocate memory until the open loop's body ends. Inside a parallel loop, each thread has its own."""
        return self._allocated(tirx.decl_buffer((size,), FLOAT, "scratch"), {})

    def registers(self, count: int, lanes: int) -> Memory:
        """Allocate vectors on the stack. LLVM keeps them in registers if every index is a constant."""
        kind = f"{FLOAT}x{lanes}" if lanes > 1 else FLOAT
        buffer = tirx.decl_buffer((count,), kind, "registers", scope="local")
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
            yield moved_back(index * lanes, lanes, size) if size % lanes else index * lanes

    @contextlib.contextmanager
    def when(self, condition: Any) -> Iterator[None]:
        self._bodies.append([])
        yield
        body = self._closed()
        self.add(tirx.IfThenElse(tvm.runtime.convert(condition), body, None))

    def _allocated(self, buffer: Any, annotations: dict[str, Any]) -> Memory:
        self.add(tirx.AllocBuffer(buffer, annotations))
        return Memory(self, buffer)

    def _closed(self) -> Any:
        body = self._bodies.pop()
        return body[0] if len(body) == 1 else tirx.SeqStmt(body)
