"""Runs the user's `--check` on a project: in a fresh copy of its sources, with its compilers behind `supersonic-cc`."""

import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common import limited, trees
from supersonic_tasks.common.limited import Limits
from supersonic_tasks.common.toolchain import Toolchain
from supersonic_tasks.llvm import launcher
from supersonic_tasks.llvm.database import Database, driver_flags
from supersonic_tasks.llvm.recipes import Recipes

LIMITS = Limits(seconds=3600, memory=1 << 46)


class Rebuild:
    def __init__(self, database: Database, check: str, tools: Toolchain) -> None:
        self._root, self._check, self._tools = database.root, check, tools
        entries = database.entries.values()
        self._objects = {os.path.normpath(os.path.join(each.directory, each.invocation.output)) for each in entries}
        self._names = {os.path.basename(each.invocation.compiler) for each in entries}

    def require_sound(self, baseline: Recipes) -> None:
        failure, replayed = self.run(baseline)
        if failure:
            raise BadInput(f"--check fails on the baseline, in a fresh copy of {self._root}: {failure}")
        if not replayed:
            raise BadInput(
                "--check compiled no unit through supersonic-cc. It runs in a fresh copy of the sources, and must "
                "build them with $CC, at the database's -O level, before it tests them"
            )

    def run(self, recipes: Recipes) -> tuple[str, set[str]]:
        """Why it failed, if it did, and the units that it compiled by their recipes."""
        with tempfile.TemporaryDirectory() as scratch:
            tree, log, file = (
                Path(scratch, "tree", self._root.name),
                Path(scratch, "replayed"),
                Path(scratch, "recipes"),
            )
            trees.copy(self._root, tree, lambda path: str(path) in self._objects)  # So that all is compiled again.
            log.touch()
            file.write_text(recipes.text())
            variables = self._compilers(Path(scratch, "bin")) | {
                launcher.RECIPES: str(file),
                launcher.REPLAYED: str(log),
            }
            here = Path.cwd().relative_to(self._root) if Path.cwd().is_relative_to(self._root) else Path()
            done = limited.run(
                ["sh", "-c", self._check], LIMITS, tree / here if (tree / here).is_dir() else tree, variables
            )
            done.outcome()  # Raises if the machine is to blame.
            said = (done.stderr.strip() or done.stdout).decode(errors="replace").strip().splitlines()[-2:]
            failure = f"exit status {done.status}. {' '.join(said)[-300:]}".strip() if done.status else ""
            return failure, set(map(json.loads, log.read_text().splitlines()))

    def _compilers(self, folder: Path) -> dict[str, str]:
        """Stand-ins on PATH serve a build that names its compiler, and CC and CXX one that asks."""
        folder.mkdir()
        path = os.environ.get("PATH", os.defpath)
        start = [sys.executable, "-P", "-c", f"from {launcher.__name__} import main; main()"]
        for name in {"clang", "clang++", "cc", "c++", *self._names}:
            command = shlex.join([*start, self._tools.clang, *self._tools.flags, *driver_flags(name)])
            (folder / name).write_text(f'#!/bin/sh\nPATH={shlex.quote(path)} exec {command} "$@"\n')
            (folder / name).chmod(0o755)
        searched = os.pathsep.join([str(folder), path, os.path.dirname(sys.executable)])
        return {"PATH": searched, "CC": str(folder / "clang"), "CXX": str(folder / "clang++")}
