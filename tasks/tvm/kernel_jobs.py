"""The worker's jobs for one of our kernels: it builds a schedule, checks it against NumPy, and times it."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm

from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.process.worker_loop import Reply, deadline
from supersonic_tasks.common.timing import paired
from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.tvm import building, harness, reference
from supersonic_tasks.tvm.isolation import STEP_SECONDS
from supersonic_tasks.tvm.kernels import operations, writing
from supersonic_tasks.tvm.kernels.operations import Operation
from supersonic_tasks.tvm.kernels.schedule import Schedule

MAX_COPIES = 256


class KernelJobs:
    def __init__(self, target: Any) -> None:
        self._target = target

    def expect(self, operation: Any, folder: str) -> Reply:
        """Store random arguments, and last the result that NumPy gives for them."""
        with locks.working(), deadline(STEP_SECONDS):
            described = operations.from_json(operation)
            inputs = reference.inputs_for(described)
            for number, array in enumerate((*inputs, reference.computed(described, inputs))):
                np.save(Path(folder, f"argument-{number:03}.npy"), array)
        return {}

    def measure(
        self,
        operation: Any,
        folder: str,
        builds: Sequence[Sequence[str]],
        seconds: float,
        cycled: int,
        race: Mapping[str, Any],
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
                function = writing.function(described, own.schedule, own.shapes).with_attr("global_symbol", "main")
                module = tvm.IRModule({"main": function})
                building.link(building.build(module, self._target, True), builds[0][1])
            runners = [call.runner(file) for call, (_, file) in zip((own, *others), builds, strict=True)]
            harness.pin_threads()
            with deadline(2 + 3 * race["longest"]):
                runners[0]()
            if difference := Tolerance(floats=True, jumps=False).difference(own.output.numpy(), expected):
                raise Failed("wrong-output", difference)
        return {"times": paired.race(runners, **race)}


class _Call:
    """The arguments of a kernel with one schedule."""

    def __init__(self, operation: Operation, schedule: Schedule, inputs: Sequence[Any], cycled: int) -> None:
        self.schedule = schedule
        self.output = tvm.runtime.tensor(np.full(operation.rows * operation.columns, np.nan, np.float32))
        first, *rest = inputs
        copies: list[list[Any]] = [[]]
        if operation.weights:
            weights = writing.packed(operation, schedule, rest.pop(0))
            copies = [[tvm.runtime.tensor(weights)] for _ in range(min(MAX_COPIES, 1 + cycled // weights.nbytes))]
        source, *others = map(tvm.runtime.tensor, (first, *rest))
        self._arguments = [[source, *each, *others, self.output] for each in copies]
        self.shapes = [tuple(each.shape) for each in self._arguments[0]]

    def runner(self, file: str) -> Callable[[], object]:
        self._library = tvm.runtime.load_module(file)
        function, arguments = self._library["main"], itertools.cycle(self._arguments)
        return lambda: function(*next(arguments))
