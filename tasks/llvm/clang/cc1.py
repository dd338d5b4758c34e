"""Reads the job of the compiler proper that a command of clang's stands for.

A command line has countless spellings. `clang -###` turns it into one job of the compiler proper, `clang -cc1`, in
which each setting and each output has a single spelling. All our steps are made from that job.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.builds.commands import PRECOMPILES, Unsupported
from supersonic_tasks.llvm.driver import jobs
from supersonic_tasks.llvm.driver.jobs import NOT_C, USES_LTO, NoObject, Runner

OBJECT = "-o"
_PRODUCTS = (OBJECT, "-split-dwarf-output", "-stack-usage-file", "-opt-record-file", "-coverage-notes-file")
"""The options that name the object and its side files. These files must all come from the same compilation."""
_REPORTS = (
    *("-dependency-file", "-MT", "-serialize-diagnostic-file", "-ftime-trace", "-stats-file"),
    *("-header-include-file", "-diagnostic-log-file", "-fmodule-output"),
)
"""The options that name reports on the source or on the compiler's run. Only the user's own command writes these."""
_REPORT_SWITCHES = ("-MP", "-sys-header-deps", "-module-file-deps", "-emit-obj")


@dataclass(frozen=True)
class Job:
    """One `clang -cc1` invocation, split up so that it can be run with another action, input or outputs."""

    clang: str
    """The real compiler, even if the command named a script or a link."""
    arguments: tuple[str, ...]
    """The `-cc1` arguments, without the action, the input and the outputs."""
    language: str
    source: str
    directory: str
    products: Mapping[str, str]
    """Maps each option of `_PRODUCTS` that the job has to the file that it names."""
    words: tuple[str, ...]
    """The arguments of the user's own command, with response files expanded."""

    @property
    def level(self) -> str:
        """The last `-O` flag, or "" if there is none."""
        return commands.level_of(self.arguments)

    def values(self, option: str) -> list[str]:
        """Return every value of an option, whether it follows as a separate word or after `=`."""
        separate = [value for name, value in zip(self.arguments, self.arguments[1:], strict=False) if name == option]
        return separate + [each[len(option) + 1 :] for each in self.arguments if each.startswith(f"{option}=")]

    def adding(self, *arguments: str) -> "Job":
        return replace(self, arguments=(*self.arguments, *arguments))

    def command(self, action: Sequence[str], outputs: Mapping[str, str], bitcode: str = "") -> list[str]:
        """Return the job's command with another action and outputs. It reads `bitcode`, if given, else the source."""
        written = []
        for option, file in outputs.items():
            written += [f"{option}={file}"] if option == "-coverage-notes-file" else [option, file]
        read = ["-x", "ir", bitcode] if bitcode else ["-x", self.language, self.source]
        return [self.clang, "-cc1", *self.arguments, *action, *written, *read]


def ask(command: Sequence[str], directory: str, run: Runner) -> Job:
    """Return the command's only job. Raise `Unsupported` if it has none, several, or one that makes no object."""
    found = jobs.ask(command, directory, run)
    compilations = [each for each in found if each[1:2] == ["-cc1"]]
    if len(found) > 1 and any(each[-2] not in ("assembler-with-cpp", "assembler") for each in compilations):
        raise Unsupported(
            "it is more than one step: it links, has several sources, keeps temporaries or runs an assembler"
        )
    if len(found) != 1 or not compilations:
        raise NoObject(NOT_C)
    if any(each.startswith("-flto") for each in found[0]):
        raise Unsupported(USES_LTO)
    return _read(found[0], directory, tuple(commands.expanded(commands.unwrapped(command)[1:], directory)))


def at_level(command: Sequence[str], directory: str, level: str, run: Runner) -> tuple[Job, Job]:
    """Return the command's job twice: as it is given, and at the `-O` level `level` with the same semantics."""
    given = ask(command, directory, run)
    if given.level == level:
        return given, given
    compiler, *words = commands.unwrapped(command)
    if given.level == "-Ofast":
        # -Ofast is -O3 with fast-math, which a later -O would turn off. Flags after it may undo a part of it.
        if "-Ofast" in words:
            words = ["-ffast-math" if each == "-Ofast" else each for each in words]
        else:
            words.insert(0, "-ffast-math")
        same = ask([compiler, *commands.with_flags(words, "-O3")], directory, run)
        if set(same.arguments) ^ set(given.arguments) != {"-O3", "-Ofast"}:
            raise Unsupported("what -Ofast means beside its other flags cannot be kept at another level")
    return given, ask([compiler, *commands.with_flags(words, level)], directory, run)


def without_precompiled_header(job: Job, run: Runner, headers: Mapping[str, str] | None = None) -> Job:
    """Return the job with each precompiled header replaced by an include of its source.

    A precompiled header works only at the level that it was built at, and it may not be built yet. `headers` maps the
    absolute paths of precompiled headers to their sources.
    """
    arguments = list(job.arguments)
    for file in job.values("-include-pch"):
        at = arguments.index("-include-pch")
        path = os.path.normpath(os.path.join(job.directory, file))
        header = (headers or {}).get(path) or _header_of(job, file, run)
        included = {os.path.normpath(os.path.join(job.directory, each)) for each in job.values("-include")}
        already_included = os.path.normpath(os.path.join(job.directory, header)) in included
        arguments[at : at + 2] = [] if already_included else ["-include", header]
    return replace(job, arguments=tuple(arguments))


def _header_of(job: Job, precompiled: str, run: Runner) -> str:
    beside = os.path.splitext(precompiled)[0]
    if run.local(job.directory, beside).is_file():
        return beside
    done = run([job.clang, "-module-file-info", precompiled], job.directory)
    if first := re.search(r"^ *Input file: (.*?)(?: \[.*\])?$", os.fsdecode(done.stderr), re.M):
        return first[1]
    raise Unsupported(
        f"its precompiled header {precompiled} is not built, and its source is not known: build the project"
    )


def _read(job: list[str], directory: str, expanded_words: tuple[str, ...]) -> Job:
    clang, _, *rest, _, language, source = job
    # The last action wins, and CMake asks for a precompiled header by appending one.
    actions = [
        each for each in rest if re.fullmatch(r"-(emit-(obj|pch|llvm|llvm-bc|module.*)|S|E|Eonly|fsyntax-only)", each)
    ]
    if language.endswith("-header") or "-emit-pch" in actions:
        raise NoObject(PRECOMPILES)
    if language not in ("c", "c++", "ir"):
        raise NoObject(NOT_C)
    if actions[-1:] != ["-emit-obj"]:
        raise NoObject("it makes no object file")
    arguments, products, words = [], {}, iter(rest)
    for word in words:
        option, joined, value = word.partition("=")
        if option in (*_PRODUCTS, *_REPORTS):
            value = value if joined else next(words)
            if option in _PRODUCTS:
                products[option] = value
        elif word in ("-mllvm", "-D", "-I", "-include", "-main-file-name"):  # Their values may look like options.
            arguments += [word, next(words)]
        elif word not in _REPORT_SWITCHES:
            arguments.append(word)
    return Job(clang, tuple(arguments), language, source, directory, products, expanded_words)
