"""`supersonic-cc COMPILER ARGS...`: compiles or links by a recipe, and leaves anything else to the compiler.

The command always runs as it is given, so diagnostics, dependency files and the exit status are the compiler's own.
Only then is its output replaced. This runs for every command of a build, so it imports little until one has a recipe,
and caches what it learns about each compiler.
"""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from supersonic_tasks.common.builds import commands
from supersonic_tasks.llvm import launcher_cache, recipes
from supersonic_tasks.llvm.recipes import Recipe, Recipes

RECIPES = "SUPERSONIC_RECIPES"
"""The environment variable that names the `recipes.json` to use."""
REPLAYED = "SUPERSONIC_REPLAYED"
"""The environment variable that names a log, to which each recipe that is applied is appended."""
STRICT = "SUPERSONIC_STRICT"
"""If this environment variable is set, and not to 0, a recipe that cannot be applied in full fails the command."""
PROBES = "SUPERSONIC_PROBES"
"""The environment variable by which `rebuild.py` asks for instrumented units. It names a folder of marker files."""
FAILED, BAD_INPUT, NOT_FOUND, INTERRUPTED = 1, 2, 127, 130
LEVEL = "-Oz"


def main() -> NoReturn:
    command = sys.argv[1:]
    if command == ["--status"] and os.environ.get(RECIPES) and os.environ.get(REPLAYED):
        sys.exit(_print_status(_recipes(os.environ[RECIPES]), replayed(os.environ[REPLAYED])))
    if not command or command[0].startswith("-"):
        _exit_with(
            BAD_INPUT,
            f"usage: {RECIPES}=recipes.json supersonic-cc COMPILER ARGS... Or, after a build that had {REPLAYED}=LOG "
            "too, and with both still set: supersonic-cc --status",
        )
    launch(command)


def launch(command: Sequence[str]) -> NoReturn:
    """Run a compiler's command, by a recipe if it has one."""
    if not (file := os.environ.get(RECIPES)):
        _exec(command)
    known, words = _recipes(file), list(commands.expanded(command[1:], "."))
    if known.full_lto and "-flto=thin" in words:
        command = commands.with_flags(command, "-flto=full")
    try:
        named = (*words, "a.out") if "-o" not in words else words
        if "-c" not in words and any(each.endswith(tuple(known.links)) for each in named):
            _link(command, known, file)
        elif found := next(filter(None, (known.locate(each) for each in words if not each.startswith("-"))), None):
            root, name = found
            compile_unit = _compile_with_gcc if known.units[name].compiler == "gcc" else _compile
            compile_unit(command, known, file, root, name)
        else:
            _exec(command)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    os._exit(0)  # Python's own shutdown takes several milliseconds.


def replayed(log: str) -> dict[str, bool]:
    """Read a log of `REPLAYED`: each recipe that was applied, and whether it is stale. It may be missing."""
    try:
        with open(log) as lines:
            return {each["name"]: each["stale"] for each in map(json.loads, lines)}
    except FileNotFoundError:
        return {}


def _recipes(file: str) -> Recipes:
    try:
        return recipes.read(file)
    except (OSError, ValueError) as error:
        _exit_with(BAD_INPUT, f"{RECIPES}={file} cannot be used: {error}")


def _print_status(known: Recipes, applied: dict[str, bool]) -> int:
    """Say what became of each recipe, and return 0 only if all were applied to the code that they were tuned on."""
    names = [*known.links, *known.units]
    missing, stale = [name for name in names if name not in applied], [name for name in names if applied.get(name)]
    print(f"{len(names) - len(missing)} of {len(names)} recipes were applied, and {len(stale)} of those are stale.")
    for name in missing:
        print(f"not applied: {name}")
    for name in stale:
        print(f"stale: {name}")
    return FAILED if missing or stale else 0


