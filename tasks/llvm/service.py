"""The `llvm` task: it minimises object bytes against `clang -Oz`, or run time against `clang -O3`."""

import contextlib
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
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
    Observation,
    Opened,
    Option,
    Program,
)
from supersonic.protocol.errors import choose
from supersonic.protocol.values import FOLDERS
from supersonic_tasks.common.binary import promises
from supersonic_tasks.common.builds import commands, toolchain
from supersonic_tasks.common.caching_task import CachingTask
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.common.options import count, words
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.executable import require_slot
from supersonic_tasks.llvm import catalogue, closing, extended, features, inlining, recipe
from supersonic_tasks.llvm.actions import Actions
from supersonic_tasks.llvm.behaviour import Behaviour
from supersonic_tasks.llvm.driver import OBJECT
from supersonic_tasks.llvm.edits import INLINE
from supersonic_tasks.llvm.gcc import flags as gcc_flags
from supersonic_tasks.llvm.linking import Linker
from supersonic_tasks.llvm.links.units import LinkedProject
from supersonic_tasks.llvm.links.whole import WholeProgram
from supersonic_tasks.llvm.loaded import LoadedUnit
from supersonic_tasks.llvm.project import Project
from supersonic_tasks.llvm.speed import Speed
from supersonic_tasks.llvm.unit import Command, Compiler, Unit
from supersonic_tasks.llvm.wholes import Wholes

SUFFIXES = (".c", *sources.CXX, ".ll", ".bc")
LEVELS = {"size": "-Oz", "speed": "-O3"}
CLIENT = Path(__file__).with_name("client")
SPEED_CLIENT = Path(__file__).with_name("speed-client")
USAGE = """Link each object in place of the one that clang makes, or rebuild it with stock clang and opt:
    jq -r '.commands[]' FOLDER/recipe.json | sh -e
For a whole project, set SUPERSONIC_RECIPES to its recipes.json, and build from clean with CC="supersonic-cc $CC".
"""
BUILD_USAGE = """Set SUPERSONIC_RECIPES to the full path of recipes.json.
Then build from clean through the supersonic-cc beside it:
    make CC="/path/to/supersonic-cc $CC"
With CMake, name it in CMAKE_C_COMPILER_LAUNCHER and CMAKE_C_LINKER_LAUNCHER, or those for CXX.
"""
HERE = Program(".", split="test")
"""The current folder, which `--build` builds if no program is named."""
UNKNOWN_EDIT = Measurement(outcome="invalid", message="the plan holds an unknown edit")


