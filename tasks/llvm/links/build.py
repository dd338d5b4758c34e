"""Runs the user's `--build` in copies of their folder, and records the compiler calls of each build."""

import json
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic.protocol import Artifact, BadInput
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import toolchain, trees
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.builds.toolchain import Toolchain
from supersonic_tasks.common.process import execution, fork_server
from supersonic_tasks.common.process.execution import Failed, Finished, Limits
from supersonic_tasks.llvm import bundle, launcher, recipes
from supersonic_tasks.llvm.links import breakdown, command, intercept
from supersonic_tasks.llvm.links.command import Link
from supersonic_tasks.llvm.recipes import Recipes

LIMITS = Limits(seconds=3600, memory=1 << 46)
BASELINE = "your build"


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
        self.root, self.commands, self.tools = root, commands, tools
        self.folder = Path(tempfile.mkdtemp()).resolve()
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._snapshot = self.folder / "snapshot"
        trees.copy(root, self._snapshot, lambda path: (path / "pyvenv.cfg").exists())
        shim = fork_server.build_library([tools.clang, *tools.flags], Path(__file__).with_name("intercept.c"))
        if shim is None:
            raise BadInput(f"{tools.clang} cannot build for this machine, which --build needs to follow a build")
        # LD_PRELOAD splits a path at spaces, which the home folder is likelier to have than this one.
        self._shim = shutil.copy(shim, self.folder / "intercept.so")

    def build(self, recipes: Recipes | None = None, flags: Sequence[str] = (), **variables: str) -> "Build":
        """Build through `supersonic-cc` with these recipes, and more `flags` for each call, or raise `Failed`."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        tree = folder / "tree" / (self.root.name or "root")
        trees.copy(self._snapshot, tree, lambda _: False)
        (folder / "calls").mkdir()
        if recipes:
            (folder / "recipes.json").write_text(recipes.text())
        # With the map, __FILE__ is what it would be in the user's own folder, and so has the same length.
        variables |= {
            intercept.PYTHON: sys.executable,
            intercept.CALLS: str(folder / "calls"),
            intercept.FLAGS: json.dumps([f"-fmacro-prefix-map={tree}={self.root}", *flags]),
            launcher.RECIPES: str(folder / "recipes.json") if recipes else "",
            launcher.REPLAYED: str(folder / "replayed"),
            launcher.STRICT: "",
            "LD_PRELOAD": " ".join(filter(None, [str(self._shim), os.environ.get("LD_PRELOAD")])),
            "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(self.tools.clang)]),
            "CCACHE_DISABLE": "1",
            **_fixed_date(),
        }
        return Build(self.commands, tree, variables)

    def frames(self, recipes: Recipes | None) -> dict[str, int]:
        """Build once more, to have the compiler report each function's stack frame. Return nothing if that fails."""
        try:
            built = self.build(recipes, ["-fstack-usage"])
        except Failed:
            return {}
        return breakdown.frames_reported(built.tree.rglob("*.su"))


class Build:
    """One finished build. Its folder is removed when it is no longer referred to."""

    def __init__(self, commands: Commands, tree: Path, variables: Mapping[str, str]) -> None:
        self.tree, self._commands, self._variables = tree, commands, variables
        weakref.finalize(self, shutil.rmtree, tree.parents[1], ignore_errors=True)
        self.path = tree / commands.binary
        before = self.path.stat().st_mtime_ns if self.path.exists() else None
        if failure := self.shell(commands.build, LIMITS):
            raise Failed("invalid", f"--build fails: {failure}")
        if not self.path.is_file() or self.path.stat().st_mtime_ns == before:
            raise Failed("invalid", f"--build did not write --binary {commands.binary}")
        self.path = self.path.resolve()
        try:
            self.file: Object = objects.read(self.path.read_bytes())
        except ValueError:
            message = f"--binary {commands.binary} is not an ELF file or a WebAssembly module: name the linker's output"
            raise Failed("invalid", message) from None
        records = sorted(Path(variables[intercept.CALLS]).iterdir())
        calls = (Call(**json.loads(each.read_bytes())) for each in records)
        self.calls = [each for each in calls if trees.PROBE_FOLDERS.isdisjoint(Path(each.directory).parts)]
        self.replayed = launcher.replayed(variables[launcher.REPLAYED])
        """The units and links that were made by their recipes."""

    @property
    def uses_lto(self) -> bool:
        return any(re.fullmatch(r"-flto(=\w+)?", word) for call in self.calls for word in call.arguments)

    def compile_calls(self) -> list[Call]:
        """Return the calls that only compile, but for the build system's own probes, whose folders are gone."""
        return [each for each in self.calls if "-c" in each.arguments and os.path.isdir(each.directory)]

    def link(self, tools: Toolchain) -> Link:
        """Return the command that linked the binary. Raise `BadInput` unless gcc or the task's clang did."""
        if not self.calls:
            raise BadInput("--build never called a compiler that can be followed, such as clang, gcc or cc")
        for call in reversed(self.calls):
            if "-c" in call.arguments or not any(each.endswith(self.path.name) for each in (*call.arguments, "a.out")):
                continue
            try:
                link = command.ask(call.arguments, call.directory)
            except Unsupported:
                continue  # A probe of the build system's, whose files are gone.
            if link and link.output.resolve() == self.path:
                compiler = call.arguments[0]
                if not link.by_gcc and (version := toolchain.version(compiler, "clang")[1]) != tools.version:
                    raise BadInput(
                        f"--build uses clang {version}, and the task {tools.version}: give --clang {compiler}"
                    )
                return link
        raise BadInput(f"no compiler call of --build links --binary {self._commands.binary}: name the linker's output")

    def shell(self, script: str, limits: Limits) -> str:
        """Run a command in the build's folder, and return why it failed, or "" if it passed."""
        done = execution.run(["sh", "-c", script], limits, self.tree, self._variables)
        done.outcome()  # Raises if the machine is to blame.
        lines = (done.stderr.strip() or done.stdout).decode(errors="replace").strip().splitlines()
        causes = [line for line in lines if "error" in line][:1] or lines[-2:]
        return f"exit status {done.status}. {' '.join(causes)[-300:]}".strip() if done.status else ""


def run_tool(command: Sequence[str], directory: str, limits: Limits = LIMITS) -> Finished:
    """Run a step of the build again. All that it prints is in `stderr`."""
    done = execution.run(command, limits, directory, {"LC_ALL": "C", **_fixed_date()})
    return Finished(done.status, b"", done.stdout + done.stderr)


def _fixed_date() -> dict[str, str]:
    """Return the variable that makes `__TIME__` the same in all our builds."""
    return {"SOURCE_DATE_EPOCH": os.environ.get("SOURCE_DATE_EPOCH", "0")}


def exported_files(chosen: Recipes, built: Build) -> tuple[Artifact, ...]:
    """Return the recipes, the launcher that replays them, and the file that they gave."""
    return (
        Artifact("recipes", recipes.FILE, chosen.text().encode()),
        bundle.artifact(),
        Artifact("binary", f"linked/{built.path.name}", built.file.content),
    )


def first_build(builder: Builder) -> Build:
    """Build as the user does. Raise `BadInput` if that fails."""
    try:
        return builder.build()
    except Failed as failure:
        where = f"a copy of {builder.root} without CMake's or Meson's build folders"
        raise BadInput(f"{failure}. It runs in {where}, so name files by relative paths") from None
