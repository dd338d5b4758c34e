"""Opens a pipeline, finds its baselines and starts, and measures its plans."""

import contextlib
import functools
import hashlib
import math
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from supersonic.protocol import BadInput, Exported, Measurement, Program
from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.process.workers import Workers
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.halide.frontend import process
from supersonic_tasks.halide.measure import baselines, compilers
from supersonic_tasks.halide.measure.baselines import Baseline
from supersonic_tasks.halide.measure.bench import Bench
from supersonic_tasks.halide.measure.exports import Exporter
from supersonic_tasks.halide.pipeline import analysis, definitions, ports
from supersonic_tasks.halide.schedule import any_size, printer, specialisations
from supersonic_tasks.halide.space import descent
from supersonic_tasks.halide.space.choices import Plan
from supersonic_tasks.halide.space.search_space import Space

MAX_SLOWDOWN = 30
"""A run times out when it takes this many times as long as the baseline."""
MAX_REFERENCE_RATIO = 2
MAX_START_RATIO = 1.3
"""The search also starts from each baseline that takes at most this many times as long as the fastest."""


@dataclass
class _Reference:
    """A program that candidates are timed beside."""

    program: Path | str
    ratio: float
    """Its time over the best baseline's."""
    source: str = ""
    record: float = math.inf
    """The lowest ratio so far of a candidate's time to this one's."""


