"""Tunes a whole project: each unit is a part, and the export is a `recipes.json` that passes the user's check."""

import functools
import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from supersonic.protocol import Artifact, BadInput, Candidate, Exported, Measurement, Observation, Opened, Part
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.builds.database import Database
from supersonic_tasks.common.builds.minimal_plan import shortened
from supersonic_tasks.common.builds.toolchain import Toolchain
from supersonic_tasks.llvm import bundle, comdats, driver, features, recipes
from supersonic_tasks.llvm.compilers import Compilers
from supersonic_tasks.llvm.gcc.unit import GccUnit
from supersonic_tasks.llvm.rebuild import Rebuild
from supersonic_tasks.llvm.recipes import Recipe, Recipes
from supersonic_tasks.llvm.unit import Command, Unit

AnyUnit = Unit | GccUnit


class Project:
    """The units of a `compile_commands.json`, opened as the parts of one program."""

    def __init__(
        self,
        name: str,
        entries: Database,
        tools: Toolchain,
        flags: Sequence[str],
        check: str,
        unit: Callable[[str], AnyUnit],
    ) -> None:
        """`flags` are added to every command, and `unit` loads a unit by its name."""
        self._name, self._tools, self._flags, self._check, self._unit = name, tools, flags, check, unit
        self._database, self.root = entries, str(entries.root)
        self._compilers = Compilers(tools)
        self._plain: dict[str, Recipe] = {}
        self._outputs: set[str] = set()
        self._baselines: dict[str, objects.Object] = {}

    def command(self, name: str) -> Command:
        """Return the command that compiles a unit."""
        if not (entry := self._database.entries.get(name)):
            raise BadInput(f"{self._name} has changed since it was opened")
        try:
            compiler, *first = self._compilers.command_for(entry)
        except commands.Unsupported as reason:
            raise BadInput(f"{name} cannot be tuned, as {reason}") from None
        words = *first, *commands.with_flags(entry.words, *self._flags)
        flags, by_gcc = tuple(commands.expanded(words, entry.directory)), self._compilers.is_gcc(entry)
        return Command((compiler, *words), entry.directory, flags, self._database.headers, by_gcc)

    @functools.cached_property
    def opened(self) -> Opened:
        """The project as a program. Every unit is compiled for it, and those that cannot be tuned are skipped."""
        self._compilers.require_one_version(self._name, self._database.entries.values())
        skipped, baseline_names = dict(self._database.skipped), set[str]()

        def part(name: str) -> Part | None:
            try:
                unit = self._unit(name)
            except BadInput as error:
                message = str(error).removeprefix(f"{name} cannot be tuned, as ")
                skipped[name] = f"it {message.removeprefix(name).strip(': ')}" if message.startswith(name) else message
                return None
            if unit.mismatch:
                skipped[name] = unit.mismatch
                return None
            self._plain[name], self._baselines[name] = unit.recipe("", self.root), unit.baseline.file
            self._outputs.add(os.path.normpath(unit.output))
            baseline_names.add(unit.baseline_name.removesuffix(" -mno-outline"))
            return Part(name, unit.digest, baseline=unit.baseline.file.size)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            parts = sorted(filter(None, pool.map(part, self._database.entries)), key=lambda each: -each.baseline)
        skipped = dict(sorted(skipped.items()))
        if not parts:
            raise BadInput(f"no entry of {self._name} can be tuned. {_commonest_reason(skipped)}")
        if self._check:
            self._rebuild.require_working_check(self._recipes({}, ()))
        digest = hashlib.sha256(repr(parts).encode()).hexdigest()
        observation = Observation("", (0.0,) * len(features.NAMES))
        size = comdats.total_size(self._baselines[name] for name in sorted(self._baselines))
        baseline = " and ".join(sorted(baseline_names))
        return Opened(digest, baseline, Measurement(size), (Candidate("{}"),), observation, tuple(parts), True, skipped)

    def export(self, chosen: Mapping[str, str | None]) -> Exported:
        """Return the `recipes.json` of each unit's chosen plan. A plan that fails `--check` is left out."""
        plans, files = {each.name: plan for each in self.opened.parts if (plan := chosen.get(each.name))}, {}
        for name, plan in plans.items():
            if not (measurement := self._unit(name).measure(plan)).ok:
                return Exported(measurement)
            files[name] = self._unit(name).object_of(plan)
        tuned = self.shortened_recipes(plans)
        refused, tested = self._bisect(tuned) if self._check else ({}, set())
        kept = [name for name in tuned if name not in refused]
        linked = self._baselines | {name: files[name] for name in kept}
        return Exported(
            Measurement(comdats.total_size(linked[name] for name in sorted(linked))),
            "tested" if tested else "unchecked",
            (Artifact("recipes", recipes.FILE, self._recipes(tuned, kept).text().encode()), bundle.artifact()),
            refused=refused,
            tested=tuple(sorted(tested)),
        )

    def shortened_recipes(self, plans: Mapping[str, str]) -> dict[str, Recipe]:
        """Return the recipe of each plan, without the edits that leave its object as it is."""

        def recipe(name: str) -> Recipe:
            unit = self._unit(name)
            wanted = unit.object_of(plans[name]).content
            kept = shortened(plans[name].split(), lambda fewer: unit.object_of("\n".join(fewer)).content == wanted)
            return unit.recipe("\n".join(kept), self.root)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return dict(zip(plans, pool.map(recipe, plans), strict=True))

    @functools.cached_property
    def _rebuild(self) -> Rebuild:
        entries = [self._database.entries[name] for name in sorted(self._baselines)]
        return Rebuild(self._database.root, self._check, self._compilers.by_name(entries), self._outputs)

    def _bisect(self, tuned: Mapping[str, Recipe]) -> tuple[dict[str, str], set[str]]:
        """Find by bisection the tuned units with which `--check` passes. The last build that passed is exported.

        Returns the reason for each unit that is refused, and the units whose tuned code the check ran.
        """
        replayed: set[str] = set()

        def failure(names: list[str]) -> str:
            nonlocal replayed
            reason, built = self._rebuild.run(self._recipes(tuned, names))
            replayed = replayed if reason else built
            return f"--check fails with its recipe: {reason}" if reason else ""

        refused = refused_by_halves(list(tuned), failure)
        if not replayed:
            return refused, set()
        return refused, replayed & self._rebuild.executed_units(self._recipes(tuned, tuned.keys() - refused.keys()))

    def _recipes(self, tuned: Mapping[str, Recipe], names: Collection[str]) -> Recipes:
        """Return the tuned recipes of the named units, and the baseline's for all the others."""
        return Recipes(self._tools.version, self._plain | {name: tuned[name] for name in names})


def refused_by_halves(names: list[str], failure: Callable[[list[str]], str]) -> dict[str, str]:
    """Admit units in groups, halving any for which `failure` gives a reason. Return the reason for each left out.

    The last call of `failure` that passes is the one with all the units that are admitted.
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


def _commonest_reason(skipped: Mapping[str, str]) -> str:
    """Describe the commonest reason for skipping entries. Headers and assembly count only if there is no other."""
    relevant = {
        name: why for name, why in skipped.items() if why not in (driver.NOT_C, commands.PRECOMPILES)
    } or skipped
    kinds = {name: re.sub(r"\S+:\d+:\d+:|\d+", "", why).replace(name, "") for name, why in relevant.items()}
    kind, count = Counter(kinds.values()).most_common(1)[0]
    name = next(name for name in kinds if kinds[name] == kind)
    others = f" and {count - 1} more" if count > 1 else ""
    return f"{name}{others}: {relevant[name]}"
