"""Writes softmax, layer normalisation, and the sums and extremes along an axis."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tvm import tirx

from supersonic_tasks.tvm.kernels import elementwise
from supersonic_tasks.tvm.kernels.code import WORD, Code, Memory, extreme, folded, moved_back, splat
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import FLOAT, Normalisation, Reduction
from supersonic_tasks.tvm.kernels.schedule import Schedule, covering, divides

Term = Callable[[Any, int], Any]
"""Gives the vector at a column, of so many lanes."""
_PART = 64
"""One long sum would lose digits, so this many terms are added up by themselves."""
_EXTREMES = {
    "max": (functools.partial(extreme, tirx.Max), -math.inf),
    "min": (functools.partial(extreme, tirx.Min), math.inf),
}


def normalise(operation: Normalisation, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    code, columns, lanes = inputs[0].code, operation.columns, schedule.lanes
    with code.loop(operation.rows, schedule.parallel) as row:
        source, scaled = inputs[0].after(row * columns), _softmax if operation.kind == "softmax" else _layer
        term, divisor = scaled(operation, schedule, source)
        factor = code.let(tirx.Div(splat(1, 1), divisor))
        with code.vectors(columns, lanes) as first:
            output.store(row * columns + first, first, term(first, lanes) * splat(factor, lanes), lanes)


def _softmax(operation: Normalisation, schedule: Schedule, source: Memory) -> tuple[Term, Any]:
    code, powers = source.code, source.code.scratch(operation.columns)
    # This maximum may drop a NaN, but the sum of the powers keeps it.
    largest = reduced(code, operation.columns, schedule, source.load, tirx.Max, -math.inf)

    def power(first: Any, lanes: int) -> Any:
        value = elementwise.exp(code, source.load(first, lanes) - splat(largest, lanes), lanes)
        powers.store(first, value, lanes)
        return value

    return powers.load, reduced(code, operation.columns, schedule, power, operator.add, 0)


def _layer(operation: Normalisation, schedule: Schedule, source: Memory) -> tuple[Term, Any]:
    code, share = source.code, tirx.Div(splat(1, 1), tirx.Cast(FLOAT, operation.columns))
    mean = code.let(reduced(code, operation.columns, schedule, source.load, operator.add, 0) * share)

    def centred(first: Any, lanes: int) -> Any:
        return code.let(source.load(first, lanes) - splat(mean, lanes))

    def square(first: Any, lanes: int) -> Any:
        value = centred(first, lanes)
        return value * value

    variance = reduced(code, operation.columns, schedule, square, operator.add, 0) * share
    return centred, tirx.sqrt(variance + splat(operation.epsilon, 1))


def reduce(operation: Reduction, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    code, depth, columns, lanes = inputs[0].code, operation.depth, operation.columns, schedule.lanes
    join, neutral = _EXTREMES.get(operation.kind, (operator.add, 0))

    def store(row: Any, first: Any, total: Any, lanes: int) -> None:
        value = tirx.Div(total, splat(tirx.Cast(FLOAT, depth), lanes)) if operation.kind == "mean" else total
        output.store(row * columns + first, first, value, lanes)

    if operation.is_last:
        with code.loop(operation.rows, schedule.parallel) as row:
            store(row, 0, reduced(code, depth, schedule, inputs[0].after(row * depth).load, join, neutral), 1)
        return
    count = schedule.vectors
    with code.grid((operation.rows, covering(columns, count * lanes)), schedule.parallel) as (row, panel):
        starts = [code.let(moved_back((panel * count + each) * lanes, lanes, columns)) for each in range(count)]
        totals, sums = code.registers(count, lanes), code.registers(count, lanes)
        for each in range(count):
            totals.store(each, splat(neutral, lanes))
        with code.loop(covering(depth, _PART)) as part:
            for each in range(count):
                sums.store(each, splat(neutral, lanes))
            with code.loop(tirx.min(tirx.const(_PART, WORD), depth - part * _PART)) as term:
                for each, first in enumerate(starts):
                    value = inputs[0].load((row * depth + part * _PART + term) * columns + first, lanes)
                    sums.store(each, join(code.let(value), sums.load(each)))
            for each in range(count):
                totals.store(each, join(sums.load(each), totals.load(each)))
        for each, first in enumerate(starts):
            store(row, first, totals.load(each), lanes)


def reduced(
    code: Code, columns: Any, schedule: Schedule, term: Term, join: Callable[[Any, Any], Any], neutral: float
) -> Any:
    """Join every term of a row, each once: several vectors at a time, then what is left over, and then the lanes."""
    lanes, vectors = schedule.lanes, schedule.vectors
    partial, rounds = code.registers(vectors, lanes), columns // (vectors * lanes)
    for each in range(vectors):
        partial.store(each, splat(neutral, lanes))
    with code.loop(rounds) as index:
        for each in range(vectors):
            partial.store(each, join(term((index * vectors + each) * lanes, lanes), partial.load(each)))
    if not divides(vectors * lanes, columns):
        with code.loop(covering(columns, lanes) - rounds * vectors) as index:
            start = code.let(tirx.const(0, WORD) + (rounds * vectors + index) * lanes)
            first = code.let(moved_back(start, lanes, columns))
            is_new = (tirx.Ramp(first, 1, lanes) if lanes > 1 else first) >= splat(start, lanes)
            value = tirx.Select(is_new, term(first, lanes), splat(neutral, lanes))
            partial.store(0, join(value, partial.load(0)))
    return folded(code, [partial.load(each) for each in range(vectors)], join, lanes)
