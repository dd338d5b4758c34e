"""Estimates the range of an index expression by interval arithmetic.

The result only guides the choice of a schedule. Halide does its own, exact, bounds inference.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence

from supersonic_tasks.halide.pipeline.definitions import Expression

Interval = tuple[float, float]
ANYTHING = (-math.inf, math.inf)
Visitor = Callable[[Expression, Sequence[Interval]], object]
_RANGE_PRESERVING = ("cast", "saturating_cast", "likely", "likely_if_innermost")
_VARIANT = re.compile(r"^(strict|widening|widen_right|saturating(?!_cast)|rounding)_|_f\d+$")
"""Without this part, an operation's name is that of one with about the same range."""
_ROUNDINGS: Mapping[str, Callable[[float], float]] = {
    "floor": math.floor, "ceil": math.ceil, "round": round, "trunc": math.trunc,
}  # fmt: skip


def union(one: Interval, other: Interval) -> Interval:
    return min(one[0], other[0]), max(one[1], other[1])


def size(interval: Interval) -> float:
    return interval[1] - interval[0] + 1


def evaluate(
    e: Expression, scope: Mapping[str, Interval], values: Mapping[str, Interval], visit: Visitor = lambda *_: None
) -> Interval:
    """Return the range of an expression, given the ranges of variables in `scope` and of Funcs in `values`.

    `visit` is called for each call of a Func or image, with the ranges of its arguments.
    """
    if e.kind == "constant":
        return e.value, e.value
    if e.kind == "variable":
        return scope.get(e.name) or _of_type(e.type)
    if e.kind == "let":
        return evaluate(e.parts[1], {**scope, e.name: evaluate(e.parts[0], scope, values, visit)}, values, visit)
    parts = [evaluate(each, scope, values, visit) for each in e.parts]
    if e.kind in ("func", "image"):
        visit(e, parts)
        return values.get(e.name) or _of_type(e.type)
    low, high = _combine(_VARIANT.sub("", e.operation), parts)
    if e.type[0] != "float":
        low, high = _combine("floor", [(low, high)])
    limits = _of_type(e.type)
    return (low, high) if limits[0] <= low <= high <= limits[1] else limits


def _of_type(kind: tuple[str, int]) -> Interval:
    """Return the range of an integer type of up to 16 bits. Any other type counts as unbounded."""
    code, bits = kind
    if code not in ("int", "uint") or bits > 16:
        return ANYTHING
    return (0, 2**bits - 1) if code == "uint" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _combine(operation: str, parts: Sequence[Interval]) -> Interval:
    a = parts[0] if parts else ANYTHING
    b = parts[1] if len(parts) > 1 else ANYTHING
    match operation:
        case "add":
            return a[0] + b[0], a[1] + b[1]
        case "sub":
            return a[0] - b[1], a[1] - b[0]
        case "mul":
            corners = [x * y if x and y else 0 for x in a for y in b]  # Zero times infinity would be NaN.
            return min(corners), max(corners)
        case "div" if b[0] > 0 or b[1] < 0:
            return _combine("mul", [a, (1 / b[1], 1 / b[0])])
        case "shift_left" | "shift_right" if 0 <= b[0] <= b[1] < 64:
            return _combine("mul" if operation == "shift_left" else "div", [a, (2 ** b[0], 2 ** b[1])])
        case "mod" if b[0] > 0:
            return 0, b[1] - 1
        case "bitwise_and" if max(a[0], b[0]) >= 0:
            return 0, min(each[1] for each in (a, b) if each[0] >= 0)
        case "min":
            return min(a[0], b[0]), min(a[1], b[1])
        case "max":
            return max(a[0], b[0]), max(a[1], b[1])
        case "sqrt" if a[0] >= 0:
            return math.sqrt(a[0]), math.sqrt(a[1])
        case _ if rounded := _ROUNDINGS.get(operation):
            low, high = (rounded(each) if math.isfinite(each) else each for each in a)
            return low, high
        case "abs":
            return 0, max(-a[0], a[1])
        case "select" | "mux":
            return min(each[0] for each in parts[1:]), max(each[1] for each in parts[1:])
        case "unsafe_promise_clamped" | "promise_clamped":
            return max(a[0], b[0]), min(a[1], parts[2][1])
    return a if operation in _RANGE_PRESERVING else ANYTHING
