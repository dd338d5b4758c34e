"""Reads from LLVM's debug information where a function is, and how its parameters and their members are named."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

Record = Mapping[str, str]
_RECORD = re.compile(r"^(!\d+) = (?:distinct )?(!.*)", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_LOCATION = re.compile(r"!DILocation\(line: (\d+), column: (\d+), scope: (!\d+)\)")
_ALIASES = ("typedef", "const_type", "restrict_type")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    """`integer`, `pointer`, `reference` or `other`."""
    target: str
    """The identifier of the type that it points or refers to."""


class DebugInfo:
    def __init__(self, module: str) -> None:
        self._texts = dict(_RECORD.findall(module))
        places = sorted((int(line), int(column), scope) for line, column, scope in _LOCATION.findall(module))
        self.last_places = {scope: (line, column) for line, column, scope in places}
        """By a function's identifier, the line and column of its last statement or of its closing brace."""

    def record(self, identifier: str) -> Record:
        found = {name: value.strip('"') for name, value in _FIELD.findall(self._texts.get(identifier, ""))}
        return found | {"identifier": identifier, "tag": found.get("tag", "").removeprefix("DW_TAG_")}

    def file_of(self, function: Record) -> str:
        file = self.record(function.get("file", ""))
        path = os.path.join(file.get("directory", ""), file.get("filename", "")).encode()
        return os.path.realpath(re.sub(rb"\\(\w\w)", lambda found: bytes.fromhex(found[1].decode()), path)).decode()

    def in_template(self, function: Record) -> bool:
        scope = function
        while "scope" in scope and "templateParams" not in scope:
            scope = self.record(scope["scope"])
        return "templateParams" in scope or "<" in scope.get("name", "")

    def parameters(self, function: Record) -> list[Parameter]:
        variables = (self.record(each) for each in self._items(function.get("retainedNodes", "")))
        listed = sorted((each for each in variables if "arg" in each), key=lambda each: int(each["arg"]))
        return [Parameter(each.get("name", ""), *self._kind(each["type"])) for each in listed]

    def result_kind(self, function: Record) -> str:
        """Return a `Parameter.kind`, or `void`."""
        result = self._items(self.record(function["type"])["types"])[0]
        return "void" if result == "null" else self._kind(result)[0]

    def member(self, parameter: Parameter, offset: int, width: int) -> str:
        """Return an expression for the integer of this many bits at a byte offset from a pointer, or "" if none is."""
        size = int(self._plain(parameter.target).get("size", 0))
        if not size:
            return ""
        index, inside = divmod(8 * offset, size)
        path = next(self._paths(parameter.target, inside, width), None)
        if path is None or (index and parameter.kind == "reference"):
            return ""
        if parameter.kind == "reference":
            return parameter.name + path
        return (
            f"{parameter.name}->{path[1:]}"
            if path.startswith(".") and not index
            else f"{parameter.name}[{index}]{path}"
        )

    def _paths(self, identifier: str, offset: int, width: int) -> Iterator[str]:
        """Yield what to write after an object of a type to reach an integer at an offset in bits."""
        kind = self._plain(identifier)
        if self._kind(identifier)[0] == "integer":
            yield from [""] if (offset, kind.get("size")) == (0, str(width)) else []
        elif kind["tag"] == "array_type" and "Vector" not in kind.get("flags", ""):
            size = int(self._plain(kind["baseType"]).get("size", 0)) or 1 << 62
            counts = [self.record(each).get("count", "") for each in self._items(kind["elements"])[1:]]
            index, subscripts = offset // size, ""
            for count in reversed(counts):
                index, last = divmod(index, int(count) if count.isdecimal() else 1 << 62)
                subscripts = f"[{last}]{subscripts}"
            yield from (f"[{index}]{subscripts}{rest}" for rest in self._paths(kind["baseType"], offset % size, width))
        else:
            for part in map(self.record, self._items(kind.get("elements", ""))):
                plain = part["tag"] in ("member", "inheritance") and not re.search(
                    "BitField|Static|Virtual", part.get("flags", "")
                )
                start = int(part.get("offset", 0))
                if plain and start <= offset < start + int(self._plain(part["baseType"]).get("size", 0)):
                    name = f".{part['name']}" if "name" in part else ""
                    yield from (name + rest for rest in self._paths(part["baseType"], offset - start, width))

    def _kind(self, identifier: str) -> tuple[str, str]:
        kind = self._plain(identifier)
        if kind["tag"] in ("pointer_type", "reference_type"):
            return kind["tag"].removesuffix("_type"), kind["baseType"]
        whole = re.search("signed|boolean|UTF", kind.get("encoding", "")) or kind["tag"] == "enumeration_type"
        return "integer" if whole else "other", ""

    def _plain(self, identifier: str) -> Record:
        kind = self.record(identifier)
        return self._plain(kind["baseType"]) if kind["tag"] in _ALIASES else kind

    def _items(self, identifier: str) -> list[str]:
        return re.findall(r"!\d+|null", self._texts.get(identifier, ""))
