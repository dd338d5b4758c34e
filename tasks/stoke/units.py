"""Finds the units of a file, a folder or a compilation database, each with the flags that give its meaning."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic_tasks.common.builds import commands, database
from supersonic_tasks.common.corpus.sources import CXX

HEADERS = (".h", ".hh", ".hpp", ".hxx")
ASSEMBLY = (".s", ".S")
_WITH_A_VALUE = ("-I", "-D", "-U", "-isystem", "-iquote", "-idirafter", "-include", "-imacros")
_MEANINGFUL = re.compile(
    r"-std=.*|-ansi|-pthread|-f(no-)?(wrapv|trapv|strict-(aliasing|overflow|enums)|(un)?signed-char|short-(enums|wchar)"
    r"|exceptions|rtti|pack-struct.*|ms-extensions|builtin.*|freestanding|gnu89-inline|delete-null-pointer-checks)"
)


@dataclass(frozen=True)
class Unit:
    path: Path
    flags: tuple[str, ...]
    is_cxx: bool

    def including(self, code: str = "") -> bytes:
        """Return the text of a file that includes this one, and then has more code."""
        return b'#include "' + os.fsencode(self.path) + b'"\n' + code.encode()

    @property
    def forced_includes(self) -> list[str]:
        return [value for flag, value in itertools.pairwise(self.flags) if flag == "-include"]

    @property
    def arguments(self) -> tuple[str, ...]:
        return *self.flags, "-x", "c++" if self.is_cxx else "c"


def of_file(path: Path, flags: Sequence[str] = ()) -> Unit:
    return Unit(path.resolve(), tuple(flags), path.suffix in (*CXX, *HEADERS[1:]))


def files_in(folder: Path, suffixes: Sequence[str] = ()) -> list[Path]:
    """Return the files that are not hidden. With `suffixes`, only those that have one."""
    found = (each for each in folder.rglob("*") if (not suffixes or each.suffix in suffixes) and each.is_file())
    return sorted(each for each in found if not any(part.startswith(".") for part in each.relative_to(folder).parts))


def of_folder(folder: Path) -> list[Unit]:
    """With no build to ask, includes are looked for in the folder, and in any `include`, `inc` or `src` within it."""
    named = (each for each in folder.rglob("*") if each.name in ("include", "inc", "src") and each.is_dir())
    flags = [f"-idirafter{each}" for each in (folder, *sorted(named))]
    return [of_file(each, flags) for each in files_in(folder, (".c", *CXX, *HEADERS))]


def of_database(listed: database.Database) -> list[Unit]:
    """Return a unit for each way in which a source is compiled, since a patch must be right for all of them."""
    found = (
        Unit(
            each.source.resolve(),
            tuple(_flags(each)),
            each.source.suffix != ".c" or "++" in os.path.basename(each.compiler),
        )
        for each in listed.commands
        if each.source.suffix in (".c", *CXX)
    )
    return list(dict.fromkeys(found))


def unreadable_in(listed: database.Database) -> dict[str, str]:
    """Return the reason for each source that has no unit, and yet may include the project's functions."""
    known = ".c", *CXX, *HEADERS, *ASSEMBLY
    others = (os.path.relpath(each.source, listed.root) for each in listed.commands if each.source.suffix not in known)
    return {**listed.unreadable, **dict.fromkeys(others, "it is neither C nor C++")}


def _flags(entry: database.Entry) -> Iterator[str]:
    """Yield the flags that bear on what the code means, with their paths made absolute. Both compilers know them."""
    words = commands.expanded(entry.words, entry.directory)
    for word in words:
        if word in ("-Xclang", "-include-pch", "-mllvm"):
            next(words, None)
        elif option := next((each for each in _WITH_A_VALUE if word.startswith(each)), ""):
            value = word.removeprefix(option) or next(words, "")
            path = os.path.join(entry.directory, value)
            yield from (option, path if option not in ("-D", "-U") and os.path.exists(path) else value)
        elif _MEANINGFUL.fullmatch(word):
            yield word
