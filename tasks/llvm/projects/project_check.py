"""Runs the user's `--check` on a project: in a fresh copy of its sources, with its compilers behind `supersonic-cc`."""

import os
import shlex
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import trees
from supersonic_tasks.common.builds.sealed import Snapshot
from supersonic_tasks.llvm.launcher import cli
from supersonic_tasks.llvm.launcher.recipes import Recipes
from supersonic_tasks.llvm.projects.trial_build import TrialBuild


class ProjectCheck:
    """Builds and tests a project with given recipes, by the user's `--check`."""

    def __init__(self, root: Path, check: str, compilers: Mapping[str, Sequence[str]], built: Collection[Path]) -> None:
        """`compilers` gives the command for each name.

        The objects in `built` are left out of the copy, so that every unit is compiled again. So is the cache of a
        CMake build among the sources, which would keep its own compiler.
        """
        self._snapshot = Snapshot(root, lambda path: path in built or path.name == trees.CMAKE_CACHE)
        self._check, self._commands = check, compilers

    def require_working(self, baseline: Recipes) -> None:
        """Raise `BadInput` unless the check passes on the baseline and compiles through `supersonic-cc`."""
        failure, built = self.run(baseline)
        if failure:
            raise BadInput(f"--check fails on the baseline, in a fresh copy of {self._snapshot.root}: {failure}")
        if not built.replayed:
            raise BadInput(
                "--check compiled no unit through supersonic-cc. It runs in a fresh copy of the sources, and must "
                "build them with $CC, at the database's -O level, before it tests them"
            )

    def run(self, recipes: Recipes, probed: bool = False) -> tuple[str, TrialBuild]:
        """Run the check. Return why it failed ("" if it passed), and its build."""
        built, root = TrialBuild(self._snapshot, recipes, probed), self._snapshot.root
        here = Path.cwd().relative_to(root) if Path.cwd().is_relative_to(root) else Path()
        directory = here if (built.copy.tree / here).is_dir() else ""
        return built.shell(self._check, directory=directory, variables=self._wrappers(built.copy.folder / "bin")), built

    def _wrappers(self, folder: Path) -> dict[str, str]:
        """Write a script for each compiler's name that calls `supersonic-cc`, and return the variables to set.

        PATH serves a build that names its compiler, and CC and CXX serve one that takes it from the environment.
        """
        folder.mkdir()
        path = os.environ.get("PATH", os.defpath)
        start = [sys.executable, "-P", "-c", f"from {cli.__name__} import main; main()"]
        for name, compiler in self._commands.items():
            command = shlex.join([*start, *compiler])
            (folder / name).write_text(f'#!/bin/sh\nPATH={shlex.quote(path)} exec {command} "$@"\n')
            (folder / name).chmod(0o755)
        searched = os.pathsep.join([str(folder), path, os.path.dirname(sys.executable)])
        return {"PATH": searched, "CC": str(folder / "cc"), "CXX": str(folder / "c++")}
