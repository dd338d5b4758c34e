"""Finds the edits that one gcc command may have."""

import functools
from collections.abc import Sequence

from supersonic_tasks.flags import compiler, table
from supersonic_tasks.llvm.edits.actions import Actions
from supersonic_tasks.llvm.gcc import flags
from supersonic_tasks.llvm.units.tunable import Tunable

_find = functools.cache(lambda gcc: compiler.find(gcc, ""))


def restrict(program: Tunable, actions: Actions, command: Sequence[str], assembly: str, fuses: bool, lto: bool) -> str:
    """Leave a program the edits that its gcc accepts, that change something, and that nothing rules out.

    Returns the fingerprint of that gcc.
    """
    found = _find(command[0])
    accepted = compiler.offer(found, "size", table.target_flags(command))
    useful = {*accepted.flags, *accepted.levels}.difference(accepted.levels[flags.LEVEL])
    if lto:
        useful.add(flags.ONE_PARTITION)
    program.forbidden = flags.forbidden(actions.edits.values(), command, assembly, fuses)
    useless = (name for name, edit in flags.edits().items() if edit.subject not in useful)
    program.excluded = frozenset(program.forbidden).union(useless)
    return found.fingerprint
