"""The base of the linked files that are tuned as one program, by one plan."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from supersonic.protocol import Artifact, Exported, Opened
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.llvm.clang.sizes import measured
from supersonic_tasks.llvm.launcher.recipes import Recipe, Recipes
from supersonic_tasks.llvm.linked import breakdown
from supersonic_tasks.llvm.linked.outputs import Outputs
from supersonic_tasks.llvm.units.tunable import HasRecipe

CACHED_LINKS = 4


class WholeProgram(HasRecipe):
    """Creating one raises `Unsupported` or `Failed` if its files cannot be tuned."""

    def __init__(self, outputs: Outputs, names: Sequence[str]) -> None:
        """`names` are the files that one plan serves. If the build has others, this is a part of it."""
        self._outputs, self.names, self._actions = outputs, names, outputs.compiler.actions
        self._own = [outputs.own.files[each] for each in names]
        self.baseline_name, self.measurement = outputs.baseline_name, measured(sum(each.size for each in self._own))

    @abstractmethod
    def recipes(self, plan: str) -> Recipes: ...

    @abstractmethod
    def files(self, plan: str) -> list[Object]:
        """Return the files that a plan links."""

    @abstractmethod
    def functions(self, plan: str) -> tuple[list[Object], list[Object]]:
        """Return files whose symbols give the size of each function, before and after."""

    @abstractmethod
    def frames(self, plan: str) -> tuple[dict[str, int], dict[str, int]]:
        """Return the size of each function's stack frame, before and after."""

    def changes(self, plan: str) -> list[str]:
        """Return a plan as its recipe has it."""
        return plan.split()

    def further_artifacts(self, plan: str) -> Sequence[Artifact]:
        return ()

    def provisional(self, plan: str) -> Sequence[Artifact]:
        return *self._outputs.replaying(self._outputs.merged([self.recipes(plan)])), *self.further_artifacts(plan)

    def opened(self) -> Opened:
        seconds = self._outputs.own.seconds
        return replace(
            super().opened(), evaluation_seconds=seconds, export_seconds=self._outputs.export_seconds + 5 * seconds
        )

    def recipe(self, plan: str) -> Recipe:
        return self.recipes(plan).links[self.names[0]]

    def recipe_in(self, recipes: Recipes) -> Recipe | None:
        return recipes.links.get(recipes.link_of(str(self._outputs.own.copy.root / self.names[0])) or "")

    def export(self, plan: str | None) -> Exported:
        """Run the user's build through `supersonic-cc`, and measure and check its files. For a part, the whole does."""
        outputs, is_part = self._outputs, len(self.names) < len(self._outputs.links)
        if plan is None and is_part:
            return Exported(self.measurement)
        if plan is None:
            artifacts = outputs.artifacts(outputs.merged(()), None)
            return Exported(replace(self.measurement, message=outputs.advice), artifacts=artifacts)
        # The launcher would refuse a plan that makes the file larger, as the start by itself may.
        if (measurement := self.measure(plan)).value > self.measurement.value:
            return Exported(measurement)
        if is_part:
            return self._described(plan, self.files(plan))
        chosen = outputs.merged([self.recipes(plan)])
        built = outputs.checked_build(chosen)
        reasons = {name: outputs.checks.untested_reason(built, name) for name in self.names}
        notes = [*(f"{name}: {why}" if self.names[1:] else why for name, why in reasons.items() if why), outputs.advice]
        exported = replace(
            self._described(plan, list(built.files.values()), "; ".join(filter(None, notes))),
            check="unchecked" if any(reasons.values()) else "tested",
            artifacts=(*outputs.artifacts(chosen, built), *self.further_artifacts(plan)),
        )
        return outputs.checks.with_run_time(exported, built)

    def _described(self, plan: str, files: list[Object], note: str = "") -> Exported:
        before, after = (sum(each.code_size for each in side) for side in (self._own, files))
        return Exported(
            measured(sum(each.size for each in files), note),
            figures={"code before": before, "code after": after},
            changes=(
                *self.changes(plan),
                *breakdown.lines((self._own, files), self.functions(plan), self.frames(plan)),
            ),
        )
