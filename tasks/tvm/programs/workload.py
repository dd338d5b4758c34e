"""Builds and times the schedules of one operator in MetaSchedule's design space."""

import math
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from supersonic.protocol import Candidate, Choice, Measurement, Observation, Opened
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.tvm.kernels import kernel_space
from supersonic_tasks.tvm.metaschedule.decisions import TRACE, Plan, Sketch
from supersonic_tasks.tvm.metaschedule.space import Space
from supersonic_tasks.tvm.metaschedule.tiles import Machine
from supersonic_tasks.tvm.worker.pool import Reference, WorkerPool, time_taken

UNTUNED = "untuned TVM"


class Workload:
    """One distinct operator of a model, with its schedule space and its reference builds."""

    def __init__(self, facts: Mapping[str, Any], pool: WorkerPool) -> None:
        """`facts` is the operator's entry in the reply to the worker's `load` job."""
        self.name = facts["name"]
        self.digest = facts["digest"]
        self.count = facts["count"]
        self.work = facts["work"]
        self.folder = Path(facts["folder"])
        self._floats = facts["floats"]
        self._pool = pool
        machine = Machine(max(1, pool.host.vector_bytes // facts["bytes"]), pool.host.registers)
        self.space = Space(list(map(Sketch.from_json, facts["sketches"])), machine, facts["text"])
        self._best_ratio = math.inf
        self._lock = threading.Lock()
        self._times: dict[str, float] = {}
        self._references: tuple[Reference, Reference] | None = None

    def opened(self, is_part: bool = False) -> Opened:
        untuned, anchor = self._prepared()
        starts = tuple(Candidate(each.text()) for each in self.space.starts(anchor.milliseconds))
        return Opened(self.digest, UNTUNED, time_taken(untuned.milliseconds), starts, self.observe(starts[0].plan))

    def mask(self, plan: str) -> list[bool]:
        return [*self.space.mask(Plan.parse(plan)), *[False] * len(kernel_space.ACTIONS)]

    def choices(self, plan: str) -> list[Choice]:
        others = (0.0,) * len(kernel_space.CHOICE_FEATURES)
        return [replace(each, features=each.features + others) for each in self.space.choices(Plan.parse(plan))]

    def apply(self, plan: str, action: str, site: str) -> str:
        return plan if action in kernel_space.ACTIONS else self.space.apply(Plan.parse(plan), action, site).text()

    def observe(self, plan: str) -> Observation:
        seen = self.space.observe(Plan.parse(plan))
        return replace(seen, features=seen.features + (0.0,) * len(kernel_space.FEATURES))

    def checked_start(self) -> str | None:
        """Return the first starting plan if it works and beats the untuned build, and otherwise `None`."""
        try:
            untuned, anchor = self._prepared()
        except Failed:
            return None
        plan = self.space.starts(anchor.milliseconds)[0].text()
        self._times.setdefault(plan, anchor.milliseconds)
        return plan if anchor.file != untuned.file and anchor.milliseconds < untuned.milliseconds else None

    def for_tvm(self, plan: Plan) -> tuple[int, list[Any]]:
        """Return a plan as the arguments of `DesignSpace.schedule`."""
        if plan.sketch == TRACE:
            return TRACE, plan.values["trace"]
        return plan.sketch, self.space.sketches[plan.sketch].for_tvm(plan.values)

    def measure(self, text: str) -> Measurement:
        """Time a plan beside the anchor, and scale their ratio by the anchor's time that the plan holds."""
        plan, (untuned, anchor) = Plan.parse(text), self._prepared()
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            file = f"{scratch}/candidate.so"
            times = self._race(plan, file, untuned, [anchor.file], self._best_ratio)
        ratio = estimates.typical_ratio(*times)
        self._best_ratio = min(self._best_ratio, ratio)
        value = plan.milliseconds * ratio
        self._times[text] = value
        return time_taken(value)

    def record(self, plan: str) -> tuple[str, Any, float]:
        """Return what the worker makes a tuning record of. Stock TVM ignores a record without a time."""
        return str(self.folder), self.for_tvm(Plan.parse(plan)), self._times.get(plan) or self.measure(plan).value

    def _race(self, plan: Plan, file: str, untuned: Reference, against: Sequence[str], record: float) -> Any:
        """Build a plan as `file`. Return its times, and then those of each library in `against`."""
        race = {"against": against, "longest": 0.2 + 3 * untuned.milliseconds / 1000, "record": record}
        arguments = {"folder": str(self.folder), "plan": self.for_tvm(plan), "file": file, "floats": self._floats}
        return self._pool.race("measure", race, **arguments)

    def _prepared(self) -> tuple[Reference, Reference]:
        """Return the untuned build and the anchor, which the first call makes and times.

        Candidates are timed against the anchor: the first starting plan, or the untuned build if that fails.
        """
        with self._lock:
            if not self._references:
                untuned, file = self._pool.reference(self.folder), str(self.folder / "anchor.so")
                try:
                    (times,) = self._race(self.space.starts(1)[0], file, untuned, against=(), record=0)
                    anchor = Reference(file, min(times))
                except Failed:
                    anchor = untuned
                identity = repr((self.digest, self._pool.context, anchor is untuned))
                untuned = Reference(untuned.file, estimates.anchor(f"{identity} untuned", untuned.milliseconds))
                self._references = untuned, Reference(anchor.file, estimates.anchor(identity, anchor.milliseconds))
            return self._references
