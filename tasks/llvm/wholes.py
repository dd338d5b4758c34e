"""Opens the programs that are more than one file: compilation databases, and folders with a `--build`."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from supersonic.protocol import BadInput, Program
from supersonic_tasks.common.builds import database
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm import recipes
from supersonic_tasks.llvm.edits import INLINE
from supersonic_tasks.llvm.gcc.unit import GccUnit
from supersonic_tasks.llvm.gcc.whole import GccProgram
from supersonic_tasks.llvm.links.build import Builder, Commands, first_build
from supersonic_tasks.llvm.links.clang_program import ClangProgram
from supersonic_tasks.llvm.links.units import LinkedProject, LinkedUnit
from supersonic_tasks.llvm.links.whole import WholeProgram
from supersonic_tasks.llvm.loaded import LoadedUnit, Tunable
from supersonic_tasks.llvm.project import Project
from supersonic_tasks.llvm.recipes import Recipe, Recipes
from supersonic_tasks.llvm.unit import Compiler, Unit

Whole = Project | LinkedProject | WholeProgram


class Wholes:
    """Reads each database, or runs each build, once."""

    def __init__(
        self, settings: Mapping[str, str], compiler: Compiler, flags: Sequence[str], cached: Callable[[Program], Any]
    ) -> None:
        """`flags` are added to a database's commands. `cached` gives the unit of a part, from the service's cache."""
        self._commands = Commands(*(settings[name] for name in ("build", "binary", "check", "run")))
        _require_consistent(self._commands, bool(flags or settings["ldflags"]))
        self._compiler, self._flags, self._cached = compiler, flags, cached
        try:
            self._earlier = recipes.read(settings["recipes"]) if settings["recipes"] else Recipes("", {})
        except (OSError, ValueError) as error:
            raise BadInput(f"--recipes {settings['recipes']} cannot be used: {error}") from None
        self._opened: dict[str, Whole] = {}
        self._lock = threading.Lock()

    def at(self, path: str) -> Whole:
        with self._lock:
            if path not in self._opened:
                self._opened[path] = self._open(path)
            return self._opened[path]

    def load(self, program: Program) -> LoadedUnit:
        """Load a part, or a build that is one program. Neither has a runner: it is checked as a whole."""
        whole = self.at(program.path)
        if isinstance(whole, WholeProgram) == bool(program.part):
            raise BadInput(f"{program.name} has changed since it was opened")
        if isinstance(whole, WholeProgram):
            return self._with_earlier(whole, self._earlier.links.get(whole.name), whole.root)
        command = whole.command(program.part)
        unit = (GccUnit if command.by_gcc else Unit)(program.name, command, self._compiler)
        tunable = LinkedUnit(unit, whole) if isinstance(whole, LinkedProject) else unit
        return self._with_earlier(tunable, self._earlier.units.get(program.part), whole.root)

    def _open(self, path: str) -> Whole:
        def unit(name: str) -> Any:
            return self._cached(Program(name, path, part=name))

        commands, compiler = self._commands, self._compiler
        if not commands.build:
            entries = database.read(Path(path))
            return Project(Path(path).name, entries, compiler.toolchain, self._flags, commands.check, unit)
        if not os.path.isdir(path or "."):
            raise BadInput(f"{path}: with --build, a program is the folder to build")
        builder = Builder(Path(path).resolve(), commands, compiler.toolchain)
        own = first_build(builder)
        link = own.link(compiler.toolchain)
        try:
            if link.by_gcc and (own.uses_lto or (link.compiles and not own.compile_calls())):
                return GccProgram(builder, own, link, compiler)
            if own.uses_lto:
                return ClangProgram(builder, own, link, compiler)
            return LinkedProject(builder, own, link, compiler, unit)
        except (Unsupported, Failed) as reason:
            raise BadInput(f"{commands.binary} cannot be tuned, as {reason}") from None

    def _with_earlier(self, unit: Tunable, earlier: Recipe | None, root: str) -> LoadedUnit:
        if not earlier:
            return LoadedUnit(unit, None)
        actions = self._compiler.actions
        plan = actions.plan_of(
            edit.name
            for edit in actions.edits_of("\n".join(earlier.edits))
            if edit.name not in unit.excluded and (edit.kind != INLINE or unit.may_inline(edit.subject))
        )
        try:
            settled = bool(earlier.checked) and unit.recipe(plan, root).checked == earlier.checked
        except Failed:
            return LoadedUnit(unit, None)
        return LoadedUnit(unit, None, plan, settled)


def _require_consistent(commands: Commands, has_flags: bool) -> None:
    build, binary = commands.build, commands.binary
    if bool(build) != bool(binary):
        raise BadInput("--build and --binary go together: the command, and the file that it links")
    if build and has_flags:
        raise BadInput("with --build, put your own flags in its command, and not in --cflags, --ldflags or --target")
    if "{flags}" in build:
        raise BadInput("--build needs no {flags} here: give the command as you run it, with your own flags")
    if os.path.isabs(binary) or ".." in Path(binary).parts:
        raise BadInput(f"--binary {binary} must be a path inside the folder, since the build runs in a copy")
