"""Finds the macros on which a function's meaning depends, so that a rewrite is used only where they are as proved.

The function depends on every declaration that it names, and on those that they name. It depends on the macros in the
text of all these, and on those that an `#if` in or around them tests. A guard compares each with what it was.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.stoke.compile import dialects
from supersonic_tasks.stoke.compile.compilation import Compilation
from supersonic_tasks.stoke.compile.includes import Includes
from supersonic_tasks.stoke.compile.preprocessor_output import Declaration, Inclusion, Macro, Preprocessed, text_of
from supersonic_tasks.stoke.compile.source_text import EVERY_NAME, NAME, Conditional

_DEFINED, _TESTED, _EXPANDED = range(3)
"""How much of a macro matters: whether it is defined, its value in an `#if`, or its text."""
_IMPLIED = {r"\bassert\b": "NDEBUG", r"(?<!signed )\bchar\b": "__CHAR_UNSIGNED__"}
_UNREPEATABLE = re.compile(
    r"__(LINE|COUNTER|DATE|TIME|TIMESTAMP|INCLUDE_LEVEL|(BASE_)?FILE(_NAME)?)__|__has_(include|embed|feature).*"
)
_NO_MACRO = re.compile(r"__(has|is)_\w+|defined|and|or|not|__VA_ARGS__")
_PASTED = re.compile(r"(\w+)(?:\s*##\s*\w+)+")
_SPECIFIERS = re.compile(r"(\s*(static|extern|_*inline_*|__attribute__ ?\(\(\s*_*(always_inline|unused)_*\s*\)\)))+")


@dataclass(frozen=True)
class Guard:
    """The conditions under which a function is the one that was proved."""

    tests: tuple[str, ...] = ()
    """Conditions for the preprocessor."""
    comparisons: tuple[str, ...] = ()
    """Constant conditions in C."""
    probes: tuple[str, ...] = ()
    """The expressions that show the flags which bear on it and set no macro."""


def guard_under(compilation: Compilation, file: Path, line: int, includes: Includes) -> Guard:
    """Return a function's guard in one compilation, with a comparison for each of its probes."""
    guard = guard_of(compilation.preprocessed(), file, line, includes)
    return replace(guard, comparisons=(*guard.comparisons, *dialects.comparisons(guard.probes, compilation)))


def guard_of(unit: Preprocessed, file: Path, line: int, includes: Includes) -> Guard:
    """Return the guard of the function whose body opens on a line. Raise `BadInput` if none would be enough."""
    found = [
        (declaration, inclusion)
        for declaration in unit.declarations
        for inclusion, (first, last) in declaration.lines.items()
        if inclusion.file == file and first <= line <= last
    ]
    if len({inclusion for _, inclusion in found}) != 1:
        raise BadInput("its file is included more than once" if found else "it is not compiled where it is written")
    declarations, inside = [declaration for declaration, _ in found], found[0][1]
    if _may_be_constexpr(unit, inside, line, unit.macros_at(declarations[0])):
        raise BadInput("it is constexpr")
    return _Dependencies(unit, declarations, inside, line, includes).guard()


def _may_be_constexpr(unit: Preprocessed, inside: Inclusion, line: int, macros: Mapping[str, Macro]) -> bool:
    """Return whether a function's head says so in any configuration. A rewrite cannot be evaluated by a compiler."""
    texts = [each.text for each in unit.inclusions if each.text]
    head = [inside.text.code[each] for each in inside.text.extent(line, line)] if inside.text else []
    names = NAME.findall(" ".join(head))
    for name in names:
        bodies = [body for text in texts for _, body in text.definitions.get(name, ())]
        names += set(NAME.findall(" ".join([*bodies, macros[name].body if name in macros else ""]))) - set(names)
    return "constexpr" in names or "consteval" in names


