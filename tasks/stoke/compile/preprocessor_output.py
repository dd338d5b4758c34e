"""Reads what a compiler prints for `-E -dD`: the files that a unit includes, its macros and its declarations."""

import codecs
import functools
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from supersonic_tasks.stoke.compile.source_text import NAME, SourceText

_SYSTEM_FOLDERS = re.compile(r"/usr/(local/)?include/|.*/(lib(64)?/(gcc|clang)|sysroot/usr/include|include/c\+\+)/")
_MARKER = re.compile(r'# (\d+) "(.*)"(?: (\d))?([ \d]*)')
_MACRO = re.compile(r"#(define|undef) ([\w$]+)(\([^)]*\))? ?(.*)")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d[\w.']*|[\w$]+|::|->|\S""")
_SCOPE = re.compile(r'(inline )?namespace [^=]*\{|extern "C(\+\+)?" \{')
_KEYWORD = re.compile(
    "void|char|short|int|long|float|double|(un)?signed|_Bool|bool|const|struct|union|enum|class|template|sizeof"
    "|noexcept|throw|decltype|_*typeof_*|_[Ss]tatic_assert|static_assert"
)
_AFTER_A_DECLARED_NAME = re.compile(r"[;,=\[{<]|: |final |asm |\( (?!\*|\w+ \) \()")


@dataclass(eq=False)
class Inclusion:
    """One reading of a file. A system header, and the compiler's own definitions, have no `text`."""

    file: Path
    text: SourceText | None
    parent: "Inclusion | None" = None
    line: int = 0
    """The line of the parent that includes it."""

    def chain(self, line: int) -> list[tuple["Inclusion", int]]:
        """Return the `#include` lines that lead to one of its lines, and then that line."""
        return [*(self.parent.chain(self.line) if self.parent else ()), (self, line)]

    def position(self, line: int) -> tuple[int, ...]:
        """Return a key that sorts the lines of a unit in the order in which they are read."""
        return tuple(each for _, each in self.chain(line))


@dataclass(frozen=True)
class Macro:
    parameters: str
    """With their parentheses, or "" if it is not like a function."""
    body: str
    is_system: bool


@dataclass(eq=False)
class Declaration:
    """A declaration or definition at the scope of a file or a namespace, with its macros expanded."""

    directives: int
    """How many `#define` and `#undef` directives precede it."""
    tokens: list[str] = field(default_factory=list)
    lines: dict[Inclusion, tuple[int, int]] = field(default_factory=dict)
    """Its first and last line in each file that holds a part of it."""

    @functools.cached_property
    def names(self) -> set[str]:
        """The names that it declares for other code. In doubt, a name is among them."""
        return set(_declared(_without_attributes(self.tokens)))


class Preprocessed:
    """`source` is the text that was compiled, in place of `file`. Relative paths are from `directory`."""

    def __init__(self, output: str, source: bytes, file: Path, directory: str) -> None:
        self.inclusions = [Inclusion(file, SourceText(source))]
        self.declarations = [Declaration(0)]
        self._directives: list[tuple[str, Macro | None]] = []
        self._depth = 0
        inside, line = self.inclusions[0], 0
        for text in output.split("\n"):
            if marker := _MARKER.fullmatch(text):
                line = int(marker[1]) - 1
                if marker[3] == "1":
                    inside = _inclusion(marker[2], "3" in marker[4], inside, directory)
                    self.inclusions.append(inside)
                elif marker[3] == "2" and inside.parent:
                    inside.line, inside = 0 if marker[2].startswith("<") else line, inside.parent
                continue
            line += 1
            if macro := _MACRO.match(text):
                defined = Macro(macro[3] or "", macro[4].strip(), not inside.text and inside.file.is_absolute())
                self._directives.append((macro[2], defined if macro[1] == "define" else None))
            elif inside.text and not text.lstrip().startswith("#"):
                for token in _TOKEN.findall(text):
                    self._add(token, inside, line)
        self.by_name = defaultdict[str, list[Declaration]](list)
        for each in self.declarations:
            for name in each.names:
                self.by_name[name].append(each)

    def macros_at(self, declaration: Declaration) -> dict[str, Macro]:
        return {name: each for name, each in dict(self._directives[: declaration.directives]).items() if each}

    def _add(self, token: str, inside: Inclusion, line: int) -> None:
        last = self.declarations[-1]
        if not last.tokens:
            last.directives = len(self._directives)
        last.tokens.append(token)
        last.lines[inside] = last.lines.get(inside, (line,))[0], line
        self._depth += (token in ("{", "(")) - (token in ("}", ")"))
        if self._depth < 0 or (token == "{" and self._depth == 1 and _SCOPE.fullmatch(" ".join(last.tokens))):
            self.declarations[-1], self._depth = Declaration(0), 0
        elif not self._depth and (token == ";" or (token == "}" and _is_function(last.tokens))):
            self.declarations.append(Declaration(0))


def _inclusion(name: str, is_marked_system: bool, parent: Inclusion, directory: str) -> Inclusion:
    """A header that a build merely names with `-isystem` may be configured like any of the project's own."""
    if name.startswith("<"):
        return Inclusion(Path(name), None, parent)
    file = Path(directory, os.fsdecode(codecs.escape_decode(os.fsencode(name))[0])).resolve()
    is_system = is_marked_system and _SYSTEM_FOLDERS.match(str(file))
    return Inclusion(file, None if is_system else text_of(file), parent)


def text_of(file: Path) -> SourceText:
    return _text(file.read_bytes() if file.is_file() else b"#line")


_text = functools.lru_cache(512)(SourceText)


def _without_attributes(tokens: Sequence[str]) -> list[str]:
    kept, depth = [], 0
    for token in tokens:
        if depth:
            depth += (token == "(") - (token == ")")
            depth = 0 if depth == 1 else depth
        elif token in ("__attribute__", "alignas", "_Alignas", "__asm__"):
            depth = 1
        else:
            kept.append(token)
    return kept


def _is_function(tokens: Sequence[str]) -> bool:
    """Return whether tokens that end in a brace are a whole definition, where a type or a variable would go on."""
    head = re.sub(r"^template < .* > (?=.*\()", "", " ".join(_without_attributes(tokens[: tokens.index("{")])))
    return "(" in head and ("operator" in head or "=" not in head.partition("(")[0])


def _declared(tokens: Sequence[str]) -> Iterator[str]:
    brackets, in_enum, is_value = list[str](), False, False
    for at, (before, token) in enumerate(itertools.pairwise(["", *tokens])):
        if token in ("{", "(", "["):
            brackets.append("enum" if token == "{" and in_enum else token)
        elif token in ("}", ")", "]") and brackets:
            brackets.pop()
        elif token in ("=", ",") and not brackets:
            is_value = token == "=" and "operator" not in tokens and tokens[0] != "template"
        elif NAME.fullmatch(token) and not _KEYWORD.fullmatch(token):
            after = " ".join(tokens[at + 1 : at + 5])
            is_plain = not brackets and not is_value and _AFTER_A_DECLARED_NAME.match(after)
            is_tag = before in ("struct", "union", "enum", "class") and after.startswith(("{", ": "))
            is_enumerator = brackets[-1:] == ["enum"] and before in ("{", ",")
            in_parentheses = brackets == ["("] and before in ("(", "*") and after.startswith((") (", ") ["))
            is_operand = "{" not in brackets and "operator" in tokens[:16]  # An operator is found by its types.
            if is_plain or is_tag or is_enumerator or in_parentheses or is_operand:
                yield token
        in_enum = token == "enum" or (in_enum and token not in ("{", ";", ",", ")"))
