"""A build that uses clang's LTO, as one program: a plan is a set of edits for its link."""

import functools
import hashlib
from collections.abc import Sequence

from supersonic.protocol import Choice, Measurement, Observation
from supersonic_tasks.common.binary import disassembly, objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.llvm import features, inlining, sizes
from supersonic_tasks.llvm.edits import INLINE, Edit
from supersonic_tasks.llvm.links import breakdown
from supersonic_tasks.llvm.links.build import Build, Builder, run_tool
from supersonic_tasks.llvm.links.command import Link
from supersonic_tasks.llvm.links.lto import Linked
from supersonic_tasks.llvm.links.replay import prepared
from supersonic_tasks.llvm.links.whole import CACHED_LINKS, WholeProgram
from supersonic_tasks.llvm.recipes import Recipe, Recipes
from supersonic_tasks.llvm.steps import Tools
from supersonic_tasks.llvm.unit import Compiler

THIN = "-flto=thin"


class ClangProgram(WholeProgram):
    def __init__(self, builder: Builder, own: Build, link: Link, compiler: Compiler) -> None:
        super().__init__(builder, own, link, compiler)
        found, self._thin = compiler.toolchain, any(THIN in call.arguments for call in own.calls)
        self._build = builder.build(Recipes(found.version, {}, full_lto=True)) if self._thin else own
        if self._thin:
            note = f"its ThinLTO is tuned as full LTO, which by itself gives {self._build.file.size} bytes"
            self.measurement, link = sizes.measured(own.file.size, note), self._build.link(found)
        flags = list(dict.fromkeys(word for call in self._build.calls for word in call.arguments))
        tools = Tools(found.opt, found.objdump, found.version, run_tool)
        lto = self._lto = prepared(link, tools, builder.folder, flags)
        content = repr([own.file.digest, lto.baseline.file.digest, link.command, lto.ir])
        self.digest = hashlib.sha256(content.replace(str(self._build.tree), "").encode()).hexdigest()
        self.observation = features.observe(lto.ir, lto.baseline.object)
        forced = [Edit(f"{INLINE}@{name}", "", INLINE, name) for name in inlining.eligible(lto.ir)]
        self._forbidden = lto.forbidden([*compiler.actions.edits.values(), *forced])
        self._callees = frozenset(each.subject for each in forced if each.name not in self._forbidden)
        self.excluded = compiler.actions.ineffective(lto.pipeline, lto.triple).union(self._forbidden)
        seconds = 2 * compiler.seconds * (1 + len(lto.baseline.module) // 200_000)  # A link is both steps of a unit.
        self._run = functools.partial(run_tool, limits=Limits(seconds, 1 << 46))
        self._linked = functools.lru_cache(CACHED_LINKS)(self._link_with)
        self._view = functools.lru_cache(CACHED_LINKS)(self._compute_view)

    def may_inline(self, callee: str) -> bool:
        return callee in self._callees

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        return self._view(plan)

    def measure(self, plan: str) -> Measurement:
        try:
            linked = self._linked(plan)
            if rejection := self._lto.rejection(linked):
                return Measurement(outcome="invalid", message=rejection)
        except Failed as failure:
            return failure.measurement
        return sizes.measured(linked.file.size, functions=linked.object)

    def _recipes(self, plan: str) -> Recipes:
        recipe = Recipe("", plan.split(), self._linked(plan).file.digest)
        return Recipes(self._compiler.toolchain.version, {}, {self.name: recipe}, self._thin)

    def _functions(self, plan: str) -> tuple[Object, Object]:
        return self._lto.baseline.object, self._linked(plan).object

    def _frames(self, plan: str) -> tuple[dict[str, int], dict[str, int]]:
        if self._own.file.machine == objects.WASM:
            return {}, {}
        links = self._lto.link, self._lto.tuned(self._edits(plan), self._run)
        asked = (each.with_symbols().with_options(["--mllvm=-stack-size-section"]) for each in links)
        before, after = (each.run_to(self._builder.folder / "frames", self._run)[0] for each in asked)
        return breakdown.frames_in(before), breakdown.frames_in(after)

    def _edits(self, plan: str) -> list[Edit]:
        chosen = self._compiler.actions.edits_of(plan)
        for edit in chosen:
            if edit.name in self._forbidden:
                raise Failed("invalid", f"it cannot have {edit.name}, as {self._forbidden[edit.name]}")
            if edit.kind == INLINE and not self.may_inline(edit.subject):
                raise Failed("invalid", f"it has no function {edit.subject} that may be forced inline")
        return chosen

    def _link_with(self, plan: str) -> Linked:
        return self._lto.build(self._edits(plan), self._run)

    def _compute_view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        try:
            text, baseline = self._lto.text(self._linked(plan).module), self._lto.baseline.object
        except Failed:
            return None, ()
        branch_free = {name for name, traits in self._lto.code.traits.items() if disassembly.BRANCH not in traits}
        found = inlining.choices(text, self._callees, sizes.by_function(baseline), branch_free)
        return Observation("", features.observe(text, baseline).features), found
