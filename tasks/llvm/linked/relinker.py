"""Repeats a link of a finished build with some of its objects replaced."""

import contextlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from supersonic_tasks.common.binary import archives, objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import commands, trees
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.clang import cc1
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.gcc import compilation
from supersonic_tasks.llvm.linked.build import Build, Call

UNUSED, PERHAPS_USED, USED = range(3)


class Relinker:
    """Creating one makes the identity check, and raises `Unsupported` if it fails."""

    def __init__(self, built: Build, link: Link) -> None:
        self._built, copy = built, built.copy
        own = objects.read(copy.local(link.output).read_bytes())
        self._link = link if own.machine == objects.WASM else link.with_symbols()
        found = {file: file.read_bytes() for file in trees.files_in(copy.tree) if file.suffix == ".a"}
        self._archives = {file: held for file, held in found.items() if held.startswith(archives.MAGIC)}
        self._members = {file: archives.contents(held) for file, held in self._archives.items()}
        self._thin_archives = [held for held in found.values() if held.startswith(archives.THIN_MAGIC)]
        self._named = {copy.local(link.directory, each) for each in link.words}
        try:
            self.own = self.link({})[0]
            """The user's own file, with its symbols."""
        except Failed as failure:
            raise Unsupported(f"its link cannot be repeated: {failure}") from None
        if self.own.loaded != own.loaded:
            raise Unsupported("it is not what its link gives: name the linker's own output")

    def use_of(self, path: Path) -> int:
        """Say whether the link names an object, or an archive that holds it. A linker script may name any archive."""
        if not self._built.copy.holds(path):
            return UNUSED
        with self._built.lock:
            content = path.read_bytes()
        holders = [file for file, members in self._members.items() if content in members]
        if path in self._named or any(
            each in self._named or f"-l{each.stem[3:]}" in self._link.linker for each in holders
        ):
            return USED
        return (
            PERHAPS_USED if holders or any(os.fsencode(path.name) in each for each in self._thin_archives) else UNUSED
        )

    def link(self, replacements: Mapping[Path, Object], flags: Sequence[str] = ()) -> tuple[Object, str]:
        """Link with objects replaced, on disk and in the archives that hold them, and then put all back.

        Returns the file and what the tools printed, or raises `Failed`.
        """
        with self._built.lock, tempfile.TemporaryDirectory() as folder:
            old = {path: path.read_bytes() for path in replacements}
            by_content = {old[path]: file.content for path, file in replacements.items()}
            holders = {file: self._archives[file] for file, held in self._members.items() if held & by_content.keys()}
            try:
                for path, file in replacements.items():
                    path.write_bytes(file.content)
                for path, held in holders.items():
                    path.write_bytes(archives.replaced(held, by_content))
                return self._link.with_flags(flags).run_to(Path(folder, self._link.output.name), self._built.run)
            finally:
                for path, held in (old | holders).items():
                    path.write_bytes(held)


def used_compilations(built: Build, relinkers: Sequence[Relinker]) -> list[tuple[Call, Path, Path]]:
    """Return each call whose object may have gone into a link, with its source and that object.

    Those that surely did come first, since a file may be compiled twice and has one recipe.
    """

    def use_of(call: Call, output: str) -> int:
        return max(each.use_of(built.copy.local(call.directory, output)) for each in relinkers)

    found = []
    for call in built.compile_calls():
        if (named := commands.output_of(call.arguments)) and not use_of(call, named):
            continue
        with contextlib.suppress(Unsupported):
            source, output = _files_of(call, built)
            source_path, output_path = (Path(os.path.normpath(Path(call.directory, each))) for each in (source, output))
            found.append((use_of(call, output), call, source_path, output_path))
    return [(call, source, output) for use, call, source, output in sorted(found, key=lambda each: -each[0]) if use]


def _files_of(call: Call, built: Build) -> tuple[str, str]:
    try:
        by_gcc = compilation.ask(call.arguments, call.directory, built.run)
    except Unsupported:
        job = cc1.ask(call.arguments, call.directory, built.run)
        return job.source, job.products[cc1.OBJECT]
    return by_gcc.source, by_gcc.output
