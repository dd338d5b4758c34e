"""Cuts one function, and what it needs, out of a C file. Clang says where each declaration lies."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from supersonic.protocol import BadInput
from supersonic.protocol.errors import suggestion

Json = Mapping[str, Any]
_LINKAGE = re.compile(
    rb"\b(static|extern|inline|__inline|__inline__)\b|__attribute__\s*\(\(\s*_*(no|always_)inline_*\s*\)\)"
)


@dataclass(frozen=True)
class Excerpt:
    """A function in its file, from which all other functions and variables that it does not use are left out."""

    source: bytes
    function: Json
    kept: tuple[Json, ...]
    dropped: tuple[Json, ...]
    exported: frozenset[str]
    """The functions that an included file declares."""

    @classmethod
    def of(cls, source: bytes, tree: bytes, file: str, function: str) -> Self:
        everything = [each for each in json.loads(tree.decode(errors="replace"))["inner"] if "name" in each]
        own = [each for each in everything if each["kind"] in ("FunctionDecl", "VarDecl") and _is_own(each)]
        defined = {each["name"]: each for each in own if _body(each)}
        public = [name for name, each in defined.items() if each.get("storageClass") != "static"] or list(defined)
        if function and function not in defined:
            raise BadInput(f"{file} defines no function '{function}'.{suggestion(function, defined)}")
        if not function and len(public) != 1:
            choice = f"several functions: choose one of {', '.join(public)} with --function"
            raise BadInput(f"{file} defines {choice if public else 'no function'}")
        needed, size = {function or public[0]}, 0
        while size < len(needed):
            size = len(needed)
            needed |= {name for each in own if each["name"] in needed for name in _references(each)}
        # Declarations that begin together, as in `int a, b;` or in one macro, stay or go together.
        starts = {_span(each)[0] for each in own if each["name"] in needed}
        starts |= {
            _span(each)[0] for each in own if "{" in _text(source, each) and "init" not in each and not _body(each)
        }
        return cls(
            source,
            defined[function or public[0]],
            tuple(each for each in own if _span(each)[0] in starts),
            tuple(each for each in own if _span(each)[0] not in starts),
            frozenset(each["name"] for each in everything if each["kind"] == "FunctionDecl" and not _is_own(each)),
        )

    @property
    def name(self) -> str:
        return str(self.function["name"])

    @property
    def line(self) -> int:
        return self.source.count(b"\n", 0, _span(self.function)[0]) + 1

    @property
    def parameters(self) -> list[tuple[str, str]]:
        """The name and the plain type of each."""
        found = [each for each in self.function["inner"] if each["kind"] == "ParmVarDecl"]
        return [
            (each.get("name", ""), each["type"].get("desugaredQualType", each["type"]["qualType"])) for each in found
        ]

    def alone(self) -> bytes:
        """A file that exports the function alone, with every line where it was."""
        return self._edited(lambda name: b"" if name in (self.name, *self.exported) else b"static ", {})

    def inline(self, before: bytes, after: bytes) -> bytes:
        """The same for a header, with text at the start and the end of the function's body."""
        start, end = _span(_body(self.function) or {})
        if self.source[start : start + 1] + self.source[end - 1 : end] != b"{}":
            raise ValueError("a macro defines the function")
        # What a header has already declared cannot turn static, but GNU's `extern inline` emits no symbol either.
        gnu = b"extern inline __attribute__((gnu_inline, always_inline)) "
        edits = {start + 1: (start + 1, before), end - 1: (end - 1, after)}
        declared = any(each["name"] in self.exported for each in self.kept)
        text = self._edited(lambda _: gnu if declared else b"static inline ", edits)
        return re.sub(rb"\n\s*\n(\s*\n)+", b"\n\n", text)

    def _edited(self, linkage: Callable[[str], bytes], edits: dict[int, tuple[int, bytes]]) -> bytes:
        for each in self.kept:
            start, name = _span(each)[0], _place(each["loc"]).get("offset", 0)
            if each["kind"] == "FunctionDecl" and start < name and start not in edits:
                edits[start] = name, linkage(each["name"]) + _LINKAGE.sub(b"", self.source[start:name]).lstrip(b" ")
        for each in self.dropped:
            start, end = _span(each)
            if "expansionLoc" not in each["range"]["end"] or not _body(each):
                end = end if _body(each) else self.source.find(b";", end) + 1 or end
                edits[start] = end, b"\n" * self.source.count(b"\n", start, end)
        text, done = b"", 0
        for start, (end, new) in sorted(edits.items()):
            if start >= done:
                text, done = text + self.source[done:start] + new, end
        return text + self.source[done:]


def _place(location: Json) -> Json:
    return location.get("expansionLoc", location)


def _is_own(declaration: Json) -> bool:
    place = _place(declaration["loc"])
    return "offset" in place and "includedFrom" not in place and not declaration.get("isImplicit")


def _span(node: Json) -> tuple[int, int]:
    begin, end = (_place(node["range"][each]) for each in ("begin", "end"))
    return begin["offset"], end["offset"] + end["tokLen"]


def _text(source: bytes, node: Json) -> str:
    return source[slice(*_span(node))].decode(errors="replace")


def _body(declaration: Json) -> Json | None:
    return next((each for each in declaration.get("inner", ()) if each.get("kind") == "CompoundStmt"), None)


def _references(node: Json) -> Iterator[str]:
    waiting = [node]
    while waiting:
        each = waiting.pop()
        waiting += each.get("inner", ())
        if "referencedDecl" in each:
            yield each["referencedDecl"].get("name", "")
