"""Tunes a whole project: each unit is a part, and the export is a `recipes.json` that passes the user's check."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from supersonic.protocol import Artifact, Exported, Measurement, Part
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import database
from supersonic_tasks.llvm.launcher import bundle, recipes
from supersonic_tasks.llvm.launcher.recipes import Recipe, Recipes
from supersonic_tasks.llvm.projects import comdats
from supersonic_tasks.llvm.projects.project_check import ProjectCheck
from supersonic_tasks.llvm.projects.unit_set import UnitPart, UnitSet, refused_by_halves
from supersonic_tasks.llvm.units.compiler import Compiler
from supersonic_tasks.llvm.units.tunable import Collection, Tunable
from supersonic_tasks.llvm.units.unit import Unit


class Project(Collection):
    """The units of a `compile_commands.json`. Every one is compiled, and those that cannot be tuned are skipped."""

    def __init__(self, file: Path, compiler: Compiler, flags: Sequence[str], check: str) -> None:
        """`flags` are added to every command."""
        units = self._units = UnitSet(file.name, database.read(file), compiler, flags)
        self._version, self._plain = compiler.toolchain.version, dict[str, Recipe]()
        self._baselines, outputs, names = dict[str, Object](), set[Path](), set[str]()

        def part(name: str, unit: Unit) -> Part:
            self._plain[name], self._baselines[name] = unit.recipe("", units.root), unit.file
            outputs.add(unit.output.resolve())
            names.add(unit.baseline_name.removesuffix(" -mno-outline"))
            return Part(name, unit.digest, baseline=unit.file.size)

        if not (parts := units.each(part)):
            raise units.nothing_to_tune()
        self.set_parts(list(parts.values()), units.skipped)
        self.baseline_name, self.measurement = " and ".join(sorted(names)), self._total({})
        self._check = None
        if check:
            compilers = units.compilers.by_name(units.database.entries[name] for name in sorted(parts))
            self._check = ProjectCheck(units.database.root, check, compilers, outputs)
            self._check.require_working(self._recipes({}, ()))

    def part(self, name: str) -> Tunable:
        part = UnitPart(self._units, name)
        if self._check:
            part.unit.untested_reason = "--check does not run it"
        return part

    def export_parts(self, plans: Mapping[str, str]) -> Exported:
        """Return the `recipes.json` of each unit's chosen plan. A plan that fails `--check` is left out."""
        plans, files = {name: plan for name, plan in plans.items() if plan}, {}
        for name, plan in plans.items():
            self._units.unit(name).measure(plan)
            files[name] = self._units.unit(name).object_of(plan)
        tuned = self._units.recipes(plans)
        refused, tested = self._bisect(self._check, tuned) if self._check else ({}, set())
        kept = [name for name in tuned if name not in refused]
        return Exported(
            self._total({name: files[name] for name in kept}),
            "tested" if tested else "unchecked",
            (Artifact("recipes", recipes.FILE, self._recipes(tuned, kept).text().encode()), bundle.artifact()),
            refused=refused,
            tested=tuple(sorted(tested)),
        )

    def _total(self, tuned: Mapping[str, Object]) -> Measurement:
        return Measurement(comdats.total_size(tuned.get(name, each) for name, each in sorted(self._baselines.items())))

    def _bisect(self, check: ProjectCheck, tuned: Mapping[str, Recipe]) -> tuple[dict[str, str], set[str]]:
        """Find by bisection the tuned units with which `--check` passes. The last build that passed is exported.

        Returns the reason for each unit that is refused, and the units whose tuned code the check ran.
        """
        replayed: set[str] = set()

        def failure(names: list[str]) -> str:
            nonlocal replayed
            reason, built = check.run(self._recipes(tuned, names))
            replayed = replayed if reason else built.replayed
            return f"--check fails with its recipe: {reason}" if reason else ""

        refused = refused_by_halves(list(tuned), failure)
        if not replayed:
            return refused, set()
        return refused, replayed & check.run(self._recipes(tuned, tuned.keys() - refused.keys()), probed=True)[
            1
        ].executed

    def _recipes(self, tuned: Mapping[str, Recipe], names: Iterable[str]) -> Recipes:
        """Return the tuned recipes of the named units, and the baseline's for all the others."""
        return Recipes(self._version, self._plain | {name: tuned[name] for name in names})
