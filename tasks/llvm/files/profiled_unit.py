"""A unit after clang's own PGO and LTO, as the bitcode that edits then apply to."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from supersonic_tasks.common.builds import profiles, sealed
from supersonic_tasks.common.builds.profiles import ClangProfile
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.common.timing.executable import Executable, Runs
from supersonic_tasks.llvm.clang.steps import Steps
from supersonic_tasks.llvm.edits.edit import Settings
from supersonic_tasks.llvm.files.runnable_unit import RunnableUnit
from supersonic_tasks.llvm.units import stock_commands
from supersonic_tasks.llvm.units.clang_unit import ClangUnit
from supersonic_tasks.llvm.units.compiler import Command, Compiler, still_clock

_LLD = "-fuse-ld=lld"


class ProfiledUnit(ClangUnit):
    """Creating one collects the profile, and raises `Failed` or `Untunable` if that is impossible.

    Only a unit with `main` goes through the linker's LTO, since another must keep all its symbols.
    """

    def __init__(self, name: str, unit: RunnableUnit, compiler: Compiler, runs: Runs, run_seconds: float) -> None:
        self._unit, self._stem, self._files = unit, stock_commands.stem(unit.job.source), sealed.scratch(self)
        self._driver = [unit.command.words[0], *unit.command.flags, compiler.level, *profiles.QUIET_CLANG]
        self.profile = ClangProfile(unit.command.words[:1], self._files)
        try:
            instrumented = self._program("instrumented", self.profile.collecting_flags(), runs)
        except Failed as failure:
            raise Failed("invalid", profiles.why_not_instrumented(str(failure))) from None
        self.profile.collect(
            lambda: instrumented.run(math.ceil(10 + profiles.SLOWDOWN * run_seconds)), unit.code.selecting
        )
        try:
            self.plain = self._program("plain", ["-flto", _LLD, *self.profile.flags()], runs)
            self.plain_name, self._links = "PGO+LTO", "main" in unit.file.defined
        except Failed:
            self.plain, self.plain_name, self._links = self._program("plain", self.profile.flags(), runs), "PGO", False
        for command in self._preparation(str(self._files), self._files):
            self._run_stock(command)
        source = "-x", "ir", "-c", self._bitcode(str(self._files)), "-o", f"{self._stem}.o"
        super().__init__(name, Command((*self._driver, *source), unit.command.directory, unit.command.flags), compiler)
        if self.mismatch:
            raise Failed("invalid", self.mismatch)

    def _script(self, steps: Steps, settings: Settings | None, out: str) -> list[str]:
        preparation = self._preparation(stock_commands.HERE, Path(out, profiles.FOLDER) if out else self._files)
        steps = steps.for_job(replace(steps.job, source=self._bitcode(stock_commands.HERE)))
        return stock_commands.script(steps, settings, preparation)

    def _preparation(self, folder: str, profile: Path) -> list[list[str]]:
        """Return the stock commands that make the bitcode in a folder."""
        bitcode = self._bitcode(folder)
        compiled = f"{bitcode}.o" if self._links else bitcode
        commands = [
            [*self._driver, "-flto", *self.profile.flags((), profile), "-c", self._unit.job.source, "-o", compiled]
        ]
        if self._links:
            commands.append(
                self._unit.link_command(compiled, bitcode, ["-O3", _LLD, "-Wl,--plugin-opt=emit-llvm,--lto-O0"])
            )
        return commands

    def _bitcode(self, folder: str) -> str:
        return os.path.join(folder, f"{self._stem}.whole")

    def _program(self, name: str, flags: Sequence[str], runs: Runs) -> Executable:
        built, program = self._files / f"{name}.o", self._files / name
        self._run_stock([*self._driver, *flags, "-c", self._unit.job.source, "-o", str(built)])
        self._run_stock(self._unit.link_command(str(built), str(program), ["-O3", *flags]))
        return Executable.of(program, runs, 0)

    def _run_stock(self, command: Sequence[str]) -> None:
        if (done := sealed.run(command, Limits(), self._unit.command.directory, still_clock())).status:
            raise done.failure()
