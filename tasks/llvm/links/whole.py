"""The base of the builds that are tuned as one program, by one plan."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from supersonic.protocol import Choice, Exported, Measurement, Observation
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds.minimal_plan import shortened
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.edits import INLINE
from supersonic_tasks.llvm.links import advice, breakdown
from supersonic_tasks.llvm.links.build import BASELINE, Build, Builder, exported_files
from supersonic_tasks.llvm.links.checks import Checks
from supersonic_tasks.llvm.links.command import Link
from supersonic_tasks.llvm.recipes import Recipe, Recipes
from supersonic_tasks.llvm.sizes import measured
from supersonic_tasks.llvm.unit import Compiler

CACHED_LINKS = 4


class WholeProgram(ABC):
    """Offers what a `Unit` does, for a linked file. Creating one raises `Unsupported` or `Failed` if it cannot."""

    baseline_name = BASELINE
    digest: str
    excluded: frozenset[str]
    observation: Observation

    def __init__(self, builder: Builder, own: Build, link: Link, compiler: Compiler) -> None:
        """`own` is the user's build as it is, and `link` the command that linked it."""
        self._builder, self._own, self._link, self._compiler = builder, own, link, compiler
        self._checks = Checks(builder)
        self.name, self.root, self.measurement = own.path.name, str(own.tree), measured(own.file.size)

    @abstractmethod
    def may_inline(self, callee: str) -> bool: ...

    @abstractmethod
    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        """Return the features of a plan's program, and the inlining choices that are left in it."""

    @abstractmethod
    def measure(self, plan: str) -> Measurement: ...

    @abstractmethod
    def _recipes(self, plan: str) -> Recipes: ...

    @abstractmethod
    def _functions(self, plan: str) -> tuple[Object, Object]:
        """Return files whose symbols give the size of each function, before and after."""

    @abstractmethod
    def _frames(self, plan: str) -> tuple[dict[str, int], dict[str, int]]:
        """Return the size of each function's stack frame, before and after."""

    def recipe(self, plan: str, root: str) -> Recipe:
        """Return the link's entry of `recipes.json` for a plan. Unlike a unit's, it does not depend on the `root`."""
        return self._recipes(plan).links[self.name]

    def export(self, plan: str | None) -> Exported:
        """Run the user's build through `supersonic-cc`, and measure and check the file that it gives."""
        if plan is None:
            nothing = Recipes(self._compiler.toolchain.version, {})
            return Exported(measured(self._own.file.size, self._advice()), artifacts=exported_files(nothing, self._own))
        # The launcher would refuse a plan that makes the file larger, as the start by itself may.
        if not (measurement := self.measure(plan)).ok or measurement.value > self._own.file.size:
            return Exported(measurement)
        try:
            return self._exported(self._shortened(plan, measurement.value))
        except Failed as failure:
            return Exported(failure.measurement)

    def _exported(self, plan: str) -> Exported:
        chosen = self._recipes(plan)
        own, built = self._own, self._builder.build(chosen)
        if self.name not in built.replayed:
            raise Failed("invalid", "supersonic-cc did not apply it in a fresh build")
        if reason := self._checks.failure(built):
            raise Failed("wrong-output", reason)
        untested_reason = self._checks.untested_reason(built)
        exported = Exported(
            measured(built.file.size, "; ".join(filter(None, [untested_reason, self._advice()]))),
            "unchecked" if untested_reason else "tested",
            exported_files(chosen, built),
            figures={"code before": own.file.code_size, "code after": built.file.code_size},
            changes=(
                *plan.split(),
                *breakdown.lines((own.file, built.file), self._functions(plan), self._frames(plan)),
            ),
        )
        return self._checks.with_run_time(exported, built)

    def _shortened(self, plan: str, least: float) -> str:
        """Drop the edits that save nothing. Each inlining choice was measured by itself, and stays."""
        names = plan.split()
        sites = [each for each in names if each.startswith(INLINE)]

        def with_sites(edits: Sequence[str]) -> str:
            return self._compiler.actions.plan_of([*edits, *sites])

        def as_small(fewer: Sequence[str]) -> bool:
            nonlocal least
            if not (found := self.measure(with_sites(fewer))).ok or found.value > least:
                return False
            least = found.value
            return True

        return with_sites(shortened([each for each in names if each not in sites], as_small))

    def _advice(self) -> str:
        return advice.stock_options(self._builder, self._own, self._link)
