"""Cuts one function, and what it needs, out of a C file. The artifacts are made from this excerpt.

Leaving code out can change what the rest means. So the whole file, never the excerpt, defines what the function
computes, and whatever is built from an excerpt is tested against that.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from supersonic.protocol import BadInput
from supersonic.protocol.errors import suggestion
from supersonic_tasks.stoke.compile.source_text import COMMENT_OR_STRING
from supersonic_tasks.stoke.compile.syntax_tree import Json, SyntaxTree, body, place, references, span
from supersonic_tasks.stoke.frontend.definition import Insertion

Edits = dict[int, tuple[int, bytes]]
"""Maps the start offset of each piece of text to replace to its end offset and its replacement."""

_LINKAGE = re.compile(
    rb"\b(static|extern|inline|__inline|__inline__)\b|__attribute__\s*\(\(\s*_*(no|always_)inline_*\s*\)\)"
)
_LASTING_DIRECTIVE = re.compile(
    rb"^[ \t]*#[ \t]*(?:define|undef|if|el|endif|pragma[ \t]+(?:push_macro|pop_macro|pack))(?:\\\r?\n|[^\n])*",
    re.MULTILINE,
)
_UNUSED = b"__attribute__((__unused__)) "
_STATIC_INLINE = b"static __inline__ " + _UNUSED
_GNU_INLINE = b"extern __inline__ __attribute__((__gnu_inline__, __always_inline__)) "
_HINTS = ("AlwaysInline", "NoInline", "Const", "Pure", "NoThrow", "Unused", "Used", "WarnUnusedResult", "Hot")


class SeveralFunctions(BadInput):
    """A file has no one function to take by default, so it is scanned."""


@dataclass(frozen=True)
class Excerpt:
    """A C file reduced to one function: the functions and variables that it does not use are left out."""

    source: bytes
    function: Json
    kept: tuple[Json, ...]
    dropped: tuple[Json, ...]
    declared_elsewhere: bool
    """Whether an included file declares the function."""

    @classmethod
    def of(cls, source: bytes, tree: SyntaxTree, file: str, function: str) -> Self:
        """Cut out the named function or, if `function` is empty, the file's only public one."""
        own = [each for each in tree.own if each["kind"] in ("FunctionDecl", "VarDecl")]
        defined = {each["name"]: each for each in own if body(each)}
        public = [name for name, each in defined.items() if each.get("storageClass") != "static"] or list(defined)
        if function and function not in defined:
            raise BadInput(f"{file} defines no function '{function}'.{suggestion(function, defined)}")
        if not function and len(public) != 1:
            raise SeveralFunctions(f"{file} defines {'several functions' if public else 'no function'}")
        function = function or public[0]
        # Types and assertions all stay, and may name a variable, as in `sizeof table`.
        staying = [each for each in tree.own if each["kind"] not in ("FunctionDecl", "VarDecl")]
        needed, size = {function, *(name for each in staying for name in references(each))}, 0
        while size < len(needed):
            size = len(needed)
            needed |= {name for each in own if each["name"] in needed for name in references(each)}
        # Declarations that begin together, as in `int a, b;` or in one macro, stay or go together.
        starts = {span(each)[0] for each in own if each["name"] in needed}
        starts |= {span(each)[0] for each in own if _defines_a_type(source, each)}
        return cls(
            source,
            defined[function],
            tuple(each for each in own if span(each)[0] in starts),
            tuple(each for each in own if span(each)[0] not in starts),
            function in tree.included_functions,
        )

    @property
    def name(self) -> str:
        return str(self.function["name"])

    @property
    def line(self) -> int:
        return self.source.count(b"\n", 0, span(self.function)[0]) + 1

    @property
    def body_line(self) -> int:
        return self.source.count(b"\n", 0, self.inside_braces()[0]) + 1

    @property
    def parameters(self) -> list[tuple[str, str]]:
        """The name and the type of each parameter, with typedefs resolved."""
        found = [each for each in self.function["inner"] if each["kind"] == "ParmVarDecl"]
        return [
            (each.get("name", ""), each["type"].get("desugaredQualType", each["type"]["qualType"])) for each in found
        ]

    @property
    def result_type(self) -> str:
        """The result's type, spelled for use in the function's body, or "" if it cannot be spelled."""
        names = [name for name, _ in self.parameters]
        if not all(names) or self.name in names:
            return ""
        return f"__typeof__({self.name}({', '.join(names)}))"

    @property
    def has_attributes(self) -> bool:
        """Whether the function has an attribute that is more than a hint to the optimiser."""
        kinds = [each["kind"] for each in self.function["inner"] if each["kind"].endswith("Attr")]
        return any(kind.removesuffix("Attr") not in _HINTS for kind in kinds)

    @property
    def dependencies(self) -> list[str]:
        """The names of the other functions and the variables whose definitions are kept."""
        return sorted({each["name"] for each in self.kept if _is_definition(each)} - {self.name})

    def alone(self) -> bytes:
        """Return a C file that exports only the function."""
        return self._edited(b"", _STATIC_INLINE, {})

    def with_body(self, statements: bytes) -> bytes:
        """Return the file of `alone` with another function body. Raise `ValueError` if a macro defines it."""
        start, end = self.inside_braces()
        return self._edited(b"", _STATIC_INLINE, {start: (end, statements + self._directives(start, end))})

    def inline(self, insertions: Iterable[Insertion] = ()) -> bytes:
        """Return the excerpt for a header, with the function inline. Raise `ValueError` if a macro defines it."""
        self.inside_braces()
        # What a header has already declared cannot turn static, but GNU's `extern inline` emits no symbol either.
        linkage = _GNU_INLINE if self.declared_elsewhere else _STATIC_INLINE
        text = self._edited(linkage, linkage, {each.offset: (each.offset, each.text) for each in insertions})
        return re.sub(rb"\n\s*\n(\s*\n)+", b"\n\n", text)

    def inside_braces(self) -> tuple[int, int]:
        start, end = span(body(self.function) or {})
        if self.source[start : start + 1] + self.source[end - 1 : end] != b"{}":
            raise ValueError("a macro defines the function")
        return start + 1, end - 1

    def _edited(self, own_linkage: bytes, callee_linkage: bytes, edits: Edits) -> bytes:
        """Apply `edits`, set the linkage of the kept declarations, and remove the dropped ones."""
        dependencies = self.dependencies
        for each in self.kept:
            if each["name"] == self.name:
                self._relink(each, own_linkage, edits)
            elif each["name"] in dependencies:
                self._relink(each, callee_linkage if each["kind"] == "FunctionDecl" else b"static " + _UNUSED, edits)
        # Rename the copied dependencies, so that they do not clash with the originals. A #define does that, and would
        # also rename a struct member of the same name, so such names stay.
        renamed = [name for name in dependencies if not re.search(rb"(\.|->)\s*%b\b" % name.encode(), self.source)]
        for name in renamed:
            start = min(span(each)[0] for each in self.kept if each["name"] == name)
            end, new = edits.get(start, (start, b""))
            edits[start] = end, f"\n#define {name} supersonic_{self.name}_{name}\n".encode() + new
        for each in self.dropped:
            start, end = span(each)
            if body(each) and "expansionLoc" in each["range"]["end"]:
                continue  # The definition ends inside a macro, so its extent in the text is unknown.
            if not body(each) and (semicolon := self.source.find(b";", end)) >= 0:
                end = semicolon + 1
            edits[start] = end, self._directives(start, end)
        text, done = b"", 0
        for start, (end, new) in sorted(edits.items()):
            if start >= done:
                text, done = text + self.source[done:start] + new, end
        return text + self.source[done:] + "".join(f"\n#undef {name}" for name in renamed).encode() + b"\n"

    def _relink(self, declaration: Json, linkage: bytes, edits: Edits) -> None:
        """Add to `edits` an edit that gives the declaration this linkage."""
        start, name = span(declaration)[0], place(declaration["loc"]).get("offset", 0)
        if start >= name or start in edits:
            return
        specifiers = self.source[start:name]
        if declaration.get("storageClass") == "static" and not re.search(rb"\bstatic\b", specifiers):
            edits[start] = start, _UNUSED  # A macro makes it static.
        else:
            edits[start] = name, linkage + _LINKAGE.sub(b"", specifiers).lstrip(b" ")

    def _directives(self, start: int, end: int) -> bytes:
        """Return the preprocessor directives in a removed range that affect the text after it."""

        def without_comment(found: re.Match[bytes]) -> bytes:
            return b" " if found[0].startswith(b"/") else found[0]

        lines = _LASTING_DIRECTIVE.findall(COMMENT_OR_STRING.sub(without_comment, self.source[start:end]))
        return b"".join(b"\n" + line + b"\n" for line in lines)


def _is_definition(declaration: Json) -> bool:
    if declaration["kind"] == "FunctionDecl":
        return body(declaration) is not None
    return "init" in declaration or declaration.get("storageClass") != "extern"


def _defines_a_type(source: bytes, declaration: Json) -> bool:
    """Return whether a declaration also defines a type, as `enum { A, B } state = A;` does."""
    return b"{" in source[span(declaration)[0] : place(declaration["loc"])["offset"]] and not body(declaration)