class _Dependencies:
    def __init__(
        self, unit: Preprocessed, own: list[Declaration], inside: Inclusion, line: int, includes: Includes
    ) -> None:
        """`own` are the declarations on the function's line."""
        self._unit, self._inside, self._macros = unit, inside, unit.macros_at(own[0])
        read = [each.file for each in unit.inclusions if each.text and each.file.is_file()]
        self._includes = includes.with_files(read)
        texts = [(each.name, text_of(each)) for each in self._includes.reached_from(*read)]
        self._setters = defaultdict[str, set[str]](set)
        """For each macro, the names of the files that may set it in some configuration."""
        for file, text in [*texts, (inside.file.name, inside.text)]:
            for name in text.definitions if text else ():
                self._setters[name].add(file)
        self._given = {each for parent, at in inside.chain(line) if parent.text for each in parent.text.around(at)}
        """The conditionals without which there is no function."""
        self._needs: dict[str, int] = {}
        self._positions: dict[str, set[tuple[int, ...]]] = {}
        self._own_positions = {inside.position(own[0].lines[inside][0]), inside.position(line)}
        declarations, names = self._closure(own)
        self._probes = dialects.probes_for([token for each in declarations for token in each.tokens])
        for declaration in declarations:
            self._read(declaration)
        for each in unit.inclusions:
            for name in (names | {EVERY_NAME}) & each.text.optional.keys() if each.text else ():
                for at in each.text.optional[name] if each.text else ():
                    self._enclosed(each, at, range(at, at + 1))

    def guard(self) -> Guard:
        tests, comparisons = [], []
        for name, need in sorted(self._needs.items()):
            macro = self._macros.get(name)
            if need == _EXPANDED and name not in self._setters and (not macro or macro.is_system):
                continue
            self._require_unchanged(name)
            if not macro:
                tests.append(f"!defined({name})")
            elif need == _DEFINED or (macro.is_system and name not in self._setters):
                tests.append(f"defined({name})")
            elif need == _TESTED and not macro.parameters and re.fullmatch(r"\d\w*", macro.body):
                tests.append(f"defined({name}) && {name} + 0 == {macro.body}")
            elif not _SPECIFIERS.fullmatch(macro.body):
                tests.append(f"defined({name})")
                comparisons.append(_comparison(name, macro, [*self._macros, *self._setters]))
        return Guard(tuple(tests), tuple(comparisons), self._probes)

    def _closure(self, own: list[Declaration]) -> tuple[list[Declaration], set[str]]:
        """Return the declarations that the function needs, and the names that they use."""
        found, names = list(own), set[str]()
        for declaration in found:
            used = set(declaration.tokens)
            if declaration in own:  # Its prototypes do not matter, unless it calls an overload.
                used -= {name for name in declaration.names if declaration.tokens.count(name) == 1}
            for name in used - names:
                for other in self._unit.by_name.get(name, ()):
                    if other not in found:
                        self._require_only_choice(other, name)
                        found.append(other)
            names |= used
        return found, names

    def _require_only_choice(self, declaration: Declaration, name: str) -> None:
        """No macro tells which file a build's include path finds, or what an including file declares."""
        for each in declaration.lines:
            is_below = self._inside in dict(each.chain(0))
            if not is_below and each.file not in self._includes.reached_from(self._inside.file):
                raise BadInput("it depends on a declaration that its file does not include")
            versions = self._includes.versions_of(each.file, each.parent.file) if each.parent else ()
            if each is not self._inside and any(name.encode() in other.read_bytes() for other in versions):
                raise BadInput("it depends on a declaration in a header of which there are several versions")

    def _read(self, declaration: Declaration) -> None:
        for inclusion, (first, last) in declaration.lines.items():
            if not (text := inclusion.text) or text.is_renumbered:
                raise BadInput("it depends on a file with #line directives")
            for line in (extent := text.extent(first, last)):
                if text.code[line].strip() or (first < line and line in text.includes):
                    self._enclosed(inclusion, line, extent, declaration.names)
                    self._need(text.code[line] + text.includes.get(line, ""), _EXPANDED, inclusion.position(line))

    def _enclosed(self, inclusion: Inclusion, line: int, extent: range, declared: Collection[str] = ()) -> None:
        """Depend on whatever decides that a line is compiled. `extent` is all of the line's declaration."""
        for parent, at in inclusion.chain(line):
            if not parent.text:
                continue
            self._need(parent.text.includes.get(at, ""), _EXPANDED, parent.position(at))
            for each in set(parent.text.around(at)) - self._given:
                is_whole = parent is not inclusion or (each.first < extent[0] and extent[-1] < each.last)
                if not (is_whole and (marker := self._marker(parent, each))):
                    self._need(" ".join(each.tests), _TESTED, parent.position(each.first))
                elif "_H" not in marker.upper():  # A build may set it, and define the names as macros.
                    for name in declared:
                        self._setters.setdefault(name, set())

    def _marker(self, inclusion: Inclusion, conditional: Conditional) -> str:
        """Return the macro by which a conditional merely keeps its text from being read twice, if it does."""
        tested = re.fullmatch(r"!\s*defined[\s(]*(\w+)[\s)]*", " | ".join(conditional.tests))
        if not tested or len(self._setters.get(tested[1], ())) != 1:
            return ""
        start, end = inclusion.position(conditional.first), inclusion.position(conditional.last)
        return tested[1] if any(start < position < end for position, _ in self._directives(tested[1])) else ""

    def _directives(self, name: str) -> Iterator[tuple[tuple[int, ...], str]]:
        """Yield the position and the text of each `#define` and `#undef` of a macro, in all branches."""
        for each in self._unit.inclusions:
            for line, directive in each.text.definitions.get(name, ()) if each.text else ():
                yield each.position(line), directive

    def _need(self, text: str, need: int, position: tuple[int, ...]) -> None:
        for name, own_need in _names(text, need):
            if _UNREPEATABLE.fullmatch(name):
                raise BadInput(f"it depends on {name}")
            positions = self._positions.setdefault(name, set())
            if _NO_MACRO.fullmatch(name) or (position in positions and self._needs[name] >= own_need):
                continue
            positions.add(position)
            self._needs[name] = max(own_need, self._needs.get(name, _DEFINED))
            if own_need != _DEFINED and (macro := self._macros.get(name)) and not macro.is_system:
                free = [
                    each for each in re.split(r"([\w$]+)", macro.body) if each not in NAME.findall(macro.parameters)
                ]
                self._need("".join(free), own_need, position)

    def _require_unchanged(self, name: str) -> None:
        """A guard sees a macro as it is at the function, so no branch may set it between there and a use."""
        positions = self._positions[name] | self._own_positions
        for position, directive in self._directives(name):
            is_seen = name not in self._macros and directive.startswith("define")  # It would fail `!defined`.
            if not is_seen and min(positions) < position < max(positions):
                raise BadInput(f"it depends on {name}, which is set between its use and the function")


