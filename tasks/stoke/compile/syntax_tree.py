"""Reads the file-scope declarations from the syntax tree that clang prints as JSON.

One system header can make that tree hundreds of megabytes, so only the file's own declarations are parsed.
"""

import json
import mmap
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

Json = Mapping[str, Any]
# Clang indents by depth, so these match only at file scope.
_START, _END, _CHILDREN = b"\n    {\n", b"\n    }", b'\n      "inner": ['
_FIELD = re.compile(rb'\n      "(kind|name|storageClass)": "([^"]*)"')


@dataclass(frozen=True)
class SyntaxTree:
    """The file-scope declarations of a C file."""

    own: tuple[Json, ...]
    """The declarations of the file itself, without those of its includes."""
    included_functions: frozenset[str]
    static_variables: frozenset[str]
    """The names of the static variables of the file and of its includes."""

    @classmethod
    def read(cls, path: Path) -> Self:
        own, functions, variables = [], set(), set()
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            for start, end in _declarations(text):
                children = text.find(_CHILDREN, start, end)
                head = text[start : end if children < 0 else children]
                fields = {key.decode(): value.decode(errors="replace") for key, value in _FIELD.findall(head)}
                if fields["kind"] == "VarDecl" and fields.get("storageClass") == "static":
                    variables.add(fields["name"])
                without_children = json.loads(head.removesuffix(_END).rstrip(b",").decode(errors="replace") + "}")
                if _is_own(without_children):
                    own.append(json.loads(text[start:end].decode(errors="replace")))
                elif fields["kind"] == "FunctionDecl":
                    functions.add(fields["name"])
        return cls(tuple(own), frozenset(functions), frozenset(variables))


def place(location: Json) -> Json:
    """Return a token's location in the file. For a token from a macro, that is where the macro is used."""
    return location.get("expansionLoc", location)


def span(node: Json) -> tuple[int, int]:
    """Return the start and end offsets of a node's text in the file."""
    begin, end = (place(node["range"][each]) for each in ("begin", "end"))
    return begin["offset"], end["offset"] + end["tokLen"]


def body(declaration: Json) -> Json | None:
    return next((each for each in declaration.get("inner", ()) if each.get("kind") == "CompoundStmt"), None)


def references(node: Json) -> Iterator[str]:
    """Yield the names that the expressions in a declaration refer to."""
    waiting = [node]
    while waiting:
        each = waiting.pop()
        waiting += each.get("inner", ())
        if "referencedDecl" in each:
            yield each["referencedDecl"].get("name", "")


def _declarations(text: mmap.mmap) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := text.find(_START, end)) >= 0:
        end = text.find(_END, start) + len(_END)
        yield start, end


def _is_own(declaration: Json) -> bool:
    location = place(declaration["loc"])
    return "offset" in location and "includedFrom" not in location and not declaration.get("isImplicit")
