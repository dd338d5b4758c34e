"""Finds the edits that one gcc command may have."""

import functools
from collections.abc import Sequence

from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.flags import compiler, table
from supersonic_tasks.llvm.actions import Actions
from supersonic_tasks.llvm.gcc import flags

_find = functools.cache(lambda gcc: compiler.find(gcc, ""))


class Offer:
    """The edits that a gcc accepts, that change something at its size level, and that the user's flags leave open."""

    def __init__(self, actions: Actions, command: Sequence[str], uses_frame_register: bool, lto: bool) -> None:
        self._actions, found = actions, _find(command[0])
        self.fingerprint = found.fingerprint
        accepted = compiler.offer(found, "size", table.target_flags(command))
        useful = {*accepted.flags, *accepted.levels}.difference(accepted.levels[flags.LEVEL])
        if lto:
            useful.add(flags.ONE_PARTITION)
        self._forbidden = flags.forbidden(actions.edits.values(), command, uses_frame_register)
        self.excluded = frozenset(self._forbidden).union(
            name for name, edit in flags.edits().items() if edit.subject not in useful
        )

    def flags_of(self, plan: str) -> list[str]:
        """Return a plan's flags. Raise `Failed` if the command cannot have it."""
        for name in plan.split():
            if name in self._forbidden or name not in flags.edits():
                reason = self._forbidden.get(name, "it is not compiled by clang")
                raise Failed("invalid", f"it cannot have {name}, as {reason}")
        return [edit.subject for edit in self._actions.edits_of(plan)]
