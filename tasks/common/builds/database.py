"""Reads a `compile_commands.json`, as CMake, Meson and Bear write it."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.builds.commands import PRECOMPILES, Unsupported

LARGEST_BYTES = 512 << 20
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".H")


@dataclass(frozen=True)
class Entry:
    """One compile command of the database."""

    compiler: str
    words: tuple[str, ...]
    """The arguments that follow the compiler."""
    directory: str
    source: Path
    output: str
    """The absolute path of the output, if the database gives one."""


@dataclass(frozen=True)
class Database:
    """The commands of a compilation database that may be tuned, and the reasons for skipping the others."""

    root: Path
    """The top folder of the project's sources."""
    entries: Mapping[str, Entry]
    """The commands, by the path of their source relative to `root`."""
    skipped: Mapping[str, str]
    headers: dict[str, str]
    """Maps each precompiled header to its source file."""
    commands: Sequence[Entry]
    """Every command that can be read, the skipped ones too."""
    unreadable: Mapping[str, str]
    """The part of `skipped` that is not among those."""


def read(file: Path) -> Database:
    if file.stat().st_size > LARGEST_BYTES:
        raise BadInput(f"{file.name} is larger than the limit of {LARGEST_BYTES >> 20} MB")
    try:
        rows = json.loads(file.read_bytes())
    except RecursionError:
        raise BadInput(f"{file.name} is nested too deeply to be a compilation database") from None
    except ValueError as error:
        raise BadInput(f"{file.name} is not JSON: {error}") from None
    if not (isinstance(rows, list) and rows):
        raise BadInput(f"{file.name} is no compilation database: that is a list of commands, and not empty")
    found: list[Entry] = []
    unreadable: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        label = row.get("file") if isinstance(row, dict) else None
        try:
            found.append(_entry(row, file.absolute().parent))
        except Unsupported as reason:
            unreadable[label if isinstance(label, str) else f"entry {number}"] = str(reason)
    # A tool that watches a build also lists the inner call by which clang's driver runs the compiler proper.
    driven = {each.source for each in found if each.words[:1] != ("-cc1",)}
    found = [each for each in found if each.words[:1] != ("-cc1",) or each.source not in driven]
    return of(found, _root(file, found), unreadable)


def of(found: Sequence[Entry], root: Path, unreadable: Mapping[str, str]) -> Database:
    """Make the database of a project whose commands and root are known."""
    entries, skipped = dict[str, Entry](), dict(unreadable)
    for entry in found:
        if "-emit-pch" in entry.words or any(each.endswith(("c-header", "c++-header")) for each in entry.words):
            skipped[str(entry.source)] = PRECOMPILES
        elif not entry.source.is_relative_to(root):
            skipped[str(entry.source)] = f"it lies outside {root}, so a moved checkout could not find its recipe"
        elif entries.setdefault(name := str(entry.source.relative_to(root)), entry) is not entry:
            skipped[f"{name} (again)"] = "it is compiled more than once, and its first command's recipe serves all"
    headers = {each.output: str(each.source) for each in found if each.source.suffix in _HEADERS}
    return Database(root, entries, skipped, headers, found, unreadable)


def _entry(row: Any, database_folder: Path) -> Entry:
    try:
        directory = os.path.normpath(os.path.join(database_folder, row["directory"]))
        command = row["arguments"] if "arguments" in row else shlex.split(row["command"] + "")  # TypeError unless text.
        if not isinstance(command, list):
            raise TypeError
        source, output = (
            os.path.normpath(os.path.join(directory, each)) for each in (row["file"], row.get("output", ""))
        )
        "".join([directory, *command]).encode()  # Raises unless every word is valid text.
        compiler, *words = commands.unwrapped(command)
    except (KeyError, TypeError):
        raise Unsupported("it lacks a directory, a file, or a command or arguments") from None
    except ValueError as error:
        raise Unsupported(f"its command cannot be read: {error}") from None
    entry = Entry(
        os.path.join(directory, compiler) if "/" in compiler else compiler,
        tuple(words),
        directory,
        Path(source),
        output,
    )
    for path in (directory, entry.source):
        if not os.path.exists(path):
            raise Unsupported(f"{path} is not there")
    return entry


def _root(file: Path, entries: list[Entry]) -> Path:
    """Return the top folder of the project's sources, as CMake or Meson recorded it.

    Failing that, it is the deepest folder that holds every source and working directory, or the database's own folder
    if that lies above it.
    """
    if not entries:
        return file.absolute().parent
    for folder in (Path(entries[0].directory), *Path(entries[0].directory).parents):
        if (cache := folder / "CMakeCache.txt").is_file():
            if home := re.search(r"^CMAKE_HOME_DIRECTORY:\w+=(.*)", cache.read_text(errors="replace"), re.M):
                return Path(home[1])
        elif (info := folder / "meson-info/meson-info.json").is_file():
            return Path(json.loads(info.read_bytes())["directories"]["source"])
    common = Path(os.path.commonpath([path for each in entries for path in (each.source.parent, each.directory)]))
    database_folder = Path(os.path.abspath(file)).parent
    return database_folder if common.is_relative_to(database_folder) else common
