"""Finds the entries of the instruction table that one statement stands for."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from supersonic_tasks.stoke.x86.graph import signed
from supersonic_tasks.stoke.x86.instructions import NAMED, TABLE, Instruction
from supersonic_tasks.stoke.x86.reader import Statement
from supersonic_tasks.stoke.x86.registers import CONDITIONS, HIGH_BYTES, PARTS, PRESERVED, SUFFIX, SYNONYMS

_SHORTHAND = {
    "cltq": ("movslq", "%eax", "%rax"),
    "cwtl": ("movswl", "%ax", "%eax"),
    "cbtw": ("movsbw", "%al", "%ax"),
}
_INTEL = {"cdqe": "cltq", "cwde": "cwtl", "cbw": "cbtw", "cdq": "cltd", "cqo": "cqto", "cwd": "cwtd"}
_ADDRESS = re.compile(r"([^(]*)(?:\(\s*(%\w+)?\s*(?:,\s*(%\w+)\s*(?:,\s*([1248])\s*)?)?\))?")
_NUMBER = re.compile(r"([-+]?)\s*(0x[0-9a-f]{1,16}|0b[01]{1,64}|0[0-7]{0,22}|[1-9][0-9]{0,19})")


class Unreadable(Exception):
    """A statement cannot be modelled. The message is a noun phrase for it, such as "a call"."""


@dataclass(frozen=True)
class Form:
    """An entry of the instruction table, with the operands that one statement gives it."""

    instruction: Instruction
    sources: tuple[str, ...]
    """The registers that hold `a`, `b` and `c`."""
    destination: str = ""
    immediate: int = 0
    condition: int = 0
    keeps_flags: bool = False
    """Whether to ignore the entry's effect on the flags, because the statement leaves them alone."""


def condition(name: str) -> int:
    """Return the number of a condition code such as `ne`, or -1 if there is no such code."""
    name = SYNONYMS.get(name, name)
    return CONDITIONS.index(name) if name in CONDITIONS else -1


def match(statement: Statement) -> list[Form]:
    """Return one form for each register that the statement writes. Raise `Unreadable` if the table has none."""
    mnemonic, operands = _normalise(statement.mnemonic, tuple(each.lower() for each in statement.operands))
    _reject_unsupported(mnemonic, operands)
    if re.fullmatch("xchg[bwlq]?", mnemonic) and len(operands) == 2:
        moves = (Statement(0, "mov" + mnemonic[4:], order) for order in (operands, operands[::-1]))
        return [form for each in moves for form in match(each)]
    if re.fullmatch("mulx[lq]?", mnemonic) and len(operands) == 3 and operands[1] != operands[2]:
        # The table's mulx gives only the high half. The low half is that of imul.
        low, high = (match(Statement(0, mnemonic, (operands[0], each, each)))[0] for each in operands[1:])
        return [replace(low, instruction=NAMED[f"imul{SUFFIX[low.instruction.width]}.bt"], keeps_flags=True), high]
    forms = [form for each, code in _spellings().get(mnemonic, ()) if (form := _fit(each, operands, code))]
    if not forms:
        raise Unreadable(
            "an unsupported form of an instruction" if mnemonic in _spellings() else "an unsupported instruction"
        )
    return forms if forms[0].instruction.clobbers else forms[:1]


