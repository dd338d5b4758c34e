"""A function as it is written, into which a header and a patch alike insert a guarded rewrite."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from supersonic_tasks.stoke.compile.compilation import Compilation
from supersonic_tasks.stoke.compile.guards import guard_under
from supersonic_tasks.stoke.compile.includes import Includes
from supersonic_tasks.stoke.frontend.computation import Form, Operand, unused_prefix
from supersonic_tasks.stoke.x86.graph import Interface


@dataclass(frozen=True)
class Insertion:
    file: Path
    offset: int
    text: bytes


@dataclass(frozen=True)
class Definition:
    file: Path
    line: int
    """The line on which its body opens."""
    body: tuple[int, int]
    """The offsets just inside its braces."""
    interface: Interface
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    includes: Includes
    """Those of its project, in whose `root` a patch applies."""

    def insertions(self, source: bytes, form: Form, uses: Iterable[Compilation]) -> tuple[Insertion, Insertion]:
        """Return what goes at each end of the body in its file's `source`, for the configurations of these `uses`."""
        computed = form([each.expression for each in self.inputs], unused_prefix(source))
        guards = [guard_under(each, self.file, self.line, self.includes) for each in uses]
        before, after = computed.around_body(computed.ending(self.outputs, self.interface), guards)
        start, end = self.body
        if not source[:end].rpartition(b"\n")[2].strip():
            after = f"    {after}\n"
        newline = "\r\n" if b"\r\n" in source else "\n"
        before, after = before.replace("\n", newline), after.replace("\n", newline)
        return Insertion(self.file, start, before.encode()), Insertion(self.file, end, after.encode())
