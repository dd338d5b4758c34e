"""A unit whose objects can be linked into a program of their own, for a check or a timing."""

import re
from collections.abc import Sequence
from pathlib import Path

from supersonic_tasks.common.binary.promises import Code
from supersonic_tasks.common.builds import sealed
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.llvm.units.clang_unit import ClangUnit
from supersonic_tasks.llvm.units.compiler import Command, Compiler


class RunnableUnit(ClangUnit):
    def __init__(self, name: str, command: Command, compiler: Compiler, link_flags: Sequence[str]) -> None:
        super().__init__(name, command, compiler)
        self.command, self._link_flags = command, link_flags

    @property
    def code(self) -> Code:
        return self._baseline.code

    def link_command(self, built: str, program: str, flags: Sequence[str] = ()) -> list[str]:
        """Return the command that links an object with the unit's own compiler and flags."""
        cxx = self.job.language == "c++" or any(name.startswith(("_Z", "__cxa")) for name in self.file.needed)
        driver = [self.command.words[0], *(["--driver-mode=g++"] if cxx else []), *self.command.flags, *flags]
        return [*driver, "-Qunused-arguments", "-x", "none", built, *self._link_flags, "-lm", "-o", program]

    def link(self, built: Path, program: Path) -> None:
        done = sealed.run(self.link_command(str(built), str(program)), Limits(), self.command.directory)
        if done.outcome() != "ok":
            cause = re.search(r"undefined.*", done.message)
            raise Failed("invalid", f"it does not link (see --ldflags): {cause[0] if cause else done.cause}")
