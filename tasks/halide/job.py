"""Loads a pipeline, and measures and exports its schedules."""

import contextlib
import functools
import hashlib
import json
import math
import re
import signal
import statistics
import sys
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from supersonic.protocol import Artifact, BadInput, Exported, Measurement, Program
from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.common.process import execution, locks
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.common.process.workers import Workers
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.halide import analysis, any_size, baselines, descent, ports, printing, serialized, specialising
from supersonic_tasks.halide.baselines import Baseline
from supersonic_tasks.halide.bench import Bench
from supersonic_tasks.halide.calls import Schedule
from supersonic_tasks.halide.cases import ODD
from supersonic_tasks.halide.choices import Plan
from supersonic_tasks.halide.space import Space

SUFFIXES = (".py", ".hlpipe", ".cpp", ".cc", ".cxx")
MAX_FILE_BYTES = 256 << 20
LAYOUT_NOISE = 0.05
MAX_SLOWDOWN = 30
"""A run times out when it takes this many times as long as the baseline."""
MAX_REFERENCE_RATIO = 2
WORTH_STARTING_FROM = 1.3
"""The search also starts from each baseline that takes at most this many times as long as the fastest."""
_RESERVED = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
    consteval constexpr constinit continue decltype default delete do double else enum explicit export extern false
    float for friend goto if inline int linux long main mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register requires restrict return short signed sizeof static struct switch template
    this throw true try typedef typeid typename typeof union unix unsigned using virtual void volatile while xor"""
"""Words that cannot name the library's function."""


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
        self._settings, self._threads, self._context = settings, host.threads, context
        self._scratch, self._lock = tempfile.TemporaryDirectory(), threading.RLock()
        folder = Path(self._scratch.name)
        _run_loader(program, folder, settings)
        self.ports = ports.load(folder)
        files = (folder / name for name in (ports.PIPELINE, ports.PORTS, ports.SCHEDULED))
        self.digest = hashlib.sha256(b"".join(each.read_bytes() for each in files if each.exists())).hexdigest()
        self._functions = functions = serialized.read((folder / ports.PIPELINE).read_bytes())
        own = serialized.read(file.read_bytes()) if (file := folder / ports.SCHEDULED).exists() else []
        funcs = analysis.analyse(functions, (folder / "order").read_text().split("\n"), self.ports)
        self._space = Space(specialising.with_conditions(funcs, functions, own), host)
        self.bench = Bench(folder, workers, printing.python(self._space.plain()), analysis.inexact(functions))
        self._baselines: list[Baseline] = []
        self._references: dict[str, _Reference] = {}
        stem = re.sub(r"\W", "_", Path(program.name).stem, flags=re.ASCII)
        self._stem = stem if stem[:1].isalpha() and stem not in _RESERVED.split() else f"pipeline_{stem}"

    @property
    def baselines(self) -> list[Baseline]:
        """The baselines, the fastest first. If no other works, the first is the plain schedule."""
        with self._lock:
            self._baselines = self._baselines or self._find_baselines()
            return self._baselines

    @functools.cached_property
    def space(self) -> Space:
        """The space, with the baselines' schedules that can be read back."""
        from supersonic_tasks.halide.reading_back import Unreadable, read_back  # It needs the extra's `flatbuffers`.

        for each in (each for each in self.baselines if each.file):
            with contextlib.suppress(Unreadable):
                schedule = read_back(Path(each.file).read_bytes(), self._space.funcs, analysis.estimated(self.ports))
                self._space.add_base(
                    each.name, schedule if each.name == baselines.OWN else specialising.specialised(schedule)
                )
        return self._space

    def starts(self) -> list[str]:
        """Return our own starting plans, and then those of the fastest baselines, as far as --start-from allows."""
        best, allowed = self.baselines[0].milliseconds, self._settings["start-from"]
        usable = [each for each in self.baselines if self.space.has_base(each.name) and allowed != "none"]
        usable = [each for each in usable if allowed == "all" or each.name != baselines.OWN]
        near = (each for each in usable if each.milliseconds <= WORTH_STARTING_FROM * usable[0].milliseconds)
        return [*self._own_starts, *(Plan(best, base=each.name).text() for each in near)]

    def measure(self, plan: str) -> Measurement:
        """Time a plan beside the schedule that it comes from. A busy machine slows similar schedules alike."""
        parsed = Plan.parse(plan)
        reference = self._reference(parsed.base)
        ratio = 1.0
        if (source := printing.python(self.space.schedule(plan))) != reference.source:
            with tempfile.TemporaryDirectory(dir=self.bench.folder) as folder:
                programs = [self._checked(source, Path(folder, "candidate")), reference.program]
                times = self.bench.race(programs, self._longest, seconds=0.15, rounds=(3, 60), record=reference.record)
            ratio = estimates.typical_ratio(*times)
            reference.record = min(reference.record, ratio)
        value = parsed.milliseconds * reference.ratio * ratio
        return Measurement(value, costs={"time": value})

    def export(self, plan: str | None) -> Exported:
        """Build a schedule's library, check it, and time it beside every baseline. With no plan, export the fastest."""
        working, bench, remarks = [each for each in self.baselines if each.program], self.bench, list[str]()
        with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
            stem = Path(folder, self._stem)
            if plan:
                schedule: Schedule | None = self._library(self.space.schedule(plan), stem)
            else:
                schedule, kept = self._kept_library(working, stem, remarks)
            programs: list[Path | str] = [f"{stem}.program", *(each.program for each in working)]
            races = [bench.race(programs, seconds=0.5, rounds=(5, 200)) for _ in range(estimates.BUILDS)]
            files = {suffix: Path(f"{stem}{suffix}").read_bytes() for suffix in (".hlpipe", ".a", ".h")}
        sources = self._sources(schedule) if schedule else {}
        ours, *theirs = estimates.block_medians(races)
        artifacts = (
            *(Artifact("schedule", f"schedule/{name}", text.encode()) for name, text in sources.items()),
            Artifact("hlpipe", f"{self._stem}.hlpipe", files[".hlpipe"]),
            *(Artifact("library", f"library/{self._stem}{suffix}", files[suffix]) for suffix in (".a", ".h")),
        )
        # Compare with the baseline that was fastest in these races. It may differ from the one that the search used.
        compared = estimates.compare(min(theirs, key=statistics.geometric_mean), ours, LAYOUT_NOISE)
        figures = {each.name: statistics.geometric_mean(times) for each, times in zip(working, theirs, strict=True)}
        before = Measurement(compared.baseline if plan or kept == working[0].name else compared.value)
        value = compared.value if plan else before.value
        figures |= {f"{name} ratio": milliseconds / value for name, milliseconds in figures.items()}
        if not plan and compared.interval[1] < 1:
            remarks.append(f"the exported library takes {compared.value:.3g} ms")
        remarks += [each.remark for each in self.baselines]
        if len(bench.sizes) < 2 and not bench.small:
            remarks.append("checked at one size only, since the pipeline allows no other")
        measurement = Measurement(compared.value, message="; ".join(filter(None, remarks)))
        changes = printing.outline(self.space.schedule(plan)) if plan else ()
        return Exported(measurement, "tested", artifacts, compared.interval, before, figures, changes=changes)

    @property
    def _longest(self) -> float:
        return 0.2 + MAX_SLOWDOWN * self.baselines[0].milliseconds / 1000

    @functools.cached_property
    def _own_starts(self) -> list[str]:
        return descent.starts(self.space, self.baselines[0].milliseconds)

    def _checked(self, source: str, program: Path) -> Path:
        self.bench.build({"schedule": source}, program, int(self._settings["compile-seconds"]))
        self.bench.check(program, self.bench.sizes, self._longest)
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
        best, source = self.baselines[0], printing.python(self.space.schedule(self._own_starts[0]))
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
            found = baselines.find(key, self.bench, self._threads, int(self._settings["baseline-seconds"]))
            own = next((each.program for each in found if each.name == baselines.OWN), "")
            self.bench.add_cases(own or str(self.bench.folder / "plain"), specialising.settings(self._space.funcs))
            return found
        except Failed as failure:
            cause = f"does not run at its estimated sizes, even plainly scheduled: {failure}"
            raise BadInput(f"{self.name} {cause}") from None

    def _library(self, tuned: Schedule, stem: Path) -> Schedule:
        """Make a schedule work at every size, and build and check its library. Return it, or raise `Failed`."""
        *others, last = any_size.variants(tuned, self._functions, analysis.estimated(self.ports))

        def built(schedule: Schedule) -> Schedule:
            self.bench.build({"schedule": printing.python(schedule)}, Path(f"{stem}.program"), library=str(stem))
            self.bench.check(Path(f"{stem}.program"), [*self.bench.sizes, *self.bench.small])
            return schedule

        for schedule in others:
            with contextlib.suppress(Failed):
                return built(schedule)
        return built(last)

    def _kept_library(self, working: list[Baseline], stem: Path, remarks: list[str]) -> tuple[Schedule | None, str]:
        """Build the library of the fastest baseline that accepts all that the user's does. Say which it is."""
        for name in (each.name for each in working if each.file):
            schedule = self.space.schedule(Plan(1, base=name).text()) if self.space.has_base(name) else None
            try:
                if name == baselines.OWN:
                    schedule = self._own_library(schedule, stem)
                elif schedule:
                    schedule = self._library(schedule, stem)
                else:
                    raise Failed("invalid", "it cannot be written as scheduling code")
            except Failed as failure:
                remarks.append(f"{name} is not exported, as it does not work on all that yours does ({failure})")
                continue
            remarks.append(f"{name} is kept, as nothing faster was found")
            if not schedule:
                remarks.append(f"{name} cannot be written as scheduling code, so only its library is exported")
            return schedule, name
        remarks.append(f"{baselines.PLAIN} is kept, as nothing faster was found")
        return self._library(self.space.plain(), stem), baselines.PLAIN

    def _own_library(self, schedule: Schedule | None, stem: Path) -> Schedule | None:
        """Build the user's own library. Return their schedule as it was read back, if that does the same."""
        bench, program = self.bench, Path(f"{stem}.program")
        sizes = [
            each for each in (*bench.sizes, *bench.small) if each != ODD
        ]  # Theirs may need sizes that tiles divide.
        try:
            if schedule:
                bench.build({"schedule": printing.python(schedule)}, program)
                bench.check(program, sizes)
        except Failed:
            schedule = None
        bench.build({"file": ports.SCHEDULED}, program, library=str(stem))
        bench.check(program, sizes)
        return schedule

    def _sources(self, schedule: Schedule) -> dict[str, str]:
        """Return the schedule as Python and as C++, by file name."""
        sizes = ", ".join("x".join(map(str, each.extents)) or "1" for each in self.ports if each.kind == "output")
        remark = (
            "Call schedule() on the unscheduled pipeline.\n"
            f"Tuned for {sizes} and {self._threads} threads, on\n{self.bench.target}."
        )
        return {"schedule.py": printing.python(schedule, remark), "schedule.h": printing.cpp(schedule, remark)}


