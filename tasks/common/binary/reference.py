"""A file that a compiler made with the baseline's flags, against which those made with other flags are checked."""

import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from supersonic_tasks.common.binary import disassembly
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.promises import Code, Promises
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits


class Reference:
    """Creating one raises `Failed` if `objdump` cannot read the file. The other arguments are those of `Promises`."""

    def __init__(
        self, file: Object, objdump: str, contracts: bool, own: Object | None = None, wrapped: Collection[str] = ()
    ) -> None:
        self.file, self._objdump = file, objdump
        self.promises = Promises(self._code(file), (), contracts, self._code(own) if own else None, wrapped)

    @property
    def fuses(self) -> bool:
        """Whether other flags could change how its floating-point products round."""
        return self.promises.contracts and any(each.fused for each in self.promises.baseline.functions.values())

    def rejection(self, file: Object, linked: bool = False, whole: bool = False) -> str:
        """Return why a file cannot replace this one, or "" if it can. If it has been `linked`, its needs were met."""
        if file.content == self.file.content:
            return ""
        difference = file.lost_hardening(self.file) if linked or file.linked else file.difference(self.file)
        return difference or replace(self.promises, whole=whole).broken_by(self._code(file))

    def _code(self, file: Object) -> Code:
        with tempfile.NamedTemporaryFile() as copy:
            Path(copy.name).write_bytes(file.content)
            done = execution.run([self._objdump, *disassembly.OPTIONS, copy.name], Limits(), variables={"LC_ALL": "C"})
        if done.status:
            raise done.failure()
        return Code.of(file, done.stdout.decode(errors="replace"))