def _normalise(mnemonic: str, operands: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """Rewrite synonyms and implicit operands as the instruction table spells them."""
    mnemonic = _INTEL.get(mnemonic, mnemonic)
    if mnemonic in _SHORTHAND and not operands:
        return _SHORTHAND[mnemonic][0], _SHORTHAND[mnemonic][1:]
    for synonym, usual in (("^sal", "shl"), ("^movabs", "mov"), ("^rep[ez] ", "rep ")):
        mnemonic = re.sub(synonym, usual, mnemonic)
    if re.fullmatch("mov[sz]x|movsxd", mnemonic) and operands:
        mnemonic = mnemonic[:4] + SUFFIX[PARTS.get(operands[0][1:], ("", 8))[1]]
    if re.fullmatch("(sh[lr]|sar|ro[lr])[bwlq]?", mnemonic) and len(operands) == 1:
        operands = ("$1", *operands)
    if re.fullmatch("sh[lr]d[lq]?", mnemonic) and len(operands) == 2:
        operands = ("%cl", *operands)
    if mnemonic.startswith("imul") and len(operands) == 2 and operands[0].startswith("$"):
        operands = (*operands, operands[1])
    return mnemonic, operands


def _reject_unsupported(mnemonic: str, operands: tuple[str, ...]) -> None:
    """Raise `Unreadable` for calls, loops, floating point, memory accesses and callee-saved registers."""
    if mnemonic.startswith(("call", "syscall")):
        raise Unreadable("a call")
    if mnemonic.startswith("loop"):
        raise Unreadable("a loop")
    if re.match(r"f[a-z]{2}", mnemonic) or any(re.search(r"%([xyz]?mm\d|st\b)", each) for each in operands):
        raise Unreadable("floating point or vectors")
    addresses = [each for each in operands if not re.fullmatch(r"%\w+|\$.*|", each)]
    is_arithmetic = re.fullmatch("lea[wlq]?", mnemonic) and "%rip" not in "".join(operands)
    if re.match("push|pop[qw]?$|leave", mnemonic) or (addresses and not is_arithmetic and mnemonic in _spellings()):
        raise Unreadable("a memory access")
    for name in re.findall(r"%(\w+)", " ".join(operands)):
        if HIGH_BYTES.get(name, PARTS.get(name, ("",))[0]) in PRESERVED:
            raise Unreadable(f"%{name}, a register that a function must preserve")


@functools.cache
def _spellings() -> dict[str, list[tuple[Instruction, int]]]:
    """Map each mnemonic, with and without its size suffix, to its table entries and their condition numbers."""
    found: dict[str, list[tuple[Instruction, int]]] = {}
    for each in (each for each in TABLE if each.family not in ("none", "lookup")):
        for name in (*CONDITIONS, *SYNONYMS) if each.condition == "any" else ("",):
            for mnemonic in {each.mnemonic(name), each.stem + name}:
                found.setdefault(mnemonic, []).append((each, max(condition(name), 0)))
    return found


def _fit(instruction: Instruction, operands: tuple[str, ...], code: int) -> Form | None:
    """Bind the operands to a table entry, or return None if they do not fit it."""
    if len(operands) != len(instruction.operands):
        return None
    places, immediate = dict(instruction.pins), 0
    try:
        for kind, text in zip(instruction.operands, operands, strict=True):
            if kind == "i":
                immediate = _immediate(instruction, text[1:] if text.startswith("$") else "")
            elif kind in "mM":
                immediate, names = _address(instruction, text, displaced=kind == "M")
                places |= zip("ab", names, strict=False)
            else:
                roles = "ad" if kind[0] == "t" else kind[0]
                for role in roles:
                    if places.setdefault(role, name := _register(text, int(kind[1:]))) != name:
                        return None
    except ValueError:
        return None
    sources = tuple(places[role] for role in "abc"[: instruction.arity])
    return Form(instruction, sources, places.get("d", ""), immediate, code)


def _register(text: str, *widths: int) -> str:
    name = text[1:] if text.startswith("%") else ""
    register, width = (name, 8) if name in HIGH_BYTES else PARTS.get(name, ("", 0))
    if width not in widths:
        raise ValueError(text)
    return register


def _number(text: str) -> int:
    found = _NUMBER.fullmatch(text.strip())
    if not found:
        raise ValueError(text)
    return int(found[1] + found[2], 8 if re.fullmatch(r"0\d+", found[2]) else 0)


def _immediate(instruction: Instruction, text: str) -> int:
    value, width = _number(text), instruction.width
    if instruction.immediate in ("count", "bit"):
        value = value & (63 if width == 64 else 31) if -128 <= value < 256 else -1
        lowest = 1 if instruction.immediate == "count" else 0
        fits = lowest <= value < width
    else:
        fits = -(1 << width - 1) <= value < 1 << width
        value = signed(value, width)
        fits &= instruction.immediate == "wide" or value == signed(value, 32)
    if not fits:
        raise ValueError(text)
    return value


def _address(instruction: Instruction, text: str, displaced: bool) -> tuple[int, Iterator[str]]:
    """Return the displacement and the registers of an address. Raise `ValueError` if it does not fit the entry."""
    found = _ADDRESS.fullmatch(text)
    if not found:
        raise ValueError(text)
    names = [each for each in found.group(2, 3) if each]
    offset = _immediate(instruction, found[1].strip() or "0")
    if (len(names), int(found[4] or 1)) != (instruction.arity, instruction.scale) or (offset and not displaced):
        raise ValueError(text)
    return offset, iter([_register(each, 64, instruction.width) for each in names])
