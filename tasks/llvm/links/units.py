"""A build without LTO, as a project: each unit has a plan of its own, and is judged by the size of the linked file."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import BadInput, Exported, Measurement, Opened, Part
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import database
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm import driver, launcher, probes, project, sizes
from supersonic_tasks.llvm.driver import OBJECT
from supersonic_tasks.llvm.gcc import compilation
from supersonic_tasks.llvm.links import advice, breakdown
from supersonic_tasks.llvm.links.build import BASELINE, Build, Builder, exported_files, run_tool
from supersonic_tasks.llvm.links.checks import Checks
from supersonic_tasks.llvm.links.command import Link
from supersonic_tasks.llvm.links.relinking import Relinker
from supersonic_tasks.llvm.project import AnyUnit, Project
from supersonic_tasks.llvm.recipes import Recipes
from supersonic_tasks.llvm.unit import Compiler


class LinkedUnit:
    """A unit whose measurement is the bytes of the user's own object, less what the linked file saves."""

    baseline_name = BASELINE

    def __init__(self, unit: AnyUnit, owner: "LinkedProject") -> None:
        self.unit, self._relinker = unit, owner.relinker
        self.observation, self.excluded = unit.observation, unit.excluded
        self.view, self.may_inline, self.recipe = unit.view, unit.may_inline, unit.recipe
        self._object = objects.read(owner.relinker.original(unit.output))
        self.measurement = sizes.measured(self._object.size)
        content = ascii([owner.own.file.digest, unit.identity]).replace(str(owner.own.tree), "")
        self.digest = hashlib.sha256(content.encode()).hexdigest()

    def is_linked(self) -> bool:
        """Return whether the linked file holds any of the unit. Without symbols there is no telling, and it may."""
        names = {each.name for each in self._relinker.own.symbols if each.defined}
        own = {each.name for each in self._object.symbols if each.defined and (each.function or each.strong)}
        return not (names and own) or not names.isdisjoint(own)

    def measure(self, plan: str) -> Measurement:
        try:
            if not (alone := self.unit.measure(plan)).ok:
                return alone
            linked, _ = self._relinker.link({self.unit.output: self.unit.object_of(plan)})
        except Failed as failure:
            return failure.measurement
        size = max(self._object.size + linked.size - self._relinker.own.size, 1)
        kept = {sizes.site_key(each.name) for each in linked.symbols if each.function}
        sites = {name: part for name, part in alone.sites.items() if name in kept or not kept}
        return replace(sizes.measured(size), sites=sites)

    def export(self, plan: str | None) -> Exported:
        """Measure again. The files that the user needs are those of the whole."""
        return Exported(self.measurement) if plan is None else Exported(self.measure(plan), changes=tuple(plan.split()))


class LinkedProject:
    """Offers what a `Project` does, for the units of a linked file. Creating one raises `Unsupported` if it cannot."""

    def __init__(
        self, builder: Builder, own: Build, link: Link, compiler: Compiler, unit: Callable[[str], LinkedUnit]
    ) -> None:
        """`own` is the user's build as it is, `link` the command that linked it, and `unit` loads a unit by name."""
        self._builder, self.own, self._link, self._tools, self._unit = builder, own, link, compiler.toolchain, unit
        self.relinker, self._checks = Relinker(own, link, builder.folder), Checks(builder)
        rows = list(self._compilations())
        if not rows and link.compiles:
            raise Unsupported("--build compiles and links in one command, which is tuned only with -flto -fuse-ld=lld")
        if not rows:
            raise Unsupported("--build compiles none of what it links")
        entries = database.of(rows, own.tree)
        self._project = Project("the build", entries, self._tools, (), "", lambda name: unit(name).unit)
        self.command, self.root = self._project.command, self._project.root

    @functools.cached_property
    def opened(self) -> Opened:
        """The linked file as a program, whose parts are the units that went into it."""
        opened = self._project.opened
        units = {each.name: self._unit(each.name) for each in opened.parts}
        unused = {name: "the linked file holds none of it" for name, each in units.items() if not each.is_linked()}
        parts = [
            Part(name, each.digest, baseline=each.measurement.value)
            for name, each in units.items()
            if name not in unused
        ]
        if not parts:
            raise BadInput(f"{self._builder.commands.binary} holds none of the units that can be tuned")
        return replace(
            opened,
            digest=hashlib.sha256(repr(parts).encode()).hexdigest(),
            baseline_name=BASELINE,
            baseline=Measurement(self.own.file.size),
            parts=tuple(parts),
            skipped={**opened.skipped, **unused},
        )

    def export(self, chosen: Mapping[str, str | None]) -> Exported:
        """Run the user's build through `supersonic-cc`, and measure and check the file that it gives."""
        own, plans = self.own, {name: plan for name, plan in chosen.items() if plan is not None}
        wanted, built = self._project.shortened_recipes(plans), own

        def failure(names: list[str]) -> str:
            nonlocal built
            try:
                trial = self._builder.build(Recipes(self._tools.version, {name: wanted[name] for name in names}))
            except Failed as failed:
                return str(failed)
            if trial.file.size > own.file.size:
                return "the linked file grows with its recipe"
            if reason := self._checks.failure(trial):
                return f"with its recipe, {reason}"
            built = trial
            return ""

        refused = project.refused_by_halves(list(wanted), failure)
        recipes = Recipes(self._tools.version, {name: each for name, each in wanted.items() if name not in refused})
        tested = self._executed(recipes) & built.replayed.keys() if self._checks.asked else set()
        exported = Exported(
            Measurement(built.file.size, message=advice.stock_options(self._builder, own, self._link)),
            "tested" if tested else "unchecked",
            exported_files(recipes, built),
            refused=refused,
            tested=tuple(sorted(tested)),
        )
        if built is own:
            return exported
        units = {name: self._unit(name).unit for name in recipes.units}
        replaced = {unit.output: unit.object_of(plans[name]) for name, unit in units.items()}
        functions = self.relinker.own, self.relinker.link(replaced)[0]
        frames = self._builder.frames(None), self._builder.frames(recipes)
        changes = tuple(breakdown.lines((own.file, built.file), functions, frames))
        try:
            return self._checks.with_run_time(replace(exported, changes=changes), built)
        except Failed as failed:
            return Exported(failed.measurement)

    def _executed(self, recipes: Recipes) -> set[str]:
        """Return the units whose code the checks run, in a build that is made for this."""

        def run(folder: str) -> None:
            with contextlib.suppress(Failed):
                self._checks.failure(self._builder.build(recipes, (), **{launcher.PROBES: folder}))

        return probes.reached(recipes.units, run)

    def _compilations(self) -> Iterator[dict[str, object]]:
        """Yield a row of a compilation database for each object that may have gone into the link."""
        for call in self.own.compile_calls():
            try:
                job = driver.ask(call.arguments, call.directory)
                source, output = job.source, job.products[OBJECT]
            except Unsupported:
                try:
                    found = compilation.ask(call.arguments, call.directory, run_tool)
                except Unsupported:
                    continue
                source, output = found.source, found.output
            if self.relinker.may_use(Path(call.directory, output)):
                yield {"directory": call.directory, "arguments": call.arguments, "file": source}
