"""Builds real projects through `supersonic-cc`, with winning and with random recipes, and runs their own tests."""

import functools
import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import supersonic
from AE.harness import command
from AE.report.markdown import Table
from supersonic.storage.provenance import cores
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.llvm.edits import catalogue
from supersonic_tasks.llvm.edits.actions import Actions
from supersonic_tasks.llvm.launcher import recipes, status
from supersonic_tasks.llvm.launcher.recipes import Recipe, Recipes
from supersonic_tasks.llvm.launcher.variables import RECIPES, REPLAYED

LAUNCHER = str(Path(sys.executable).with_name("supersonic-cc"))
EDITS = 8
"""In a random recipe."""


@dataclass(frozen=True)
class Suite:
    top: str
    """The folder to copy, from the project's own in the corpus."""
    units: str
    """The library's files, as patterns."""
    flags: str
    driver: str
    """The test program's own files and libraries. They are compiled plainly."""
    command: str
    """Runs the tests in `program`, and exits with 0 if they pass."""
    but: tuple[str, ...] = ()


SUITES = {
    "lua": Suite(
        ".", "l*.c", "-DLUA_USE_LINUX", "-lm -ldl", "cd testes && ../program -e_U=true all.lua", ("ltests.c",)
    ),
    "argon2": Suite(
        "..",
        "src/argon2.c src/core.c src/encoding.c src/ref.c src/thread.c src/blake2/*.c",
        "-Iinclude",
        "src/test.c -pthread",
        "./program",
    ),
    "tinyxml2": Suite(".", "tinyxml2.cpp", "--driver-mode=g++", "xmltest.cpp", "mkdir -p resources/out && ./program"),
    "double-conversion": Suite(
        "..",
        "double-conversion/*.cc",
        "--driver-mode=g++ -I.",
        "test/cctest/*.cc",
        "./program --list | sed 's/[/<].*//' | sort -u | xargs ./program",
    ),
}


class Build:
    def __init__(self, name: str, out: Path) -> None:
        self.suite, self._tools = SUITES[name], toolchain.find("")
        self.tree = Path(shutil.copytree(sources.project_folder(name) / self.suite.top, out / name))
        files = sorted(each for pattern in self.suite.units.split() for each in self.tree.glob(pattern))
        self.units = [str(each.relative_to(self.tree)) for each in files if each.name not in self.suite.but]
        self._clang = [self._tools.clang, *self._tools.flags, *self.suite.flags.split(), "-w"]
        for file in self._driver_files():
            subprocess.run([*self._clang, "-O1", "-c", file, "-o", f"{file}.o"], cwd=self.tree, check=True)

    def winning(self, evals: int) -> Recipes:
        rows = [{"directory": str(self.tree), "file": each, "arguments": self._command(each)} for each in self.units]
        (database := self.tree / "compile_commands.json").write_text(json.dumps(rows))
        supersonic.deploy("llvm", database, out=self.tree / "tuned", evals=evals, progress=False)
        return recipes.read(str(self.tree / "tuned" / recipes.FILE))

    def random(self, seed: int) -> Recipes:
        table, rng = Actions(catalogue.edits(self._tools, "size")), random.Random(seed)
        names = [name for name, edit in table.edits.items() if edit.knob]
        plans = {unit: functools.reduce(table.apply, rng.sample(names, EDITS), "") for unit in self.units}
        return Recipes(self._tools.version, {unit: Recipe("-Oz", plan.split()) for unit, plan in plans.items()})

    def test(self, chosen: Recipes) -> tuple[int, bool]:
        """How many units were built with edits, and whether the tests pass."""
        file, log = self.tree / recipes.FILE, self.tree / "replayed"
        file.write_text(chosen.text())
        log.write_text("")
        variables = os.environ | {RECIPES: str(file), REPLAYED: str(log)}
        run = functools.partial(subprocess.run, cwd=self.tree, env=variables, check=True)
        with ThreadPoolExecutor(cores()) as pool:
            list(pool.map(run, ([LAUNCHER, *self._command(each)] for each in self.units)))
        libraries = [each for each in self.suite.driver.split() if each.startswith("-")]
        objects = [f"{each}.o" for each in (*self.units, *self._driver_files())]
        run([*self._clang, *objects, *libraries, "-o", "program"])
        done = run(self.suite.command, shell=True, check=False, capture_output=True, stdin=subprocess.DEVNULL)
        edited = [name for name in status.replayed(str(log)) if chosen.units[name].edits]
        return len(edited), done.returncode == 0

    def _command(self, unit: str) -> list[str]:
        return [*self._clang, "-Oz", "-c", unit, "-o", f"{unit}.o"]

    def _driver_files(self) -> list[str]:
        patterns = [each for each in self.suite.driver.split() if not each.startswith("-")]
        return [str(file.relative_to(self.tree)) for each in patterns for file in sorted(self.tree.glob(each))]


def main(out: Path, evals: int = 10, seeds: int = 2, projects: str = ",".join(SUITES)) -> None:
    table = Table("project", "recipes", "units", "built with edits", "its tests")
    for name in projects.split(","):
        build = Build(name, out.absolute())
        kinds = {"winning": build.winning(evals)}
        kinds |= {f"random, seed {seed}": build.random(seed) for seed in range(seeds)}
        for kind, chosen in kinds.items():
            edited, passed = build.test(chosen)
            table.add(name, kind, len(build.units), edited, "pass" if passed else "FAIL")
    print(table)


if __name__ == "__main__":
    command.run(main)
