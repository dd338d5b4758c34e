"""Writes the `patch` artifact, which makes the insertions into a project's files."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

from supersonic_tasks.stoke.frontend.definition import Insertion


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
