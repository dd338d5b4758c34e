"""The `llvm` task: object bytes against `clang -Oz`, or run time against `clang -O3`."""

import contextlib
import functools
import hashlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import (
    ActionSet,
    Artifact,
    BadInput,
    Candidate,
    Description,
    Exported,
    Measurement,
    Opened,
    Option,
    Program,
    Task,
)
from supersonic.protocol.errors import choose
from supersonic_tasks.common import limited, sources, timing, toolchain
from supersonic_tasks.common.executable import require_slot
from supersonic_tasks.common.limited import Limits
from supersonic_tasks.common.options import count, words
from supersonic_tasks.common.warm import WarmTool, build_shim
from supersonic_tasks.llvm import catalogue, features
from supersonic_tasks.llvm.actions import Actions
from supersonic_tasks.llvm.behaviour import Behaviour
from supersonic_tasks.llvm.invocation import CXX, refusal
from supersonic_tasks.llvm.project import Project
from supersonic_tasks.llvm.recipe import Commands
from supersonic_tasks.llvm.speed import Speed
from supersonic_tasks.llvm.unit import Tools, Unit

OPEN_UNITS = 128
SUFFIXES = (".c", *CXX, ".ll", ".bc")
LEVELS = {"size": "-Oz", "speed": "-O3"}
CLIENT = Path(__file__).with_name("client")
SPEED_CLIENT = Path(__file__).with_name("speed-client")
USAGE = """Link each object in place of the one that clang makes, or rebuild it with stock clang and opt:
    jq -r '.commands[]' FOLDER/recipe.json | sh -e
For a whole project, set SUPERSONIC_RECIPES to its recipes.json, and build from clean with CC="supersonic-cc clang".
"""
UNKNOWN = Measurement(outcome="invalid", message="the plan holds an unknown edit")


