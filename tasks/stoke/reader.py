"""Reads AT&T assembly, as gcc and clang print it, into the statements of one function."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from supersonic.protocol import BadInput
from supersonic.protocol.errors import suggestion
from supersonic_tasks.stoke.graph import Port
from supersonic_tasks.stoke.registers import PARTS, PRESERVED

_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|/\*.*?\*/|(?:#|//)[^\n]*', re.DOTALL)
_LABEL = re.compile(r"\s*([\w.$@]+)\s*:")
_STATEMENT = re.compile(r"(?:(rep[ez]?|notrack|bnd|lock)\s+)?(\S+)\s*(.*)", re.IGNORECASE | re.DOTALL)
_COMMA = re.compile(r",(?![^(]*\))")
_HARMLESS = re.compile(r"\.(cfi_\w+|p2align[wl]?|b?align|file|globl|global|type|hidden|weak|ident|text|att_syntax)")
_ENDS = (".size", ".cfi_endproc", ".section", ".data", ".bss")


@dataclass(frozen=True)
class Statement:
    line: int
    mnemonic: str
    """A label ends in a colon."""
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


def read(text: str, file: str, function: str = "", source_lines: bool = False) -> Function:
    """With `source_lines`, statements are numbered by the C lines that `.loc` directives give."""
    statements = list(_statements(text, source_lines))
    if any(each.mnemonic == ".intel_syntax" for each in statements):
        raise BadInput(f"{file} is in Intel syntax: give AT&T syntax (compile without -masm=intel)")
    labels = [each.label for each in statements if each.label]
    declared = [
        each.operands[0]
        for each in statements
        if each.mnemonic == ".type" and each.operands[1:] in (("@function",), ("%function",))
    ]
    names = [each for each in declared if each in labels] or [
        each for each in labels if each[0].isalpha() or each[0] == "_"
    ][:1]
    if function and function not in labels:
        raise BadInput(f"{file} has no function '{function}'.{suggestion(function, names)}")
    if not function and len(names) > 1:
        raise BadInput(f"{file} has several functions: choose one of {', '.join(names)} with --function")
    name = function or (names[0] if names else "")
    first = next(number + 1 for number, each in enumerate(statements) if each.label == name) if name else 0
    body: list[Statement] = []
    for each in statements[first:]:
        if (each.mnemonic in _ENDS and (name or body)) or each.label in declared:
            break
        if not _HARMLESS.fullmatch(each.mnemonic) and each.mnemonic not in _ENDS:
            body.append(each)
    if all(each.label for each in body):
        raise BadInput(f"{file} holds no instructions")
    return Function(name or "kernel", tuple(body))


def _statements(text: str, source_lines: bool) -> Iterator[Statement]:
    text = _COMMENT.sub(lambda found: "\n" * found[0].count("\n") or " ", re.sub(r"\r\n?", "\n", text))
    source = 0
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        for part in re.sub(r"\b(rep[ez]?)\s*;", r"\1 ", line).split(";"):
            while label := _LABEL.match(part):
                yield Statement(source or number, f"{label[1]}:")
                part = part[label.end() :]
            if found := _STATEMENT.fullmatch(part.strip()):
                mnemonic = " ".join(filter(None, found.groups()[:2])).lower()
                operands = tuple(each.strip() for each in _COMMA.split(found[3])) if found[3] else ()
                if mnemonic != ".loc":
                    yield Statement(source or number, mnemonic, operands)
                elif source_lines and (place := re.match(r"\d+\s+(\d+)", found[3])):
                    source = int(place[1]) or source


def ports(option: str, text: str) -> tuple[Port, ...]:
    """A set of registers, as `{ %edi %rsi }`. Those that a function must preserve are left out: none is touched."""
    found: dict[str, Port] = {}
    for word in re.findall(r"[^\s{},]+", text):
        register, width = PARTS.get(word.removeprefix("%").lower(), ("", 0))
        if not register:
            raise BadInput(f"--{option}: '{word}' is no general-purpose register, such as %rdi, %eax, %si or %cl")
        if register not in PRESERVED and width > found.get(register, Port("", 0)).width:
            found[register] = Port(register, width)
    return tuple(found.values())
