"""Opens the files that a `--build` links: as one program if one plan serves them all, and else as parts."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import BadInput, Exported, Measurement, Part
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.launcher.recipes import Recipes
from supersonic_tasks.llvm.linked import breakdown, owned_program
from supersonic_tasks.llvm.linked.build import Build, Commands
from supersonic_tasks.llvm.linked.gcc_program import GccProgram
from supersonic_tasks.llvm.linked.outputs import Outputs
from supersonic_tasks.llvm.linked.unit_parts import LinkedUnit, LinkedUnits
from supersonic_tasks.llvm.linked.whole_program import WholeProgram
from supersonic_tasks.llvm.projects.unit_set import refused_by_halves
from supersonic_tasks.llvm.units.compiler import Compiler
from supersonic_tasks.llvm.units.tunable import Collection, Tunable


def opened(path: str, commands: Commands, compiler: Compiler) -> Tunable:
    """Build a folder. Raise `BadInput` if one of its files cannot be tuned."""
    if not os.path.isdir(path or "."):
        raise BadInput(f"{path}: with --build, a program is the folder to build")
    outputs = Outputs(Path(path), commands, compiler)
    lto, in_one_step = outputs.own.uses_lto, not outputs.own.compile_calls()
    by_gcc = [name for name, link in outputs.links.items() if link.by_gcc and (lto or (link.compiles and in_one_step))]
    others = [name for name in outputs.links if name not in by_gcc]
    wholes: list[WholeProgram] = []
    units, names = None, by_gcc
    try:
        if by_gcc:
            wholes.append(GccProgram(outputs, by_gcc))
        for name in others if lto else ():
            names = [name]
            wholes.append(owned_program.opened(outputs, name))
        if not lto and (names := others):
            units = LinkedUnits(outputs, [outputs.links[each] for each in others])
    except (Unsupported, Failed) as reason:
        raise BadInput(f"{' and '.join(names)} cannot be tuned, as {reason}") from None
    return wholes[0] if len(wholes) == 1 and not units else LinkedBuild(outputs, wholes, units)


class LinkedBuild(Collection):
    """A build whose parts are the files that it links with LTO, and the units of the others."""

    def __init__(self, outputs: Outputs, wholes: list[WholeProgram], units: LinkedUnits | None) -> None:
        self._outputs, self._wholes, self._units = outputs, {" and ".join(each.names): each for each in wholes}, units
        self.baseline_name, self.measurement = outputs.baseline_name, Measurement(outputs.own.size)
        parts = [Part(name, each.digest, baseline=each.measurement.value) for name, each in self._wholes.items()]
        self.client = wholes[0].client if wholes and not units and all(each.client for each in wholes) else ""
        if units and not (parts or units.parts):
            raise units.set.nothing_to_tune()
        self.set_parts([*parts, *(units.parts if units else ())], units.set.skipped if units else {})

    def part(self, name: str) -> Tunable:
        return self._wholes.get(name) or (LinkedUnit(self._units, name) if self._units else super().part(name))

    def export_parts(self, plans: Mapping[str, str]) -> Exported:
        """Run the user's build through `supersonic-cc`, and measure and check the files that it gives."""
        outputs, of_units = self._outputs, {name: plan for name, plan in plans.items() if name not in self._wholes}
        wanted = {name: each.recipes(plans[name]) for name, each in self._wholes.items() if name in plans}
        if self._units:
            wanted |= {name: Recipes("", {name: each}) for name, each in self._units.set.recipes(of_units).items()}
        built: Build | None = None

        def failure(names: list[str]) -> str:
            nonlocal built
            try:
                built = outputs.checked_build(outputs.merged(map(wanted.__getitem__, names)))
            except Failed as failed:
                return f"with its recipe, {failed}"
            return ""

        refused = refused_by_halves(list(wanted), failure)
        chosen = outputs.merged(each for name, each in wanted.items() if name not in refused)
        measurement = Measurement((built or outputs.own).size, message=outputs.advice)
        exported = Exported(measurement, artifacts=outputs.artifacts(chosen, built), refused=refused)
        if not built:
            return exported
        tested = sorted(self._tested(chosen, built) & wanted.keys() - refused.keys()) if outputs.checks.asked else []
        changes = self._changes(chosen, built, {name: plan for name, plan in of_units.items() if name not in refused})
        exported = replace(exported, check="tested" if tested else "unchecked", tested=tuple(tested), changes=changes)
        return outputs.checks.with_run_time(exported, built)

    def _tested(self, chosen: Recipes, built: Build) -> set[str]:
        """Return the parts whose code the checks run. For units, a build is made that records it."""
        checks, replayed = self._outputs.checks, built.replayed
        tested = {
            name
            for name, whole in self._wholes.items()
            if not any(checks.untested_reason(built, each) for each in whole.names)
        }
        if self._units:
            with contextlib.suppress(Failed):
                probed = Build(self._outputs.builder, chosen, probed=True, final=True)
                with contextlib.suppress(Failed):
                    checks.require_passed(probed)
                tested |= probed.executed & replayed
        return tested

    def _changes(self, chosen: Recipes, built: Build, plans: Mapping[str, str]) -> tuple[str, ...]:
        """Compare the files. A part that is a whole file compares its own functions and frames."""
        builder, files = self._outputs.builder, (list(self._outputs.own.files.values()), list(built.files.values()))
        if not self._units:
            return tuple(breakdown.lines(files, ([], []), ({}, {})))
        functions = [each.own for each in self._units.relinkers], self._units.linked(plans)
        return tuple(breakdown.lines(files, functions, (builder.frames(None), builder.frames(chosen))))
