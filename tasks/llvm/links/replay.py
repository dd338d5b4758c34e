"""Links a file again by its recipe during a build, after the same checks as a deploy makes."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.edits import Edit
from supersonic_tasks.llvm.links.command import Link
from supersonic_tasks.llvm.links.lto import LtoLink
from supersonic_tasks.llvm.links.wasm_lto import WasmLink
from supersonic_tasks.llvm.steps import Tools


def prepared(link: Link, tools: Tools, folder: Path, compile_flags: Sequence[str] = ()) -> LtoLink:
    """Make a link ready for tuning, in the way that its linker needs."""
    kind = WasmLink if "wasm-ld" in os.path.basename(link.linker[0]) else LtoLink
    return kind(link, tools, folder, compile_flags)


def relink(link: Link, chosen: Sequence[Edit], tools: Tools, warn: Callable[[str], None]) -> str:
    """Replace the file that the user's own command has just linked, and return the new file's digest.

    If that cannot be done, raise `Unsupported`, and leave the file and its side files as that command makes them.
    """
    try:
        with tempfile.TemporaryDirectory() as folder:
            return _relink(prepared(link, tools, Path(folder)), chosen, tools, warn)
    except (Unsupported, Failed, ValueError) as reason:
        # The trial links have overwritten any map file, and the last may have replaced the output.
        if (done := tools.run(link.command, link.directory)).status:
            raise Failed(done.outcome(), done.message) from None
        raise Unsupported(str(reason).splitlines()[0]) from None


def _relink(lto: LtoLink, chosen: Sequence[Edit], tools: Tools, warn: Callable[[str], None]) -> str:
    forbidden = lto.forbidden(chosen)
    for name, reason in forbidden.items():
        warn(f"is linked without the edit {name}, as {reason}")
    allowed = [each for each in chosen if each.name not in forbidden]
    checked = lto.build(allowed, tools.run)
    if rejection := lto.rejection(checked):
        raise Unsupported(f"the recipe's file cannot stand in for lld's: {rejection}")
    if checked.file.size > lto.baseline.file.size:
        raise Unsupported("its recipe now makes it larger")
    done = tools.run(lto.tuned(allowed, tools.run).command, lto.link.directory)
    if done.status or objects.read(lto.link.output.read_bytes()).loaded != checked.file.loaded:
        raise Unsupported("linking it twice by its recipe gives two different files")
    return checked.file.digest
