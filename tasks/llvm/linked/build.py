"""Runs the user's `--build` in copies of their folder, and records the compiler calls of each build."""

import json
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common import options
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import commands, native, sealed, toolchain, trees
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.builds.sealed import Snapshot
from supersonic_tasks.common.builds.toolchain import Toolchain
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.driver import links
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.launcher.recipes import Recipes
from supersonic_tasks.llvm.launcher.variables import CARRY, MEMO, local_epoch
from supersonic_tasks.llvm.linked import breakdown, intercept
from supersonic_tasks.llvm.projects.trial_build import TrialBuild
from supersonic_tasks.llvm.units.compiler import Confined, still_clock

_RUST = "{} is compiled from Rust, and only C and C++ can be tuned"


@dataclass(frozen=True)
class Commands:
    """The user's options for a whole build."""

    build: str
    binary: str
    check: str = ""
    run: str = ""


@dataclass(frozen=True)
class Call:
    """One call of a compiler's driver."""

    directory: str
    arguments: list[str]


class Builder:
    """Builds a snapshot of a folder, each time in a fresh copy."""

    def __init__(self, root: Path, commands: Commands, tools: Toolchain) -> None:
        self.commands, self.tools, self.snapshot = commands, tools, Snapshot(root)
        self.memo = sealed.scratch(self)
        self.date = local_epoch()
        """The time that `__DATE__` and `__TIME__` have in the builds whose files the user gets."""

    def own_build(self, final: bool = False) -> "Build":
        """Build as the user does. Raise `BadInput` if that fails."""
        try:
            return Build(self, final=final)
        except Failed as failure:
            where = f"a copy of {self.snapshot.root} without CMake's or Meson's build folders"
            raise BadInput(f"{failure}. It runs in {where}, and can write nowhere else") from None

    def frames(self, recipes: Recipes | None) -> dict[str, int]:
        """Build once more, to have the compiler report each function's stack frame. Return nothing if that fails."""
        try:
            built = Build(self, recipes, ["-fstack-usage"])
        except Failed:
            return {}
        return breakdown.frames_reported(each for each in trees.files_in(built.copy.tree) if each.suffix == ".su")


class Build(TrialBuild):
    """One finished build. Creating one raises `Failed` if it fails, or does not write each `--binary`."""

    def __init__(
        self,
        builder: Builder,
        recipes: Recipes | None = None,
        flags: Sequence[str] = (),
        probed: bool = False,
        final: bool = False,
    ) -> None:
        """`flags` are added to each call. Only a `final` build, whose files the user gets, has the real date."""
        super().__init__(builder.snapshot, recipes, probed)
        copy, self._tools, asked = self.copy, builder.tools, builder.commands
        self.run, self.lock = Confined(copy), threading.Lock()
        """The lock is for a thread that changes the copy's objects, or reads them."""
        (log := copy.folder / "calls").mkdir()
        # LD_PRELOAD splits a path at spaces, which the home folder is likelier to have than this one.
        shim = shutil.copy(native.library(Path(__file__).with_name("intercept.c")), copy.folder)
        moved = [] if copy.seen == copy.root else [f"-fmacro-prefix-map={copy.seen}={copy.root}"]  # For __FILE__.
        self.variables |= {
            intercept.PYTHON: sys.executable,
            CARRY: "" if recipes or flags or final else "1",
            MEMO: str(builder.memo),
            intercept.CALLS: str(log),
            intercept.FLAGS: json.dumps([*moved, *flags]),
            "LD_PRELOAD": " ".join(filter(None, [str(shim), os.environ.get("LD_PRELOAD")])),
            "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(builder.tools.clang)]),
            **({"SOURCE_DATE_EPOCH": builder.date} if final else still_clock()),
        }
        began = time.monotonic()
        if failure := self.shell(asked.build):
            raise Failed("invalid", f"--build fails: {failure}")
        self.seconds = time.monotonic() - began
        self.files: dict[str, Object] = dict(map(self._output, options.paths(asked.binary, self._exists)))
        """Each `--binary`, by its path from the top folder once links are followed."""
        calls = (Call(**json.loads(each.read_bytes())) for each in sorted(log.iterdir()))
        self.calls = [each for each in calls if not _is_probe(each)]

    @property
    def size(self) -> int:
        return sum(each.size for each in self.files.values())

    @property
    def uses_lto(self) -> bool:
        return any(re.fullmatch(r"-flto(=\w+)?", word) for call in self.calls for word in call.arguments)

    def compile_calls(self) -> list[Call]:
        """Return the calls that only compile, but for those whose folders are gone."""
        return [each for each in self.calls if "-c" in each.arguments and self.copy.local(each.directory).is_dir()]

    def link_calls(self) -> dict[str, Call]:
        """Return the last call that may have linked each file, by that file's path from the top folder."""
        calls = (each for each in self.calls if "-c" not in each.arguments)
        found = {self.copy.local(each.directory, commands.output_of(each.arguments) or "a.out"): each for each in calls}
        tree = self.copy.tree
        return {str(path.resolve().relative_to(tree)): call for path, call in found.items() if self.copy.holds(path)}

    def link(self, name: str) -> Link:
        """Return the command that linked a file. Raise `BadInput` unless gcc or the task's clang did."""
        if not (link := self.asked(self.link_calls().get(name))):
            raise BadInput(self._why_unlinked(name))
        if any(each.endswith(".rlib") for each in link.words):
            raise BadInput(_RUST.format(name))
        compiler, wanted = link.command[0], self._tools.version
        if not link.by_gcc and (version := toolchain.version(compiler, "clang")[1]) != wanted:
            raise BadInput(f"--build uses clang {version}, and the task {wanted}: give --clang {compiler}")
        return link

    def asked(self, call: Call | None) -> Link | None:
        """Return a call as a link, or None if it is none, or its files are gone."""
        try:
            return links.ask(call.arguments, call.directory, self.run) if call else None
        except Unsupported:
            return None

    def _why_unlinked(self, name: str) -> str:
        if b"/rustc/" in self.files[name].content:
            return _RUST.format(name)
        if not self.calls:
            return "--build never called a compiler that can be followed, such as clang, gcc or cc"
        same = [each for each in self.link_calls() if _loads_the_same(self.copy.tree / each, self.files[name])]
        return ", ".join([f"no compiler call of --build links --binary {name}: name the linker's output", *same[:1]])

    def _exists(self, name: str) -> bool:
        return os.path.isfile(self.copy.tree / name)

    def _output(self, name: str) -> tuple[str, Object]:
        path = self.copy.local(name)
        if not self.copy.holds(path) or path.stat().st_mtime == trees.ANCIENT:
            raise Failed("invalid", f"--build did not write --binary {name}")
        try:
            return str(path.resolve().relative_to(self.copy.tree)), objects.read(path.read_bytes())
        except ValueError:
            message = f"--binary {name} is not an ELF file or a WebAssembly module: name the linker's output"
            raise Failed("invalid", message) from None


def _is_probe(call: Call) -> bool:
    """Return whether a build system made a call only to test the compiler."""
    in_own_folder = not trees.PROBE_FOLDERS.isdisjoint(Path(call.directory).parts)
    return in_own_folder or any(each.startswith("conftest.") for each in call.arguments)


def _loads_the_same(path: Path, file: Object) -> bool:
    content = path.read_bytes()
    return content.startswith(objects.MAGIC) and objects.read(content).loaded == file.loaded
