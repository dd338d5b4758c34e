"""Writes the kernel that finds how a tensor is quantised at run time, as ONNX's `DynamicQuantizeLinear` defines it."""

from collections.abc import Sequence

from tvm import tirx

from supersonic_tasks.tvm.kernels.code import Memory, folded, moved_back, splat
from supersonic_tasks.tvm.kernels.elementwise import Output
from supersonic_tasks.tvm.kernels.operations import Calibration
from supersonic_tasks.tvm.kernels.schedule import Schedule, covering

_EXTREMES = tirx.Min, tirx.Max


def calibrate(operation: Calibration, schedule: Schedule, inputs: Sequence[Memory], output: Output) -> None:
    (source,), lanes, vectors, blocks = inputs, schedule.lanes, schedule.vectors, schedule.blocks
    code, size = source.code, operation.size
    found, rounds = code.scratch(2 * blocks * lanes), code.let(covering(size, blocks * vectors * lanes))
    with code.loop(blocks, schedule.parallel) as block:
        extremes = code.registers(2 * vectors, lanes)
        for each in range(2 * vectors):
            extremes.store(each, splat(0, lanes))  # The range always holds 0.
        with code.loop(rounds) as index:
            for vector in range(vectors):
                first = moved_back(((block * rounds + index) * vectors + vector) * lanes, lanes, size)
                value = code.let(source.load(first, lanes))
                for at, join in enumerate(_EXTREMES, 2 * vector):
                    extremes.store(at, join(value, extremes.load(at)))
        for side, join in enumerate(_EXTREMES):
            joined = folded(code, [extremes.load(2 * each + side) for each in range(vectors)], join, lanes)
            found.store((2 * block + side) * lanes, joined)
    low, high = (
        folded(code, [found.load((2 * each + side) * lanes) for each in range(blocks)], join, 1)
        for side, join in enumerate(_EXTREMES)
    )
    scale = code.let(tirx.Select(high > low, tirx.Div(high - low, splat(255, 1)), splat(1, 1)))
    output.memory.store(0, scale)
    output.memory.store(1, tirx.nearbyint(tirx.Min(splat(255, 1), tirx.Div(splat(0, 1) - low, scale))))
