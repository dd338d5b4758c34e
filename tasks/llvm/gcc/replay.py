"""Compiles or links by a recipe of gcc's during a build, after the user's own command has written its files.

A function that cannot do so raises `Unsupported`, and leaves those files as that command makes them.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.registers import uses_frame_register
from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm import probes
from supersonic_tasks.llvm.edits import Edit
from supersonic_tasks.llvm.gcc import baseline, flags
from supersonic_tasks.llvm.gcc.baseline import Baseline
from supersonic_tasks.llvm.gcc.compilation import Compilation, Compiled, warnings_in
from supersonic_tasks.llvm.links.command import Link
from supersonic_tasks.llvm.replay import run

Warn = Callable[[str], None]


def compile_unit(job: Compilation, chosen: Sequence[Edit], root: str, checked: str, warn: Warn) -> str:
    """Build a unit with the chosen edits, and return the digest to compare with the recipe's `checked`."""
    with _else_as_given(job.command, job.directory):
        added = [each.subject for each in chosen]
        if (digest := job.digest(root, added)) != checked:
            added = _allowed(chosen, job.command, job.uses_frame_register, warn)
            with_code = ["-fno-lto"] if job.lto else []  # An object for LTO holds no machine code to check.
            if rejection := Baseline.of(job, *with_code).rejection(job.compile([*added, *with_code])):
                raise Unsupported(f"the recipe's object cannot stand in for gcc's: {rejection}")
        _write(job.with_flags(added), Path(job.directory, job.output), job.directory)
    return digest


def probe(job: Compilation, marker: str) -> None:
    """Build a unit so that it removes the file `marker` when any of its code runs."""
    hooks = "__cyg_profile_func_enter", "__cyg_profile_func_exit"
    with _else_as_given(job.command, job.directory), probes.header(marker, *hooks) as header:
        command = job.with_flags(["-include", header, "-finstrument-functions", "-w"])
        _write(command, Path(job.directory, job.output), job.directory)


def relink(link: Link, chosen: Sequence[Edit], checked: str, warn: Warn) -> str:
    """Link with the chosen edits, and return the file's digest."""

    def write(added: Sequence[str]) -> str:
        _write(commands.with_flags(link.command, *flags.for_link(link, added)), link.output, link.directory)
        return objects.read(link.output.read_bytes()).digest

    def linked(added: Sequence[str]) -> Compiled:
        with tempfile.TemporaryDirectory() as folder:
            trial = link.with_symbols().with_flags(flags.for_link(link, added))
            file, printed = trial.run_to(Path(folder, link.output.name), run)
        return Compiled(file, warnings_in(printed))

    with _else_as_given(link.command, link.directory):
        if write([each.subject for each in chosen]) == checked:
            return checked
        added = _allowed(chosen, link.command, uses_frame_register(link.source_text(run)), warn)
        if rejection := Baseline(linked(()), baseline.objdump(link.command[0], run), None).rejection(linked(added)):
            raise Unsupported(f"the recipe's file cannot stand in for gcc's: {rejection}")
        return write(added)


def _allowed(chosen: Sequence[Edit], command: Sequence[str], frame_register: bool, warn: Warn) -> list[str]:
    forbidden = flags.forbidden(chosen, command, frame_register)
    for name, reason in forbidden.items():
        warn(f"is built without the edit {name}, as {reason}")
    return [each.subject for each in chosen if each.name not in forbidden]


def _write(command: Sequence[str], output: Path, directory: str) -> None:
    output.unlink(missing_ok=True)  # ccache may have hard-linked it to its own copy.
    if (done := run(command, directory)).status:
        raise done.failure()


@contextlib.contextmanager
def _else_as_given(command: Sequence[str], directory: str) -> Iterator[None]:
    try:
        yield
    except (Failed, Unsupported) as reason:
        if (done := run(command, directory)).status:
            raise Failed(done.outcome(), done.message) from None
        raise Unsupported(str(reason).splitlines()[0]) from None
