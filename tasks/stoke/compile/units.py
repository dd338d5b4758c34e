"""Finds the units of a file, a folder or a compilation database, each with the flags that give its meaning."""

import itertools
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from supersonic_tasks.common.builds import commands, database
from supersonic_tasks.common.corpus.sources import CXX
from supersonic_tasks.stoke.compile.compilation import Compilation
from supersonic_tasks.stoke.compile.compilers import Compilers

HEADERS = (".h", ".hh", ".hpp", ".hxx")
ASSEMBLY = (".s", ".S")
_WITH_A_VALUE = ("-I", "-D", "-U", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "--sysroot=")
_LONG = {"--define-macro": "-D", "--undefine-macro": "-U", "--include-directory": "-I", "--include": "-include"}
_LONG |= {"--imacros": "-imacros", "--sysroot": "--sysroot=", "--std": "-std="}
_MEANINGFUL = re.compile(
    r"-std=.*|-ansi|-pthread|-f(no-)?(wrapv|trapv|strict-(aliasing|overflow|enums)|(un)?signed-char|short-(enums|wchar)"
    r"|exceptions|rtti|pack-struct.*|ms-extensions|builtin.*|freestanding|gnu89-inline|delete-null-pointer-checks"
    r"|pic|PIC|pie|PIE|semantic-interposition|visibility=.*)"
    r"|-m(arch|tune)=.*|-m(no-)?(s?sse[\d.]*|avx[2-5]?|avx512\w+|bmi2?|popcnt|lzcnt|fma|f16c|movbe|aes|pclmul|sha|adx)"
)
_FILES = re.compile(
    r"\0(-M[FTQJ]|--?serialize-diagnostics|-dumpbase|-dumpdir|-aux-info|-x)\0[^\0]*"
    r"|\0(-[cSE-]|-M\w?\w?|-M[FTQJ][^\0]+|-Wp,-MM?D,[^\0,]*|--coverage|-pg?|-fno-inline"
    r"|(--?save-temps|-fdump-|-ftime-trace|-fprofile-|-ftest-coverage|-finstrument-|-fsanitize)[^\0]*)(?=\0|$)"
    r"|(?<!\0-include)\0[^-\0][^\0]*\.(c|cc|cp|cpp|cxx|c\+\+|C|o|a|so)(?=\0|$)"
)
"""In a command whose words each follow a NUL: its inputs, its other outputs, and its instrumentation."""


@dataclass(frozen=True)
class Unit:
    path: Path
    flags: tuple[str, ...]
    is_cxx: bool
    commands: tuple[database.Entry, ...] = field(default=(), compare=False)
    """The commands of a database that compile it with these flags."""

    @property
    def forced_includes(self) -> list[str]:
        return [value for flag, value in itertools.pairwise(self.flags) if flag == "-include"]

    @property
    def target(self) -> tuple[str, ...]:
        """The flags that choose the processor. They take precedence over `--march`."""
        return tuple(each for each in self.flags if each.startswith("-m"))

    def compilation(self, compilers: Compilers, compiler: str) -> Compilation:
        """Return one of our compilers' compilation of a text that includes the unit, to which code can be added."""
        source = b'#include "' + os.fsencode(self.path) + b'"\n'
        return compilers.of(compiler, source, self.path.name).with_flags(*self.flags, "-x", self._language)

    def real_compilations(self, compilers: Compilers) -> Iterator[Compilation]:
        """Yield the same for each of the database's commands. Our clang stands in for one that fails here."""
        ours = self.compilation(compilers, "clang")
        for entry in self.commands:
            words = commands.without_output(list(commands.expanded(entry.words, entry.directory)))
            flags = _FILES.sub("", "\0".join(["", *words])).split("\0")[1:]
            real = Compilation(
                "gcc", (entry.compiler, *flags, "-x", self._language), ours.source, ours.file, "", entry.directory
            )
            if not shutil.which(entry.compiler) or real.failure():
                yield ours
            else:
                yield replace(real, compiler="clang") if "__clang__" in real.macros() else real

    @property
    def _language(self) -> str:
        return "c++" if self.is_cxx else "c"


