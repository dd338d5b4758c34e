"""`supersonic-cc COMPILER ARGS...`: compiles a unit by its recipe, and leaves anything else to the compiler.

It runs for every file of a build, so it imports little, and keeps what it has to ask a compiler.
"""

import contextlib
import json
import os
import sys
import zlib
from collections.abc import Sequence
from typing import Any, NoReturn

from supersonic_tasks.llvm import edits, invocation, pipeline, recipes
from supersonic_tasks.llvm.invocation import Invocation, Unfit

RECIPES, REPLAYED = "SUPERSONIC_RECIPES", "SUPERSONIC_REPLAYED"
"""The second names a file to which each replayed unit's name is added."""
BAD_INPUT, NOT_FOUND = 2, 127


def main() -> NoReturn:
    command = sys.argv[1:]
    if not command or command[0].startswith("-"):
        _leave(BAD_INPUT, f"usage: {RECIPES}=recipes.json supersonic-cc COMPILER ARGS...")
    if not (file := os.environ.get(RECIPES)):
        _become(command)
    try:
        asked = invocation.read(command, ".")
        known = recipes.read(file)
    except Unfit:
        _become(command)
    except (OSError, ValueError) as error:
        _leave(BAD_INPUT, f"{RECIPES}={file} cannot be used: {error}")
    name = known.unit(asked.source)
    # Another level is another kind of build, such as one for debugging.
    if name is None or asked.level not in (known.units[name].level, "-Oz") or asked.output in ("-", os.devnull):
        _become(command)
    facts = _facts(asked)
    if facts["version"] != known.llvm:
        found = facts["problem"] or f"it is LLVM {facts['version']}"
        _say(f"warning: {name} is compiled without its recipe, which is for clang {known.llvm}: {found}")
        _become(command)
    if unknown := [each for each in known.units[name].edits if each not in facts["edits"]]:
        _leave(BAD_INPUT, f"the recipe of {name} in {file} has {unknown[0]!r}, which is no known pass or option")
    if log := os.environ.get(REPLAYED):
        with open(log, "a") as replayed:
            print(json.dumps(name), file=replayed)
    chosen = [edits.Edit(*facts["edits"][each]) for each in known.units[name].edits]
    if chosen and _replay(asked, facts["opt"], edits.settings(chosen, pipeline.parse(facts["pipeline"]))):
        sys.stderr.flush()
        os._exit(0)  # Python's own shutdown takes several milliseconds.
    _become([asked.compiler, *asked.flags, "-Oz", *asked.dependencies, "-c", asked.source, "-o", asked.output])


def _replay(asked: Invocation, opt: str, settings: edits.Settings) -> bool:
    """If any step fails, or a later one has something to say, the compiler must speak for itself."""
    flags, scratch = [*asked.flags, "-Oz"], f"{asked.output}.{os.getpid()}"
    scratch = os.path.join(".", scratch)  # So that no tool takes it for an option.
    front, tuned, said = f"{scratch}.front.bc", f"{scratch}.tuned.bc", os.memfd_create("diagnostics")
    colour = ["-fcolor-diagnostics"] * (
        os.isatty(2) and os.environ.get("TERM") != "dumb" and "NO_COLOR" not in os.environ
    )
    try:
        first = [
            asked.compiler,
            *colour,
            *edits.FRONT_END,
            *flags,
            *asked.dependencies,
            "-c",
            asked.source,
            "-o",
            front,
        ]
        if _run(first, said):
            return False
        diagnostics = os.pread(said, os.fstat(said).st_size, 0)
        for step in (
            [opt, *settings.optimiser(flags, front, tuned)],
            [asked.compiler, *settings.code_generator(flags, tuned, asked.output), "-Wno-unknown-warning-option"],
        ):
            if _run(step, said) or os.fstat(said).st_size > len(diagnostics):
                return False
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        for file in (front, tuned):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(file)
    sys.stderr.buffer.write(diagnostics)
    return True


def _run(command: list[str], errors: int) -> int:
    try:
        child = os.posix_spawnp(command[0], command, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, errors, 2)])
    except OSError:
        return NOT_FOUND
    return os.waitpid(child, 0)[1]


def _facts(asked: Invocation) -> Any:
    """What this compiler is and does with such flags. Asking takes a few tenths of a second, so the answer is kept."""
    folders = [""] if "/" in asked.compiler else os.get_exec_path()
    path = next(filter(os.path.isfile, (os.path.join(each, asked.compiler) for each in folders)), None)
    if path is None:
        _leave(NOT_FOUND, f"{asked.compiler}: command not found")
    flags = _shaping(asked.flags)
    stamps = [os.stat(each)[6:9:2] for each in (path, os.path.join(os.path.dirname(__file__), "actions.toml"))]
    key = json.dumps([os.path.abspath(path), stamps, flags])
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.join(os.environ.get("SUPERSONIC_CACHE") or os.path.join(cache, "supersonic"), "compilers")
    file = os.path.join(folder, f"{zlib.crc32(key.encode()):08x}.json")
    with contextlib.suppress(OSError, ValueError), open(file) as stream:
        kept = json.load(stream)
        if kept["key"] == key and os.path.exists(kept["opt"]):
            return kept

    from supersonic_tasks.llvm import catalogue

    facts = catalogue.facts(path, flags) | {"key": key}
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
        with open(f"{file}.{os.getpid()}", "w") as stream:
            json.dump(facts, stream)
        os.replace(stream.name, file)
    return facts


def _shaping(flags: Sequence[str]) -> list[str]:
    """The flags that may change the pass pipeline. Those for paths and macros differ from unit to unit, and do not."""
    kept, words = [], iter(flags)
    for word in words:
        if word in ("-mllvm", "-Xclang", "-target", "--config"):
            kept += [word, next(words, "")]
        elif word.startswith(("-f", "-m", "-g", "--target=", "--config=", "--no-default-config")):
            kept += [word] * ("-prefix-map=" not in word)
    return kept


def _become(command: Sequence[str]) -> NoReturn:
    import signal

    for each in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the compiler would inherit that.
        signal.signal(each, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except OSError as error:
        _leave(NOT_FOUND, f"{command[0]}: {error.strerror}")


def _say(message: str) -> None:
    print(f"supersonic-cc: {message}", file=sys.stderr, flush=True)


def _leave(status: int, message: str) -> NoReturn:
    _say(message)
    sys.exit(status)
