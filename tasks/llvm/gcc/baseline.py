"""What gcc makes at its size level, and the checks of candidates against it."""

import functools
import shutil
from collections.abc import Callable

from supersonic_tasks.common.binary import promises
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.promises import Code
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.llvm.gcc import flags
from supersonic_tasks.llvm.gcc.compilation import Compilation, Compiled
from supersonic_tasks.llvm.steps import Run


class Baseline:
    """An object or a linked file that every candidate is compared with."""

    def __init__(self, made: Compiled, objdump: str, as_given: Callable[[], Object] | None) -> None:
        """`as_given` builds the file at the user's own level, if that is another.

        Raises `Unsupported` if the size level moves code out of a named section or a handler, and the user's does not.
        """
        self.file, self._warnings, self._objdump = made.file, made.warnings, objdump
        self._code = Code.disassembled(made.file, objdump)
        if as_given:
            own = Code.disassembled(as_given(), objdump)
            if reason := next(promises.displaced(own, self._code, ()), ""):
                raise Unsupported(f"at {flags.LEVEL} in place of its own level, {reason}")

    @classmethod
    def of(cls, unit: Compilation, *more: str) -> "Baseline":
        """Compile a unit's baseline, with `more` flags."""
        same = not flags.level_flags(unit.command) or unit.level in ("", "-O0")
        own = None if same else lambda: unit.compile([*more, unit.level]).file
        return cls(unit.compile(more), objdump(unit.command[0], unit.run), own)

    def rejection(self, candidate: Compiled) -> str:
        """Return why a candidate cannot replace the baseline, or "" if it can."""
        if new := candidate.warnings - self._warnings:
            return f"the compiler has something new to say of it: {min(new)}"
        file = candidate.file
        if file.content == self.file.content:
            return ""
        difference = file.lost_hardening(self.file) if file.linked else file.difference(self.file)
        return difference or promises.broken(self._code, Code.disassembled(file, self._objdump))


@functools.cache
def objdump(gcc: str, run: Run) -> str:
    """Return the objdump of a gcc's own binutils, which knows every instruction that it can emit."""
    if found := shutil.which(run([gcc, "-print-prog-name=objdump"], ".").message):
        return found
    raise Unsupported(f"{gcc} has no objdump, without which no candidate can be checked")
