"""Reads the words of a compiler's command line. `supersonic-cc` imports this module, so it imports little."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

WRAPPERS = ("ccache", "sccache", "distcc", "icecc", "supersonic-cc")
PRECOMPILES = "it precompiles a header"
_DEPTH = 16
_WORD = r'"(?:[^"\\]|\\.)*"|[^\s"(]+'
"""Matches a word of a job that a driver prints. Only some words are quoted."""


class Unsupported(Exception):
    """The command is not a compilation of one unit that can be tuned. The message says why."""


class Unserved(Unsupported):
    """The build lacks something that the user can add. The message says what."""


def unwrapped(command: Sequence[str]) -> list[str]:
    """Return the command without any leading wrappers, such as ccache."""
    words = list(command)
    while words and os.path.basename(words[0]) in WRAPPERS:
        del words[0]
    return words


def with_flags(words: Sequence[str], *flags: str) -> list[str]:
    """Add flags after all the others, but before any `--`, where they would be taken for files."""
    end = words.index("--") if "--" in words else len(words)
    return [*words[:end], *flags, *words[end:]]


def level_of(words: Sequence[str]) -> str:
    """Return the last `-O` flag, or "" if there is none."""
    levels = [word for before, word in pairwise(["", *words]) if word.startswith("-O") and before != "-Xlinker"]
    return levels[-1] if levels else ""


def output_of(words: Sequence[str]) -> str:
    """Return the file that `-o` names, or "" if there is none."""
    named = ""
    for before, word in pairwise(["", *words]):
        if before in ("-o", "--output"):
            named = word
        elif word.startswith(("-o", "--output=")):
            named = word.removeprefix("-o").removeprefix("--output=")
    return named


def without_output(command: Sequence[str]) -> list[str]:
    """Remove `-o FILE`. gcc takes the last of several, except when it only preprocesses."""
    kept, words = [], iter(command)
    for word in words:
        if word in ("-o", "--output"):
            next(words, None)
        elif not word.startswith(("-o", "--output=")):
            kept.append(word)
    return kept


def jobs_in(printed: str) -> list[list[str]]:
    """Return the words of each job in what a compiler's driver printed."""
    lines = re.findall(rf"^(?: (?:{_WORD}))+$", printed, re.M | re.S)
    return [
        [re.sub(r"\\(.)", r"\1", each[1:-1]) if each[0] == '"' else each for each in re.findall(_WORD, line, re.S)]
        for line in lines
    ]


def expanded(words: Sequence[str], directory: str, depth: int = _DEPTH) -> Iterator[str]:
    """Yield the words with each response file (`@file`) expanded.

    A file that cannot be read is left in place, for the compiler to report.
    """
    for word in words:
        file = os.path.join(directory, word[1:])
        if not (word.startswith("@") and depth and os.path.isfile(file)):  # A pipe could be read only once.
            yield word
            continue
        import shlex

        try:
            with open(file, encoding="utf-8-sig", errors="surrogateescape") as text:
                inner = shlex.split(text.read())
        except (OSError, ValueError):
            yield word
        else:
            yield from expanded(inner, directory, depth - 1)
