"""Reads a compiler's command line. `supersonic-cc` imports this, so it imports little."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

CXX = (".cc", ".cpp", ".cxx", ".c++", ".C")
WRAPPERS = ("ccache", "sccache", "distcc", "icecc", "supersonic-cc")
_REFUSED = {
    "the task measures object code": ("-flto", "-flto=", "-emit-llvm", "-S", "-E", "-fsyntax-only", "-###"),
    "the task chooses its own outputs": (
        *("-o", "-M", "-MM", "-MD", "-MMD", "-MF*", "-MT*", "-MQ*", "-MP", "-MJ*", "-save-temps*", "--save-temps*"),
        *("-gsplit-dwarf*", "-fstack-usage", "-ftime-trace*", "--serialize-diagnostics", "-fsave-optimization-record*"),
        *("-fmodule-output*", "-fembed-bitcode*"),
    ),
    "its passes cannot be replayed with `opt`": (
        *("-fsanitize=", "-fprofile-generate*", "-fprofile-instr-*", "-fcs-profile-generate*", "-fprofile-arcs"),
        *("-fprofile-use*", "-fprofile-sample-use*", "--coverage", "-fpass-plugin="),
    ),
}
"""A flag that ends in `*` or `=` stands for all that begin so."""
_WITH_VALUE = {
    *("-o", "-I", "-D", "-U", "-B", "-L", "-l", "-F", "-x", "-z", "-u", "-T", "-MF", "-MT", "-MQ", "-MJ", "-arch"),
    *("-include", "-include-pch", "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot", "-iprefix"),
    *("-iwithprefix", "-iwithprefixbefore", "-ivfsoverlay", "-Xclang", "-Xpreprocessor", "-Xassembler", "-Xlinker"),
    *("-mllvm", "-target", "--sysroot", "--config", "--param", "-gcc-toolchain", "-resource-dir"),
}
_DEPTH = 16


class Unfit(Exception):
    """Why a command is not the compilation of one unit that a recipe could take over."""


class Invocation(NamedTuple):
    compiler: str
    source: str
    output: str
    flags: list[str]
    dependencies: list[str]
    """The flags that write a dependency file, with its name and target spelled out."""

    @property
    def level(self) -> str:
        return next((each for each in reversed(self.flags) if each.startswith("-O")), "")


def refusal(flag: str) -> str:
    for reason, names in _REFUSED.items():
        if any(flag.startswith(name.rstrip("*")) if name[-1] in "*=" else flag == name for name in names):
            return reason
    return ""


def read(command: Sequence[str], directory: str) -> Invocation:
    words = iter(_expanded(command, directory, _DEPTH))
    compiler = next((each for each in words if os.path.basename(each) not in WRAPPERS), "")
    flags: list[str] = []
    dependencies: list[str] = []
    sources: list[str] = []
    output, compiles = "", False
    for word in words:
        given = [word, next(words, "")] if word in _WITH_VALUE else [word]
        if word == "-c":
            compiles = True
        elif word == "--":
            sources += words
        elif word.startswith("-o") and not word.startswith("-obj"):
            output = "".join(given)[2:]
        elif word in ("-MD", "-MMD", "-MP") or word.startswith(("-MF", "-MT", "-MQ")):
            dependencies += given
        elif word.startswith(("-Wp,-MD,", "-Wp,-MMD,")):
            _, kind, file = word.split(",", 2)
            dependencies += [kind, "-MF", file]
        elif reason := refusal(word):
            raise Unfit(f"it has {word}: {reason}")
        elif word.startswith("-") and word != "-":
            flags += given
        else:
            sources.append(word)
    if not (compiles and len(sources) == 1):
        raise Unfit("it does not compile one file with -c")
    languages = re.findall(r"(?:^|\0)-x\0?([^\0]+)", "\0".join(flags))
    if not sources[0].endswith((".c", *CXX)) or not {"c", "c++"}.issuperset(languages):
        raise Unfit("it is not C or C++")
    output = output or f"{os.path.splitext(os.path.basename(sources[0]))[0]}.o"
    if "-MD" in dependencies or "-MMD" in dependencies:
        if not any(each.startswith("-MF") for each in dependencies):
            dependencies += ["-MF", f"{os.path.splitext(output)[0]}.d"]
        if not any(each.startswith(("-MT", "-MQ")) for each in dependencies):
            dependencies += ["-MQ", output]
    return Invocation(compiler, f"./{sources[0]}" if sources[0][0] == "-" else sources[0], output, flags, dependencies)


def _expanded(words: Sequence[str], directory: str, depth: int) -> Iterator[str]:
    for word in words:
        if not word.startswith("@"):
            yield word
            continue
        import shlex

        file = os.path.join(directory, word[1:])
        if not (depth and os.path.isfile(file)):  # A pipe could be read only once.
            raise Unfit(f"its response file {word[1:]} is missing, or includes itself")
        try:
            with open(file, encoding="utf-8-sig", errors="surrogateescape") as text:
                inner = shlex.split(text.read())
        except (OSError, ValueError) as error:
            raise Unfit(f"its response file {word[1:]} cannot be read: {error}") from None
        yield from _expanded(inner, directory, depth - 1)
