"""Records which recipes a build applied, for `supersonic-cc --status`.

A hit in ccache never reaches the launcher. So behind ccache each object is also noted in a lasting log, and `--status`
believes such a note if the object that is there now has the same bytes.
"""

import contextlib
import json
import os
import zlib
from typing import Any

from supersonic_tasks.llvm.launcher import cache
from supersonic_tasks.llvm.launcher.recipes import Recipes
from supersonic_tasks.llvm.launcher.variables import RECIPES, REPLAYED


def record(name: str, stale: bool, output: str) -> None:
    """Note that a recipe was applied to make `output`."""
    if log := os.environ.get(REPLAYED):
        _append(log, {"name": name, "stale": stale})
    if "supersonic-cc" in os.environ.get("CCACHE_PREFIX", ""):
        paths = os.path.abspath(output), os.path.relpath(output, os.path.dirname(os.path.abspath(os.environ[RECIPES])))
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(_lasting_log()), exist_ok=True)
            _append(_lasting_log(), {"name": name, "stale": stale, "paths": paths, "checksum": _checksum(output)})


def replayed(log: str) -> dict[str, bool]:
    """Read a log, which may be missing: each recipe that was applied, and whether it is stale."""
    return _staleness(_lines(log))


def report(known: Recipes) -> bool:
    """Say what became of each recipe, and return whether all were applied to the code that they were tuned on."""
    folder = os.path.dirname(os.path.abspath(os.environ[RECIPES]))
    cached = [
        each
        for each in _lines(_lasting_log())
        if any(_checksum(os.path.join(folder, path)) == each["checksum"] for path in each["paths"])
    ]
    applied, names = _staleness([*cached, *_lines(os.environ[REPLAYED])]), [*known.links, *known.units]
    missing, stale = [name for name in names if name not in applied], [name for name in names if applied.get(name)]
    print(f"{len(names) - len(missing)} of {len(names)} recipes were applied, and {len(stale)} of those are stale.")
    for name in missing:
        print(f"not applied: {name}")
    for name in stale:
        print(f"stale: {name}")
    return not (missing or stale)


def _staleness(lines: list[Any]) -> dict[str, bool]:
    """A file may be compiled twice, as libtool does with and without -fPIC. Only one of those was tuned."""
    fresh = {each["name"] for each in lines if not each["stale"]}
    return {each["name"]: each["name"] not in fresh for each in lines}


def _lasting_log() -> str:
    """It lies with ccache's own files if those have a folder named for them, which CI may keep between runs."""
    folder = os.environ.get("CCACHE_DIR") or cache.cache_folder()
    return os.path.join(folder, f"supersonic-{_checksum(os.environ[RECIPES]):08x}.log")


def _checksum(file: str) -> int:
    with contextlib.suppress(OSError), open(file, "rb") as stream:
        return zlib.crc32(stream.read())
    return 0


def _append(log: str, line: object) -> None:
    with open(log, "a") as lines:
        print(json.dumps(line), file=lines)


def _lines(log: str) -> list[Any]:
    with contextlib.suppress(FileNotFoundError), open(log) as lines:
        return list(map(json.loads, lines))
    return []
