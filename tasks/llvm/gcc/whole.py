"""A build that gcc optimises as one program: a plan is a set of flags for all its units and for its link."""

import functools
import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from supersonic.protocol import Choice, Measurement, Observation
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.registers import uses_frame_register
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm import features
from supersonic_tasks.llvm.edits import GCC
from supersonic_tasks.llvm.gcc import baseline, compilation, flags
from supersonic_tasks.llvm.gcc.compilation import Compilation, Compiled
from supersonic_tasks.llvm.gcc.offer import Offer
from supersonic_tasks.llvm.links.build import Build, Builder, run_tool
from supersonic_tasks.llvm.links.command import Link
from supersonic_tasks.llvm.links.relinking import Relinker
from supersonic_tasks.llvm.links.whole import CACHED_LINKS, WholeProgram
from supersonic_tasks.llvm.recipes import Recipe, Recipes
from supersonic_tasks.llvm.sizes import measured
from supersonic_tasks.llvm.unit import Compiler


class GccProgram(WholeProgram):
    """gcc records a function's flags when it compiles it, so each plan compiles every unit again."""

    def __init__(self, builder: Builder, own: Build, link: Link, compiler: Compiler) -> None:
        super().__init__(builder, own, link, compiler)
        self._relinker = Relinker(own, link, builder.folder)
        self._jobs = [each for each in _compilations(own) if self._relinker.may_use(Path(each.directory, each.output))]
        if not (self._jobs or link.compiles):
            raise Unsupported("--build compiles none of what it links")
        texts = [*(each.text for each in self._jobs), link.source_text(run_tool)]
        words = [*link.command, *(word for each in self._jobs for word in each.command[1:])]
        first = self._jobs[0].command if self._jobs else link.command
        self._offer = Offer(compiler.actions, [*first, *words[1:]], any(map(uses_frame_register, texts)), own.uses_lto)
        self._linked = functools.lru_cache(CACHED_LINKS)(self._link_with)
        resized = any(flags.level_flags(each.command) for each in self._jobs) or flags.for_link(link, ())
        objdump = baseline.objdump(link.command[0], run_tool)
        self._baseline = baseline.Baseline(self._linked(""), objdump, (lambda: self._relinker.own) if resized else None)
        content = ascii([self._offer.fingerprint, own.file.digest, words, texts]).replace(str(own.tree), "")
        self.digest, self.excluded = hashlib.sha256(content.encode()).hexdigest(), self._offer.excluded
        self.observation = features.observe("", own.file)

    def may_inline(self, callee: str) -> bool:
        return False

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        return None, ()

    def measure(self, plan: str) -> Measurement:
        try:
            if rejection := self._baseline.rejection(self._linked(plan)):
                return Measurement(outcome="invalid", message=rejection)
        except Failed as failure:
            return failure.measurement
        return measured(self._linked(plan).file.size)

    def _recipes(self, plan: str) -> Recipes:
        root, chosen, units = str(self._own.tree), self._offer.flags_of(plan), dict[str, Recipe]()
        for job in self._jobs:
            name = os.path.relpath(os.path.join(job.directory, job.source), root)
            units.setdefault(name, Recipe(job.level, plan.split(), job.digest(root, chosen), GCC))
        link = Recipe("", plan.split(), self._linked(plan).file.digest, GCC)
        return Recipes(self._compiler.toolchain.version, units, {self.name: link})

    def _functions(self, plan: str) -> tuple[Object, Object]:
        return self._relinker.own, self._linked(plan).file

    def _frames(self, plan: str) -> tuple[dict[str, int], dict[str, int]]:
        return self._builder.frames(None), self._builder.frames(self._recipes(plan))

    def _link_with(self, plan: str) -> Compiled:
        chosen = self._offer.flags_of(plan)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            made = list(pool.map(lambda job: job.compile(chosen), self._jobs))
        replaced = {Path(job.directory, job.output): each.file for job, each in zip(self._jobs, made, strict=True)}
        file, printed = self._relinker.link(replaced, flags.for_link(self._link, chosen))
        return Compiled(file, compilation.warnings_in(printed).union(*(each.warnings for each in made)))


def _compilations(built: Build) -> list[Compilation]:
    """Return the build's compilations of sources that lie in its folder. A recipe could not name any other."""
    found = []
    for call in built.compile_calls():
        try:
            job = compilation.ask(call.arguments, call.directory, run_tool)
        except Unsupported:
            continue
        if Path(os.path.normpath(Path(job.directory, job.source))).is_relative_to(built.tree):
            found.append(job)
    return found
