"""What gcc makes at its size level, and the checks of candidates against it."""

import functools
from collections.abc import Sequence

from supersonic_tasks.common.binary import assembly
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.reference import Reference
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.flags import table
from supersonic_tasks.llvm.driver.levels import UNOPTIMISED
from supersonic_tasks.llvm.gcc import flags
from supersonic_tasks.llvm.gcc.compilation import Compilation, Compiled

_objdump = functools.cache(lambda gcc: toolchain.objdump_of([gcc]))


class Baseline:
    """An object or a linked file that every candidate is compared with."""

    def __init__(self, made: Compiled, words: Sequence[str], own: Object | None = None) -> None:
        """`words` are gcc and the user's flags. `own` is the file at the user's own level, if that is another."""
        if not _objdump(words[0]):
            raise Unsupported(f"{words[0]} has no objdump, without which no candidate can be checked")
        self.file, self._warnings = made.file, made.warnings
        self.reference = Reference(made.file, _objdump(words[0]), table.contracts("gcc", words), own)

    @classmethod
    def of(cls, unit: Compilation, *more: str) -> "Baseline":
        """Compile a unit's baseline, with `more` flags. Raise `Unsupported` if its level cannot replace the user's."""
        resized = flags.level_flags(unit.command)
        own = unit.compile([*more, unit.level]).file if resized and unit.level not in UNOPTIMISED else None
        baseline = cls(unit.compile(more), unit.command, own)
        if resized and assembly.uses_stack(unit.assembly):
            raise flags.other_level("its assembly would find another stack frame")
        promises = baseline.reference.promises
        if lost := promises.self_calls() if resized and not own else promises.lost_by_level():
            raise flags.other_level(lost[0])
        return baseline

    def rejection(self, candidate: Compiled) -> str:
        """Return why a candidate cannot replace the baseline, or "" if it can."""
        if new := candidate.warnings - self._warnings:
            return f"the compiler has something new to say of it: {min(new)}"
        return self.reference.rejection(candidate.file)
