"""Applies an operation's steps to vectors, and stores the results.

LLVM would call the C library once for each lane, so the exponential and its relatives are written out here.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import tirx

from supersonic_tasks.tvm.kernels.code import WORD, Code, Memory, extreme, offset, splat, vector_of
from supersonic_tasks.tvm.kernels.operations import COLUMN, FLOAT, SCALAR, SINGLE, SPREAD, WHOLE, Step, strides_of

_EXP_RANGE = -86.6, 88.72
"""Below this range the exponential is taken as 0, and above it overflows."""
_LN2_HIGH = 0.693359375
"""The leading bits of ln 2, whose product with an exponent is exact."""
_SATURATING = {"erf": (math.erf, 4.0, 7, 4), "tanh": (math.tanh, 9.0, 5, 4)}
"""For each function: from where on it rounds to 1, and how many coefficients a fraction needs above and below."""
_MOST_SHORT_STEPS = 14
_PLAIN = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": tirx.Div,
    "maximum": functools.partial(extreme, tirx.Max),
    "minimum": functools.partial(extreme, tirx.Min),
    "sqrt": tirx.sqrt,
    "abs": tirx.abs,
    "rint": tirx.nearbyint,
}


@dataclass(frozen=True)
class Output:
    """Where a kernel's results go, and the steps that they take first."""

    memory: Memory
    steps: Sequence[Step] = ()
    operands: Sequence[Memory] = ()

    @property
    def is_long(self) -> bool:
        """Whether the steps take many instructions."""
        return len(self.steps) > _MOST_SHORT_STEPS or any(
            each.name == "exp" or each.name in _SATURATING for each in self.steps
        )

    def store(self, at: Any, column: Any, value: Any, lanes: int) -> None:
        """Store a vector at an offset in the output, where its first lane is in this column."""
        code, operands = self.memory.code, iter(self.operands)
        values = [code.let(value)]
        for step in self.steps:
            inputs = [values[each] for each in step.inputs]
            if step.name == SCALAR:
                values.append(splat(step.value, lanes))
            elif step.name == SINGLE:
                values.append(code.let(next(operands).load(0, lanes, 0)))
            elif step.name in (COLUMN, WHOLE):
                values.append(code.let(next(operands).load(column if step.name == COLUMN else at, lanes)))
            elif step.name == SPREAD:
                place = [tirx.truncmod(tirx.truncdiv(tirx.const(0, WORD) + at, a), b) for a, b in step.axes]
                along = isinstance(step.axes[-1][0], int) and step.axes[-1][0] == 1
                index = offset(place, strides_of(tuple(size for _, size in step.axes)))
                values.append(code.let(next(operands).load(index, lanes, int(along))))
            elif step.name in _PLAIN:
                values.append(code.let(_PLAIN[step.name](*inputs)))
            elif step.name == "exp":
                values.append(exp(code, inputs[0], lanes))
            else:
                values.append(saturating(code, step.name, inputs[0], lanes))
        self.memory.store(at, values[-1], lanes)


def exp(code: Code, x: Any, lanes: int) -> Any:
    """Return 2 to the nearest whole power, times a Taylor series of what is left."""
    constant = functools.partial(splat, lanes=lanes)
    low, high = map(constant, _EXP_RANGE)
    x = code.let(x)
    clamped = code.let(tirx.Min(high, tirx.Max(low, x)))
    power = code.let(tirx.nearbyint(clamped * constant(1 / math.log(2))))
    rest = code.let(clamped + power * constant(-_LN2_HIGH))
    rest = code.let(rest + power * constant(_LN2_HIGH - math.log(2)))
    # The series is doubled and the power halved, since 2 to the 128 is no float.
    series = _polynomial(code, [2 / math.factorial(n) for n in range(7)], rest, lanes)
    bits = tirx.Cast(vector_of(WORD, lanes), power + constant(126)) * splat(tirx.const(1 << 23, "int32"), lanes)
    value = series * tirx.reinterpret(vector_of(FLOAT, lanes), bits)
    return code.let(tirx.Select(x < low, constant(0), tirx.Select(x > high, constant(math.inf), value)))


def saturating(code: Code, name: str, x: Any, lanes: int) -> Any:
    limit, (above, below) = _SATURATING[name][1], _fraction(*_SATURATING[name])
    x = code.let(tirx.Min(splat(1, lanes), tirx.Max(splat(-1, lanes), x * splat(1 / limit, lanes))))
    square = code.let(x * x)
    value = tirx.Div(x * _polynomial(code, above, square, lanes), _polynomial(code, below, square, lanes))
    return code.let(tirx.Min(splat(1, lanes), tirx.Max(splat(-1, lanes), value)))


@functools.cache
def _fraction(function: Callable[[float], float], limit: float, above: int, below: int) -> tuple[Any, Any]:
    """Fit x P(x x) / Q(x x) to function(limit x) between 0 and 1, and return the coefficients of P and Q."""
    x = np.sin(np.linspace(0.001, np.pi / 2, 400))
    y, powers = np.array([function(limit * each) for each in x]), np.vander(x * x, max(above, below + 1), True)
    terms, denominator = np.hstack([powers[:, :above] * (x / y)[:, None], -powers[:, 1 : below + 1]]), np.ones_like(x)
    for _ in range(8):  # The fit is linear once Q is multiplied out. Dividing by the last Q undoes that weighting.
        found = np.linalg.lstsq(terms / denominator[:, None], 1 / denominator, rcond=None)[0]
        denominator = 1 + powers[:, 1 : below + 1] @ found[above:]
    return found[:above].tolist(), [1.0, *found[above:].tolist()]


def _polynomial(code: Code, coefficients: Sequence[float], x: Any, lanes: int) -> Any:
    value = splat(coefficients[-1], lanes)
    for each in reversed(coefficients[:-1]):
        value = code.let(value * x + splat(each, lanes))
    return value
