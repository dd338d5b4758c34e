"""Reads a `compile_commands.json`, as CMake, Meson and Bear write it."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from supersonic.protocol import BadInput
from supersonic_tasks.llvm import invocation
from supersonic_tasks.llvm.invocation import Invocation, Unfit


@dataclass(frozen=True)
class Entry:
    invocation: Invocation
    directory: str

    @property
    def source(self) -> Path:
        return Path(os.path.abspath(os.path.join(self.directory, self.invocation.source)))


@dataclass(frozen=True)
class Database:
    root: Path
    """The top of the project's sources."""
    entries: Mapping[str, Entry]
    """By path from the root."""
    skipped: Mapping[str, str]


def driver_flags(compiler: str) -> list[str]:
    """For clang, what a compiler's name says, such as `arm-none-eabi-g++`."""
    name = os.path.basename(compiler)
    cross = re.match(r"(\w+(?:-\w+)+)-(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(?:-[\d.]+)?$", name)
    return [*["--driver-mode=g++"] * ("++" in name), *([f"--target={cross[1]}"] if cross else [])]


def read(file: Path) -> Database:
    try:
        rows = json.loads(file.read_bytes())
    except ValueError as error:
        raise BadInput(f"{file.name} is not JSON: {error}") from None
    if not (isinstance(rows, list) and rows):
        raise BadInput(f"{file.name} is no compilation database: that is a list of commands, and not empty")
    found: list[Entry] = []
    skipped: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        label = row.get("file") if isinstance(row, dict) else None
        try:
            found.append(_entry(row, file.absolute().parent))
        except Unfit as reason:
            skipped[label if isinstance(label, str) else f"entry {number}"] = str(reason)
    root, entries = _root(file, found), dict[str, Entry]()
    for entry in found:
        if not entry.source.is_relative_to(root):
            skipped[str(entry.source)] = f"it lies outside {root}, so a moved checkout could not find its recipe"
        elif entries.setdefault(name := str(entry.source.relative_to(root)), entry) is not entry:
            skipped[f"{name} (again)"] = "it is compiled more than once, and its first command's recipe serves all"
    return Database(root, entries, skipped)


def _entry(row: Any, beside: Path) -> Entry:
    try:
        directory = os.path.normpath(os.path.join(beside, row["directory"]))
        command = row["arguments"] if "arguments" in row else shlex.split(row["command"] + "")
        if not isinstance(command, list):
            raise TypeError
        "".join([directory, *command]).encode()
    except (KeyError, TypeError):
        raise Unfit("it lacks a directory, or a command or arguments") from None
    except ValueError as error:
        raise Unfit(f"its command cannot be read: {error}") from None
    entry = Entry(invocation.read(command, directory), directory)
    for path in (directory, entry.source):
        if not os.path.exists(path):
            raise Unfit(f"{path} is not there")
    return entry


def _root(file: Path, entries: list[Entry]) -> Path:
    """What CMake or Meson says; or else the folder that holds all sources and commands, or the database above them."""
    if not entries:
        return file.absolute().parent
    for folder in (Path(entries[0].directory), *Path(entries[0].directory).parents):
        if (cache := folder / "CMakeCache.txt").is_file():
            if home := re.search(r"^CMAKE_HOME_DIRECTORY:\w+=(.*)", cache.read_text(errors="replace"), re.M):
                return Path(home[1])
        elif (info := folder / "meson-info/meson-info.json").is_file():
            return Path(json.loads(info.read_bytes())["directories"]["source"])
    common = Path(os.path.commonpath([path for each in entries for path in (each.source.parent, each.directory)]))
    beside = Path(os.path.abspath(file)).parent
    return beside if common.is_relative_to(beside) else common
