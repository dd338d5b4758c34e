"""Asks gcc's driver what a compile command means, and runs that command with more flags and another output."""

import functools
import hashlib
import itertools
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic_tasks.common.binary import assembly, objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.builds.commands import PRECOMPILES, Unsupported
from supersonic_tasks.llvm.driver import jobs
from supersonic_tasks.llvm.driver.jobs import NOT_C, NoObject, Runner
from supersonic_tasks.llvm.gcc import flags

_NAMES_A_FILE = ("-include", "-imacros", "-MD", "-MMD", "-MF", "-MT", "-MQ", "-o", "-dumpbase")
_WRITES_ELSEWHERE = re.compile(r"-aux-info.*|-(fdump|fopt-info|fprofile-note|save-temps=cwd|dumpdir|dumpbase).*")
_FOLLOWS_THE_OBJECT = re.compile(r"-f(dump|opt-info)[^=]*")
_BEARS_ON_CODE = re.compile(
    r"-(?!f(no-)?(diagnostics|message|debug|dwarf|var-tracking|record|stack-usage|\w+-prefix-map))([fmO]|-param|std|Wa,).*"
)
_STRING = r'"(?:[^"\\\n]|\\.)*"'
NO_PRECOMPILED_WARNING = "-Wno-invalid-pch"
"""A header that was precompiled with other flags is read as text, which is no fault."""


@dataclass(frozen=True)
class Compiled:
    file: Object
    warnings: frozenset[str]


@dataclass(frozen=True)
class Compilation:
    """A command by which gcc compiles one C or C++ file to an object."""

    command: tuple[str, ...]
    """The command, without wrappers and with response files expanded."""
    directory: str
    source: str
    output: str
    level: str
    """The last `-O` flag, or "" if there is none."""
    lto: bool
    run: Runner

    def with_flags(self, more: Sequence[str]) -> list[str]:
        """Return the command at the baseline's level, with more flags."""
        return commands.with_flags(self.command, *flags.level_flags(self.command), *more, NO_PRECOMPILED_WARNING)

    def compile(self, more: Sequence[str] | None) -> Compiled:
        """Compile as `with_flags` does, or as given for None, and write nothing that stays. Raise `Failed` if not."""
        content, printed = self._made(self.command if more is None else self.with_flags(more))
        try:
            return Compiled(objects.read(content), warnings_in(printed))
        except ValueError as error:
            raise Unsupported(str(error)) from None

    @functools.cached_property
    def text(self) -> str:
        """The preprocessed source."""
        return self._made(self.with_flags(["-E", "-P", "-g0"]))[0].decode(errors="replace")

    @functools.cached_property
    def assembly(self) -> str:
        return assembly.in_source(self.text)

    def digest(self, root: str, more: Sequence[str]) -> str:
        """Return a digest of the source and all the flags. It ignores where the project lies."""
        words = [each.replace(root, "") for each in self.command[1:] if not each.startswith("-fmacro-prefix-map=")]
        return _digest(self._version, words, list(more), self.text)

    def code_digest(self, more: Sequence[str]) -> str:
        """Return a digest of only the source and flags that bear on the instructions."""
        words = [each for each in self.command if _BEARS_ON_CODE.fullmatch(each)]
        return _digest(self._version, words, list(more), _without_strings(self.text))

    @functools.cached_property
    def _version(self) -> str:
        return self.run([self.command[0], "--version"], self.directory).message.partition("\n")[0].partition(" ")[2]

    def _made(self, command: Sequence[str]) -> tuple[bytes, str]:
        with tempfile.TemporaryDirectory() as folder:
            # Most side files follow the object. The dependency file and the assembler's listing do not.
            output, words = Path(folder, os.path.basename(self.output)), commands.without_output(command)
            moved = ["-o", str(output), "-Xpreprocessor", "-MD", "-Xpreprocessor", f"{output}.d"]
            if any(re.search(r"^(-Wa(,.*)?,)?-a\w*=", each) for each in words):
                moved += ["-Xassembler", f"-al={output}.lst"]
            printed = self.run.printed(commands.with_flags(words, *moved), self.directory)
            return output.read_bytes(), printed


def ask(command: Sequence[str], directory: str, run: Runner) -> Compilation:
    """Return the command as a compilation. Raise `Unsupported` if it is none, or is not gcc's."""
    found = jobs.ask(command, directory, run)
    if any(each[1:2] == ["-cc1"] for each in found):
        raise Unsupported("it was tuned for gcc, and this is clang")
    by_program = [(os.path.basename(each[0]), each) for each in found]
    compilers = [job for name, job in by_program if name in ("cc1", "cc1plus") and "-lang-asm" not in job]
    assemblers = [job for name, job in by_program if re.fullmatch(r"(.*-)?as", name)]
    if any(word.startswith("--output-pch") for job in compilers for word in job):
        raise NoObject(PRECOMPILES)
    if not (compilers and assemblers):
        raise NoObject(NOT_C)
    if len(assemblers) > 1 or any(name == "collect2" for name, _ in by_program):
        raise Unsupported("it is more than one step: it links, or has several sources")
    words, job = tuple(commands.expanded(commands.unwrapped(command), directory)), compilers[0]
    for word in words:
        if _WRITES_ELSEWHERE.fullmatch(word) and not _FOLLOWS_THE_OBJECT.fullmatch(word):
            raise Unsupported(f"with {word}, every trial would write into its folder")
    sources = [
        word
        for before, word in itertools.pairwise(job)
        if word in words and before not in _NAMES_A_FILE and os.path.isfile(run.local(directory, word))
    ]
    if not sources:
        raise NoObject(NOT_C)
    level = commands.level_of(job)
    lto = any(re.fullmatch(r"-flto(=.*)?", each) for each in job)
    return Compilation(words, directory, sources[0], assemblers[0][assemblers[0].index("-o") + 1], level, lto, run)


def warnings_in(printed: str) -> frozenset[str]:
    """Return the warnings among what gcc printed, without the names of its temporary files."""
    return frozenset(re.findall(r": warning: (.*)", printed))


def link_digest(file: Object, source_text: str) -> str:
    """Return the `code_digest` of a linked file with symbols, and of any sources that its link compiled."""
    return _digest(file.code_digest, _without_strings(source_text))


def _without_strings(source: str) -> str:
    """Empty the string literals that are data, such as a version stamp. Those of assembly and attributes stay."""
    kept = rf"""\b(?:_*asm_*|__attribute__)\b(?:{_STRING}|[^;{{"])*|#pragma.*|'(?:[^'\\\n]|\\.)'"""
    return re.sub(rf"({kept})|{_STRING}", lambda found: found[1] or '""', source)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
