"""Sizes that are known only at run time, as SymPy expressions.

An axis that the user gave a range is a symbol whose name holds that range, so an expression knows its own bounds. Any
other symbol stands for a size that depends on the data.
"""

import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import sympy
import tvm
from tvm import tirx

Size = Any
"""An `int`, or an expression."""
Point = Mapping[Any, int]
"""A value for each symbol."""
MOST_POINTS = 4
_RANGED = re.compile(r"n\d+_(\d+)_(\d+)")
MOST_VALUES = 1 << 28
"""Kernels index with 32 bits, and their copies of a tensor may be several times its size."""
_MOST_SAMPLES = 1 << 16
_FROM_TIR: Mapping[type, Callable[..., Any]] = {
    tirx.Add: operator.add,
    tirx.Sub: operator.sub,
    tirx.Mul: operator.mul,
    tirx.FloorDiv: operator.floordiv,
    tirx.FloorMod: lambda a, b: a - a // b * b,
    tirx.Min: lambda a, b: least(a, b),
    tirx.Max: lambda a, b: most(a, b),
}


def symbol(name: str) -> Any:
    return sympy.Symbol(name, integer=True, nonnegative=True)


def parse(text: str) -> Size:
    """Read the size of an input, which is a sum of symbols' names and numbers."""
    return plain(sum(int(each) if each.isdigit() else symbol(each) for each in text.split("+")))


@functools.cache
def plain(size: Size) -> Size:
    """Return a size in the one form that equal sizes have."""
    size = size.expand() if isinstance(size, sympy.Expr) else size
    return size if isinstance(size, sympy.Expr) and not size.is_Integer else int(size)


def symbols(sizes: Iterable[Size]) -> list[Any]:
    return sorted({found for each in sizes for found in getattr(each, "free_symbols", ())}, key=str)


def range_of(name: Any) -> tuple[int, int] | None:
    found = _RANGED.fullmatch(str(name))
    return (int(found[1]), int(found[2])) if found else None


@functools.cache
def bounds(size: Size) -> tuple[int, int]:
    """Return the least and the greatest value. Sizes grow, shrink or repeat, so those near the ranges' ends decide."""
    if not (names := symbols([size])):
        return int(size), int(size)
    count, tried = int(_MOST_SAMPLES ** (1 / len(names)) / 2), []
    for low, high in (range_of(each) or (0, MOST_VALUES) for each in names):
        tried.append(np.clip(np.r_[low : low + count, high - count + 1 : high + 1], low, high).astype(float))
    values = _evaluated(size, dict(zip(names, np.ix_(*tried), strict=True)).get, np.minimum, np.maximum)
    return int(values.min()), int(values.max())


def at(size: Size, point: Point) -> int:
    return _evaluated(size, point.get, min, max)


@functools.cache
def fit_kernels(shape: tuple[Size, ...]) -> bool:
    """Return whether a tensor is never empty or huge, and is smallest where all the ranges begin."""
    if not all(map(range_of, names := symbols(shape))):
        return False
    first = {each: bounds(each)[0] for each in names}
    is_steady = all(0 < bounds(each)[0] == at(each, first) for each in shape)
    return is_steady and math.prod(bounds(each)[1] for each in shape) <= MOST_VALUES


@functools.cache
def quotient(a: Size, b: Size) -> Size:
    """Return one size over another if that is always whole, and else 0."""
    if isinstance(a, int) and isinstance(b, int):
        return 0 if not b or a % b else a // b
    found = sympy.cancel(sympy.sympify(a) / b)
    return plain(found) if found.as_numer_denom()[1] == 1 else 0


def least(a: Size, b: Size) -> Size:
    low, high = bounds(plain(a - b))
    return a if high <= 0 else b if low >= 0 else sympy.Min(a, b)


def most(a: Size, b: Size) -> Size:
    low, high = bounds(plain(a - b))
    return b if high <= 0 else a if low >= 0 else sympy.Max(a, b)


def points(names: Iterable[Any]) -> list[Point]:
    """Return where kernels are tuned: from the low ends of the ranges to half of their high ends, in equal ratios."""
    first = {name: bounds(name)[0] for name in names}
    ends = {name: (max(low, 1), max(low, bounds(name)[1] // 2, 1)) for name, low in first.items()}
    steps = min(MOST_POINTS - 1, max((math.ceil(math.log(high / low, 4)) for low, high in ends.values()), default=0))
    shares = (step / steps for step in range(1, steps + 1))
    return [first, *({name: round(low * (high / low) ** at) for name, (low, high) in ends.items()} for at in shares)]


@functools.cache
def variable(name: Any) -> Any:
    """Return the variable that stands for a symbol in every graph."""
    return tirx.Var(str(name), "int64")


def from_tir(value: Any, named: Callable[[Any], Any] = lambda each: symbol(each.name)) -> Size:
    """Convert a size of TVM's. Raise `KeyError` if it has an operator that sizes here do not."""
    if isinstance(value, tirx.IntImm):
        return value.value
    if isinstance(value, tvm.ir.Var):
        return named(value)
    return _joined(_FROM_TIR[type(value)], from_tir(value.a, named), from_tir(value.b, named))


@functools.cache
def _joined(join: Any, a: Size, b: Size) -> Size:
    return plain(join(a, b))


def to_tir(size: Size, variables: Callable[[Any], Any] = variable) -> Any:
    """Convert a size to TVM's form, or to an `int` if it is one."""
    return _evaluated(size, variables, tirx.min, tirx.max)


def _evaluated(size: Size, variables: Callable[[Any], Any], minimum: Any, maximum: Any) -> Any:
    if isinstance(size, int) or size.is_Integer:
        return int(size)
    if size.is_Symbol:
        return variables(size)
    inner = functools.partial(_evaluated, variables=variables, minimum=minimum, maximum=maximum)
    if isinstance(size, sympy.floor):
        above, below = (inner(each.expand()) for each in size.args[0].as_numer_denom())
        return above // below
    if size.is_Pow:
        return functools.reduce(operator.mul, [inner(size.base)] * int(size.exp))
    joins = {sympy.Add: operator.add, sympy.Mul: operator.mul, sympy.Min: minimum, sympy.Max: maximum}
    return functools.reduce(joins[size.func], map(inner, size.args))
