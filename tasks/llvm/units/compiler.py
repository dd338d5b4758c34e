"""What the units of a task share, and how deploy runs a compiler's tools for them."""

import copy
import functools
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from supersonic.protocol import BadInput, Measurement
from supersonic_tasks.common.builds import native, sealed
from supersonic_tasks.common.builds.sealed import Copy
from supersonic_tasks.common.builds.toolchain import Toolchain
from supersonic_tasks.common.process.execution import Finished, Limits
from supersonic_tasks.common.process.fork_server import SHIM_SOURCE, WarmTool
from supersonic_tasks.llvm.clang.steps import Tools
from supersonic_tasks.llvm.driver.jobs import Runner
from supersonic_tasks.llvm.edits.actions import Actions


def still_clock() -> dict[str, str]:
    """Return the variable that makes `__TIME__` the same in all the builds of a search."""
    return {"SOURCE_DATE_EPOCH": os.environ.get("SOURCE_DATE_EPOCH", "0")}


class Confined(Runner):
    """Runs tools so that they can write only to our temporary files, and to the `copy` of a tree if there is one."""

    def __init__(self, copy: Copy | None = None) -> None:
        self.copy, self._limits = copy, sealed.BUILD_LIMITS

    def within(self, limits: Limits) -> Self:
        limited = copy.copy(self)
        limited._limits = limits
        return limited

    def __call__(self, command: Sequence[str], directory: str) -> Finished:
        variables = {"LC_ALL": "C", **still_clock()}
        if self.copy:
            done = self.copy.run(command, self._limits, directory, variables, [Path(tempfile.gettempdir())])
        else:
            done = sealed.run(command, self._limits, directory, variables)
        return Finished(done.status, b"", done.stdout + done.stderr)

    def local(self, *parts: str | Path) -> Path:
        return self.copy.local(*parts) if self.copy else Path(*parts)


class Warm(Confined):
    """Keeps LLVM's tools loaded. We name each output of theirs, so they are confined only in order to see a `copy`."""

    def __init__(self, copy: Copy | None = None) -> None:
        super().__init__(copy)
        try:
            shim: Path | None = native.library(SHIM_SOURCE)
        except BadInput:
            shim = None

        def prefix(directory: str | Path) -> list[str]:
            return copy.prefix(directory, [Path(tempfile.gettempdir())]) if copy else []

        self._tool, self._limits = functools.cache(lambda path: WarmTool(path, shim, prefix)), Limits()

    def __call__(self, command: Sequence[str], directory: str) -> Finished:
        return self._tool(command[0]).run(command[1:], self._limits, directory)


class Compiler:
    """The toolchain, actions, limits and caches that all the units of a task share."""

    def __init__(self, toolchain: Toolchain, actions: Actions, level: str, seconds: int) -> None:
        """`seconds` is the limit of processor time for each step of a small unit's candidate."""
        self.toolchain, self.actions, self.level, self.seconds = toolchain, actions, level, seconds
        self.warm = Warm()
        # Measurements by unit, module digest and code generator's options. The units share one bounded cache, so that
        # those of a finished unit are soon dropped.
        self.sizes: dict[tuple[Path, bytes, tuple[str, ...]], Measurement] = {}

    def tools(self, run: Runner) -> Tools:
        return Tools(self.toolchain.opt, self.toolchain.objdump, self.toolchain.version, run)


@dataclass(frozen=True)
class Command:
    """The command by which the user compiles a unit."""

    words: tuple[str, ...]
    directory: str
    flags: tuple[str, ...]
    """The part of `words` that the unit's digest depends on."""
    headers: dict[str, str] = field(default_factory=dict)
    """Maps each precompiled header that the project is known to build to its source file."""
    in_build: Warm | None = None
    """Runs tools in the copy of the `--build` that the command is from."""
