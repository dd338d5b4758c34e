"""One distinct operator: its schedules, its untuned build, and the start that its candidates are timed against."""

import math
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from supersonic.protocol import Measurement
from supersonic_tasks.common import timing
from supersonic_tasks.common.limited import Failed
from supersonic_tasks.tvm.bench import Bench, Reference
from supersonic_tasks.tvm.decisions import TRACE, Plan, Sketch
from supersonic_tasks.tvm.space import Space
from supersonic_tasks.tvm.tiles import Machine

SECONDS, ROUNDS = 0.04, (5, 60)
"""Of one candidate's timing."""


@dataclass(frozen=True)
class Prepared:
    untuned: Reference
    anchor: Reference
    """The first start, or the untuned build if that fails."""


class Workload:
    def __init__(self, facts: Mapping[str, Any], bench: Bench) -> None:
        self.name, self.digest, self.count, self.work = (facts[each] for each in ("name", "digest", "count", "work"))
        self.folder, self._floats, self._bench = Path(facts["folder"]), facts["floats"], bench
        machine = Machine(max(1, bench.vector_bytes // facts["bytes"]), bench.registers)
        self.space = Space(list(map(Sketch.from_json, facts["sketches"])), machine, facts["text"])
        self._record, self._lock = math.inf, threading.Lock()
        self._times: dict[str, float] = {}
        self._prepared: Prepared | None = None

    def prepared(self) -> Prepared:
        with self._lock:
            self._prepared = self._prepared or self._prepare()
            return self._prepared

    def checked_start(self) -> Plan | None:
        """The first start, if it works and beats the untuned build."""
        try:
            untuned, anchor = self.prepared().untuned, self.prepared().anchor
        except Failed:
            return None
        plan = self.space.starts(anchor.milliseconds)[0]
        self._times.setdefault(plan.text(), anchor.milliseconds)
        return plan if anchor.file != untuned.file and anchor.milliseconds < untuned.milliseconds else None

    def for_tvm(self, plan: Plan) -> tuple[int, list[Any]]:
        if plan.sketch == TRACE:
            return TRACE, plan.values["trace"]
        return plan.sketch, self.space.sketches[plan.sketch].for_tvm(plan.values)

    def measure(self, plan: Plan) -> Measurement:
        prepared = self.prepared()
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            times = self._race(plan, f"{scratch}/candidate.so", prepared.untuned, [prepared.anchor.file], self._record)
        ratio = timing.typical_ratio(*times)
        self._record, value = min(self._record, ratio), plan.milliseconds * ratio
        self._times[plan.text()] = value
        return Measurement(value, costs={"time": value})

    def time_of(self, plan: Plan) -> float:
        """Milliseconds for a database's record. Stock TVM passes over one that has none."""
        return self._times.get(plan.text()) or self.measure(plan).value

    def _race(self, plan: Plan, file: str, untuned: Reference, against: Sequence[str], record: float) -> Any:
        longest = 0.2 + 3 * untuned.milliseconds / 1000
        race = {"against": against, "longest": longest, "seconds": SECONDS, "rounds": ROUNDS, "record": record}
        built = {"folder": str(self.folder), "plan": self.for_tvm(plan), "file": file, "floats": self._floats}
        return self._bench.ask("measure", **built, seconds=self._bench.compile_seconds, race=race)["times"]

    def _prepare(self) -> Prepared:
        untuned, file = self._bench.reference(self.folder), str(self.folder / "anchor.so")
        try:
            anchor = Reference(file, min(self._race(self.space.starts(1)[0], file, untuned, (), 0)[0]))
        except Failed:
            anchor = untuned
        identity = repr((self.digest, self._bench.context, anchor is untuned))
        untuned = replace(untuned, milliseconds=timing.anchor(f"{identity} untuned", untuned.milliseconds))
        return Prepared(untuned, replace(anchor, milliseconds=timing.anchor(identity, anchor.milliseconds)))
