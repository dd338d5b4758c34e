"""Writes C or C++ callers of some code: one with its inputs and outputs in registers, and a loop over arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from supersonic_tasks.stoke.compile.compilation import TRAP_IF_UNDEFINED, Compilation
from supersonic_tasks.stoke.frontend.computation import TYPES, Form
from supersonic_tasks.stoke.measure.loops import ARRAY, TIMED, standalone
from supersonic_tasks.stoke.x86 import reader
from supersonic_tasks.stoke.x86.graph import Interface, Port

SCALAR = "supersonic_scalar"
FILE = "its callers"
"""How messages name the text of the callers."""
RESULTS = {"rax": "a", "rdx": "d", "rcx": "c", "rsi": "S"}
"""The registers of a caller's outputs, each with its constraint in inline assembly."""
Statements = Callable[[Sequence[str], Sequence[str]], Sequence[str]]
"""Given the names of the inputs and of the outputs, gives the statements that set the outputs."""
_PREAMBLE = """
#ifdef __cplusplus
#define SUPERSONIC_BOOL bool
#define SUPERSONIC_CALLER extern "C" __attribute__((__flatten__, __used__, __visibility__("default")))
#else
#define SUPERSONIC_BOOL _Bool
#define SUPERSONIC_CALLER __attribute__((__flatten__, __used__, __visibility__("default")))
#endif
"""


@dataclass(frozen=True)
class Original:
    """Some C or C++ code, such as a call of the user's function, as one compilation gives it to its callers."""

    compilation: Compilation
    interface: Interface
    statements: Statements
    is_alone: bool = False
    """Whether the compilation's text has only what the code needs, so that all of it can be linked."""

    def with_flags(self, *flags: str) -> Self:
        return replace(self, compilation=self.compilation.with_flags(*flags))

    def listing(self, code: str, *flags: str) -> str:
        source = self.compilation.source + f'\n#line 1 "{FILE}"\n{code}'.encode()
        return replace(self.compilation, source=source).assembly(*flags)

    def scalar(self) -> reader.Function:
        return self._read(self.listing(scalar(self.interface, self.statements)), SCALAR)

    def checked(self) -> str:
        """Return an assembly file in which `SCALAR` traps wherever the behaviour is undefined."""
        listed = self.listing(scalar(self.interface, self.statements), *TRAP_IF_UNDEFINED)
        return listed if self.is_alone else standalone(self._read(listed, SCALAR))

    def array(self) -> str:
        """Return an assembly file with a loop that applies the code to arrays."""
        return standalone(self._read(self.listing(array(self.interface, self.statements)), ARRAY))

    def _read(self, listing: str, symbol: str) -> reader.Function:
        return reader.read_compiled(listing, self.compilation.file, symbol)


def type_of(port: Port) -> str:
    if port.extension == "signed":
        return {8: "signed char", 16: "short"}[port.width]
    return "SUPERSONIC_BOOL" if port.width == 1 else TYPES[port.width]


def scalar(interface: Interface, statements: Statements, name: str = SCALAR) -> str:
    inputs, outputs, body = _body(interface, statements)
    parameters = ", ".join(f"{type_of(port)} {each}" for port, each in zip(interface.inputs, inputs, strict=True))
    pins = ", ".join(
        f'"{RESULTS[port.register]}"({each})' for port, each in zip(interface.outputs, outputs, strict=True)
    )
    if len(outputs) == 1:
        kind, ending = type_of(interface.outputs[0]), f"return {outputs[0]};"
    else:
        kind, ending = "void", f'__asm__ __volatile__("" : : {pins});'
    return f"{_PREAMBLE}SUPERSONIC_CALLER {kind} {name}({parameters}) {{\n{body}\n{ending}\n}}\n"


def array(interface: Interface, statements: Statements) -> str:
    """Each input and output is a column of `TIMED` values of its own type, and the columns are 8 * `TIMED` apart."""
    inputs, outputs, body = _body(interface, statements)

    def element(buffer: str, number: int, port: Port) -> str:
        return f"(({type_of(port)} *)({buffer} + {8 * TIMED * number}))[supersonic_at]"

    loads = (f"{type_of(p)} {inputs[n]} = {element('supersonic_from', n, p)};" for n, p in enumerate(interface.inputs))
    stores = (f"{element('supersonic_to', n, p)} = {outputs[n]};" for n, p in enumerate(interface.outputs))
    head = f"void {ARRAY}(char *__restrict__ supersonic_from, char *__restrict__ supersonic_to)"
    loop = f"long supersonic_at;\nfor (supersonic_at = 0; supersonic_at < {TIMED}; supersonic_at++)"
    return "\n".join([f"{_PREAMBLE}SUPERSONIC_CALLER {head} {{", f"{loop} {{", *loads, body, *stores, "}", "}", ""])


def of_rewrite(form: Form) -> Statements:
    def statements(inputs: Sequence[str], outputs: Sequence[str]) -> list[str]:
        computed = form(inputs, "supersonic_")
        return [*computed.lines, *(f"{name} = {value};" for name, value in zip(outputs, computed.results, strict=True))]

    return statements


def _body(interface: Interface, statements: Statements) -> tuple[list[str], list[str], str]:
    inputs = [f"supersonic_in{number}" for number in range(len(interface.inputs))]
    outputs = [f"supersonic_out{number}" for number in range(len(interface.outputs))]
    declared = (f"{type_of(port)} {name};" for port, name in zip(interface.outputs, outputs, strict=True))
    return inputs, outputs, "\n".join([*declared, "{", *statements(inputs, outputs), "}"])