def _compile(command: Sequence[str], known: Recipes, file: str, root: str, name: str) -> None:
    """Run the user's command, and then replace its object by the one that the recipe of unit `name` gives."""
    from supersonic.protocol import MachineFault
    from supersonic_tasks.llvm import driver, probes, replay

    recipe, info = known.units[name], _compiler_info((commands.unwrapped(command) or command)[0])
    try:
        _require_version(known, info)
        given, job = driver.at_level(command, ".", LEVEL)
        if known.locate(given.source) != (root, name) or given.products[driver.OBJECT] in ("-", os.devnull):
            raise driver.NoObject
        if given.level not in (recipe.level, LEVEL):  # Another kind of build, such as one for debugging.
            raise commands.Unsupported(
                f"it was tuned for a build at {recipe.level or '-O0'}, not {given.level or '-O0'}"
            )
    except driver.NoObject:
        _exec(command)
    except commands.Unsupported as reason:
        _fall_back(f"{name} is compiled without its recipe, as {reason}")
        _exec(command)
    chosen, output = _edits(recipe, info, f"{name} in {file}"), given.products[driver.OBJECT]
    _run_as_given(command)
    _warn_of_withdrawn(known, file, info["withdrawn"], output)
    try:
        unit = replay.Replay(given, job, _tools(info), lambda message: _fall_back(f"{name} {message}", output))
        if folder := os.environ.get(PROBES):
            unit.probe(probes.marker_path(folder, name))
        else:
            _log(name, recipe, unit.apply(chosen, root, recipe.checked))
    except (commands.Unsupported, MachineFault, OSError) as reason:
        _fall_back(f"{name} is compiled without its recipe, as {reason}", output)


def _compile_with_gcc(command: Sequence[str], known: Recipes, file: str, root: str, name: str) -> None:
    """Run the user's command, and then run it again with the flags of the recipe of unit `name`."""
    from supersonic_tasks.llvm import driver, probes, replay
    from supersonic_tasks.llvm.gcc import compilation, flags
    from supersonic_tasks.llvm.gcc.replay import compile_unit, probe

    recipe = known.units[name]
    try:
        job = compilation.ask(command, ".", replay.run)
        if known.locate(job.source) != (root, name) or job.output in ("-", os.devnull):
            raise driver.NoObject
        if job.level not in (recipe.level, flags.LEVEL):
            raise commands.Unsupported(f"it was tuned for a build at {recipe.level or '-O0'}, not {job.level or '-O0'}")
    except driver.NoObject:
        _exec(command)
    except commands.Unsupported as reason:
        _fall_back(f"{name} is compiled without its recipe, as {reason}")
        _exec(command)
    chosen = _edits(recipe, {"edits": flags.edits(), "withdrawn": {}}, f"{name} in {file}")
    _run_as_given(command)
    with _replacing(name, job.output, "compiled") as warn:
        if folder := os.environ.get(PROBES):
            probe(job, probes.marker_path(folder, name))
        else:
            _log(name, recipe, compile_unit(job, chosen, root, recipe.checked, warn))


def _link(command: Sequence[str], known: Recipes, file: str) -> None:
    """Run the user's command, and then link its output again by its recipe."""
    from supersonic_tasks.common.builds.commands import Unsupported
    from supersonic_tasks.llvm.gcc import flags
    from supersonic_tasks.llvm.gcc import replay as with_gcc
    from supersonic_tasks.llvm.links import replay as with_clang
    from supersonic_tasks.llvm.links.command import ask

    try:
        link = ask(command, ".")
    except Unsupported:  # The compiler will say why.
        link = None
    if not link or (name := link.output.name) not in known.links:
        _exec(command)
    recipe, output = known.links[name], str(link.output)
    info: Any = {"edits": flags.edits(), "withdrawn": {}} if link.by_gcc else _compiler_info(link.command[0])
    try:
        if link.by_gcc != (recipe.compiler == "gcc"):
            raise Unsupported(f"it was tuned for {recipe.compiler}")
        if not link.by_gcc:
            _require_version(known, info)
    except Unsupported as reason:
        _fall_back(f"{name} is linked without its recipe, as {reason}")
        _exec(command)
    chosen = _edits(recipe, info, f"{name} in {file}")
    _run_as_given(command)
    _warn_of_withdrawn(known, file, info["withdrawn"], output)
    with _replacing(name, output, "linked") as warn:
        if link.by_gcc:
            _log(name, recipe, with_gcc.relink(link, chosen, recipe.checked, warn))
        else:
            _log(name, recipe, with_clang.relink(link, chosen, _tools(info), warn))


