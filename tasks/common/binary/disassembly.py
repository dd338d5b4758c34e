"""Reads from `objdump` what each function of an ELF file refers to, and which kinds of instruction it has.

Both LLVM's objdump and GNU's work. The compiler's own knows every instruction that the compiler can emit.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object, Symbol

OPTIONS = ("--disassemble", "--reloc", "--no-show-raw-insn")

BRANCH = "a conditional branch"
BARE_RETURN, BARE_INDIRECT = "a return that bypasses the thunk", "an indirect branch that bypasses the thunk"
BARRIER, NO_BARRIER = "a speculation barrier", "a return or indirect jump without its speculation barrier"
INDIRECT_CALL, INDIRECT_JUMP = "an indirect call", "an indirect jump"
LANDING_PAD, SIGNED_RETURN = "its landing pad", "the protection of its return address"
INTERRUPT_RETURN = "its return from an interrupt"

_ARM_IF = "(?:eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"
_X86_LEAVE, _ARM_LEAVE = r"(?:repz? )?ret[lq]?\b.*|(?:notrack )?jmp[lq]? \*.*", r"bx \w+|pop(?:\.w)? .*pc\}"
_X86 = {
    BRANCH: r"(?:bnd )?(?:j(?!mp)[a-z]+|loop[a-z]*)\b",
    BARE_RETURN: r"(?:repz? )?ret[lq]?\b",
    BARE_INDIRECT: r"(?:notrack )?(?:jmp|call)[lq]? \*",
    INDIRECT_CALL: r"(?:notrack )?call[lq]? \*(?!.*%rip)",
    INDIRECT_JUMP: r"(?:notrack )?jmp[lq]? \*(?!.*%rip)",
    BARRIER: rf"(?:{_X86_LEAVE})\nint3",
    NO_BARRIER: rf"(?:{_X86_LEAVE})\n(?!int3)",
    LANDING_PAD: r"\Aendbr",
    INTERRUPT_RETURN: r"u?iret",
}
_PATTERNS = {
    objects.X86: _X86,
    objects.X86_64: _X86,
    objects.ARM: {
        BRANCH: rf"(?:(?:b|bl|bx|blx){_ARM_IF}|cbn?z|tb[bh]|le|wls)\b"
        rf"|(?:pop|ldm\w*|ldr|mov){_ARM_IF}\S* (?:pc,|.*pc\}})",
        INDIRECT_CALL: r"blx (?:r\d|ip|lr)",
        INDIRECT_JUMP: r"bx (?!lr)",
        BARRIER: rf"(?:{_ARM_LEAVE})\n(?:dsb|sb)\b",
        NO_BARRIER: rf"(?:{_ARM_LEAVE})\n(?!dsb|sb\b)",
        LANDING_PAD: r"\A(?:bti|pacbti|hint\S* #(?:0xf|0xd|15|13)\b)",
        SIGNED_RETURN: r"pac|hint\S* #(?:0x1d|0xd|29|13)\b",
        INTERRUPT_RETURN: r"subs pc, lr|ldm.*pc\}\^|eret|bxns",
    },
    objects.AARCH64: {
        BRANCH: r"bc?\.\w+|[ct]bn?z\b",
        BARE_INDIRECT: r"blr ",
        INDIRECT_CALL: r"blr ",
        INDIRECT_JUMP: r"br ",
        BARRIER: r"(?:ret|br ).*\n(?:dsb|sb)\b",
        NO_BARRIER: r"(?:ret|br ).*\n(?!dsb|sb\b)",
        LANDING_PAD: r"\A(?:bti|paci[ab]sp)",
        SIGNED_RETURN: r"paci[ab]|str x30, \[x18\]",
        INTERRUPT_RETURN: r"eret",
    },
    objects.WASM: {BRANCH: r"(?:br_if|br_table|if)\b"},
    objects.RISCV: {
        BRANCH: r"(?:c\.)?b(?:eq|ne|lt|ge|gt|le)[uz]?\b",
        INDIRECT_CALL: r"(?:c\.)?jalr [as]\d+$",
        INDIRECT_JUMP: r"(?:c\.)?jr [ast]\d+$",
        LANDING_PAD: r"\A(?:lpad|auipc zero)",
        SIGNED_RETURN: r"(?:c\.)?sspush|addi gp, ?gp",
        INTERRUPT_RETURN: r"(?:[msu]|mn)ret",
    },
}
_GENERIC_PATTERNS = {
    BRANCH: r"(?:br?|j)(?:eq|ne|lt|le|gt|ge|lo|hi|hs|sh|cc|cs|mi|pl|n?z|n?c|dnz)",
    INTERRUPT_RETURN: r"reti|eret|rte|rf[ei]",
}
"""The patterns for any other processor: the mnemonics that most of them share."""

_HEADING = re.compile(r"^[0-9a-f]+ <(.+)>:$|^Disassembly of section .*", re.M)
_INSTRUCTION = re.compile(r"^ *([0-9a-f]+): *\t(.*)", re.M)
_RELOCATION = re.compile(r"^\t+ *[0-9a-f]+: +R_\w+\s+(\S+?)([+-](?:0x)?[0-9a-f]+)?$", re.M)
# If a relocation follows, the printed target is only a placeholder that the linker will replace.
_TARGET = re.compile(r"<([^>+\n]+)>.*\n(?!\t+ *[0-9a-f]+: +R_)")
# A call or jump, with its operands and any relocation. RISC-V has the relocation on an `auipc` before it.
_TRANSFER = re.compile(r"^ *[0-9a-f]+: *\t(call|[bj]|auipc)(\S*)(.*)\n(\t+ *[0-9a-f]+: +R_.*)?", re.M)
_CALL = re.compile(r"call[lq]?|bl|blx|jal|jalr|auipc")
_FUSED = re.compile(r"^v?fn?m(?:add|sub|l[as]|[as]\.)", re.M)
_MULTIPLY = re.compile(r"^(?:v?mul[sp][sdh]\b|fn?mul|vn?(?:mul|ml[as])\S*\.f)", re.M)
_VECTOR = r"v?(?:p(?!ush|op|refetch|ause|xor)[a-z]+|[a-z0-9]+p[sd]) .*%[xyz]mm|.* v\d+\.\d+[bhsd]"
SELECT = re.compile(r"^(?:cmov|set|sbb|cs(?:el|et|inc|inv|neg)|it[te]* |czero|slt)", re.M)
_BLANKS = re.compile(r"[ \t]+")


@dataclass(frozen=True)
class Function:
    """What the disassembly shows of one function."""

    section: str
    traits: frozenset[str]
    """The kinds of instruction that it has, as this module's constants, such as `BRANCH`."""
    references: Counter[str]
    """How often it refers to each function or global symbol. Local data goes by the name of its section."""
    calls: frozenset[str]
    """The functions that it calls by name and that return to it, which may include itself."""
    jumps: frozenset[str]
    """The functions that it jumps to the start of."""
    fused: int
    """How many of its floating-point multiplications are fused with an addition, and so round once."""
    unfused: int
    code: str
    """Its instructions, one to a line."""


