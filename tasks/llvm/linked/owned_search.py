"""The candidates of a whole program in the owned pipeline: what is inlined, and how many plans are mixed."""

import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

from supersonic.protocol import Choice, Exported, Measurement, Observation, Opened
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.clang import features, sizes
from supersonic_tasks.llvm.owned import plan as owned
from supersonic_tasks.llvm.owned.plan import OwnedPlan
from supersonic_tasks.llvm.owned.program import Built, OwnedProgram
from supersonic_tasks.llvm.units.tunable import Tunable

CACHED_BUILDS = 6


def client_for(processor: str) -> str:
    return str(Path(owned.__file__).with_name(f"{processor}-client"))


class OwnedSearch(Tunable):
    """A benchmark is compiled under one plan, is not checked and has no artifacts."""

    baseline_name = "clang -Oz -flto"

    def __init__(self, program: OwnedProgram, is_benchmark: bool = False) -> None:
        inliners = ("", owned.BY_LLVM) if is_benchmark else ("", owned.BY_LLVM, owned.BY_LINK)
        starts = [OwnedPlan(frozenset(), each, 1 if is_benchmark else owned.USUAL_PLANS) for each in inliners]
        self.program, self.starts, own = program, [each.text for each in starts], program.linker.own
        self.digest = hashlib.sha256(repr((own.digest, program.inliner.module.text)).encode()).hexdigest()
        self.measurement, self.callees = sizes.measured(own.size), program.inliner.callees
        self.observation = features.observe(program.inliner.module.text, program.baseline.file)
        self._built = functools.lru_cache(CACHED_BUILDS)(program.unchecked if is_benchmark else program.build)

    def opened(self) -> Opened:
        return self.opened_at(self.starts, client_for(self.program.processor))

    def built(self, plan: str) -> Built:
        try:
            return self._built(owned.read(plan.split()))
        except (Unsupported, ValueError) as reason:
            raise Failed("invalid", str(reason)) from None

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        chosen = owned.read(plan.split())
        if chosen.inliner == owned.BY_LINK:
            return None, ()
        return self.program.inliner.view(chosen.inlined, bool(chosen.inliner))

    def measure(self, plan: str) -> Measurement:
        built = self.built(plan)
        sites = {sizes.site_key(name): size for name, size in built.sizes.items()}
        return Measurement(built.file.size, costs={"size": built.file.size}, sites=sites)

    def export(self, plan: str | None) -> Exported:
        return Exported(self.measurement if plan is None else self.measure(plan))
