"""The units of a database or of a build, each of which is tuned as a part."""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from supersonic.protocol import BadInput, Choice, Exported, Measurement, Observation
from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.builds.database import Database
from supersonic_tasks.llvm.driver import levels
from supersonic_tasks.llvm.driver.jobs import NOT_C
from supersonic_tasks.llvm.launcher.recipes import Recipe, Recipes
from supersonic_tasks.llvm.projects.compilers import Compilers
from supersonic_tasks.llvm.units.clang_unit import ClangUnit
from supersonic_tasks.llvm.units.compiler import Command, Compiler, Warm
from supersonic_tasks.llvm.units.gcc_unit import GccUnit
from supersonic_tasks.llvm.units.tunable import HasRecipe
from supersonic_tasks.llvm.units.unit import Unit, Untunable

CACHED_UNITS = 128
Result = TypeVar("Result")


class UnitSet:
    """Loads each unit when it is needed, and keeps those that were used last."""

    def __init__(
        self, name: str, database: Database, compiler: Compiler, flags: Sequence[str] = (), in_build: Warm | None = None
    ) -> None:
        """`flags` are added to every command."""
        self.database, self.compilers, self.root = database, Compilers(compiler.toolchain), str(database.root)
        self._name, self._compiler, self._flags, self._in_build = name, compiler, flags, in_build
        self.compilers.require_one_version(name, database.entries.values())
        self.unit = functools.lru_cache(CACHED_UNITS)(self._load)
        self.skipped = dict(database.skipped)
        self.skipped |= levels.deliberate({name: self._words(name) for name in database.entries})

    def each(self, describe: Callable[[str, Unit], Result]) -> dict[str, Result]:
        """Compile every unit, and describe those that can be tuned. The others are `skipped`."""

        def described(name: str) -> Result | None:
            try:
                if (unit := self.unit(name)).mismatch:
                    raise Untunable(name, unit.mismatch)
                return describe(name, unit)
            except BadInput as error:
                self.skipped[name] = error.reason if isinstance(error, Untunable) else str(error)
                return None

        found = on_all_cores(described, [name for name in self.database.entries if name not in self.skipped])
        return {name: each for name, each in found.items() if each is not None}

    def recipes(self, plans: Mapping[str, str]) -> dict[str, Recipe]:
        """Return the recipe of each plan."""
        return on_all_cores(lambda name: self.unit(name).recipe(plans[name], self.root), plans)

    def nothing_to_tune(self) -> BadInput:
        """Name the commonest reason for skipping entries. Headers and assembly count only if there is no other."""
        relevant = {name: why for name, why in self.skipped.items() if why not in (NOT_C, commands.PRECOMPILES)}
        relevant = dict(sorted((relevant or self.skipped).items()))
        kinds = {name: re.sub(r"\S+:\d+:\d+:|\d+", "", why).replace(name, "") for name, why in relevant.items()}
        kind, count = Counter(kinds.values()).most_common(1)[0]
        name = next(name for name in kinds if kinds[name] == kind)
        others = f" and {count - 1} more" if count > 1 else ""
        return BadInput(f"no entry of {self._name} can be tuned. {name}{others}: {relevant[name]}")

    def _words(self, name: str) -> list[str]:
        entry = self.database.entries[name]
        return list(commands.expanded(commands.with_flags(entry.words, *self._flags), entry.directory))

    def _load(self, name: str) -> Unit:
        if not (entry := self.database.entries.get(name)):
            raise BadInput(f"{self._name} has changed since it was opened")
        try:
            compiler, *first = self.compilers.command_for(entry)
        except commands.Unsupported as reason:
            raise Untunable(name, reason) from None
        words = compiler, *first, *commands.with_flags(entry.words, *self._flags)
        command = Command(words, entry.directory, (*first, *self._words(name)), self.database.headers, self._in_build)
        return (GccUnit if self.compilers.is_gcc(entry) else ClangUnit)(name, command, self._compiler)


class UnitPart(HasRecipe):
    """A unit as a part."""

    def __init__(self, units: UnitSet, name: str) -> None:
        self._units, self._name = units, name
        unit = self.unit = units.unit(name)
        self.digest, self.baseline_name, self.measurement = unit.digest, unit.baseline_name, unit.measurement
        self.observation, self.excluded, self.callees = unit.observation, unit.excluded, unit.callees

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        return self.unit.view(plan)

    def measure(self, plan: str) -> Measurement:
        return self.unit.measure(plan)

    def export(self, plan: str | None) -> Exported:
        return self.unit.export(plan)

    def recipe(self, plan: str) -> Recipe:
        return self.unit.recipe(plan, self._units.root)

    def recipe_in(self, recipes: Recipes) -> Recipe | None:
        return recipes.units.get(self._name)


def on_all_cores(work: Callable[[str], Result], names: Iterable[str]) -> dict[str, Result]:
    names = list(names)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(names, pool.map(work, names), strict=True))


def refused_by_halves(names: list[str], failure: Callable[[list[str]], str]) -> dict[str, str]:
    """Admit parts in groups, halving any for which `failure` gives a reason. Return the reason for each left out.

    The last call of `failure` that passes is the one with all the parts that are admitted.
    """
    admitted, refused, waiting = list[str](), {}, [names]
    while waiting and (group := waiting.pop()):
        if not (reason := failure(admitted + group)):
            admitted += group
        elif len(group) == 1:
            refused[group[0]] = reason
        else:
            waiting += [group[len(group) // 2 :], group[: len(group) // 2]]
    return refused