def of_file(path: Path, flags: Sequence[str] = ()) -> Unit:
    return Unit(path.resolve(), tuple(flags), path.suffix in (*CXX, *HEADERS[1:]))


def files_in(folder: Path, suffixes: Sequence[str] = ()) -> list[Path]:
    """Return the files that are not hidden. With `suffixes`, only those that have one."""
    found = (each for each in folder.rglob("*") if (not suffixes or each.suffix in suffixes) and each.is_file())
    return sorted(each for each in found if not any(part.startswith(".") for part in each.relative_to(folder).parts))


def files_near(folder: Path) -> Iterator[Path]:
    """Yield the files around a source that is named by itself. Its folder may be a whole home, so not all of them."""
    return (each for depth in (1, 2, 3) for each in folder.glob("/".join(["[!.]*"] * depth)) if os.path.isfile(each))


def of_folder(folder: Path) -> list[Unit]:
    """With no build to ask, includes are looked for in the folder, and in any `include`, `inc` or `src` within it."""
    named = (each for each in folder.rglob("*") if each.name in ("include", "inc", "src") and each.is_dir())
    flags = [f"-idirafter{each}" for each in (folder, *sorted(named))]
    return [of_file(each, flags) for each in files_in(folder, (".c", *CXX, *HEADERS))]


def of_database(listed: database.Database) -> list[Unit]:
    """Return a unit for each way in which a source is compiled, since a patch must be right for all of them."""
    found = defaultdict[Unit, list[database.Entry]](list)
    for each in (each for each in listed.commands if each.source.suffix in (".c", *CXX)):
        is_cxx = each.source.suffix != ".c" or "++" in os.path.basename(each.compiler)
        for language in re.findall(r"\0-x\0?(c|c\+\+)(?=\0)", "\0".join(["", *each.words])):
            is_cxx = language == "c++"
        found[Unit(each.source.resolve(), tuple(_flags(each)), is_cxx)].append(each)
    return [replace(unit, commands=tuple(entries)) for unit, entries in found.items()]


def unreadable_in(listed: database.Database) -> dict[str, str]:
    """Return the reason for each source that has no unit, and yet may include the project's functions."""
    known = ".c", *CXX, *HEADERS, *ASSEMBLY
    others = (os.path.relpath(each.source, listed.root) for each in listed.commands if each.source.suffix not in known)
    return {**listed.unreadable, **dict.fromkeys(others, "it is neither C nor C++")}


def _flags(entry: database.Entry) -> Iterator[str]:
    """Yield the flags that bear on what the code means, with their paths made absolute. Both compilers know them."""
    if "clang" not in os.path.basename(entry.compiler):  # Under -fPIC, gcc lets a library replace what is called.
        yield "-fsemantic-interposition"
    words = _plain(commands.expanded(entry.words, entry.directory))
    for word in words:
        if word in ("-include-pch", "-mllvm"):
            next(words, None)
        elif option := next((each for each in _WITH_A_VALUE if word.startswith(each)), ""):
            value = word.removeprefix(option) or next(words, "")
            path = os.path.join(entry.directory, value)
            yield from (option.rstrip("="), path if option not in ("-D", "-U") and os.path.exists(path) else value)
        elif _MEANINGFUL.fullmatch(word):
            yield word


def _plain(words: Iterable[str]) -> Iterator[str]:
    """Spell options in their usual way. Those that are handed to the preprocessor come last, as they do for it."""
    handed: list[str] = []
    for word in (rest := iter(words)):
        name, _, value = word.partition("=")
        if word.startswith("-Wp,"):
            handed += word.split(",")[1:]
        elif word in ("-Xpreprocessor", "-Xclang"):
            handed.append(next(rest, ""))
        else:
            yield _LONG[name] + (value or next(rest, "")) if name in _LONG else word
    yield from handed
