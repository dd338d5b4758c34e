"""The one interface by which the service handles a file, a project, a linked program or a part of one."""

import contextlib
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from supersonic.protocol import Artifact, BadInput, Candidate, Choice, Exported, Measurement, Observation, Opened, Part
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.clang import features
from supersonic_tasks.llvm.edits.actions import Actions
from supersonic_tasks.llvm.edits.edit import INLINE, Edit
from supersonic_tasks.llvm.launcher.recipes import Digests, Recipe, Recipes
from supersonic_tasks.llvm.owned import plan as owned


class Tunable(ABC):
    """A program that has been opened. Its methods raise `Failed` for a plan that fails."""

    digest: str
    baseline_name: str
    measurement: Measurement
    """That of the baseline."""
    observation = features.NONE
    forbidden: Mapping[str, str] = {}
    """Maps each edit that it must not have to the reason."""
    excluded: frozenset[str] = frozenset()
    """The edits that are not offered: the forbidden ones, and those that could change nothing."""
    callees: frozenset[str] = frozenset()
    """The functions that may be forced inline."""
    settled = False
    """Whether there is nothing to search."""
    client = ""
    """The shipped client for it, if that is not the task's usual one."""
    _earlier_plan = ""

    @abstractmethod
    def measure(self, plan: str) -> Measurement: ...

    @abstractmethod
    def export(self, plan: str | None) -> Exported:
        """Build and check a plan afresh. `None` stands for the baseline."""

    def export_to(self, plan: str | None, out: str) -> Exported:
        """Export a plan whose artifacts will lie in the folder `out`. That matters only if they name one another."""
        return self.export(plan)

    def opened(self) -> Opened:
        return self.opened_at([self._earlier_plan] if self.settled else dict.fromkeys(["", self._earlier_plan]))

    def opened_at(self, plans: Iterable[str], client: str = "") -> Opened:
        starts = tuple(map(Candidate, plans))
        return Opened(self.digest, self.baseline_name, self.measurement, starts, self.observation, client=client)

    def provisional(self, plan: str) -> Sequence[Artifact]:
        """Return the artifacts of a measured plan that need no further build."""
        return ()

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        """Return the features of a plan's optimised module, and the inlining choices that are left in it."""
        return None, ()

    def names_in(self, plan: str) -> list[str]:
        """Return the names of the edits in a plan. For the owned pipeline, that is any line that it cannot have."""
        return [*filter(None, [owned.unknown(lines)])] if owned.is_owned(lines := plan.split()) else lines

    def part(self, name: str) -> "Tunable":
        raise BadInput(f"{name} has changed since it was opened")

    def edits_of(self, plan: str, actions: Actions) -> list[Edit]:
        """Return a plan's edits. Raise `Failed` if this program cannot have one of them."""
        chosen = actions.edits_of(plan)
        for edit in chosen:
            if edit.name in self.forbidden:
                raise Failed("invalid", f"it cannot have {edit.name}, as {self.forbidden[edit.name]}")
            if edit.kind == INLINE and edit.subject not in self.callees:
                raise Failed("invalid", f"it has no function {edit.subject} that may be forced inline")
        return chosen

    def resume(self, earlier: Recipes, actions: Actions) -> None:  # noqa: B027
        """Start from what still applies of its recipe in `--recipes`. It is `settled` if nothing has changed since."""


class HasRecipe(Tunable):
    """A program or part that has an entry in `recipes.json`."""

    @abstractmethod
    def recipe(self, plan: str) -> Recipe: ...

    @abstractmethod
    def recipe_in(self, recipes: Recipes) -> Recipe | None: ...

    def resume(self, earlier: Recipes, actions: Actions) -> None:
        if not (old := self.recipe_in(earlier)):
            return
        plan = actions.plan_of(
            edit.name
            for edit in actions.edits_of("\n".join(old.edits))
            if edit.name not in self.excluded and (edit.kind != INLINE or edit.subject in self.callees)
        )
        self._resume_at(plan, old)

    def _resume_at(self, plan: str, old: Recipe) -> None:
        with contextlib.suppress(Failed):
            new = self.recipe(plan)
            self._earlier_plan = plan
            self.settled = bool(old.checked) and not old.is_stale(Digests(new.checked, new.code))


class Collection(Tunable):
    """A program whose parts are each tuned by themselves. Its plan is a JSON object of theirs."""

    settled = True
    parts: tuple[Part, ...]
    skipped: dict[str, str]

    @abstractmethod
    def export_parts(self, plans: Mapping[str, str]) -> Exported:
        """Export the parts together. Those that have no plan keep their baseline."""

    def set_parts(self, parts: Sequence[Part], skipped: Mapping[str, str]) -> None:
        self.parts = tuple(sorted(parts, key=lambda each: -each.baseline))
        self.skipped = dict(sorted(skipped.items()))
        self.digest = hashlib.sha256(repr(self.parts).encode()).hexdigest()

    def opened(self) -> Opened:
        about = self.digest, self.baseline_name, self.measurement
        return Opened(*about, (Candidate("{}"),), self.observation, self.parts, True, self.skipped, client=self.client)

    def names_in(self, plan: str) -> list[str]:
        return [name for each in json.loads(plan).values() for name in Tunable.names_in(self, each or "")]

    def measure(self, plan: str) -> Measurement:
        return self.export(plan).measurement

    def export(self, plan: str | None) -> Exported:
        chosen = json.loads(plan or "{}")
        return self.export_parts(
            {each.name: chosen[each.name] for each in self.parts if chosen.get(each.name) is not None}
        )
