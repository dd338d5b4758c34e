"""Hides what may be a key or a password in text that people share: values of `-D` flags, and what commands printed.

Reports and clients never store an option's value. But a task's messages may repeat one: with its flag, when they quote
a command, or alone, when a compiler complains about what a macro expands to. And a user's command, or a
program that it runs, may print anything from its environment when it fails.
"""

import re
import shlex
from collections.abc import Iterable, Iterator

HIDDEN = "[hidden]"
DISTINCTIVE_LENGTH = 4
"""A value at least this long is hidden even inside a longer word. So is each word of this length within a value."""

# Matches a -D flag up to its value. The macro's name may be a separate word, quoted, or passed through -Wp or -Xclang.
_FLAG = r"""(?:-D|--define-macro)(?:[\s\0,='"\\]|-Xpreprocessor|-Xclang|-Wp)*[\w$:]+(?:\([^)]*\))?['"\\]*="""
# Matches up to where a task quotes such output: after "--OPTION fails ...:", or after the outcome of a candidate's run.
_FAILS = r"--[\w-]+ fails\b"
_OUTPUT = re.compile(rf"({_FAILS}[^\n;]*?:\s|\b(?:wrong-output|crash|timeout|memory): (?!{_FAILS})).+", re.S)
_QUOTING = re.compile(r"""['"\\]""")


class Redactor:
    """Hides the values of `-D` flags in a text: its own, and those of the task's options. Hides output too."""

    def __init__(self, options: Iterable[str]) -> None:
        values = {value.strip("'\"\\ ") for option in options for value in _defined_values(option)}
        values |= {word for value in values for word in re.findall(rf"[^\W_]{{{DISTINCTIVE_LENGTH},}}", value)}
        # A one-character value, as in -DFAST=1, reveals nothing by itself and would match in every message.
        longest_first = sorted((each for each in values if len(each) > 1), key=len, reverse=True)
        self._known = re.compile("|".join(map(_pattern, longest_first))) if longest_first else None

    def __call__(self, text: str) -> str:
        text = _OUTPUT.sub(rf"\1{HIDDEN}", text)  # Nothing marks the end of the output, so all that follows goes too.
        text = "\n".join(map(_without_definitions, text.split("\n")))
        return self._known.sub(HIDDEN, text) if self._known else text


def _defined_values(command: str) -> Iterator[str]:
    """Yield the values of a command's `-D` flags.

    Each word is also parsed as a command itself, to cover CFLAGS='...' and sh -c '...'.
    """
    try:
        words = shlex.split(command)
    except ValueError:  # An unclosed quote.
        words = [command]
    for value in re.findall(rf"(?={_FLAG}([^\0]*))", "\0".join(words)):
        yield value
        yield value.partition(",")[0]  # -Wp splits its argument at commas.
    for word in words:
        if word != command:
            yield from _defined_values(word)


def _pattern(value: str) -> str:
    return re.escape(value) if len(value) >= DISTINCTIVE_LENGTH else rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"


def _without_definitions(line: str) -> str:
    """Hide the values of the `#define`s and `-D` flags in a line.

    Quotes make it unclear where a value ends, so after any quoting the rest of the line is dropped too.
    """
    line = re.sub(r"(#\s*define\s+[\w$]+(?:\([^)]*\))?\s).*", rf"\1{HIDDEN}", line)
    for flag in re.finditer(rf"({_FLAG})\S*", line):
        if _QUOTING.search(line, 0, flag.end()):
            line = line[: flag.end(1)]
            break
    return re.sub(rf"({_FLAG})\S*", rf"\1{HIDDEN}", line)
