"""Every schedule of every kernel computes its operation, at awkward shapes and for any vector width."""

import random

import pytest

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.tvm.kernels import operations
from supersonic_tasks.tvm.kernels.kernel_space import CHOICE_FEATURES, KernelSpace
from supersonic_tasks.tvm.kernels.operations import (
    CENTRED,
    COLUMN,
    SCALAR,
    SHIFTED,
    SPREAD,
    WHOLE,
    Calibration,
    Convolution,
    Copy,
    Join,
    Normalisation,
    Product,
    Recurrence,
    Reduction,
    Selection,
    Slide,
    Step,
    Window,
)
from supersonic_tasks.tvm.kernels.schedule import Schedule
from supersonic_tasks.tvm.programs.kernel import Kernel

RESIDUAL = (Step(COLUMN), Step("add", (0, 1)), Step(WHOLE), Step("add", (2, 3)), Step(SCALAR), Step("maximum", (4, 5)))
CURVES = (Step(SCALAR, (), 4.0), Step("multiply", (0, 1)), Step("erf", (2,)), Step("tanh", (2,)), Step("add", (3, 4)))
REQUANTISED = (
    *(Step(COLUMN), Step("multiply", (0, 1)), Step(SCALAR, (), 300.0), Step("multiply", (2, 3)), Step("rint", (4,))),
    *(Step(SCALAR), Step("maximum", (5, 6)), Step(SCALAR, (), 255.0), Step("minimum", (7, 8))),
)
BYTES = "uint8", "uint8", "float32", "uint8"
AVX2 = {"avx2"}.intersection(Processor.here().features)
# Small caches, so that small operations are cut into blocks and parts too.
HOSTS = [Host(2, 64, 32, 4 << 10, 32 << 10, 1 << 20), Host(2, 32, 16, 4 << 10, 32 << 10, 1 << 20, frozenset(AVX2))]


def slide(size, taps, stride=1, dilation=1, before=0, after=0):
    return Slide(
        size, taps, stride, dilation, before, (size + before + after - (taps - 1) * dilation - 1) // stride + 1
    )


OPERATIONS = {
    "3x3": Convolution(2, slide(13, 3, before=1, after=1), slide(11, 3, after=2), 1, 19, 35, False, RESIDUAL),
    "5x5": Convolution(1, slide(9, 5, before=2, after=2), slide(10, 5, before=2, after=2), 1, 8, 9, False, CURVES),
    "first": Convolution(1, slide(21, 7, 2, before=3, after=3), slide(20, 3, 2), 1, 3, 24, True, RESIDUAL),
    "grouped": Convolution(2, slide(8, 3, 1, 2, 2, 2), slide(5, 2, 1, 2), 3, 5, 7, False, RESIDUAL),
    "pointwise": Convolution(2, slide(5, 1), slide(7, 1), 2, 96, 34, False, RESIDUAL),
    "attention": Product((2, 3), 9, 20, 17, (540, 20, 60, 1), (0, 20, 1, 60), (459, 17, 51, 1), CURVES),
    "vector": Product((), 1, 192, 50, (192, 1), (), (50, 1), RESIDUAL),
    "depthwise": Window("depthwise", 2, slide(9, 3, 2, 1, 1, 1), slide(23, 5, 1, 2, 4, 3), 21, RESIDUAL),
    "max": Window("max", 1, slide(8, 3, 2, after=1), slide(19, 3, 2, before=1, after=1), 5),
    "mean": Window("mean", 1, slide(7, 3, 1, 1, 1, 1), slide(12, 3, 1, 1, 1, 1), 16),
    "softmax": Normalisation("softmax", 5, 87),
    "layer": Normalisation("layer", 3, 47, 1e-5, RESIDUAL),
    "transposition": Copy(
        (2, 7, 18), (126, 1, 7), (Step(SCALAR, (), 60.0), Step("multiply", (0, 1)), Step("exp", (2,)))
    ),
    "sum": Reduction("sum", 3, 150, 21, False, (Step(SPREAD, axes=((21, 3),)), Step("add", (0, 1)))),
    "largest": Reduction("max", 5, 37, 1, True),
    "join": Join(3, (0, 24, 8), 8),
    "calibration": Calibration(1001),
    "int8": Convolution(
        1, slide(9, 3, 2, 1, 1, 1), slide(11, 3, after=1), 1, 7, 35, False, REQUANTISED, CENTRED, types=BYTES
    ),
    "shifted": Product((), 13, 70, 50, (70, 1), (), (50, 1), REQUANTISED, SHIFTED, types=BYTES),
    "dynamic": Product(
        (), 5, 24, 20, (24, 1), (), (20, 1), REQUANTISED[:2], CENTRED, types=("uint8", *["float32"] * 3)
    ),
    "lstm": Recurrence("lstm", 5, 3, 21, True),
    "gru": Recurrence("gru", 4, 2, 16, False),
    "shuffle": Selection(6, (10, 20), tuple(each * 7 % 30 for each in range(25)), RESIDUAL),
}


def assert_right(task, folder, name, host, rounds):
    """Measure, in each round, a random schedule of each algorithm. A wrong output raises `Failed`."""
    kernel, rng = Kernel(OPERATIONS[name], 1, False, folder, task._pool), random.Random(0)
    listed = list(KernelSpace(kernel.operation, host, cold=False).schedules)
    for algorithm in sorted({each.algorithm for each in listed}) * rounds:
        schedule = rng.choice([each for each in listed if each.algorithm == algorithm])
        assert kernel.measure(f"1 {schedule}").ok


@pytest.mark.parametrize("name", ["3x3", "attention", "depthwise", "dynamic"])
def test_a_schedule_of_each_algorithm_is_right(task, tmp_path, name):
    assert_right(task, tmp_path, name, HOSTS[0], 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATIONS)
def test_schedules_for_narrower_vectors_are_right(task, tmp_path, name):
    assert_right(task, tmp_path, name, HOSTS[1], 1)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_no_tile_spills_and_each_choice_has_its_features(operation, host):
    space = KernelSpace(operation, host, cold=True)
    assert operations.from_json(operations.to_json(operation)) == operation
    assert space.start.algorithm in ("direct", "unpacked")
    assert all(len(features) == len(CHOICE_FEATURES) for _, features in space.choices(space.start))
    for schedule in space.schedules:
        assert Schedule.parse(str(schedule)) == schedule
        assert schedule.height * schedule.width * schedule.vectors + schedule.vectors < host.registers


def test_with_no_timings_a_large_winograd_tile_gives_way_to_a_smaller_one(task, tmp_path):
    same = slide(56, 3, before=1, after=1)
    kernel = Kernel(Convolution(1, same, same, 1, 128, 128, False), 1, False, tmp_path, task._pool)
    assert [kernel.fastest_below(each).winograd for each in (6, 2)] == [4, 0]
