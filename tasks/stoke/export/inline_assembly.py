"""Writes a rewrite as inline assembly, in which the compiler chooses the registers."""

import re
from collections.abc import Sequence

from supersonic_tasks.stoke.export import intel_syntax
from supersonic_tasks.stoke.frontend.computation import TYPES, Computation
from supersonic_tasks.stoke.x86.graph import Interface
from supersonic_tasks.stoke.x86.instructions import TABLE
from supersonic_tasks.stoke.x86.lowering import Code
from supersonic_tasks.stoke.x86.registers import PARTS

_MODIFIERS = {8: "b", 16: "w", 32: "k", 64: "q"}
_NEEDS = {each.mnemonic(): each.needs for each in TABLE if each.needs}
_TRAPPING = frozenset(each.mnemonic() for each in TABLE if each.fault)


def computation(code: Code, interface: Interface, arguments: Sequence[str], prefix: str) -> Computation:
    """Declare a variable for each register, and then the `asm` statement."""
    used = sorted(code.registers | {port.register for port in interface.outputs})
    given = {port.register: name for port, name in zip(interface.inputs, arguments, strict=True) if name}
    lines, operands, mnemonics = [], [], {line.split()[0] for line in code.lines}
    for register in used:
        widths = [port.width for port in (*interface.inputs, *interface.outputs) if port.register == register]
        kind = TYPES[max([32, *widths])]
        value = f" = ({kind}){given[register]}" if register in given else ""
        lines.append(f"{kind} {prefix}{register}{value};")
        constraint = ("+&" if register in given else "=&") + (register[1] if register in code.fixed else "r")
        operands.append(f'"{constraint}"({prefix}{register})')
    lines += [f"(void){name};" for register, name in given.items() if register not in used]
    # Unless it is volatile, gcc takes assembly to be harmless, and moves it above the test that guards it.
    keyword = "__asm__ __volatile__" if mnemonics & _TRAPPING else "__asm__"
    parts = [*_template(code, used), f": {', '.join(operands)}", ":", ': "cc");']
    lines += [f"{keyword}(", *(f"    {part}" for part in parts)]
    results = tuple(f"{prefix}{port.register}" for port in interface.outputs)
    return Computation(tuple(lines), results, frozenset(_NEEDS[each] for each in mnemonics & _NEEDS.keys()))


def _template(code: Code, registers: list[str]) -> list[str]:
    """Spell each instruction as `{AT&T|Intel}`, from which the compiler picks according to `-masm`."""

    def operand(found: re.Match[str]) -> str:
        register, width = PARTS[found[1]]
        return f"%{_MODIFIERS[width]}{registers.index(register)}"

    both = [re.sub(r"%(\w+)", operand, f"{line}|{intel_syntax.translate(line)}") for line in code.lines]
    return [f'"{{{each}}}\\n\\t"' for each in both] or ['""']
