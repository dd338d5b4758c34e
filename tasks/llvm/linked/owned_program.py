"""A file that clang and lld link with LTO, searched in the owned pipeline."""

import functools
import hashlib
import time
from collections.abc import Sequence
from dataclasses import replace

from supersonic.protocol import Choice, Measurement, Observation, Opened
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import sealed
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.edits.actions import Actions
from supersonic_tasks.llvm.launcher.recipes import Digests, Recipe, Recipes
from supersonic_tasks.llvm.linked import breakdown
from supersonic_tasks.llvm.linked.clang_program import ClangProgram
from supersonic_tasks.llvm.linked.outputs import Outputs
from supersonic_tasks.llvm.linked.owned_search import OwnedSearch, client_for
from supersonic_tasks.llvm.linked.whole_program import WholeProgram
from supersonic_tasks.llvm.owned import linker
from supersonic_tasks.llvm.owned import plan as owned
from supersonic_tasks.llvm.owned.program import FRAMES, OwnedProgram

LINKS_PER_EVALUATION, LINKS_PER_EXPORT = 3, 5
"""About how many of the user's own links these take, for the estimate of a deploy's time."""


def opened(outputs: Outputs, name: str) -> WholeProgram:
    """Open a file in the owned pipeline. If that cannot serve it, its note says why, and it has only edits."""
    try:
        return OwnedFile(outputs, name)
    except (Unsupported, Failed, ValueError) as reason:
        program = ClangProgram(outputs, name)
        notes = program.measurement.message, f"it is tuned only after the linker's own passes, as {reason}"
        program.measurement = replace(program.measurement, message="; ".join(filter(None, notes)))
        return program


class OwnedFile(WholeProgram):
    """It also takes a plan of edits, such as an earlier recipe has, and leaves that to a `ClangProgram`."""

    def __init__(self, outputs: Outputs, name: str) -> None:
        super().__init__(outputs, [name])
        compiler, built, link = outputs.compiler, outputs.own, outputs.links[name]
        self._version, folder = compiler.toolchain.version, sealed.scratch(self)
        tools, began = compiler.tools(built.run), time.monotonic()
        linker.require_ld_lld(link, tools)
        with built.lock:
            words = *linker.linker_of(link, tools, folder)[0].with_symbols().command, f"--mllvm={FRAMES}"
            own = linker.Linker(Link(words, link.directory, words, ()), tools, folder)
        self._link_seconds = time.monotonic() - began
        if own.own.loaded != self._own[0].loaded:
            raise Unsupported("linking it again does not give the same file")
        seconds = 2 * compiler.seconds * (1 + sum(len(each.content) for each in own.inputs) // 200_000)
        tools = tools.running(built.run.within(Limits(seconds, 1 << 46)))
        self._program = OwnedProgram(own, link.command[0], tools, compiler.actions.edits, folder, outputs.builder.memo)
        self._search = OwnedSearch(self._program)
        content = repr([self._search.digest, link.command]).replace(str(built.copy.seen), "")
        self.digest, self.observation = hashlib.sha256(content.encode()).hexdigest(), self._search.observation
        self.callees, self.client = self._search.callees, client_for(self._program.processor)

    def opened(self) -> Opened:
        earlier = [self._earlier_plan] if self._earlier_plan else []
        plans = earlier if self.settled else list(dict.fromkeys([*earlier, *self._search.starts]))
        return replace(
            self.opened_at(plans, self.client),
            evaluation_seconds=LINKS_PER_EVALUATION * self._link_seconds,
            export_seconds=LINKS_PER_EXPORT * self._link_seconds + self._outputs.export_seconds,
        )

    def resume(self, earlier: Recipes, actions: Actions) -> None:
        if not (old := self.recipe_in(earlier)) or not owned.is_owned(old.edits):
            return super().resume(earlier, actions)
        chosen = owned.read(old.edits, self._policy(owned.inliner_in(old.edits)))
        self._resume_at(chosen._replace(inlined=chosen.inlined & self.callees).text, old)

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        return self._search.view(plan) if owned.is_owned(plan.split()) else (None, ())

    def measure(self, plan: str) -> Measurement:
        return (self._search if owned.is_owned(plan.split()) else self._edited).measure(plan)

    def recipes(self, plan: str) -> Recipes:
        if not owned.is_owned(plan.split()):
            return self._edited.recipes(plan)
        built = self._search.built(plan)
        digests = Digests(built.file.digest, built.object.code_digest)
        recipe = Recipe(self._program.level, self.changes(plan), digests.checked, code=digests.code)
        return Recipes(self._version, {}, {self.names[0]: recipe})

    def changes(self, plan: str) -> list[str]:
        if not owned.is_owned(lines := plan.split()):
            return lines
        return (chosen := owned.read(lines)).lines(self._policy(chosen.inliner))

    def files(self, plan: str) -> list[Object]:
        return [self._search.built(plan).file] if owned.is_owned(plan.split()) else self._edited.files(plan)

    def functions(self, plan: str) -> tuple[list[Object], list[Object]]:
        if not owned.is_owned(plan.split()):
            return self._edited.functions(plan)
        return [self._program.baseline.file], [self._search.built(plan).object]

    def frames(self, plan: str) -> tuple[dict[str, int], dict[str, int]]:
        if not owned.is_owned(plan.split()):
            return self._edited.frames(plan)
        return breakdown.frames_in(self._program.linker.own), breakdown.frames_in(self._search.built(plan).file)

    def _policy(self, inliner: str) -> frozenset[str]:
        return frozenset() if inliner else self._program.policy

    @functools.cached_property
    def _edited(self) -> ClangProgram:
        try:
            return ClangProgram(self._outputs, self.names[0])
        except Unsupported as reason:
            raise Failed("invalid", str(reason)) from None
