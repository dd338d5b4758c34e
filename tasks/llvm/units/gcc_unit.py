"""One translation unit that gcc compiles: its baseline, and the object that each plan gives."""

import functools
import hashlib
import os

from supersonic.protocol import Artifact, Exported, Measurement, NothingToTune
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.clang import features
from supersonic_tasks.llvm.clang.sizes import measured
from supersonic_tasks.llvm.driver.jobs import USES_LTO
from supersonic_tasks.llvm.gcc import compilation, flags
from supersonic_tasks.llvm.gcc.baseline import Baseline
from supersonic_tasks.llvm.gcc.compilation import Compilation
from supersonic_tasks.llvm.launcher.recipes import Recipe
from supersonic_tasks.llvm.units import gcc_offer
from supersonic_tasks.llvm.units.compiler import Command, Compiler, Confined
from supersonic_tasks.llvm.units.unit import Unit, Untunable

CACHED_OBJECTS = 8


class GccUnit(Unit):
    """gcc takes no inlining choices for single functions, only thresholds."""

    def __init__(self, name: str, command: Command, compiler: Compiler) -> None:
        run, self._actions = Confined(command.in_build.copy if command.in_build else None), compiler.actions
        try:
            job = self._job = compilation.ask(command.words, command.directory, run)
            if job.lto:
                raise Unsupported(USES_LTO)
            self._baseline = Baseline.of(job)
        except (Unsupported, Failed) as reason:
            raise Untunable(name, reason, compiles=isinstance(reason, Unsupported)) from None
        file = self.file = self._baseline.file
        if not file.size:
            raise NothingToTune("it compiles to no code or data")
        gcc = gcc_offer.restrict(self, self._actions, job.command, job.assembly, self._baseline.reference.fuses, False)
        self.baseline_name = f"gcc {flags.LEVEL if flags.level_flags(job.command) else job.level}"
        self.output = run.local(job.directory, job.output)
        self.identity = repr((gcc, job.command, job.text, file.digest))
        self.digest = hashlib.sha256(self.identity.encode(errors="replace")).hexdigest()
        self.measurement, self.observation = measured(file.size), features.observe("", file)
        self._compile = functools.lru_cache(CACHED_OBJECTS)(lambda plan: job.compile(self._flags(plan)))

    def object_of(self, plan: str) -> Object:
        return self._compile(plan).file

    def recipe(self, plan: str, root: str) -> Recipe:
        return recipe_of(self._job, plan, self._flags(plan), root)

    def measure(self, plan: str) -> Measurement:
        if rejection := self._baseline.rejection(self._compile(plan)):
            raise Failed("invalid", rejection)
        return measured(self.object_of(plan).size)

    def export(self, plan: str | None) -> Exported:
        measurement, words = self.measure(plan or ""), [*flags.level_flags(self._job.command), *self._flags(plan or "")]
        artifacts = (
            Artifact("object", os.path.basename(self._job.output), self.object_of(plan or "").content),
            Artifact("flags", "flags.txt", " ".join(words).encode() + b"\n"),
        )
        return Exported(measurement, artifacts=artifacts, changes=tuple(words))

    def _flags(self, plan: str) -> list[str]:
        return [edit.subject for edit in self.edits_of(plan, self._actions)]


def recipe_of(job: Compilation, plan: str, added: list[str], root: str) -> Recipe:
    """Return a compilation's entry of `recipes.json`, for a plan whose flags are `added`."""
    return Recipe(job.level, plan.split(), job.digest(root, added), "gcc", job.code_digest(added))
