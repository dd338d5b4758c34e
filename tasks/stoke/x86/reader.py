"""Reads AT&T assembly, as gcc and clang print it, into the statements of one function."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from supersonic.protocol import BadInput
from supersonic.protocol.errors import suggestion
from supersonic_tasks.stoke.x86 import constant_data
from supersonic_tasks.stoke.x86.graph import Port
from supersonic_tasks.stoke.x86.registers import PARTS, PRESERVED

_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|/\*.*?\*/|(?:#|//)[^\n]*', re.DOTALL)
_LABEL = re.compile(r"\s*([\w.$@]+)\s*:")
_STATEMENT = re.compile(r"(?:(rep[ez]?|notrack|bnd|lock)\s+)?(\S+)\s*(.*)", re.IGNORECASE | re.DOTALL)
_COMMA = re.compile(r",(?![^(]*\))")
_HARMLESS = re.compile(r"\.(cfi_\w+|p2align[wl]?|b?align|file|globl|global|type|hidden|weak|ident|text|att_syntax)")
_PREPROCESSOR = re.compile(r"^[ \t]*#[ \t]*(ifn?def \w+\s*$|endif\b|define \w+|include [<\"])", re.MULTILINE)


@dataclass(frozen=True)
class Statement:
    """An instruction, a directive or a label, with the number of its line."""

    line: int
    mnemonic: str
    """The mnemonic, the directive, or the label with its colon."""
    operands: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.mnemonic[:-1] if self.mnemonic.endswith(":") else ""

    def __str__(self) -> str:
        return f"{self.mnemonic} {', '.join(self.operands)}".strip()


@dataclass(frozen=True)
class Function:
    name: str
    statements: tuple[Statement, ...]
    constants: tuple[tuple[str, bytes], ...] = ()
    """The read-only data that a compiler's function names."""

    def undefined(self) -> set[str]:
        """Return the symbols that it names, other than its own labels and constants."""
        operands = " ".join(operand for each in self.statements for operand in each.operands)
        named = set(re.findall(r"(?<![%@\w.$])[A-Za-z_.][\w.$]*", operands))
        return named - {each.label for each in self.statements} - {name for name, _ in self.constants}


def read(text: str, file: str, function: str = "", source_lines: bool = False) -> Function:
    """Read the named function, or the only one, from assembly text. `file` names the text in messages.

    With `source_lines`, statements are numbered by the C lines that `.loc` directives give.
    """
    if file.endswith(".S") and (found := _PREPROCESSOR.search(text)):
        line = text.count("\n", 0, found.start()) + 1
        raise BadInput(f"{file}, line {line}: the preprocessor is not run: give the output of `gcc -E`")
    statements = _all_statements(text, source_lines)
    if any(each.mnemonic == ".intel_syntax" for each in statements):
        raise BadInput(f"{file} is in Intel syntax: give AT&T syntax (compile without -masm=intel)")
    places = _functions(statements)
    labels = {each.label: number for number, each in enumerate(statements) if each.label} | places
    if function and function not in labels:
        raise BadInput(f"{file} has no function '{function}'.{suggestion(function, places)}")
    if not function and len(places) > 1:
        raise BadInput(f"{file} has several functions: choose one of {', '.join(places)} with --function")
    name = function or next(iter(places), "")
    body: list[Statement] = []
    for number in range(labels.get(name, -1) + 1, len(statements)):
        each = statements[number]
        if each.mnemonic in (".size", ".cfi_endproc"):
            break
        at_start = all(earlier.label for earlier in body)
        if not (_HARMLESS.fullmatch(each.mnemonic) or (each.mnemonic == ".section" and at_start)):
            body.append(each)
    if all(each.label for each in body):
        raise BadInput(f"{file} holds no instructions")
    return Function(name or "kernel", tuple(body))


def read_compiled(text: str, file: str, function: str, source_lines: bool = False) -> Function:
    """Read a compiler's listing, without the labels and the traps that follow the function's last instruction."""
    statements = read(text, file, function, source_lines).statements
    while len(statements) > 1 and (statements[-1].label or statements[-1].mnemonic == "int3"):
        if any(statements[-1].label in each.operands for each in statements):
            break
        statements = statements[:-1]
    data, named = constant_data.read(text), re.findall(r"[\w.$]+", " ".join(map(str, statements)))
    return Function(function, statements, tuple((each, data[each]) for each in dict.fromkeys(named) if each in data))


def exported(text: str) -> set[str]:
    """Return the global and weak symbols that a compiler's listing defines."""
    statements = _all_statements(text, False)
    visible = {each.operands[0] for each in statements if each.mnemonic in (".globl", ".weak")}
    return visible & {each.label for each in statements}


def _functions(statements: Sequence[Statement]) -> dict[str, int]:
    """Map each function to the index of its label. If no directive declares one, a label before any code counts."""
    labels = {each.label: number for number, each in enumerate(statements) if each.label}
    typed = [each for each in statements if each.mnemonic == ".type" and each.operands[1:] == ("@function",)]
    declared = typed or [each for each in statements if each.mnemonic in (".globl", ".global") and each.operands]
    # STOKE's own files put a dot before the name.
    found = {name: labels.get(name, labels.get(f".{name}")) for name in (each.operands[0] for each in declared)}
    first = next((each for each in statements if not each.mnemonic.startswith(".")), Statement(0, ""))
    leading = {first.label: labels[first.label]} if first.label and not first.label.isdecimal() else {}
    return {name: number for name, number in found.items() if number is not None} or leading


@functools.lru_cache(8)
def _all_statements(text: str, source_lines: bool) -> tuple[Statement, ...]:
    """A scan reads many functions from one listing."""
    return tuple(_statements(text, source_lines))


def _statements(text: str, source_lines: bool) -> Iterator[Statement]:
    text = _COMMENT.sub(lambda found: "\n" * found[0].count("\n") or " ", re.sub(r"\r\n?", "\n", text))
    source, own_file = 0, ""
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        for part in re.sub(r"\b(rep[ez]?)\s*;", r"\1 ", line).split(";"):
            while label := _LABEL.match(part):
                if not label[1].startswith("."):  # A function's first `.loc` names its own file.
                    own_file = ""
                yield Statement(source or number, f"{label[1]}:")
                part = part[label.end() :]
            if found := _STATEMENT.fullmatch(part.strip()):
                mnemonic = " ".join(filter(None, found.groups()[:2])).lower()
                operands = tuple(each.strip() for each in _COMMA.split(found[3])) if found[3] else ()
                if mnemonic != ".loc":
                    yield Statement(source or number, mnemonic, operands)
                elif source_lines and (place := re.match(r"(\d+)\s+(\d+)", found[3])):
                    own_file = own_file or place[1]
                    if place[1] == own_file:
                        source = int(place[2]) or source


def ports(option: str, text: str) -> tuple[Port, ...]:
    """Parse a set of registers such as `{ %edi %rsi }`. Callee-saved ones are left out, since no code may use them."""
    found: dict[str, Port] = {}
    for word in re.findall(r"[^\s{},]+", text):
        register, width = PARTS.get(word.removeprefix("%").lower(), ("", 0))
        if not register:
            raise BadInput(f"--{option}: '{word}' is no general-purpose register, such as %rdi, %eax, %si or %cl")
        if register not in PRESERVED and width > found.get(register, Port("", 0)).width:
            found[register] = Port(register, width)
    return tuple(found.values())
