"""Writes a recurrent layer: for each step, a product of its state with its weights, and then its gates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tvm import tirx

from supersonic_tasks.tvm.kernels import elementwise, levels, products
from supersonic_tasks.tvm.kernels.code import BYTE, Code, Memory, splat
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import Calibration, Recurrence
from supersonic_tasks.tvm.kernels.schedule import Schedule, widest


def recur(operation: Recurrence, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    given, first_state, mask, *rest = inputs
    code, width, lanes = given.code, operation.columns, widest(operation.columns, schedule.lanes)
    size, wide, memory = operation.batch * width, operation.product.columns, output.memory
    # The last vector of a row may overlap the one before, so a step reads one state and writes another.
    states, sums = code.scratch(4 * size), code.scratch(operation.batch * wide)
    reset = code.scratch(2 * size)
    _copy(first_state, states, 2 * size, lanes)
    with code.loop(operation.length) as step:
        time = code.let(operation.length - 1 - step if operation.reverse else step)
        old, new = states.after(step % 2 * 2 * size), states.after((step + 1) % 2 * 2 * size)

        def terms(row: Any, first: Any) -> tuple[Callable[[int], Any], Callable[[int], Any]]:
            """Return a gate's term from the layer's input, and that from its state."""
            own = given.after((time * operation.batch + row) * wide + first)
            past = sums.after(row * wide + first)
            return lambda gate: own.load(gate * width, lanes), lambda gate: past.load(gate * width, lanes)

        _multiply(operation, schedule, old, rest, sums)
        if operation.kind == "gru":  # The update gate is kept too, since the sums are written again.
            with code.loop(operation.batch) as row, code.vectors(width, lanes) as first:
                (x, h), at = terms(row, first), row * width + first
                reset.store(size + at, x(0) + h(0), lanes)
                reset.store(at, _sigmoid(code, x(1) + h(1), lanes) * old.load(at, lanes), lanes)
            _multiply(operation, schedule, reset, rest, sums)
        with code.loop(operation.batch) as row, code.vectors(width, lanes) as first:
            at = row * width + first
            before = [code.let(old.load(each + at, lanes)) for each in (0, size)]
            after = _gates(operation.kind, code, *terms(row, first), before, reset.after(size + at), lanes)
            counts = code.let(mask.load(time * operation.batch + row, lanes, 0) > splat(0, lanes))
            for number, value in enumerate(after):
                new.store(number * size + at, tirx.Select(counts, value, before[number]), lanes)
            memory.store(time * size + at, tirx.Select(counts, after[0], splat(0, lanes)), lanes)
    _copy(states.after(operation.length % 2 * 2 * size), memory.after(operation.length * size), 2 * size, lanes)


def _gates(
    kind: str, code: Code, x: Callable[[int], Any], h: Callable[[int], Any], old: Any, waiting: Memory, lanes: int
) -> list[Any]:
    """Return the two parts of the next state. The gates are in ONNX's order."""
    hidden, second = old

    def tanh(value: Any) -> Any:
        return elementwise.saturating(code, "tanh", value, lanes)

    if kind == "rnn":
        return [tanh(x(0) + h(0)), second]
    if kind == "lstm":
        enter, show, keep = (_sigmoid(code, x(each) + h(each), lanes) for each in range(3))
        cell = code.let(keep * second + enter * tanh(x(3) + h(3)))
        return [code.let(show * tanh(cell)), cell]
    if kind == "gru":
        update, proposed = waiting.load(0, lanes), tanh(x(2) + h(2))
    else:
        update, proposed = x(0) + h(0), tanh(x(2) + _sigmoid(code, x(1) + h(1), lanes) * (h(2) + second))
    return [code.let(proposed + _sigmoid(code, update, lanes) * (hidden - proposed)), second]


def _sigmoid(code: Code, x: Any, lanes: int) -> Any:
    one = splat(1, lanes)
    return code.let(tirx.Div(one, one + elementwise.exp(code, x * splat(-1, lanes), lanes)))


def _multiply(operation: Recurrence, schedule: Schedule, state: Memory, rest: Sequence[Memory], sums: Memory) -> None:
    """With integer weights, the state is quantised afresh at each step."""
    product, code, size = operation.product, state.code, operation.batch * operation.columns
    if not product.integers:
        products.product(product, schedule, [state, *rest], Output(sums))
        return
    (scales, weights), lanes = rest, widest(operation.columns, schedule.lanes)
    found, quantised = code.scratch(2), code.scratch(size, BYTE)
    levels.calibrate(Calibration(size), replace(schedule, lanes=lanes, parallel=False), [state], Output(found))
    with code.vectors(size, lanes) as first:
        level = tirx.nearbyint(tirx.Div(state.load(first, lanes), found.load(0, lanes, 0))) + found.load(1, lanes, 0)
        quantised.store(first, tirx.Min(splat(255, lanes), tirx.Max(splat(0, lanes), level)), lanes)
    products.product(
        product, schedule, [quantised, found.after(1), weights], Output(sums, product.steps, [scales, found])
    )


def _copy(source: Memory, target: Memory, size: Any, lanes: int) -> None:
    with source.code.vectors(size, lanes) as first:
        target.store(first, source.load(first, lanes), lanes)
