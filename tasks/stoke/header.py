"""The `header` artifact: a rewrite as inline assembly, in which the compiler chooses the registers."""

import re

from supersonic_tasks.stoke.graph import Interface
from supersonic_tasks.stoke.instructions import TABLE
from supersonic_tasks.stoke.lowering import Code
from supersonic_tasks.stoke.registers import PARTS
from supersonic_tasks.stoke.sources import Source

_MODIFIERS = {8: "b", 16: "w", 32: "k", 64: "q"}
_MACROS = {"popcnt": "__POPCNT__", "lzcnt": "__LZCNT__", "bmi1": "__BMI__", "bmi2": "__BMI2__"}
_NEEDS = {each.mnemonic(): each.needs for each in TABLE if each.needs}


def write(source: Source, code: Code | None, assumption: str) -> bytes:
    """Without code, the header holds the C alone. Raises `ValueError` if the C cannot be edited."""
    guard = f"SUPERSONIC_{identifier(source).upper()}_H"
    caveat = (
        f"/* Valid only where: {' '.join(assumption.replace('*/', '* /').split())} */\n" if assumption and code else ""
    )
    head, tail = f"{caveat}#ifndef {guard}\n#define {guard}\n#include <stdint.h>\n\n".encode(), b"\n#endif\n"
    if source.excerpt:
        names = [name for name, _ in source.excerpt.parameters]
        before = f"\n{_condition(code)}\n{_statement(source.interface, code, names)}#else" if code else ""
        return head + source.excerpt.inline(before.encode(), b"\n#endif\n" if code else b"").strip() + b"\n" + tail
    assert code
    inputs, (result, *others) = source.interface.inputs, source.interface.outputs
    names = [str(port)[1:] for port in inputs]
    parameters = [f"uint{port.width}_t {name}" for port, name in zip(inputs, names, strict=True)]
    parameters += [f"uint{port.width}_t *out_{port.register}" for port in others]
    function = f"static inline uint{result.width}_t {identifier(source)}({', '.join(parameters)}) {{\n"
    refusal = '#else\n#error "this target lacks the instructions, and there is no C to fall back on"\n#endif\n}\n'
    return head + f"{function}{_condition(code)}\n{_statement(source.interface, code, names)}{refusal}".encode() + tail


def identifier(source: Source) -> str:
    return re.sub(r"\W", "_", source.symbol)


def _condition(code: Code) -> str:
    needs = sorted({_MACROS[_NEEDS[word]] for line in code.lines if (word := line.split()[0]) in _NEEDS})
    macros = " && ".join(f"defined({each})" for each in ("__GNUC__", "__x86_64__", *needs))
    return f"#if {macros} && !defined(SUPERSONIC_NO_ASM)"


def _statement(interface: Interface, code: Code, arguments: list[str]) -> str:
    named = {PARTS[each][0] for line in code.lines for each in re.findall(r"%(\w+)", line)}
    used = sorted(named | code.fixed | {port.register for port in interface.outputs})
    given = {port.register: name for port, name in zip(interface.inputs, arguments, strict=True) if name}
    lines, operands = [], []
    for register in used:
        width = max(
            [32, *(port.width for port in (*interface.inputs, *interface.outputs) if port.register == register)]
        )
        lines.append(f"uint{width}_t ss_{register}{f' = {given[register]}' if register in given else ''};")
        constraint = ("+&" if register in given else "=&") + (register[1] if register in code.fixed else "r")
        operands.append(f'[{register}] "{constraint}"(ss_{register})')
    lines += [f"(void){name};" for register, name in given.items() if register not in used]

    def operand(found: re.Match[str]) -> str:
        register, width = PARTS[found[1]]
        return f"%{_MODIFIERS[width]}[{register}]"

    template = "\n            ".join('"' + re.sub(r"%(\w+)", operand, line) + '\\n\\t"' for line in code.lines) or '""'
    lines.append(f'__asm__({template}\n            : {", ".join(operands)}\n            :\n            : "cc");')
    result, *others = interface.outputs
    lines += [f"*out_{port.register} = ss_{port.register};" for port in others]
    lines.append(f"return (uint{result.width}_t)ss_{result.register};")
    return "".join(f"    {line}\n" for line in lines)