@contextlib.contextmanager
def _replacing(name: str, output: str, made: str) -> Iterator[Callable[[str], None]]:
    """Handle the failures of a block that writes `output` again, and yield the function by which it warns."""
    from supersonic.protocol import MachineFault
    from supersonic_tasks.common.builds.commands import Unsupported
    from supersonic_tasks.common.process.execution import Failed

    try:
        yield lambda message: _fall_back(f"{name} {message}", output)
    except Unsupported as reason:
        _fall_back(f"{name} is {made} without its recipe, as {reason}", output)
    except (Failed, MachineFault, OSError) as error:  # The output may be half written.
        _remove(output)
        _exit_with(FAILED, f"{name} cannot be {made}: {error}")


def _require_version(known: Recipes, info: Any) -> None:
    from supersonic_tasks.common.builds.commands import Unsupported

    if info["version"] != known.llvm:
        raise Unsupported(f"it is for clang {known.llvm}: {info['problem'] or 'this is ' + info['version']}")


def _tools(info: Any) -> Any:
    from supersonic_tasks.llvm import replay
    from supersonic_tasks.llvm.steps import Tools

    return Tools(info["opt"], info["objdump"], info["version"], replay.run)


def _edits(recipe: Recipe, info: Any, whose: str) -> list[Any]:
    """Look up a recipe's edits, leaving out those that were withdrawn. Exit if one is not known at all."""
    from supersonic_tasks.llvm.edits import Edit, find_edit

    table = {each: Edit(*fields) for each, fields in info["edits"].items()}
    for edit in recipe.edits:
        if not find_edit(edit, table) and edit not in info["withdrawn"]:
            _exit_with(BAD_INPUT, f"the recipe of {whose} has {edit!r}, which is no known pass or option")
    return [found for each in recipe.edits if (found := find_edit(each, table))]


def _run_as_given(command: Sequence[str]) -> None:
    import subprocess

    if status := subprocess.run(command, close_fds=False).returncode:
        sys.exit(status if status > 0 else 128 - status)


def _log(name: str, recipe: Recipe, digest: str) -> None:
    if log := os.environ.get(REPLAYED):
        with open(log, "a") as lines:
            print(json.dumps({"name": name, "stale": recipe.checked not in ("", digest)}), file=lines)


def _is_strict() -> bool:
    return os.environ.get(STRICT, "") not in ("", "0")


def _fall_back(message: str, output: str = "") -> None:
    """Warn that a recipe is not applied in full. Under `STRICT` fail, and leave no `output` that looks up to date."""
    if _is_strict():
        _remove(output)
        _exit_with(FAILED, f"error: {message}, and {STRICT} is set")
    _report(f"warning: {message}")


def _remove(output: str) -> None:
    if os.path.isfile(output):
        os.remove(output)


def _warn_of_withdrawn(known: Recipes, file: str, withdrawn: dict[str, str], output: str) -> None:
    """Warn that a recipe file names withdrawn edits, only once however many commands of a build read it."""
    every = *known.units.values(), *known.links.values()
    if not (used := sorted({edit for each in every for edit in each.edits if edit in withdrawn})):
        return
    if not (launcher_cache.is_new([os.path.abspath(file), os.stat(file).st_mtime_ns, used]) or _is_strict()):
        return
    _fall_back(f"{file} names edits that were withdrawn as unsafe, and is used without them: {' '.join(used)}", output)


def _compiler_info(compiler: str) -> Any:
    return launcher_cache.compiler_info(compiler) or _exit_with(NOT_FOUND, f"{compiler}: command not found")


def _exec(command: Sequence[str]) -> NoReturn:
    """Replace this process by the command."""
    import signal

    for each in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the compiler would inherit that.
        signal.signal(each, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except OSError as error:
        _exit_with(NOT_FOUND, f"{command[0]}: {error.strerror}")


def _report(message: str) -> None:
    print(f"supersonic-cc: {message}", file=sys.stderr, flush=True)


def _exit_with(status: int, message: str) -> NoReturn:
    _report(message)
    sys.exit(status)
