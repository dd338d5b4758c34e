"""Runs the user's `--check` on a project: in a fresh copy of its sources, with its compilers behind `supersonic-cc`."""

import os
import shlex
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import trees
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.llvm import launcher, probes
from supersonic_tasks.llvm.recipes import Recipes

LIMITS = Limits(seconds=3600, memory=1 << 46)


class Rebuild:
    """Builds and tests a project with given recipes, by the user's `--check`."""

    def __init__(self, root: Path, check: str, compilers: Mapping[str, Sequence[str]], built: Collection[str]) -> None:
        """`compilers` gives the command for each name. The objects in `built` are left out of the copy."""
        self._root, self._check, self._commands, self._objects = root, check, compilers, built

    def require_working_check(self, baseline: Recipes) -> None:
        """Raise `BadInput` unless the check passes on the baseline and compiles through `supersonic-cc`."""
        failure, replayed = self.run(baseline)
        if failure:
            raise BadInput(f"--check fails on the baseline, in a fresh copy of {self._root}: {failure}")
        if not replayed:
            raise BadInput(
                "--check compiled no unit through supersonic-cc. It runs in a fresh copy of the sources, and must "
                "build them with $CC, at the database's -O level, before it tests them"
            )

    def executed_units(self, recipes: Recipes) -> set[str]:
        """Return the units whose code the check runs.

        The check is run once more for this, on a build in which each unit removes a marker file when it runs.
        """
        return probes.reached(recipes.units, lambda folder: self.run(recipes, **{launcher.PROBES: folder}))

    def run(self, recipes: Recipes, **extra_variables: str) -> tuple[str, set[str]]:
        """Run the check. Return why it failed ("" if it passed), and the units that it compiled by their recipes."""
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch, "tree", self._root.name)
            log, file = Path(scratch, "replayed"), Path(scratch, "recipes")
            # The objects are left out, so that every unit is compiled again.
            trees.copy(self._root, tree, lambda path: str(path) in self._objects)
            log.touch()
            file.write_text(recipes.text())
            variables = self._write_wrappers(Path(scratch, "bin")) | {
                launcher.RECIPES: str(file),
                launcher.REPLAYED: str(log),
                launcher.STRICT: "",
                **extra_variables,
            }
            here = Path.cwd().relative_to(self._root) if Path.cwd().is_relative_to(self._root) else Path()
            done = execution.run(
                ["sh", "-c", self._check], LIMITS, tree / here if (tree / here).is_dir() else tree, variables
            )
            done.outcome()  # Raises if the machine is to blame.
            last_lines = (done.stderr.strip() or done.stdout).decode(errors="replace").strip().splitlines()[-2:]
            failure = f"exit status {done.status}. {' '.join(last_lines)[-300:]}".strip() if done.status else ""
            return failure, set(launcher.replayed(str(log)))

    def _write_wrappers(self, folder: Path) -> dict[str, str]:
        """Write a script for each compiler's name that calls `supersonic-cc`, and return the variables to set.

        PATH serves a build that names its compiler, and CC and CXX serve one that takes it from the environment.
        """
        folder.mkdir()
        path = os.environ.get("PATH", os.defpath)
        start = [sys.executable, "-P", "-c", f"from {launcher.__name__} import main; main()"]
        for name, compiler in self._commands.items():
            command = shlex.join([*start, *compiler])
            (folder / name).write_text(f'#!/bin/sh\nPATH={shlex.quote(path)} exec {command} "$@"\n')
            (folder / name).chmod(0o755)
        searched = os.pathsep.join([str(folder), path, os.path.dirname(sys.executable)])
        return {"PATH": searched, "CC": str(folder / "cc"), "CXX": str(folder / "c++")}
