"""Finds the command that runs the compiler of an entry in a compilation database."""

import functools
import os
import re
import shutil
from collections.abc import Iterable

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.builds.database import Entry
from supersonic_tasks.common.builds.toolchain import Toolchain

_CXX = "--driver-mode=g++"


class Compilers:
    """Maps a project's compilers, whether clang or gcc, to the commands that run them."""

    def __init__(self, tools: Toolchain) -> None:
        self._tools = tools
        self._version = functools.cache(lambda compiler: toolchain.version(compiler, "clang")[1])

    def is_gcc(self, entry: Entry) -> bool:
        return bool(shutil.which(entry.compiler)) and not self._version(entry.compiler)

    def command_for(self, entry: Entry) -> tuple[str, ...]:
        """Return the entry's compiler, or our clang for a clang that is not here. Raise `Unsupported` for any other."""
        if found := shutil.which(entry.compiler):
            return (os.path.abspath(found),)
        name = os.path.basename(entry.compiler)
        mode = (_CXX,) if "++" in name else ()
        if "clang" not in name:
            raise Unsupported(
                f"its compiler {entry.compiler} is not on this machine, so its ABI and headers are not known"
            )
        cross = re.match(r"(\w+(?:-\w+)+)-clang", name)
        return self._tools.clang, *self._tools.flags, *mode, *([f"--target={cross[1]}"] if cross else [])

    def by_name(self, entries: Iterable[Entry]) -> dict[str, tuple[str, ...]]:
        """Return the command for each name by which a build may call its compiler.

        `cc` and `c++` stand for the project's own compilers.
        """
        own: dict[str, tuple[str, ...]] = {}
        generic: dict[str, tuple[str, ...]] = {}
        for entry in entries:
            if (name := os.path.basename(entry.compiler)) not in own:
                command = self.command_for(entry)
                own[name] = (*command, *self._tools.flags) if command == (self._tools.clang,) else command
                generic.setdefault("c++" if "++" in name else "cc", own[name])
        plain = self._tools.clang, *self._tools.flags
        return {"cc": plain, "clang": plain, "c++": (*plain, _CXX), "clang++": (*plain, _CXX)} | generic | own

    def require_one_version(self, database: str, entries: Iterable[Entry]) -> None:
        """Raise `BadInput` if an entry uses a clang of another version than the task's."""
        for compiler in {each.compiler for each in entries}:
            version = self._version(compiler) if shutil.which(compiler) else ""
            if version not in ("", self._tools.version):
                raise BadInput(
                    f"{database} compiles with clang {version}, which would not replay recipes of "
                    f"{self._tools.version}: give --clang {compiler}, or build with {self._tools.clang}"
                )