class Job:
    """One opened pipeline, with its schedule space and its baselines."""

    def __init__(
        self, program: Program, settings: Mapping[str, str], host: Host, workers: Workers, context: str
    ) -> None:
        """`context` names the Halide version, settings and machine that cached baselines are valid for."""
        self.name = program.name
        self._settings, self._context = settings, context
        self._scratch, self._lock = tempfile.TemporaryDirectory(), threading.RLock()
        folder = Path(self._scratch.name)
        process.load(program, folder, settings)
        self.ports = ports.load(folder)
        files = (folder / name for name in (ports.PIPELINE, ports.PORTS, ports.SCHEDULED))
        externs = compilers.prepare_linked(settings["link"], folder)
        content = b"".join(each.read_bytes() for each in files if each.exists())
        self.digest = hashlib.sha256(content + externs).hexdigest()
        self._functions = functions = definitions.read((folder / ports.PIPELINE).read_bytes())
        order = (folder / ports.ORDER).read_text().split("\n")
        functions.sort(key=lambda each: order.index(each.name))
        own = definitions.read(file.read_bytes()) if (file := folder / ports.SCHEDULED).exists() else []
        try:
            funcs = analysis.analyse(functions, self.ports)
        except BadInput as problem:
            raise BadInput(f"{self.name} {problem}") from None
        self._space = Space(specialisations.with_conditions(funcs, functions, own), host)
        self._needs_constants = any_size.needs_constants(funcs, functions, analysis.estimated(self.ports))
        self._needs_constants |= any(each.any_layout for each in self.ports)
        plain = printer.python(self._space.plain())
        self.bench = Bench(folder, workers, host.threads, plain, analysis.inexact(functions))
        self._baselines: list[Baseline] = []
        self._references: dict[str, _Reference] = {}

    @property
    def baselines(self) -> list[Baseline]:
        """The baselines, the fastest first. If no other works, the first is the plain schedule."""
        with self._lock:
            self._baselines = self._baselines or self._find_baselines()
            return self._baselines

    @functools.cached_property
    def space(self) -> Space:
        """The space, with the baselines' schedules that can be read back."""
        from supersonic_tasks.halide.schedule.reader import Unreadable, read_back  # It needs the extra's `flatbuffers`.

        for each in (each for each in self.baselines if each.file):
            with contextlib.suppress(Unreadable):
                schedule = read_back(Path(each.file).read_bytes(), self._space.funcs, analysis.estimated(self.ports))
                own = each.name == baselines.OWN  # It has its specialisations already.
                self._space.add_base(each.name, schedule if own else specialisations.specialised(schedule))
        return self._space

    def starts(self) -> list[str]:
        """Return our own starting plans, and then those of the fastest baselines, as far as --start-from allows."""
        best, allowed = self.baselines[0].milliseconds, self._settings["start-from"]
        usable = [each for each in self.baselines if each.name in self.space.bases and allowed != "none"]
        usable = [each for each in usable if allowed == "all" or each.name != baselines.OWN]
        near = (each for each in usable if each.milliseconds <= MAX_START_RATIO * usable[0].milliseconds)
        return [*self._own_starts, *(Plan(best, base=each.name).text() for each in near)]

    def measure(self, plan: str) -> Measurement:
        """Time a plan beside the schedule that it comes from. A busy machine slows similar schedules alike."""
        parsed = Plan.parse(plan)
        reference = self._reference(parsed.base)
        ratio = 1.0
        if (source := self._timed(plan)) != reference.source:
            with tempfile.TemporaryDirectory(dir=self.bench.folder) as folder:
                programs = [self._checked(source, Path(folder, "candidate")), reference.program]
                times = self.bench.race(programs, self._longest, seconds=0.15, rounds=(3, 60), record=reference.record)
            ratio = estimates.typical_ratio(*times)
            reference.record = min(reference.record, ratio)
        value = parsed.milliseconds * reference.ratio * ratio
        return Measurement(value, costs={"time": value})

    def export(self, plan: str | None) -> Exported:
        return Exporter(self.name, self.bench, self.space, self.baselines, self._functions).export(plan)

    def at_any_size(self, plan: str) -> str:
        """Return the source of a plan's schedule as the autoscheduler would apply it."""
        scope = analysis.estimated(self.ports)
        return printer.python(any_size.unchecked(self.space.schedule(plan), self._functions, scope))

    def _timed(self, plan: str) -> str:
        """Loops for every size take twice as long to compile, so only a pipeline whose time they change has them."""
        return self.at_any_size(plan) if self._needs_constants else printer.python(self.space.schedule(plan))

    @property
    def _longest(self) -> float:
        return 0.2 + MAX_SLOWDOWN * self.baselines[0].milliseconds / 1000

    @functools.cached_property
    def _own_starts(self) -> list[str]:
        return descent.starts(self.space, self.baselines[0].milliseconds)

    def _checked(self, source: str, program: Path) -> Path:
        compile_seconds = int(self._settings["compile-seconds"])
        self.bench.build(program, self.bench.sizes, compile_seconds, self._longest, schedule=source)
        return program

    def _reference(self, base: str) -> _Reference:
        """Return the baseline of this name or, for plans of our own, our first start."""
        with self._lock:
            if base not in self._references:
                best = self.baselines[0]
                own = next((each for each in self.baselines if each.name == base), best)
                fallback = _Reference(own.program, own.milliseconds / best.milliseconds)
                self._references[base] = fallback if base else self._first_start() or fallback
            return self._references[base]

    def _first_start(self) -> _Reference | None:
        """Build our first start and time it beside the best baseline. Return `None` if it fails or is far slower."""
        best, source = self.baselines[0], self._timed(self._own_starts[0])
        try:
            program = self._checked(source, self.bench.folder / "first start")
            times = self.bench.race([program, best.program], self._longest, seconds=0.8, rounds=(5, 200))
        except Failed:
            return None
        ratio = estimates.anchor(repr((best, source)), estimates.typical_ratio(*times))
        return _Reference(program, ratio, source, 1.0) if ratio < MAX_REFERENCE_RATIO else None

    def _find_baselines(self) -> list[Baseline]:
        key = hashlib.sha256(repr((self.digest, self._context)).encode()).hexdigest()[:24]
        try:
            self.bench.prepare()
            found = baselines.find(key, self.bench, int(self._settings["baseline-seconds"]))
            own = next((each.program for each in found if each.name == baselines.OWN), "")
            # An output that is rounded up may have points that `undef` leaves open, and no two schedules agree there.
            exact = any(node.name == "undef" for each in self._functions for node in each.nodes())
            settings = specialisations.settings(self._space.funcs)
            self.bench.add_cases(own or str(self.bench.folder / "plain"), settings, exact)
            return found
        except Failed as failure:
            cause = f"does not run at its estimated sizes, even plainly scheduled: {failure}"
            raise BadInput(f"{self.name} {cause}") from None
