"""The `flags` task: it minimises run time against -O3, or bytes against the compiler's best size level."""

import functools
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from supersonic.protocol import (
    ActionSet,
    Artifact,
    BadInput,
    Candidate,
    Choice,
    Description,
    Exported,
    Measurement,
    Opened,
    Option,
    Program,
)
from supersonic.protocol.errors import choose
from supersonic.protocol.values import FOLDERS
from supersonic_tasks.common.binary import promises
from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.caching_task import CachingTask
from supersonic_tasks.common.corpus import sources, whole_programs
from supersonic_tasks.common.options import words
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.executable import Runs, require_slot, run_option
from supersonic_tasks.flags import builders, compiler, features, hot_code, table
from supersonic_tasks.flags.actions import Actions
from supersonic_tasks.flags.builders import Builder, Commands, FileBuilder, TreeBuilder
from supersonic_tasks.flags.job import Job, Setup
from supersonic_tasks.flags.size_job import SizeJob
from supersonic_tasks.flags.speed_job import SpeedJob

HERE = Program(".", split="test")
"""The current folder, which `--build` builds if no program is named."""
UNKNOWN_FLAG = Measurement(outcome="invalid", message="the plan holds an unknown flag")


class FlagsTask(CachingTask[Job]):
    """Tunes the compiler flags of a source file, or of any build command with a `{flags}` slot."""

    options = (
        Option("objective", "What to improve: speed or size.", "speed"),
        Option("cc", "The gcc or clang to use. Default: the one that --build names, else gcc, else a clang."),
        Option("cflags", "Flags for the baseline and every candidate of a source file, such as '-Iinclude'."),
        Option("ldflags", "What a source file needs to link."),
        Option("march", "The instruction set, for the baseline and every candidate."),
        Option("build", "A shell command with a {flags} slot. It runs in a copy of the program's folder."),
        run_option("A shell command that runs the build, or a source file's {program}, and prints its results."),
        Option("binary", "A file of --build whose size counts. Default: all that it links.", repeats=True),
    )

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        super().__init__(settings)
        self._objective = choose("objective", self.settings["objective"], ("speed", "size"))
        self._build, self._run, march = (self.settings[name] for name in ("build", "run", "march"))
        self._flags, self._link_flags = words(self.settings, "cflags"), words(self.settings, "ldflags")
        if not re.fullmatch(r"[\w.+-]*", march, re.ASCII):
            raise BadInput(f"--march {march}: this is not the name of an instruction set")
        user_flags = list(commands.expanded([*self._flags, *re.split(r"[\s\"';]+|(?<=FLAGS)\+?=", self._build)], "."))
        march_flags = [f"-march={march}"] if march else []
        self._fixed = (*march_flags, *table.fast_math(user_flags))
        self._require_consistent_options()
        self._runs = Runs.of(self._run, hold_out=self._objective == "speed")
        self._compiler = compiler.find(self.settings["cc"], self._build)
        offer = compiler.offer(self._compiler, self._objective, [*self._flags, *self._fixed])
        self._actions = Actions(offer, user_flags, self._compiler.family)
        flags = *self._actions.levels, *self._actions.flags
        self._setup = Setup(self._compiler, user_flags, self._fixed, flags, self._actions.at_sites, offer.lto)

    def _require_consistent_options(self) -> None:
        if not self._build:
            require_slot(self._run)
            if self.settings["binary"]:
                raise BadInput("--binary names a file that --build writes, and there is no --build")
        elif builders.FLAGS not in self._build:
            raise BadInput("--build needs {flags} where the flags go, as in: make CFLAGS='{flags}'")
        elif self._flags or self._link_flags:
            raise BadInput("with --build, put your own flags in its command, and not in --cflags or --ldflags")
        elif self._objective == "speed" and not self._run:
            raise BadInput("--build needs --run, the command to time, unless the objective is size")

    def describe(self) -> Description:
        timed = self._objective == "speed"
        benchmarks: tuple[Program, ...]
        if self._build:
            benchmarks = (HERE,)
        elif timed:
            benchmarks = *whole_programs.benchmarks(), *(each for each in sources.workloads() if each.split == "test")
        else:
            benchmarks = sources.benchmarks()
        return Description(
            name="flags",
            metric="ms" if timed else "bytes",
            action_sets=(self._actions.set,),
            toolchain=f"{self._compiler.fingerprint}-{self._objective}-{promises.VERSION}",
            target=" ".join([self._compiler.family, self._compiler.machine, *self._fixed]),
            features=(*features.NAMES, *hot_code.NAMES) if timed else features.NAMES,
            choice_features=hot_code.NAMES if timed else (),
            suffixes=(FOLDERS,) if self._build else builders.SUFFIXES,
            benchmarks=benchmarks,
            timed=timed,
            usage="Put the line of flags.txt in your build, or give it to the compiler as @flags.txt.",
            client=str(Path(__file__).with_name(f"{self._objective}-client")),
            withdrawn=table.withdrawn(),
        )

    def open(self, program: Program) -> Opened:
        return self.loaded(program).opened()

    def mask(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[bool]:
        job = self.loaded(program)
        return self._actions.mask(candidate.plan, job.level, job.forbidden, job.needed)

    def apply(self, program: Program, candidate: Candidate, action: str) -> Candidate:
        job = self.loaded(program)
        return Candidate(self._actions.apply(candidate.plan, action, job.level, job.needed))

    def choices(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[Choice]:
        return self.loaded(program).choices(candidate.plan)

    def apply_at(self, program: Program, candidate: Candidate, action: str, site: str) -> Candidate:
        return Candidate(self._actions.apply_at(candidate.plan, action, site))

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        try:
            return self.loaded(program).measure(candidate.plan) if self._actions.knows(candidate.plan) else UNKNOWN_FLAG
        except Failed as failure:
            return failure.measurement

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        if candidate and not self._actions.knows(candidate.plan):
            return Exported(UNKNOWN_FLAG)
        try:
            return self.loaded(program).export(candidate.plan if candidate else None, program.out)
        except Failed as failure:
            return Exported(failure.measurement)

    def provisional(self, program: Program, candidate: Candidate) -> Sequence[Artifact]:
        known = self._actions.knows(candidate.plan)
        return self.loaded(program).provisional(candidate.plan, program.out) if known else ()

    def digest_of(self, loaded: Job, program: Program) -> str:
        return loaded.digest

    def load(self, program: Program) -> Job:
        builder = functools.partial(self._builder, program)
        if self._objective == "speed":
            return SpeedJob(program.name, builder, self._setup, for_training=bool(whole_programs.located(program)))
        return SizeJob(program.name, builder, self._setup, bool(self._run))

    def _builder(self, program: Program) -> Builder:
        if whole := not self._build and whole_programs.located(program):
            return builders.of_benchmark(whole, [*self._compiler.command, *self._flags])
        if not self._build:
            source = sources.locate(program, (*self._flags, *table.fast_math(self._flags)), builders.SUFFIXES)
            return FileBuilder(self._compiler.command, source, self._link_flags, self._runs)
        if not (program.path or program.name == HERE.name):
            raise BadInput(f"{program.name}: with --build, a program is a file or a folder of the service's machine")
        cc = shlex.join(self._compiler.command) if self.settings["cc"] else ""
        asked = Commands(self._build, self._runs, self.settings["binary"], cc)
        return TreeBuilder(*builders.root_of(program.path or "."), asked)