def functions(file: Object, listing: str) -> dict[str, Function]:
    """Read what objdump printed for `OPTIONS`. A function with several names goes by the first in the alphabet."""
    names = _Names(file)
    patterns = _PATTERNS.get(file.machine, _GENERIC_PATTERNS)
    bodies: dict[Symbol, str] = {}
    current = None
    _, *pieces = _HEADING.split(listing)
    for label, text in zip(pieces[::2], pieces[1::2], strict=True):
        # Any other label lies within the function before it.
        current = names.functions.get(label, current) if label else None
        if current:
            bodies[current] = bodies.get(current, "") + text
    found = {}
    for symbol, text in bodies.items():
        assert symbol.section
        lines = _INSTRUCTION.findall(text)
        if symbol.size and lines:  # What follows its end is padding.
            end = int(lines[0][0], 16) + symbol.size
            while int(lines[-1][0], 16) >= end:
                lines.pop()
        code = _BLANKS.sub(" ", "\n".join(line for _, line in lines)) + "\n"
        traits = frozenset(name for name, pattern in patterns.items() if re.search(f"^(?:{pattern})", code, re.M))
        references = Counter(names.functions[each].name for each in _TARGET.findall(text) if each in names.functions)
        references.update(each.partition("@")[0] for each in _TARGET.findall(text) if each.endswith("@plt"))
        for target, addend in _RELOCATION.findall(text):
            references.update(names.resolve(target, addend))
        for own in (symbol.name, symbol.section.name, "*ABS*"):
            del references[own]
        calls, jumps = _transfers(text, names, file.linked)
        products = len(_FUSED.findall(code)), len(_MULTIPLY.findall(code))
        found[symbol.name] = Function(symbol.section.name, traits, references, calls, jumps, *products, code)
    return found


def mix(function: Function, machine: int) -> tuple[float, ...]:
    """Return the shares of its instructions that are indirect jumps, branches, calls and work on vectors."""
    patterns = _PATTERNS.get(machine, _GENERIC_PATTERNS)
    kinds = patterns.get(INDIRECT_JUMP, "(?!)"), patterns[BRANCH], rf"(?:{_CALL.pattern})\b", _VECTOR
    return tuple(len(re.findall(f"^(?:{each})", function.code, re.M)) / function.code.count("\n") for each in kinds)


def _transfers(text: str, names: "_Names", linked: bool) -> tuple[frozenset[str], frozenset[str]]:
    """Return the functions that a function's listing calls, and those that it jumps to."""
    calls, jumps = set[str](), set[str]()
    for start, rest, operands, relocation in _TRANSFER.findall(text):
        mnemonic = start + rest
        if (mnemonic == "auipc" and "CALL" not in relocation) or (mnemonic in ("jalr", "jr") and not linked):
            continue
        returns = _CALL.fullmatch(mnemonic) and "t1," not in operands
        for target, addend in _RELOCATION.findall(relocation) or re.findall(r"<([^>+@]+)()(?:@plt)?>", operands):
            (calls if returns else jumps).update(names.resolve(target, addend))
    return frozenset(calls), frozenset(jumps)


class _Names:
    """Turns the symbol of a relocation into the function or section that it stands for."""

    def __init__(self, file: Object) -> None:
        self._machine = file.machine
        self._starts: dict[str, dict[int, str]] = {}
        self._local: Mapping[str, str] = {
            each.name: each.section.name for each in file.symbols if each.section and not each.strong
        }
        self.functions: dict[str, Symbol] = {}
        first: dict[object, Symbol] = {}
        for each in sorted(file.symbols, key=lambda symbol: symbol.name):
            if each.function and each.section:
                chosen = self.functions[each.name] = first.setdefault((each.section, each.address), each)
                self._starts.setdefault(each.section.name, {})[each.address] = chosen.name

    def resolve(self, target: str, addend: str) -> list[str]:
        if target in self.functions:
            return [self.functions[target].name]
        if target not in self._starts:
            return [self._local.get(target, target)]
        starts, offset = self._starts[target], int(addend or "0", 16)
        if self._machine in (objects.X86, objects.ARM):  # The addend is not printed, so it may be any of them.
            return list(starts.values())
        # On x86-64 a relative address counts from the end of its four bytes.
        return [starts[each] for each in (offset, offset + 4) if each in starts][:1] or [target]
