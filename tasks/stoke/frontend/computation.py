"""A rewrite as C statements, which the header, the patch and the timed callers each wrap in their own way."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from supersonic_tasks.stoke.compile.guards import Guard
from supersonic_tasks.stoke.frontend.accesses import Field
from supersonic_tasks.stoke.x86.graph import Interface
from supersonic_tasks.stoke.x86.march import MACROS

TYPES = {8: "unsigned char", 16: "unsigned short", 32: "unsigned int", 64: "unsigned long"}
_COMPARISON = (
    "#define SUPERSONIC_TEXT(a) #a\n"
    "#define SUPERSONIC_SAME(a, b) !__builtin_strcmp(SUPERSONIC_TEXT(a), SUPERSONIC_TEXT(b))\n"
)
"""The preprocessor can compare only numbers. Compilers fold this comparison of two expansions, even at -O0."""


@dataclass(frozen=True)
class Operand:
    """An input or output: a parameter, the result, or a field."""

    expression: str
    """How the function's body names it. That is "" for the result, and for a parameter without a name."""
    field: Field | None = None
    result_type: str = ""
    """What a result is cast to, if anything."""


@dataclass(frozen=True)
class Computation:
    lines: tuple[str, ...]
    results: tuple[str, ...]
    """An expression for each output, of which only the output's width counts."""
    needs: frozenset[str]
    """The extensions of the instruction set that it was tuned for."""
    excluded: str = ""
    """The compiler, `gcc` or `clang`, under which the function keeps its own code, if there is one."""

    @property
    def condition(self) -> str:
        """The `#if` line that tests for the target. The function's meaning was fixed by x86-64's sizes of types."""
        macros = ("__GNUC__", "__x86_64__", "__LP64__", *sorted(MACROS[each] for each in self.needs))
        tests = [f"defined({each})" for each in macros]
        if self.excluded:
            tests.append({"gcc": "defined(__clang__)", "clang": "!defined(__clang__)"}[self.excluded])
        return f"#if {' && '.join(tests)} && !defined(SUPERSONIC_NO_ASM)"

    def ending(self, outputs: Sequence[Operand], interface: Interface) -> list[str]:
        """Return the statements that store the outputs, and return."""
        stores, result = [], ""
        for operand, port, bits in zip(outputs, interface.outputs, self.results, strict=True):
            value = f"({TYPES[port.width]}){bits}"
            if operand.expression:
                stores.append(f"{operand.expression} = (__typeof__({operand.expression}))({value});")
            else:
                result = f" ({operand.result_type}){value}" if operand.result_type else f" {value}"
        return [*stores, f"return{result};"]

    def text(self, *ending: str) -> str:
        return "".join(f"    {line}\n" for line in (*self.lines, *ending))

    def around_body(self, ending: Sequence[str], guards: Sequence[Guard]) -> tuple[str, str]:
        """Return the text before and after a function's own statements, which run unless one of the guards holds.

        They are compiled in either case, so that their directives still act and what they name is still used.
        """
        before = ""
        for comparisons in dict.fromkeys(each.comparisons for each in guards):
            tests = dict.fromkeys(" && ".join(each.tests) for each in guards if each.comparisons == comparisons)
            macros = "" if "" in tests else " \\\n    && (({}))".format(") \\\n    || (".join(tests))
            holds = "\n        && ".join(comparisons) or "(1)"
            before += f"\n{self.condition}{macros}\n{_COMPARISON if '_SAME(' in holds else ''}    if ({holds}) {{\n"
            before += f"{textwrap.indent(self.text(*ending), '    ')}    }}\n#endif"
        return before + "\n    {", "}"


Form = Callable[[Sequence[str], str], Computation]
"""Writes one rewrite in one way, given an expression for each input, and a prefix for its local variables."""


def excluding(compiler: str, form: Form) -> Form:
    """Return the form that one compiler does not use. With "", both do."""
    return lambda arguments, prefix: replace(form(arguments, prefix), excluded=compiler)


def unused_prefix(text: bytes) -> str:
    """Return a prefix that `text` lacks, so that local variables clash with no parameter or macro."""
    prefix = "supersonic_"
    while prefix.encode() in text:
        prefix += "x"
    return prefix
