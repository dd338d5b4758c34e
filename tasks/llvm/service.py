"""The `llvm` task: object bytes against `clang -Oz`."""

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
from supersonic_tasks.common import limited, toolchain
from supersonic_tasks.common.limited import Limits
from supersonic_tasks.common.options import count, words
from supersonic_tasks.common.warm import WarmTool, build_shim
from supersonic_tasks.llvm import catalogue, features, sources
from supersonic_tasks.llvm.actions import Actions
from supersonic_tasks.llvm.behaviour import Behaviour
from supersonic_tasks.llvm.project import Project
from supersonic_tasks.llvm.recipe import Commands
from supersonic_tasks.llvm.unit import Tools, Unit

OPEN_UNITS = 128
CLIENT = Path(__file__).with_name("client")
UNKNOWN = Measurement(outcome="invalid", message="the plan holds an unknown edit")


class LlvmTask(Task):
    options = (
        Option("clang", "The clang to use. Default: a suitable one on PATH, else a pinned one is installed."),
        Option("cflags", "Flags for the baseline and every candidate, such as '-Iinclude -DNDEBUG'."),
        Option("ldflags", "What a program with a main needs to link, to be run as a check."),
        Option("check", "A shell command that tests {object}, or the linked {program}; or builds and tests a project."),
        Option("target", "The target triple, such as thumbv7em-none-eabi. Default: the flags' own, or this machine."),
        Option("compile-seconds", "Processor time for a candidate's step, per 200 KB of bitcode.", "10"),
    )

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        super().__init__(settings)
        self._flags = sources.compile_flags(words(self.settings, "cflags"))
        self._flags += (f"--target={self.settings['target']}",) * bool(self.settings["target"])
        self._link_flags = words(self.settings, "ldflags")
        seconds = count(self.settings, "compile-seconds")
        found = self._toolchain = toolchain.find(self.settings["clang"])
        shim = build_shim([found.clang, *found.flags])
        self._actions = Actions(catalogue.edits(found))
        self._tools = Tools(WarmTool(found.clang, shim), WarmTool(found.opt, shim), self._actions, seconds)
        self._cached = functools.lru_cache(OPEN_UNITS)(self._load)
        self._project = functools.cache(self._load_project)

    def describe(self) -> Description:
        # A plan only names the passes that it adds, so what those names mean is part of what was measured.
        added = [edit.subject for edit in self._actions.edits.values() if edit.kind == "append"]
        meaning = hashlib.sha256(repr((added, self._tools.seconds)).encode()).hexdigest()[:8]
        return Description(
            name="llvm",
            metric="bytes",
            action_sets=self._actions.sets,
            toolchain=f"{self._toolchain.fingerprint}-{meaning}",
            features=features.NAMES,
            suffixes=sources.SUFFIXES,
            benchmarks=sources.benchmarks(),
            client=str(CLIENT),
        )

    def open(self, program: Program) -> Opened:
        if _is_project(program):
            return self._project(program.path).opened
        unit, behaviour = self._opened(program)
        if self.settings["check"]:
            _ = behaviour.expected  # A check that fails on the baseline is reported before any search.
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
        return self._opened(program)[0].measure(candidate.plan)

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        """Run the recipe's own text in a shell, so that what is reported is what the user can rebuild."""
        if _is_project(program):
            chosen = json.loads(candidate.plan) if candidate else {}
            if not all(self._actions.knows(plan or "") for plan in chosen.values()):
                return Exported(UNKNOWN)
            return self._project(program.path).export(chosen)
        unit, behaviour = self._opened(program)
        plan = candidate.plan if candidate else ""
        if not self._actions.knows(plan):
            return Exported(self.measure(program, Candidate(plan)))
        settings = unit.settings(plan) if candidate else None
        file = f"{unit.commands.stem}.o"
        with tempfile.TemporaryDirectory() as folder:
            done = limited.run(["sh", "-c", " && ".join(unit.commands.script(settings))], Limits(), folder)
            if done.status:
                return Exported(Measurement(outcome=done.outcome(), message=done.message[:500]))
            content = Path(folder, file).read_bytes()
        measurement = unit.judge(content)
        artifacts = (
            Artifact("object", file, content),
            Artifact("recipe", "recipe.json", unit.commands.recipe(plan, settings)),
        )
        if candidate is None or not measurement.ok:
            return Exported(measurement, artifacts=artifacts)
        if difference := behaviour.difference(content):
            return Exported(Measurement(outcome="wrong-output", message=difference))
        doubt = behaviour.expected.doubt
        return Exported(replace(measurement, message=doubt), "unchecked" if doubt else "tested", artifacts)

    def _opened(self, program: Program) -> tuple[Unit, Behaviour]:
        unit, behaviour = self._cached(
            Program(program.part or program.name, program.path, program.content, part=program.part)
        )
        if program.digest and program.digest != unit.digest:
            raise BadInput(f"{program.name} has changed since it was opened")
        return unit, behaviour

    def _load(self, program: Program) -> tuple[Unit, Behaviour]:
        if program.part:
            source = self._project(program.path).source(program.part, self._flags)
        else:
            source = sources.locate(program, self._flags)
        unit = Unit(program.name, Commands(self._toolchain, source), self._tools)
        return unit, Behaviour(unit, self.settings["check"], self._link_flags, alone=not program.part)

    def _load_project(self, path: str) -> Project:
        def unit(name: str) -> Unit:
            return self._opened(Program(name, path, part=name))[0]

        return Project(Path(path), self._toolchain, self.settings["check"], unit)


def _is_project(program: Program) -> bool:
    return program.path.endswith(".json") and not program.part
