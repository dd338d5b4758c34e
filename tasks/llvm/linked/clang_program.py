"""A file that clang links with LTO, as one program: a plan is a set of edits for its link."""

import functools
import hashlib
from collections.abc import Sequence

from supersonic.protocol import Choice, Measurement, Observation
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import sealed
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.llvm.clang import features, inline_choices, sizes, wasm_lto
from supersonic_tasks.llvm.clang.lto import Linked
from supersonic_tasks.llvm.clang.module import Module
from supersonic_tasks.llvm.launcher.recipes import Recipe, Recipes
from supersonic_tasks.llvm.linked import breakdown
from supersonic_tasks.llvm.linked.build import Build
from supersonic_tasks.llvm.linked.outputs import Outputs
from supersonic_tasks.llvm.linked.whole_program import CACHED_LINKS, WholeProgram

THIN = "-flto=thin"


class ClangProgram(WholeProgram):
    def __init__(self, outputs: Outputs, name: str) -> None:
        super().__init__(outputs, [name])
        compiler, built, link = outputs.compiler, outputs.own, outputs.links[name]
        self._version, self._thin = compiler.toolchain.version, any(THIN in call.arguments for call in built.calls)
        # A file that names itself is linked in place, where the link of another might be reading it.
        if self._thin or (link.names_itself and len(outputs.links) > 1):
            built = Build(outputs.builder, Recipes(self._version, {}, full_lto=True))
            link = built.link(name)
        if self._thin:
            note = f"its ThinLTO is tuned as full LTO, which by itself gives {built.files[name].size} bytes"
            self.measurement = sizes.measured(self._own[0].size, note)
        flags = list(dict.fromkeys(word for call in built.calls for word in call.arguments))
        self._tools, self._folder = compiler.tools(built.run), sealed.scratch(self)
        lto = self._lto = wasm_lto.prepared(link, self._tools, self._folder, flags)
        content = repr([self._own[0].digest, lto.baseline.file.digest, link.command, lto.module.text])
        self.digest = hashlib.sha256(content.replace(str(built.copy.seen), "").encode()).hexdigest()
        self.observation = features.observe(lto.module.text, lto.baseline.object)
        self.forbidden, self.callees = inline_choices.restricted(compiler.actions, lto.module.functions, lto.forbidden)
        self.excluded = compiler.actions.ineffective(lto.pipeline, lto.triple).union(self.forbidden)
        seconds = 2 * compiler.seconds * (1 + len(lto.baseline.module) // 200_000)  # A link is both steps of a unit.
        self._run = built.run.within(Limits(seconds, 1 << 46))
        self._linked = functools.lru_cache(CACHED_LINKS)(self._link_with)
        self._view = functools.lru_cache(CACHED_LINKS)(self._compute_view)

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        return self._view(plan)

    def measure(self, plan: str) -> Measurement:
        linked = self._linked(plan)
        if rejection := self._lto.rejection(linked):
            raise Failed("invalid", rejection)
        return sizes.measured(linked.file.size, functions=linked.object)

    def recipes(self, plan: str) -> Recipes:
        linked = self._linked(plan)
        recipe = Recipe(self._lto.level, plan.split(), linked.file.digest, code=linked.object.code_digest)
        return Recipes(self._version, {}, {self.names[0]: recipe}, self._thin)

    def files(self, plan: str) -> list[Object]:
        return [self._linked(plan).file]

    def functions(self, plan: str) -> tuple[list[Object], list[Object]]:
        return [self._lto.baseline.object], [self._linked(plan).object]

    def frames(self, plan: str) -> tuple[dict[str, int], dict[str, int]]:
        if self._own[0].machine == objects.WASM:
            return {}, {}
        links = self._lto.link, self._lto.tuned(self.edits_of(plan, self._actions), self._run)
        asked = (each.with_symbols().with_options(["--mllvm=-stack-size-section"]) for each in links)
        before, after = (each.run_to(self._folder / "frames", self._run)[0] for each in asked)
        return breakdown.frames_in(before), breakdown.frames_in(after)

    def _link_with(self, plan: str) -> Linked:
        return self._lto.build(self.edits_of(plan, self._actions), self._run)

    def _compute_view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        return inline_choices.view(Module(self._tools.text(self._linked(plan).module)), self.callees, self._lto.code)
