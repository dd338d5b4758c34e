"""One translation unit that gcc compiles: its baseline, and the object that each plan gives."""

import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from supersonic.protocol import Artifact, BadInput, Choice, Exported, Measurement, NothingToTune, Observation
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm import features
from supersonic_tasks.llvm.driver import USES_LTO
from supersonic_tasks.llvm.edits import GCC
from supersonic_tasks.llvm.gcc import compilation, flags
from supersonic_tasks.llvm.gcc.baseline import Baseline
from supersonic_tasks.llvm.gcc.offer import Offer
from supersonic_tasks.llvm.links.build import run_tool
from supersonic_tasks.llvm.recipes import Recipe
from supersonic_tasks.llvm.sizes import measured
from supersonic_tasks.llvm.unit import Command, Compiler

CACHED_OBJECTS = 8


class GccUnit:
    """Offers what a `Unit` does. gcc takes no inlining choices for single functions, only thresholds."""

    mismatch = ""

    def __init__(self, name: str, command: Command, compiler: Compiler) -> None:
        try:
            job = self._job = compilation.ask(command.words, command.directory, run_tool)
            if job.lto:
                raise Unsupported(USES_LTO)
            self.baseline = Baseline.of(job)
            self._offer = Offer(compiler.actions, job.command, job.uses_frame_register, lto=False)
        except Unsupported as reason:
            raise BadInput(f"{name} cannot be tuned, as {reason}") from None
        except Failed as failure:
            raise BadInput(f"{name} does not compile: {failure}") from None
        file = self.baseline.file
        if not file.size:
            raise NothingToTune("it compiles to no code or data")
        self.baseline_name = f"gcc {flags.LEVEL if flags.level_flags(job.command) else job.level}"
        self.output = Path(job.directory, job.output)
        self.identity = repr((self._offer.fingerprint, job.command, job.text, file.digest))
        self.digest = hashlib.sha256(self.identity.encode(errors="replace")).hexdigest()
        self.measurement, self.excluded = measured(file.size), self._offer.excluded
        self.observation = features.observe("", file)
        self._compile = functools.lru_cache(CACHED_OBJECTS)(lambda plan: job.compile(self._offer.flags_of(plan)))

    def object_of(self, plan: str) -> Object:
        return self._compile(plan).file

    def recipe(self, plan: str, root: str) -> Recipe:
        return Recipe(self._job.level, plan.split(), self._job.digest(root, self._offer.flags_of(plan)), GCC)

    def measure(self, plan: str) -> Measurement:
        try:
            if rejection := self.baseline.rejection(self._compile(plan)):
                return Measurement(outcome="invalid", message=rejection)
        except Failed as failure:
            return failure.measurement
        return measured(self.object_of(plan).size)

    def export(self, plan: str | None) -> Exported:
        if not (measurement := self.measure(plan or "")).ok:
            return Exported(measurement)
        words = [*flags.level_flags(self._job.command), *self._offer.flags_of(plan or "")]
        artifacts = (
            Artifact("object", os.path.basename(self._job.output), self.object_of(plan or "").content),
            Artifact("flags", "flags.txt", " ".join(words).encode() + b"\n"),
        )
        return Exported(measurement, artifacts=artifacts, changes=tuple(words))

    def may_inline(self, callee: str) -> bool:
        return False

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        return None, ()
