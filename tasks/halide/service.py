"""The `halide` task minimises a pipeline's run time. Its baseline is the fastest schedule that the user has."""

import hashlib
import os
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path

from supersonic.protocol import (
    ActionSet,
    BadInput,
    Candidate,
    Choice,
    Description,
    Exported,
    Measurement,
    Observation,
    Opened,
    Option,
    Program,
)
from supersonic.protocol.errors import choose
from supersonic_tasks.common.caching_task import CachingTask
from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.common.options import count
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.process.workers import Workers
from supersonic_tasks.halide.benchmarks import catalogue
from supersonic_tasks.halide.frontend.process import SUFFIXES
from supersonic_tasks.halide.job import Job
from supersonic_tasks.halide.measure import baselines
from supersonic_tasks.halide.pipeline import ports
from supersonic_tasks.halide.pipeline.version import VERSION, require_extra
from supersonic_tasks.halide.space import search_space

USAGE = """Call schedule(pipeline), from schedule.py or schedule.h, on the unscheduled pipeline.
Or link the static library, which is built for this processor and has Halide's runtime."""
_HERE = Path(__file__).parent
CLIENT = _HERE / "client"
_HASHED_FOLDERS = "pipeline", "schedule", "space"
"""The code that turns a plan into a schedule. It is hashed into the toolchain's name, so any edit to it, even to a
comment, invalidates stored measurements."""


class HalideTask(CachingTask[Job]):
    """Searches for a fast CPU schedule of a Halide pipeline."""

    options = (
        Option("estimate", "A buffer's size or a scalar's value: input=1536x2560x3. Repeat it for each.", repeats=True),
        Option("generator", "The generator to use, if a file has several."),
        Option("parameter", "A generator's parameter: levels=8. Repeat it for each.", repeats=True),
        Option("cflags", "Flags for compiling a C++ generator, and any further source files."),
        Option("link", "The sources, objects and libraries that define the pipeline's extern stages and calls."),
        Option("start-from", "The baselines that the search may start from: all, autoschedulers or none.", "all"),
        Option("threads", "For the baseline and the result alike. Default: one for each core."),
        Option("baseline-seconds", "The time that an autoscheduler gets.", "20"),
        Option("compile-seconds", "The time that a candidate gets to compile.", "30"),
    )

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        super().__init__(settings)
        require_extra()
        self.settings["threads"] = self.settings["threads"] or str(len(os.sched_getaffinity(0)))
        threads = count(self.settings, "threads")
        baseline_seconds = count(self.settings, "baseline-seconds")
        compile_seconds = count(self.settings, "compile-seconds")
        ports.estimates(self.settings["estimate"])  # Refuse a malformed --estimate before any program is opened.
        ports.parameters(self.settings["parameter"])
        choose("--start-from", self.settings["start-from"], ("all", "autoschedulers", "none"))
        self._host = Host.here(threads)
        self._workers = Workers(["supersonic_tasks.halide.measure.worker"], {"HL_NUM_THREADS": str(threads)}, "HL_")
        runner, features = (_HERE / "measure/runner.c").read_bytes(), sorted(Processor.here().features)
        self._context = repr((VERSION, threads, baseline_seconds, platform.node(), features, runner))
        sources = b"".join(each.read_bytes() for name in _HASHED_FOLDERS for each in sorted(_HERE.glob(f"{name}/*.py")))
        digest = hashlib.sha256(sources + repr([baseline_seconds, compile_seconds]).encode()).hexdigest()
        self._toolchain = f"halide-{VERSION}-{threads}-{digest[:8]}"

    def describe(self) -> Description:
        return Description(
            name="halide",
            metric="ms",
            action_sets=(ActionSet("edits", search_space.ACTIONS, looks=search_space.LOOKS),),
            toolchain=self._toolchain,
            features=search_space.FEATURES,
            choice_features=search_space.CHOICE_FEATURES,
            suffixes=SUFFIXES,
            benchmarks=catalogue.programs(),
            timed=True,
            client=str(CLIENT),
            usage=USAGE,
        )

    def open(self, program: Program) -> Opened:
        job = self.job(program)
        best, plans = job.baselines[0], job.starts()
        name = "best autoscheduler" if best.name in baselines.AUTOSCHEDULERS else best.name
        baseline = Measurement(best.milliseconds, costs={"time": best.milliseconds})
        return Opened(job.digest, name, baseline, tuple(map(Candidate, plans)), job.space.observe(plans[0]))

    def mask(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[bool]:
        legal = {each.action for each in self.choices(program, candidate, action_set) if not each.site}
        return [each in legal for each in search_space.ACTIONS]

    def apply(self, program: Program, candidate: Candidate, action: str) -> Candidate:
        return self.apply_at(program, candidate, action, "")

    def choices(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[Choice]:
        own = self.job(program).space
        with locks.working():
            return own.choices(candidate.plan)

    def apply_at(self, program: Program, candidate: Candidate, action: str, site: str) -> Candidate:
        return Candidate(self.job(program).space.apply(candidate.plan, action, site))

    def observe(self, program: Program, candidate: Candidate) -> Observation:
        return self.job(program).space.observe(candidate.plan)

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        try:
            return self.job(program).measure(candidate.plan)
        except Failed as failure:
            return failure.measurement

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        try:
            return self.job(program).export(candidate.plan if candidate else None)
        except Failed as failure:
            return Exported(failure.measurement)

    def load(self, program: Program) -> Job:
        if not (program.path or program.content or any(each.name == program.name for each in catalogue.programs())):
            raise BadInput(f"{program.name}: no such benchmark")
        return Job(program, self.settings, self._host, self._workers, self._context)

    def digest_of(self, loaded: Job, program: Program) -> str:
        return loaded.digest

    def job(self, program: Program) -> Job:
        """Return the program's opened pipeline."""
        return self.loaded(program)
