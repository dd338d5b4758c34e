"""The worker's jobs for one of our kernels: it builds a schedule, checks it against NumPy, and times it."""

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm

from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.worker_loop import Reply, deadline
from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.tvm.export import libraries
from supersonic_tasks.tvm.kernels import functions, operations, reference
from supersonic_tasks.tvm.kernels.operations import Operation, Recurrence
from supersonic_tasks.tvm.kernels.schedule import Schedule
from supersonic_tasks.tvm.lowering import modules
from supersonic_tasks.tvm.measure import harness
from supersonic_tasks.tvm.measure.isolation import STEP_SECONDS
from supersonic_tasks.tvm.worker import pool

MAX_COPIES = 256
MOST_MOVED, MOST_DRIFT = 1e-3, 1e-2


def target_here() -> Any:
    """Return the target that this worker's pool has set."""
    return modules.host(int(os.environ["TVM_NUM_THREADS"]), os.environ[pool.TARGET])


def expect_kernel(operation: Any, folder: str) -> Reply:
    """Store random arguments, and last the result that NumPy gives for them."""
    described = operations.from_json(operation)
    inputs = reference.inputs_for(described)
    for number, array in enumerate((*inputs, reference.computed(described, inputs))):
        np.save(Path(folder, f"argument-{number:03}.npy"), array)
    return {}


def measure_kernel(
    operation: Any, folder: str, builds: Sequence[Sequence[str]], seconds: float, cycled: int, race: Mapping[str, Any]
) -> Reply:
    """Each of `builds` is a schedule and its library. Build and check the first, and time it beside the others.

    Each takes its weights in turn from copies of `cycled` bytes in all, so that no cache keeps them between calls.
    """
    described = operations.from_json(operation)
    *inputs, expected = (np.load(each, mmap_mode="r") for each in sorted(Path(folder).glob("argument-*.npy")))
    with locks.working():
        with deadline(STEP_SECONDS):
            own, *others = (_Call(described, Schedule.parse(each), inputs, cycled) for each, _ in builds)
        with deadline(seconds):
            function = functions.function(described, [own.schedule], own.tensors).with_attr("global_symbol", "main")
            target = target_here()
            libraries.link(libraries.build(tvm.IRModule({"main": function}), target), builds[0][1])
        runners = [call.runner(file) for call, (_, file) in zip((own, *others), builds, strict=True)]
    return harness.race(runners, lambda _: _difference(described, own.output.numpy(), expected), **race)


def _difference(operation: Operation, ours: Any, expected: Any) -> str:
    """Where a kernel rounds to levels, a sum that differs in its last digit moves a rare value by a whole level."""
    rounds = any(each.name == "rint" for each in operation.steps)
    if isinstance(operation, Recurrence) and operation.integers:  # Such a move is passed on to every later step.
        return "" if np.abs(ours - expected).mean() < MOST_DRIFT else "its states differ"
    if rounds and np.count_nonzero(wrong := ~np.isclose(ours, expected, 1e-3, 1e-4)) <= 2 + MOST_MOVED * ours.size:
        ours = np.where(wrong, expected, ours)
    return Tolerance(floats=ours.dtype.kind == "f", jumps=False).difference(ours, expected)


class _Call:
    """The arguments of a kernel with one schedule."""

    def __init__(self, operation: Operation, schedule: Schedule, inputs: Sequence[Any], cycled: int) -> None:
        self.schedule = schedule
        kind, count = operations.types_of(operation)[-1], len(operation.sources)
        unset = np.full(operation.rows * operation.columns, np.nan if kind == operations.FLOAT else 77, kind)
        self.output, rest = tvm.runtime.tensor(unset), list(inputs[count:])
        copies: list[list[Any]] = [[]]
        if operation.weights:
            weights = functions.packed(operation, schedule, rest.pop(0))
            copies = [[tvm.runtime.tensor(weights)] for _ in range(min(MAX_COPIES, 1 + cycled // weights.nbytes))]
        sources, others = (list(map(tvm.runtime.tensor, each)) for each in (inputs[:count], rest))
        self._arguments = [[*sources, *each, *others, self.output] for each in copies]
        self.tensors = [(tuple(each.shape), str(each.dtype)) for each in self._arguments[0]]

    def runner(self, file: str) -> Callable[[], object]:
        self._library = tvm.runtime.load_module(file)
        function, arguments = self._library["main"], itertools.cycle(self._arguments)
        return lambda: function(*next(arguments))
