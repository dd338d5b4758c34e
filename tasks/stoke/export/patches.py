"""Writes the `patch` artifact: a function gets a rewrite as its body, and keeps its own code to fall back on."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic_tasks.stoke.compile.guards import Guard
from supersonic_tasks.stoke.frontend.computation import TYPES, Form, unused_prefix
from supersonic_tasks.stoke.frontend.routine import Routine


@dataclass(frozen=True)
class Insertion:
    file: Path
    offset: int
    text: bytes


def insertions(routine: Routine, form: Form, guards: Sequence[Guard]) -> tuple[Insertion, Insertion]:
    """Return what to insert after the body's first brace, and before its last."""
    source, (start, end) = routine.file.read_bytes(), routine.body
    computed = form([each.expression for each in routine.inputs], unused_prefix(source))
    stores, result = [], ""
    for operand, port, value in zip(routine.outputs, routine.interface.outputs, computed.results, strict=True):
        if operand.field:
            stores.append(f"{operand.expression} = (__typeof__({operand.expression}))(({TYPES[port.width]}){value});")
        else:
            result = f" ({TYPES[port.width]}){value}"
    before, after = computed.around_body([*stores, f"return{result};"], guards)
    if not source[:end].rpartition(b"\n")[2].strip():
        after = f"    {after}\n"
    newline = "\r\n" if b"\r\n" in source else "\n"
    before, after = before.replace("\n", newline), after.replace("\n", newline)
    return Insertion(routine.file, start, before.encode()), Insertion(routine.file, end, after.encode())


def applied(changes: Sequence[Insertion]) -> dict[Path, bytes]:
    """Return the new text of each file that changes."""
    texts = {file: file.read_bytes() for file in sorted({each.file for each in changes})}
    for each in sorted(changes, key=lambda each: -each.offset):
        texts[each.file] = texts[each.file][: each.offset] + each.text + texts[each.file][each.offset :]
    return texts


def patch(changes: Sequence[Insertion], root: Path) -> bytes:
    """Return a unified diff, for `patch -p1` or `git apply` in the folder `root`."""
    lines: list[bytes] = []
    for file, text in applied(changes).items():
        old, new = (re.findall(rb"[^\n]*\n|[^\n]+", each) for each in (file.read_bytes(), text))
        before, after = (side + bytes(file.relative_to(root)) + b"\t" for side in (b"a/", b"b/"))
        lines += difflib.diff_bytes(difflib.unified_diff, old, new, before, after)
    return b"".join(each if each.endswith(b"\n") else each + b"\n\\ No newline at end of file\n" for each in lines)
