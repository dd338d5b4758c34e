"""`supersonic-cc COMPILER ARGS...`: compiles or links by a recipe, and leaves anything else to the compiler.

The command always runs as it is given, so diagnostics, dependency files and the exit status are the compiler's own.
Only then is its output replaced. This runs for every command of a build, so it imports little until one has a recipe,
and caches what it learns about each compiler.
"""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn

from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.llvm.launcher import cache, recipes, status
from supersonic_tasks.llvm.launcher.recipes import Recipes
from supersonic_tasks.llvm.launcher.variables import PROBES, RECIPES, REPLAYED, STRICT, TRAPS, local_epoch

if TYPE_CHECKING:
    from supersonic_tasks.llvm.edits.edit import Edit
    from supersonic_tasks.llvm.launcher.replay import Replay

FAILED, BAD_INPUT, NOT_FOUND, INTERRUPTED = 1, 2, 127, 130


def main() -> NoReturn:
    command = sys.argv[1:]
    if command == ["--status"] and os.environ.get(RECIPES) and os.environ.get(REPLAYED):
        sys.exit(0 if status.report(_recipes()) else FAILED)
    if not command or command[0].startswith("-"):
        _exit_with(
            BAD_INPUT,
            f"usage: {RECIPES}=recipes.json supersonic-cc COMPILER ARGS... Or, after a build that had {REPLAYED}=LOG "
            "too, and with both still set: supersonic-cc --status",
        )
    launch(command)


def launch(command: Sequence[str]) -> NoReturn:
    """Run a compiler's command, by a recipe if it has one."""
    if not os.environ.get(RECIPES):
        _exec(command)
    known, words = _recipes(), list(commands.expanded(command[1:], "."))
    if known.full_lto and "-flto=thin" in words:
        command = commands.with_flags(command, "-flto=full")
    try:
        if "-c" not in words and (name := known.link_of(commands.output_of(words) or "a.out")):
            _replay(command, known, name, "linked", lambda: _link(command, known, name))
        elif found := next(filter(None, (known.locate(each) for each in words if not each.startswith("-"))), None):
            _replay(command, known, found[1], "compiled", lambda: _unit(command, known, found))
        else:
            _exec(command)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    os._exit(0)  # Python's own shutdown takes several milliseconds.


def _recipes() -> Recipes:
    try:
        return recipes.read(os.environ[RECIPES])
    except (OSError, ValueError) as error:
        _exit_with(BAD_INPUT, f"{RECIPES}={os.environ[RECIPES]} cannot be used: {error}")


def _unit(command: Sequence[str], known: Recipes, located: tuple[str, str]) -> "Replay":
    if known.units[located[1]].compiler == "gcc":
        from supersonic_tasks.llvm.launcher import gcc_replay

        return gcc_replay.UnitReplay(command, known, located)
    from supersonic_tasks.llvm.launcher import clang_replay

    return clang_replay.UnitReplay(command, known, located)


def _link(command: Sequence[str], known: Recipes, name: str) -> "Replay":
    from supersonic_tasks.llvm.driver import jobs, links
    from supersonic_tasks.llvm.launcher import clang_replay, gcc_replay

    try:
        link = links.ask(command, ".", jobs.Runner())
    except Unsupported:  # The compiler will say why.
        link = None
    if not link:
        raise jobs.NoObject
    if link.by_gcc != (known.links[name].compiler == "gcc"):
        raise Unsupported(f"it was tuned for {known.links[name].compiler}")
    if link.compiles:  # It is linked several times, and `__TIME__` must be the same in each.
        os.environ["SOURCE_DATE_EPOCH"] = local_epoch()
    return (gcc_replay if link.by_gcc else clang_replay).LinkReplay(link, known, name)


def _replay(command: Sequence[str], known: Recipes, name: str, made: str, prepare: Callable[[], "Replay"]) -> None:
    """Run the user's command, and then write its output again by the recipe `name`. `made` is the verb for that."""
    import subprocess

    from supersonic.protocol import MachineFault
    from supersonic_tasks.common.process.execution import Failed
    from supersonic_tasks.llvm.driver.jobs import NoObject
    from supersonic_tasks.llvm.launcher import probes

    try:
        replay = prepare()
    except NoObject:
        _exec(command)
    except Unsupported as reason:
        _fall_back(f"{name} is {made} without its recipe, as {reason}")
        _exec(command)
    chosen, output = _edits(replay, name), replay.output
    if code := subprocess.run(command, close_fds=False).returncode:
        sys.exit(code if code > 0 else 128 - code)
    _warn_of_withdrawn(known, replay)
    try:
        if name in known.units and (folder := os.environ.get(PROBES)):
            replay.probe(probes.marker_path(folder, name))
        else:
            digests = replay.apply(chosen, lambda message: _fall_back(f"{name} is {made} {message}", output))
            status.record(name, replay.recipe.is_stale(digests), output)
    except Unsupported as reason:
        _fall_back(f"{name} is {made} without its recipe, as {reason}", output)
    except (Failed, MachineFault, OSError) as error:  # The output may be half written.
        _remove(output)
        _exit_with(FAILED, f"{name} cannot be {made}: {error}")
    else:
        if os.environ.get(TRAPS) == name:
            probes.lay_traps(output)


def _edits(replay: "Replay", name: str) -> list["Edit"]:
    """Look up a recipe's edits, leaving out those that were withdrawn. Exit if one is not known at all."""
    from supersonic_tasks.llvm.edits.edit import Edit, find_edit

    table = {each: Edit(*fields) for each, fields in replay.catalogue["edits"].items()}
    for each in replay.recipe.edits:
        if not find_edit(each, table) and each not in replay.catalogue["withdrawn"]:
            whose = f"{name} in {os.environ[RECIPES]}"
            _exit_with(BAD_INPUT, f"the recipe of {whose} has {each!r}, which is no known pass or option")
    return [found for each in replay.recipe.edits if (found := find_edit(each, table))]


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


def _warn_of_withdrawn(known: Recipes, replay: "Replay") -> None:
    """Warn that a recipe file names withdrawn edits, only once however many commands of a build read it."""
    file, withdrawn, output = os.environ[RECIPES], replay.catalogue["withdrawn"], replay.output
    every = *known.units.values(), *known.links.values()
    if not (used := sorted({edit for each in every for edit in each.edits if edit in withdrawn})):
        return
    if not (cache.is_new([os.path.abspath(file), os.stat(file).st_mtime_ns, used]) or _is_strict()):
        return
    _fall_back(f"{file} names edits that were withdrawn as unsafe, and is used without them: {' '.join(used)}", output)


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
