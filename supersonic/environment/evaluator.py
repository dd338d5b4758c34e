"""The evaluator measures candidates through a task's service, with the evaluation store as a cache."""

import platform
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from supersonic.protocol import Candidate, Measurement, Opened, Program
from supersonic.protocol.connection import Connection, TaskSpec
from supersonic.protocol.errors import BrokenContract
from supersonic.protocol.values import Position
from supersonic.storage.journal import Evaluation
from supersonic.storage.provenance import processor
from supersonic.storage.store import Store, key

SLOW_OPENING_SECONDS = 3
DURATIONS_KEPT = 200
MAX_MEMO_ENTRIES = 20_000
MAX_MEMO_REPLY_SIZE = 50
"""A reply with more choices and sites than this is not memoised."""
UNJUDGED = "unjudged: "
"""The prefix of a count of machine faults. The rest of the count's name is their cause."""


@dataclass(frozen=True)
class Subject:
    """A subject is an opened program: the program, and the task's reply to `Open`."""

    program: Program
    opened: Opened

    def parts(self) -> list[Program]:
        """Return the program's parts as programs. If it has any, they are searched instead of the whole."""
        whole, project = self.program, self.program.project or self.program.name
        return [replace(whole, part=each.name, digest=each.digest, project=project) for each in self.opened.parts]

    @property
    def digests(self) -> set[str]:
        return {self.program.digest, *(each.digest for each in self.opened.parts)}


class Evaluator:
    """Measures candidates, looking in the store first, and counts the evaluations. It is thread-safe."""

    def __init__(self, spec: TaskSpec, cache: Path | None = None, logged: bool = True) -> None:
        """Connect to the task. With `logged`, a record of each evaluation is kept until `take_log` collects it."""
        self.connection = Connection(spec)
        try:
            self.description = self.connection.describe()
            self.store = Store(cache)
        except BaseException:
            self.connection.close()
            raise
        machine = f"{platform.node()} {processor()}" if self.description.timed else ""
        self._key_prefix = self.description.name, self.description.toolchain, machine, *self.description.fingerprints
        self._counts: Counter[str] = Counter()
        self._logged = logged
        self._log: list[Evaluation] = []
        self.durations: deque[float] = deque(maxlen=DURATIONS_KEPT)
        """How many seconds each of the latest uncached measurements took."""
        self._memo: dict[tuple[Any, ...], Any] = {}
        self.say: Callable[[str], object] = lambda text: None
        """Shows a line of progress."""
        self.halted = False
        """Set this, and every search ends at its next evaluation, as if its budget were spent."""
        self._lock = threading.Lock()

    def open(self, program: Program) -> Subject:
        """Open a program. If that takes long, say so, and then say what came of it."""
        notice = threading.Timer(
            SLOW_OPENING_SECONDS, self.say, [f"{program.name}: checking it, measuring its baseline"]
        )
        began = time.monotonic()
        if not program.part:
            notice.start()
        try:
            opened = self.connection.open(program)
        finally:
            notice.cancel()
        if not opened.parts and (fault := opened.observation.fault(self.description)):
            raise BrokenContract(fault, program.name)
        if not program.part and time.monotonic() > began + SLOW_OPENING_SECONDS:
            parts = f", and it has {len(opened.parts)} parts" if opened.parts else ""
            value = f"{round(opened.baseline.value, 2):,.10g} {self.description.metric}"
            self.say(f"{program.name}: {opened.baseline_name} gives {value}{parts}")
        return Subject(replace(program, digest=opened.digest), opened)

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        entry = self.key(program, candidate.plan)
        measurement = self.store.measurement(entry)
        cached = measurement is not None
        counts = {"evaluations": 1, "cached": int(cached)}
        if measurement is None:
            began = time.monotonic()
            measurement = self.connection.measure(program, candidate)
            self.durations.append(time.monotonic() - began)
            counts["task_ms"] = round(1000 * (time.monotonic() - began))
            self.store.add_measurement(entry, measurement)
        with self._lock:
            self._counts.update(counts | {measurement.outcome: 1})
            if self._logged:
                name = program.part or program.name
                self._log.append(Evaluation(time.time(), name, entry, measurement.outcome, measurement.value, cached))
        return measurement

    def measure_for_training(self, program: Program, candidate: Candidate) -> Measurement:
        """Measure without the store or the log, for a task so cheap that those would cost more than measuring."""
        with self._lock:
            self._counts["training_evaluations"] += 1
        return self._memoised(self.connection.measure, program, candidate)

    def apply_for_training(self, program: Program, *arguments: Any) -> Position:
        return self._memoised(self.connection.apply, program, *arguments)

    def _memoised(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Make a call, or reuse its reply. Training episodes often repeat each other's first steps."""
        if (reply := self._memo.get(arguments)) is None:
            reply = call(*arguments)
            if len(self._memo) >= MAX_MEMO_ENTRIES:
                self._memo.clear()
            if len(getattr(reply, "choices", ())) + len(getattr(reply, "sites", ())) <= MAX_MEMO_REPLY_SIZE:
                self._memo[arguments] = reply
        return reply

    def key(self, program: Program, what: str) -> bytes:
        """Return the store's key for `what`, such as a plan, of this program.

        It depends on the task, its toolchain and its code and, for a timed task, on the machine.
        """
        return key(*self._key_prefix, program.digest, what)

    def take_counts(self) -> Counter[str]:
        """Return and reset the counts: evaluations, cache hits, each outcome, unjudged calls and time in the task."""
        causes = self.connection.take_unjudged()
        with self._lock:
            counts, self._counts = self._counts, Counter()
        unjudged = {UNJUDGED + cause: count for cause, count in causes.items()} | {"unjudged": causes.total()}
        return counts + Counter(unjudged)

    def take_log(self) -> list[Evaluation]:
        with self._lock:
            log, self._log = self._log, []
        return log

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
        self.store.close()
