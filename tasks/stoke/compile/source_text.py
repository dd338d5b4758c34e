"""Reads a C or C++ file as it is written, with every branch of its conditionals."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

COMMENT_OR_STRING = re.compile(rb'"(?:[^"\\\n]|\\.)*"|\'(?:[^\'\\\n]|\\.)*\'|//[^\n]*|/\*.*?\*/', re.DOTALL)
NAME = re.compile(r"(?<![\w$])[A-Za-z_$][\w$]*")
EVERY_NAME = ""
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\r?\n|[^\n])*)", re.MULTILINE)
_DECLARATION = re.compile(r"\btypedef\b[^;{]*\b(\w+)\s*;|^\s*(?!return|else)(?:\w+[ \t*&]+)+(\w+)[ \t]*\((?![*(])")
_SCOPE_HEAD = re.compile(rb"\b(namespace|class|struct|extern)\b[^(){};]*\{$")
_PERVASIVE = re.compile(r"\bpragma\s+(pack|GCC\s+optimize)|\busing\s+namespace\b")


@dataclass(eq=False)
class Conditional:
    """An `#if` with all its branches."""

    first: int
    last: int = 0
    tests: list[str] = field(default_factory=list)


class SourceText:
    """A file's code and directives, by their lines. The first line is number 1."""

    def __init__(self, source: bytes) -> None:
        text = "\n" + blanked(source.removeprefix(b"\xef\xbb\xbf")).decode("latin-1")
        self.code = _DIRECTIVE.sub(lambda found: "\n" * found[0].count("\n"), text).split("\n")
        self.conditionals: list[Conditional] = []
        self.includes: dict[int, str] = {}
        """The macros, if any, that name the file of each `#include`."""
        self.definitions = defaultdict[str, list[tuple[int, str]]](list)
        """The line and the text of each macro's every `#define` and `#undef`."""
        self.is_renumbered = False
        self._read_directives(text)
        self.optional = defaultdict[str, list[int]](list)
        """For each name, the lines under an `#if` that seem to declare it. Some lines bear on `EVERY_NAME`."""
        lines = text.split("\n")
        for number in {number for each in self.conditionals for number in range(each.first, each.last)}:
            for names in _DECLARATION.findall(self.code[number]):
                self.optional["".join(names)].append(number)
            if _PERVASIVE.search(lines[number]):
                self.optional[EVERY_NAME].append(number)

    def around(self, line: int) -> list[Conditional]:
        return [each for each in self.conditionals if each.first < line < each.last]

    def extent(self, first: int, last: int) -> range:
        """Widen a declaration's lines by those that a preprocessor's output does not show it on."""
        for line in reversed(range(min(first, len(self.code)))):
            if self.code[line].rstrip().endswith((";", "{", "}")):
                break
            first = line if self.code[line].strip() else first
        depth = sum(each.count("(") - each.count(")") for each in self.code[first : last + 1])
        while depth > 0 and (last := last + 1) < len(self.code):
            depth += self.code[last].count("(") - self.code[last].count(")")
        return range(first, min(last + 1, len(self.code)))

    def _read_directives(self, text: str) -> None:
        line, counted, unclosed = 0, 0, list[Conditional]()
        for found in _DIRECTIVE.finditer(text):
            line, counted = line + text.count("\n", counted, found.start()), found.start()
            kind, rest = found[1], re.sub(r"\\\r?\n", " ", found[2]).strip()
            if kind.startswith("if"):
                unclosed.append(Conditional(line))
            if kind.startswith(("if", "el")) and unclosed:
                unclosed[-1].tests.append(f"{'!' * ('ndef' in kind)}defined {rest}" if "def" in kind else rest)
            elif kind == "endif" and unclosed:
                unclosed[-1].last = line
                self.conditionals.append(unclosed.pop())
            elif kind in ("define", "undef") and (name := NAME.match(rest)):
                self.definitions[name[0]].append((line, f"{kind} {rest}"))
            elif kind.startswith(("include", "import", "embed")):
                self.includes[line] = "" if rest.startswith("<") else rest
            self.is_renumbered |= kind == "line" or kind.isdecimal()


def blanked(source: bytes) -> bytes:
    """Return the source with spaces in place of its comments and strings."""
    return COMMENT_OR_STRING.sub(lambda found: re.sub(rb"[^\n]", b" ", found[0]), source)


def body_around(code: bytes, opening_line: int, line: int, column: int) -> tuple[int, int] | None:
    """Return the offsets just inside the braces of the body that opens on a line of `blanked` code, around a place."""
    starts = [0, *(each.end() for each in re.finditer(b"\n", code)), len(code)]
    if max(line, opening_line) >= len(starts):
        return None
    first, place = starts[opening_line - 1], starts[line - 1] + column - 1
    for opening in re.compile(rb"\{").finditer(code, first, min(starts[opening_line], place)):
        if _SCOPE_HEAD.search(code, first, opening.end()):
            continue
        depth = 1
        for brace in re.compile(rb"[{}]").finditer(code, opening.end()):
            if not (depth := depth + (1 if brace[0] == b"{" else -1)):
                if place <= brace.start():
                    return opening.end(), brace.start()
                break
    return None
