"""Writes the `patch` artifact: a function gets a rewrite as its body, and keeps its own code to fall back on."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic_tasks.stoke.computation import TYPES, Form, unused_prefix
from supersonic_tasks.stoke.declarations import COMMENT_OR_STRING
from supersonic_tasks.stoke.routine import Routine


@dataclass(frozen=True)
class Insertion:
    file: Path
    offset: int
    text: bytes


def insertions(routine: Routine, form: Form) -> tuple[Insertion, Insertion]:
    """Return what to insert after the body's first brace, and before its last. Or raise `ValueError`."""
    source = routine.file.read_bytes()
    start, end = _braces(source, routine.line)
    computed, ending = form([each.expression for each in routine.inputs], unused_prefix(source)), []
    for operand, port, value in zip(routine.outputs, routine.interface.outputs, computed.results, strict=True):
        narrowed = f"({TYPES[port.width]}){value}"
        if operand.field:
            ending.append(f"{operand.expression} = (__typeof__({operand.expression}))({narrowed});")
    if not routine.outputs[0].field:
        ending.append(f"return ({TYPES[routine.interface.outputs[0].width]}){computed.results[0]};")
    texts = f"\n{computed.condition}\n{computed.text(*ending)}#else", "#endif\n"
    if source[start:].partition(b"\n")[0].strip():
        texts = texts[0] + "\n", texts[1]
    if source[:end].rpartition(b"\n")[2].strip():
        texts = texts[0], "\n" + texts[1]
    newline = "\r\n" if b"\r\n" in source else "\n"
    before, after = (each.replace("\n", newline).encode() for each in texts)
    return Insertion(routine.file, start, before), Insertion(routine.file, end, after)


def applied(file: Path, changes: Sequence[Insertion]) -> bytes:
    text = file.read_bytes()
    for each in sorted((each for each in changes if each.file == file), key=lambda each: -each.offset):
        text = text[: each.offset] + each.text + text[each.offset :]
    return text


def patch(changes: Sequence[Insertion], root: Path) -> bytes:
    """Return a unified diff, for `patch -p1` or `git apply` in the folder `root`."""
    lines: list[bytes] = []
    for file in sorted({each.file for each in changes}):
        old, new = (re.findall(rb"[^\n]*\n|[^\n]+", each) for each in (file.read_bytes(), applied(file, changes)))
        before, after = (side + bytes(file.relative_to(root)) + b"\t" for side in (b"a/", b"b/"))
        lines += difflib.diff_bytes(difflib.unified_diff, old, new, before, after)
    return b"".join(each if each.endswith(b"\n") else each + b"\n\\ No newline at end of file\n" for each in lines)


def _braces(source: bytes, line: int) -> tuple[int, int]:
    """Return the offsets just inside the braces of the body that opens on a line."""
    code = COMMENT_OR_STRING.sub(lambda found: re.sub(rb"[^\n]", b" ", found[0]), source)
    first = sum(len(each) + 1 for each in code.split(b"\n")[: line - 1])
    opening = re.compile(rb"^[ \t]*\{|\)[\w\s]*\{", re.MULTILINE).search(
        code, first, code.find(b"\n", first) % (len(code) + 1)
    )
    if not opening or code[opening.end() :].partition(b"\n")[0].rstrip().endswith(b"\\"):
        raise ValueError("a macro defines the function")
    depth = 1
    for brace in re.compile(rb"[{}]").finditer(code, opening.end()):
        if not (depth := depth + (1 if brace[0] == b"{" else -1)):
            return opening.end(), brace.start()
    raise ValueError("its braces do not match")