def _names(text: str, need: int) -> Iterator[tuple[str, int]]:
    yield from ((name, _DEFINED) for pattern, name in _IMPLIED.items() if re.search(pattern, text))
    for defined, name in re.findall(rf"(\bdefined\b[\s(]*)?({NAME.pattern})", text):
        yield name, _DEFINED if defined else need


def _comparison(name: str, macro: Macro, macros: Collection[str]) -> str:
    def pasted(found: re.Match[str]) -> str:
        """Join what cannot make the name of one of the `macros`, on which the function would depend unseen."""
        is_open = found[1] in NAME.findall(macro.parameters) and not re.search(r"##\s*[uUlL]+$", found[0])
        may_be_macro = is_open or any(each.startswith(found[1]) and each != name for each in macros)
        return found[0] if may_be_macro else re.sub(r"[\s#]", "", found[0])

    body = _PASTED.sub(pasted, macro.body).replace("__VA_ARGS__", "supersonic_rest")
    if "#" in body or body.count("(") != body.count(")"):
        raise BadInput("it depends on a macro that cannot be compared, such as one that pastes names")
    parameters = re.sub(r"(?<=\w)\.\.\.", "", macro.parameters).replace("...", "supersonic_rest")
    return f"SUPERSONIC_SAME(({name}{parameters}), ({body}))"