class LlvmTask(CachingTask[LoadedUnit]):
    """Tunes LLVM's passes and options for a source file, a `compile_commands.json`, or the file that a build links."""

    options = (
        Option("objective", "What to improve: size, against -Oz, or speed, against -O3.", "size"),
        Option("run", "A shell command that runs and times the linked {program}: for speed, or with --build."),
        Option("clang", "The clang to use. Default: a suitable one on PATH, else a pinned one is installed."),
        Option("cflags", "Flags for the baseline and every candidate, such as '-Iinclude -DNDEBUG'."),
        Option("ldflags", "What the {program} of --check or --run needs to link."),
        Option(
            "check",
            "A shell command that tests {object}, {program} or --binary; or builds and tests a database.",
        ),
        Option("build", "A shell command that builds the folder with clang or gcc. It runs in a copy."),
        Option("binary", "The file that --build links. Its bytes are what is minimised."),
        Option("recipes", "An earlier recipes.json of the same project, to start from."),
        Option("target", "The target triple, such as thumbv7em-none-eabi. Default: the flags' own, or this machine."),
        Option("corpus", "The built-in benchmarks: files, or all, which adds whole programs and gcc's.", "files"),
        Option("compile-seconds", "Processor time for a candidate's step, per 200 KB of bitcode.", "10"),
    )

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        super().__init__(settings)
        objective = choose("objective", self.settings["objective"], LEVELS)
        self._timed = objective == "speed"
        unused, instead = ("check", "run") if self._timed else ("run", "check")
        if not self.settings["build"]:
            if self.settings[unused]:
                raise BadInput(f"--objective {objective} takes --{instead}, and not --{unused}")
            require_slot(self.settings["run"])
        self._extended = choose("corpus", self.settings["corpus"], ("files", "all")) == "all"
        self._flags = words(self.settings, "cflags")
        if target := self.settings["target"]:
            self._flags += (f"--target={target}",)
        self._link_flags = words(self.settings, "ldflags")
        seconds = count(self.settings, "compile-seconds")
        found = self._toolchain = toolchain.find(self.settings["clang"])
        edits = [*catalogue.edits(found, objective), *(() if self._timed else gcc_flags.edits().values())]
        self._actions = Actions(edits, inlining=not self._timed)
        self._compiler = Compiler(found, self._actions, LEVELS[objective], seconds)
        if self.settings["build"] and self._timed:
            raise BadInput("--build is tuned for size. For its speed, give it to the flags task")
        self._wholes = Wholes(self.settings, self._compiler, self._flags, lambda part: self.loaded(part).unit)

    def describe(self) -> Description:
        # A plan only names the passes that it adds, so stored measurements also depend on what the names mean.
        added = [edit.subject for edit in self._actions.edits.values() if edit.kind == "append"]
        definitions = repr((added, self._compiler.seconds, promises.VERSION, INLINE))
        semantics = hashlib.sha256(definitions.encode()).hexdigest()[:8]
        benchmarks = sources.workloads() if self._timed else sources.benchmarks()
        if self._extended and not self._timed:
            benchmarks = extended.benchmarks()
        return Description(
            name="llvm",
            metric="ms" if self._timed else "bytes",
            action_sets=self._actions.sets,
            toolchain=f"{self._toolchain.fingerprint}-{semantics}",
            target=" ".join(each for each in self._flags if each.startswith(("--target=", "-march=", "-mcpu="))),
            features=features.NAMES,
            choice_features=inlining.FEATURES,
            suffixes=(FOLDERS,) if self.settings["build"] else SUFFIXES,
            benchmarks=(HERE,) if self.settings["build"] else benchmarks,
            timed=self._timed,
            usage=BUILD_USAGE if self.settings["build"] else USAGE,
            client=str(SPEED_CLIENT if self._timed else CLIENT),
            withdrawn=catalogue.withdrawn(self._actions.edits.values()),
        )

    def open(self, program: Program) -> Opened:
        if project := self._project(program):
            return project.opened
        loaded = self.loaded(program)
        unit, runner = loaded.unit, loaded.runner
        plans = [loaded.earlier_plan] if loaded.settled else dict.fromkeys(["", loaded.earlier_plan])
        digest = self.digest_of(loaded, program)
        baseline = _baseline(unit, runner) if isinstance(unit, Unit) else unit.measurement
        return Opened(digest, unit.baseline_name, baseline, tuple(map(Candidate, plans)), unit.observation)

    def mask(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[bool]:
        if self._project(program) or self.loaded(program).settled:
            return [False] * len(action_set.actions)
        return self._actions.mask(candidate.plan, action_set, self.loaded(program).unit.excluded)

    def apply(self, program: Program, candidate: Candidate, action: str) -> Candidate:
        return Candidate(self._actions.apply(candidate.plan, action))

    def choices(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[Choice]:
        if self._project(program) or INLINE not in action_set.actions or self.loaded(program).settled:
            return ()
        taken = set(candidate.plan.split())
        _, choices = self.loaded(program).unit.view(candidate.plan)
        return [each for each in choices if "@".join(each.key) not in taken]

    def apply_at(self, program: Program, candidate: Candidate, action: str, site: str) -> Candidate:
        if action != INLINE or self._project(program) or not self.loaded(program).unit.may_inline(site):
            return candidate
        return Candidate(self._actions.apply(candidate.plan, f"{INLINE}@{site}"))

    def observe(self, program: Program, candidate: Candidate) -> Observation | None:
        if self._project(program):
            return None
        unit = self.loaded(program).unit
        with self._working():
            return unit.view(candidate.plan)[0]

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        if self._project(program):
            return self.export(program, candidate).measurement
        if not self._actions.knows(candidate.plan):
            return UNKNOWN_EDIT
        unit, runner, *_ = self.loaded(program)
        if not isinstance(unit, Unit):
            return unit.measure(candidate.plan)
        if unit.mismatch and not candidate.plan:
            return _baseline(unit, runner)
        if isinstance(runner, Speed):
            return runner.measure(candidate.plan)
        return unit.measure(candidate.plan)

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        if project := self._project(program):
            chosen = json.loads(candidate.plan) if candidate else {}
            if not all(self._actions.knows(plan or "") for plan in chosen.values()):
                return Exported(UNKNOWN_EDIT)
            return project.export(chosen)
        unit, runner, *_ = self.loaded(program)
        if candidate and not self._actions.knows(candidate.plan):
            return Exported(UNKNOWN_EDIT)
        if not isinstance(unit, Unit):
            return unit.export(candidate.plan if candidate else None)
        # None exports the baseline, which also serves as the empty plan of a unit that cannot be tuned.
        plan = candidate.plan if candidate and (candidate.plan or not unit.mismatch) else None
        exported = self._exported(unit, runner, plan)
        if not (plan and isinstance(runner, Speed) and min(exported.interval, default=1) > 1):
            return exported
        shorter = runner.shortened(plan)
        return exported if shorter == plan else self._exported(unit, runner, shorter)

    def _exported(self, unit: Unit, runner: Behaviour | Speed | None, plan: str | None) -> Exported:
        """Rebuild a plan with the stock commands, and check the result."""
        try:
            with self._working():
                made, text = unit.rebuild(plan)
        except Failed as failure:
            return Exported(failure.measurement)
        names = recipe.file_names(unit.job)
        artifacts = (
            Artifact("object", names[OBJECT], made.object),
            Artifact("recipe", "recipe.json", text),
            *(
                Artifact(option.strip("-"), names[option], made.files[option])
                for option in made.files
                if option != OBJECT
            ),
        )
        if plan is None:
            return Exported(_baseline(unit, runner), artifacts=artifacts)
        if not (measurement := unit.evaluate(made)).ok:
            return Exported(measurement)
        if isinstance(runner, Speed):
            return replace(runner.final(made.object), artifacts=artifacts, changes=tuple(plan.split()))
        if runner and (difference := runner.difference(made.object)):
            return Exported(Measurement(outcome="wrong-output", message=difference))
        if runner:
            untested_reason = runner.untested_reason
        elif self.settings["check"]:
            untested_reason = "--check does not run it"
        else:
            untested_reason = "no --check was given"
        check = "unchecked" if untested_reason else "tested"
        return Exported(replace(measurement, message=untested_reason), check, artifacts, changes=tuple(plan.split()))

    def cache_key(self, program: Program) -> Program:
        return Program(program.part or program.name, program.path, program.content, part=program.part)

    def digest_of(self, loaded: LoadedUnit, program: Program) -> str:
        return loaded.runner.digest if isinstance(loaded.runner, Speed) else loaded.unit.digest

    def load(self, program: Program) -> LoadedUnit:
        if program.part or self.settings["build"]:
            return self._wholes.load(program)
        if other := extended.load(program, self._compiler):
            return LoadedUnit(other, None)
        source = sources.locate(program, self._flags, SUFFIXES)
        if sources.is_closed(program):
            source = closing.closed(program.name, source, self._toolchain, self._flags)
        flags = *self._toolchain.flags, *commands.expanded(source.flags, source.directory)
        files = "-c", source.file, "-o", f"{recipe.stem(source.file)}.o"
        command = Command((self._toolchain.clang, *flags, *files), source.directory, flags)
        with self._working():
            unit = Unit(program.name, command, self._compiler)
        linker = Linker(unit, command, self._link_flags)
        if self._timed:
            return LoadedUnit(unit, Speed(linker, self.settings["run"]))
        if self.settings["check"]:
            return LoadedUnit(unit, Behaviour(linker, self.settings["check"]))
        return LoadedUnit(unit, None)

    def _working(self) -> contextlib.AbstractContextManager[None]:
        """Return the context for work that must not overlap a timing."""
        return locks.working() if self._timed else contextlib.nullcontext()

    def _project(self, program: Program) -> Project | LinkedProject | None:
        """Return the project that a program stands for, if it is a whole whose units are its parts."""
        if program.part or not (self.settings["build"] or program.path.endswith(".json")):
            return None
        if self._timed:
            raise BadInput("a whole project is tuned for size. For its speed, give its build to the flags task")
        whole = self._wholes.at(program.path)
        return None if isinstance(whole, WholeProgram) else whole


def _baseline(unit: Unit, runner: Behaviour | Speed | None) -> Measurement:
    size = unit.baseline.file.size
    measurement = runner.baseline if isinstance(runner, Speed) else Measurement(size, costs={"size": size})
    return replace(measurement, message=f"it is not tuned: {unit.mismatch}") if unit.mismatch else measurement
