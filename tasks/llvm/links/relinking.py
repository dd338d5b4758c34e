"""Repeats the link of a finished build with some of its objects replaced."""

import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.links import archives
from supersonic_tasks.llvm.links.build import Build, run_tool
from supersonic_tasks.llvm.links.command import Link


class Relinker:
    """Creating one makes the identity check, and raises `Unsupported` if it fails."""

    def __init__(self, built: Build, link: Link, folder: Path) -> None:
        self._link = link if built.file.machine == objects.WASM else link.with_symbols()
        self._folder, self._lock = folder, threading.Lock()
        found = {file: file.read_bytes() for file in built.tree.rglob("*.a") if file.is_file()}
        self._archives = {file: held for file, held in found.items() if held.startswith(archives.MAGIC)}
        self._members = {file: archives.contents(held) for file, held in self._archives.items()}
        self._thin_archives = [held for held in found.values() if held.startswith(archives.THIN_MAGIC)]
        try:
            self.own = self.link({})[0]
            """The user's own file, with its symbols."""
        except Failed as failure:
            raise Unsupported(f"its link cannot be repeated: {failure}") from None
        if self.own.loaded != built.file.loaded:
            raise Unsupported("it is not what its link gives: name the linker's own output")

    def original(self, path: Path) -> bytes:
        """Return an object as the user's build made it."""
        with self._lock:
            return path.read_bytes()

    def may_use(self, path: Path) -> bool:
        """Return whether the link names an object, or an archive of the build holds it."""
        if not path.is_file():
            return False
        named = {os.path.normpath(os.path.join(self._link.directory, each)) for each in self._link.words}
        content = self.original(path)
        return (
            os.path.normpath(path) in named
            or any(content in each for each in self._members.values())
            or any(os.fsencode(path.name) in each for each in self._thin_archives)
        )

    def link(self, replacements: Mapping[Path, Object], flags: Sequence[str] = ()) -> tuple[Object, str]:
        """Link with objects replaced, on disk and in the archives that hold them, and then put all back.

        Returns the file and what the tools printed, or raises `Failed`.
        """
        with self._lock, tempfile.TemporaryDirectory(dir=self._folder) as folder:
            old = {path: path.read_bytes() for path in replacements}
            by_content = {old[path]: file.content for path, file in replacements.items()}
            holders = {file: self._archives[file] for file, held in self._members.items() if held & by_content.keys()}
            try:
                for path, file in replacements.items():
                    path.write_bytes(file.content)
                for path, held in holders.items():
                    path.write_bytes(archives.replaced(held, by_content))
                return self._link.with_flags(flags).run_to(Path(folder, self._link.output.name), run_tool)
            finally:
                for path, held in (old | holders).items():
                    path.write_bytes(held)
