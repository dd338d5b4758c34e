"""Writes softmax and layer normalisation, row by row."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tvm import tirx

from supersonic_tasks.tvm.kernels import elementwise
from supersonic_tasks.tvm.kernels.code import Code, Memory, splat
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import Normalisation
from supersonic_tasks.tvm.kernels.schedule import Schedule

Term = Callable[[Any, int], Any]
"""Gives the vector at a column, of so many lanes."""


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
    largest = _reduced(code, operation.columns, schedule, source.load, tirx.Max, -math.inf)

    def power(first: Any, lanes: int) -> Any:
        value = elementwise.exp(code, source.load(first, lanes) - splat(largest, lanes), lanes)
        powers.store(first, value, lanes)
        return value

    return powers.load, _reduced(code, operation.columns, schedule, power, operator.add, 0)


def _layer(operation: Normalisation, schedule: Schedule, source: Memory) -> tuple[Term, Any]:
    code, share = source.code, splat(1 / operation.columns, 1)
    mean = code.let(_reduced(code, operation.columns, schedule, source.load, operator.add, 0) * share)

    def centred(first: Any, lanes: int) -> Any:
        return code.let(source.load(first, lanes) - splat(mean, lanes))

    def square(first: Any, lanes: int) -> Any:
        value = centred(first, lanes)
        return value * value

    variance = _reduced(code, operation.columns, schedule, square, operator.add, 0) * share
    return centred, tirx.sqrt(variance + splat(operation.epsilon, 1))


def _reduced(
    code: Code, columns: int, schedule: Schedule, term: Term, join: Callable[[Any, Any], Any], neutral: float
) -> Any:
    """Join every term of a row, each once: several vectors at a time, then the lanes, and then what is left over."""
    lanes, vectors = schedule.lanes, schedule.vectors
    partial, (rounds, rest) = code.registers(vectors, lanes), divmod(columns, vectors * lanes)
    for each in range(vectors):
        partial.store(each, splat(neutral, lanes))
    with code.loop(rounds) as index:
        for each in range(vectors):
            partial.store(each, join(term((index * vectors + each) * lanes, lanes), partial.load(each)))
    value, done = code.let(partial.load(0)), columns - rest
    for each in range(1, vectors):
        value = code.let(join(value, partial.load(each)))
    while True:
        while done + lanes <= columns:
            value, done = code.let(join(value, term(done, lanes))), done + lanes
        if lanes == 1:
            return value
        lanes //= 2
        value = code.let(join(*(tirx.Shuffle([value], list(range(start, start + lanes))) for start in (0, lanes))))