def _run_loader(program: Program, folder: Path, settings: Mapping[str, str]) -> None:
    """Serialise the program into `folder` in a separate process. Raise `BadInput` if that fails."""
    source, settings = f"benchmark:{program.name}", dict(settings)
    if program.path or program.content:
        path = Path(program.path).absolute() if program.path else folder / f"source{Path(program.name).suffix}"
        if path.suffix not in SUFFIXES:
            kinds = "Python (.py), a C++ generator (.cpp) nor a serialised pipeline (.hlpipe)"
            raise BadInput(f"{program.name} is neither {kinds}")
        if not program.path:
            path.write_bytes(program.content)
        if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{program.name} is too large: a pipeline's file may have {MAX_FILE_BYTES >> 20} MB")
        source = str(path)
    else:
        settings |= dict.fromkeys(("estimate", "generator", "parameter"), "")  # Benchmarks ignore these.
    with locks.working():
        command = [sys.executable, "-P", "-m", "supersonic_tasks.halide.loader", source, str(folder)]
        done = execution.run(
            [*command, json.dumps(settings)], Limits(600, 32 << 30), variables={"PYTHONDONTWRITEBYTECODE": "1"}
        )
    if (folder / "error").exists():
        raise BadInput(f"{program.name} {(folder / 'error').read_text()[:1000]}")
    if done.outcome() != "ok" or not (folder / "order").exists():
        cause = "it took too long" if done.outcome() == "timeout" else done.message.splitlines()[-1][:500]
        cause += ", as Halide does on an expression that is nested too deeply" * (done.status == -signal.SIGSEGV)
        raise BadInput(f"{program.name} cannot be loaded: {cause}")
