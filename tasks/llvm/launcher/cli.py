"""`supersonic-cc COMPILER ARGS...`: compiles or links by the shipped policy or by a recipe.

The command always runs as it is given, so diagnostics, dependency files and the exit status are the compiler's own.
Only then is its output replaced. This runs for every command of a build, so it imports little until it must,
and caches what it learns about each compiler.
"""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn

from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.builds.commands import Unserved, Unsupported
from supersonic_tasks.llvm.launcher import cache, recipes, status
from supersonic_tasks.llvm.launcher.recipes import Recipes
from supersonic_tasks.llvm.launcher.variables import AUTO, CARRY, PROBES, RECIPES, REPLAYED, STRICT, TRAPS, local_epoch

if TYPE_CHECKING:
    from supersonic_tasks.llvm.edits.edit import Edit
    from supersonic_tasks.llvm.launcher.replay import Replay

NO_LINK = frozenset(("-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-###", "--version", "--help"))
FAILED, BAD_INPUT, NOT_FOUND, INTERRUPTED = 1, 2, 127, 130


def main() -> NoReturn:
    command = sys.argv[1:]
    if command == ["--status"] and os.environ.get(RECIPES) and os.environ.get(REPLAYED):
        sys.exit(0 if status.report(_recipes()) else FAILED)
    if not command or command[0].startswith("-"):
        _exit_with(
            BAD_INPUT,
            f"usage: {AUTO}=size supersonic-cc COMPILER ARGS..., or the same with {RECIPES}=recipes.json. After a "
            f"build that had {REPLAYED}=LOG too, and with both still set: supersonic-cc --status",
        )
    launch(command)


def launch(command: Sequence[str]) -> NoReturn:
    """Run a compiler's command, by a recipe if it has one, and else by the policy if that is switched on."""
    if (auto := os.environ.get(AUTO, "")) not in ("", "size"):
        _exit_with(BAD_INPUT, f"{AUTO} is {auto!r}: set it to size, or leave it empty")
    if not (auto or os.environ.get(RECIPES) or os.environ.get(CARRY)):
        _exec(command)
    known = _recipes() if os.environ.get(RECIPES) else Recipes("", {})
    words = list(commands.expanded(command[1:], "."))
    if known.full_lto and "-flto=thin" in words:
        command = commands.with_flags(command, "-flto=full")
    links, carries = (
        NO_LINK.isdisjoint(words),
        auto or os.environ.get(CARRY) or any(each.owned for each in known.links.values()),
    )
    try:
        if links and (name := known.link_of(commands.output_of(words) or "a.out")):
            if known.links[name].owned:
                _link_owned(command, known, name)
            else:
                _replay(command, known, name, "linked", lambda: _link(command, known, name))
        elif found := next(filter(None, (known.locate(each) for each in words if not each.startswith("-"))), None):
            _replay(command, known, found[1], "compiled", lambda: _unit(command, known, found))
        elif "-" in words:  # Standard input can be read only once.
            _exec(command)
        elif carries and "-c" in words and any(each.startswith("-flto") for each in words):
            _carry(command, words)
        elif auto and links:
            _link_owned(command, known, "")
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


def _run(command: Sequence[str]) -> None:
    """Run the user's command, and exit as it does if it fails."""
    import subprocess

    if code := subprocess.run(command, close_fds=False).returncode:
        sys.exit(code if code > 0 else 128 - code)


def _carry(command: Sequence[str], words: Sequence[str]) -> None:
    from supersonic_tasks.llvm.launcher import carrying

    try:
        cargoes = carrying.unoptimised(command, words)
    except OSError:
        _exec(command)
    _run(command)
    for output, cargo in cargoes.items():
        try:
            carrying.load(output, cargo)
        except OSError as error:
            _fall_back(f"{output} is as the compiler made it, as it cannot be written again: {error.strerror}", output)


def _link_owned(command: Sequence[str], known: Recipes, name: str) -> None:
    """Link by the policy, and by the recipe `name` if there is one."""
    import time

    from supersonic_tasks.llvm.driver import jobs, links
    from supersonic_tasks.llvm.launcher import owned_link, probes
    from supersonic_tasks.llvm.owned import plan

    try:
        link = links.ask(command, ".", jobs.Runner())
    except Unsupported:  # The compiler will say why.
        link = None
    if not link or not (name or owned_link.is_for_a_user(link)):
        _exec(command)
    recipe, output, owned = known.links.get(name), str(link.output), None
    if recipe and (line := plan.unknown(recipe.edits)):
        _exit_with(BAD_INPUT, f"the recipe of {name} in {os.environ[RECIPES]} has {line!r}, which is not known")
    try:
        owned = owned_link.OwnedLink(link)
        if recipe and owned.version != known.llvm:
            raise Unsupported(f"it is for clang {known.llvm}: this is {owned.version}")
        digests = owned.run(recipe.edits if recipe else ())
    except Unsupported as reason:
        if not (owned and owned.linked):
            _run(command)
        if recipe:
            _fall_back(f"{name} is linked without its recipe, as {reason}", output)
        elif not isinstance(reason, owned_link.NoSmaller):
            # What to add is the same for every link of a build.
            once = [str(reason), os.getsid(0), int(time.time()) // 3600] if isinstance(reason, Unserved) else None
            if _is_strict() or not once or cache.is_new(once):
                _fall_back(f"{output} is left as it was linked, as {reason}", output)
    else:
        if recipe:
            status.record(name, recipe.is_stale(digests), output)
        if recipe and os.environ.get(TRAPS) == name:
            probes.lay_traps(output)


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
    _run(command)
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
    """Warn that something is not applied in full. Under `STRICT` fail, and leave no `output` that looks up to date."""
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