class LlvmTask(Task):
    options = (
        Option("objective", "What to improve: size, against -Oz, or speed, against -O3.", "size"),
        Option("run", "For speed: a shell command that runs the linked {program}. Default: the program alone."),
        Option("clang", "The clang to use. Default: a suitable one on PATH, else a pinned one is installed."),
        Option("cflags", "Flags for the baseline and every candidate, such as '-Iinclude -DNDEBUG'."),
        Option("ldflags", "What a program with a main needs to link, to be run as a check."),
        Option("check", "A shell command that tests {object}, or the linked {program}; or builds and tests a project."),
        Option("target", "The target triple, such as thumbv7em-none-eabi. Default: the flags' own, or this machine."),
        Option("compile-seconds", "Processor time for a candidate's step, per 200 KB of bitcode.", "10"),
    )

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        super().__init__(settings)
        objective = choose("objective", self.settings["objective"], LEVELS)
        self._timed, self._level = objective == "speed", LEVELS[objective]
        unused, instead = ("check", "run") if self._timed else ("run", "check")
        if self.settings[unused]:
            raise BadInput(f"--objective {objective} takes --{instead}, and not --{unused}")
        require_slot(self.settings["run"])
        self._flags = words(self.settings, "cflags")
        for flag in filter(refusal, self._flags):
            raise BadInput(f"--cflags cannot hold {flag}: {refusal(flag)}")
        self._flags += (f"--target={self.settings['target']}",) * bool(self.settings["target"])
        self._link_flags = words(self.settings, "ldflags")
        seconds = count(self.settings, "compile-seconds")
        found = self._toolchain = toolchain.find(self.settings["clang"])
        shim = build_shim([found.clang, *found.flags])
        self._actions = Actions(catalogue.edits(found, objective))
        self._tools = Tools(WarmTool(found.clang, shim), WarmTool(found.opt, shim), self._actions, seconds)
        self._cached = functools.lru_cache(OPEN_UNITS)(self._load)
        self._project = functools.cache(self._load_project)

    def describe(self) -> Description:
        # A plan only names the passes that it adds, so what those names mean is part of what was measured.
        added = [edit.subject for edit in self._actions.edits.values() if edit.kind == "append"]
        meaning = hashlib.sha256(repr((added, self._tools.seconds)).encode()).hexdigest()[:8]
        return Description(
            name="llvm",
            metric="ms" if self._timed else "bytes",
            action_sets=self._actions.sets,
            toolchain=f"{self._toolchain.fingerprint}-{meaning}",
            target=" ".join(each for each in self._flags if each.startswith(("--target=", "-march=", "-mcpu="))),
            features=features.NAMES,
            suffixes=SUFFIXES,
            benchmarks=sources.workloads() if self._timed else sources.benchmarks(),
            timed=self._timed,
            usage=USAGE,
            client=str(SPEED_CLIENT if self._timed else CLIENT),
        )

    def open(self, program: Program) -> Opened:
        if _is_project(program):
            return self._project(program.path).opened
        unit, judge = self._opened(program)
        if isinstance(judge, Speed):
            return Opened(judge.digest, "clang -O3", judge.baseline, (Candidate(""),), unit.observation)
        if self.settings["check"]:
            _ = judge.expected  # A check that fails on the baseline is reported before any search.
        size = unit.baseline.size
        baseline = Measurement(size, costs={"size": size})
        return Opened(unit.digest, "clang -Oz", baseline, (Candidate(""),), unit.observation)

    def mask(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[bool]:
        if _is_project(program):
            return [False] * len(action_set.actions)
        return self._actions.mask(candidate.plan, action_set, self._opened(program)[0].excluded)

    def apply(self, program: Program, candidate: Candidate, action: str) -> Candidate:
        return Candidate(self._actions.apply(candidate.plan, action))

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        if _is_project(program):
            return self.export(program, candidate).measurement
        if not self._actions.knows(candidate.plan):
            return UNKNOWN
        unit, judge = self._opened(program)
        return (judge if isinstance(judge, Speed) else unit).measure(candidate.plan)

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        """Run the recipe's own text in a shell, so that what is reported is what the user can rebuild."""
        if _is_project(program):
            chosen = json.loads(candidate.plan) if candidate else {}
            if not all(self._actions.knows(plan or "") for plan in chosen.values()):
                return Exported(UNKNOWN)
            return self._project(program.path).export(chosen)
        unit, judge = self._opened(program)
        plan = candidate.plan if candidate else ""
        if not self._actions.knows(plan):
            return Exported(self.measure(program, Candidate(plan)))
        settings = unit.settings(plan) if candidate else None
        file, edits = f"{unit.commands.stem}.o", tuple(plan.split())
        with tempfile.TemporaryDirectory() as folder, self._working():
            done = limited.run(["sh", "-c", " && ".join(unit.commands.script(settings))], Limits(), folder)
            if done.status:
                return Exported(Measurement(outcome=done.outcome(), message=done.message[:500]))
            content = Path(folder, file).read_bytes()
        measurement = unit.judge(content)
        artifacts = (
            Artifact("object", file, content),
            Artifact("recipe", "recipe.json", unit.commands.recipe(plan, settings)),
        )
        if isinstance(judge, Speed):
            timed = Exported(judge.baseline) if candidate is None else judge.final(content)
            return replace(timed, artifacts=artifacts, changes=edits) if measurement.ok else Exported(measurement)
        if candidate is None or not measurement.ok:
            return Exported(measurement, artifacts=artifacts)
        if difference := judge.difference(content):
            return Exported(Measurement(outcome="wrong-output", message=difference))
        doubt = judge.expected.doubt
        return Exported(
            replace(measurement, message=doubt), "unchecked" if doubt else "tested", artifacts, changes=edits
        )

    def _working(self) -> contextlib.AbstractContextManager[None]:
        return timing.working() if self._timed else contextlib.nullcontext()

    def _opened(self, program: Program) -> tuple[Unit, Behaviour | Speed]:
        unit, judge = self._cached(
            Program(program.part or program.name, program.path, program.content, part=program.part)
        )
        if program.digest and program.digest != (judge if isinstance(judge, Speed) else unit).digest:
            raise BadInput(f"{program.name} has changed since it was opened")
        return unit, judge

    def _load(self, program: Program) -> tuple[Unit, Behaviour | Speed]:
        if program.part:
            source = self._project(program.path).source(program.part, self._flags)
        else:
            source = sources.locate(program, self._flags, SUFFIXES)
        with self._working():
            unit = Unit(program.name, Commands(self._toolchain, source, self._level), self._tools)
        if self._timed:
            return unit, Speed(unit, self.settings["run"], self._link_flags)
        return unit, Behaviour(unit, self.settings["check"], self._link_flags, alone=not program.part)

    def _load_project(self, path: str) -> Project:
        if self._timed:
            raise BadInput("a whole project is tuned for size. For its speed, give its build to the flags task")

        def unit(name: str) -> Unit:
            return self._opened(Program(name, path, part=name))[0]

        return Project(Path(path), self._toolchain, self.settings["check"], unit)


def _is_project(program: Program) -> bool:
    return program.path.endswith(".json") and not program.part
