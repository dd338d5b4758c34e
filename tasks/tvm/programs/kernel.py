"""One of our kernels in a model, as a program to tune. Its baseline is its start.

A plan is the start's time, which every candidate is scaled to, and then a schedule. For a part of a network that time
is an estimate, so that nothing is built or timed until a candidate is measured.
"""

import hashlib
import math
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from supersonic.protocol import Candidate, Choice, Measurement, Observation, Opened
from supersonic.protocol.values import WHOLE
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.tvm.export import recipe
from supersonic_tasks.tvm.kernels import kernel_space, operations
from supersonic_tasks.tvm.kernels.kernel_space import KernelSpace
from supersonic_tasks.tvm.kernels.operations import Operation
from supersonic_tasks.tvm.kernels.schedule import Schedule
from supersonic_tasks.tvm.metaschedule import edits, space
from supersonic_tasks.tvm.worker.pool import WorkerPool, time_taken

BASELINE = "the direct kernel"
CYCLES_PER_MILLISECOND = 4e6
MAX_CYCLED_BYTES = 64 << 20
_OTHER_FEATURES = (0.0,) * len(space.FEATURES)


class Kernel:
    def __init__(self, operation: Operation, count: int, cold: bool, folder: Path, pool: WorkerPool) -> None:
        """`cold` says that the network's weights are too many to stay in a cache. They are then timed from memory."""
        cold = cold and bool(operation.weights)
        self.name, self.count, self.operation = recipe.name_of(operation), count, operation
        self.digest = hashlib.sha256(repr((operation, cold)).encode()).hexdigest()
        self.work = 2 * operation.rows * operation.columns * operation.depth
        self.space = KernelSpace(operation, pool.host, cold)
        self._folder, self._pool, self._lock = folder / self.name, pool, threading.Lock()
        self._arguments = {"operation": operations.to_json(operation), "folder": str(self._folder)}
        self._cycled = min(pool.host.l3, MAX_CYCLED_BYTES) * cold
        self._start_time, self._best_ratio = 0.0, math.inf
        self._times: dict[Schedule, float] = {}

    def opened(self, is_part: bool = False) -> Opened:
        estimate = self.space.schedules[self.space.start].cycles / CYCLES_PER_MILLISECOND
        milliseconds = estimate if is_part else self._prepared()
        plan, start = f"{milliseconds} {self.space.start}", time_taken(milliseconds)
        return Opened(self.digest, BASELINE, start, (Candidate(plan),), self.observe(plan), start=start)

    def mask(self, plan: str) -> list[bool]:
        return [False] * (len(edits.ACTIONS) + len(kernel_space.ACTIONS))

    def choices(self, plan: str) -> list[Choice]:
        return [
            Choice(f"kernel={each.algorithm}", str(each).partition(" ")[2], _OTHER_FEATURES + features, touches=WHOLE)
            for each, features in self.space.choices(schedule_of(plan))
        ]

    def apply(self, plan: str, action: str, site: str) -> str:
        wanted = f"{action.removeprefix('kernel=')} {site}"
        return f"{plan.split()[0]} {wanted}" if wanted in map(str, self.space.schedules) else plan

    def observe(self, plan: str) -> Observation:
        schedule = schedule_of(plan)
        steps = " ".join(each.name for each in self.operation.steps)
        text = f"{operations.title(self.operation).replace('_', ' ')}\n{steps}\n{schedule}"
        return Observation(text, _OTHER_FEATURES + self.space.features(schedule))

    def measure(self, plan: str) -> Measurement:
        longest, schedule = 1 + 30 * self._prepared() / 1000, schedule_of(plan)
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            builds = (schedule, Path(scratch, "candidate.so")), (self.space.start, self._folder / "start.so")
            ratio = estimates.typical_ratio(*self._race(builds, longest, self._best_ratio))
        self._best_ratio, self._times[schedule] = min(self._best_ratio, ratio), ratio
        return time_taken(float(plan.split()[0]) * ratio)

    def fastest_below(self, winograd: int) -> Schedule:
        """Return the best schedule with no Winograd tile of this size or more. If none was measured, estimate."""
        times = {each: ratio for each, ratio in self._times.items() if each.winograd < winograd}
        times = {self.space.start: 1.0} | times if times else {s: d.cycles for s, d in self.space.schedules.items()}
        return min((each for each in times if each.winograd < winograd), key=times.__getitem__)

    def _prepared(self) -> float:
        """Return the start's milliseconds. The first call builds and times it."""
        with self._lock:
            if not self._start_time:
                self._folder.mkdir(exist_ok=True)
                self._pool.ask("expect_kernel", **self._arguments)
                (times,) = self._race([(self.space.start, self._folder / "start.so")], 10 + self.work / 1e8, 0)
                self._start_time = estimates.anchor(repr((self.digest, self._pool.context)), min(times))
            return self._start_time

    def _race(self, builds: Sequence[tuple[Schedule, Path]], longest: float, record: float) -> Any:
        race, listed = {"longest": longest, "record": record}, [list(map(str, each)) for each in builds]
        return self._pool.race("measure_kernel", race, builds=listed, cycled=self._cycled, **self._arguments)


def schedule_of(plan: str) -> Schedule:
    return Schedule.parse(plan.partition(" ")[2])
