"""A function in a C or C++ unit, seen as one from integers to integers: its fields are inputs and outputs too."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from supersonic_tasks.stoke.compile.compilation import Compilation
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.compile.units import Unit
from supersonic_tasks.stoke.frontend.accesses import Field
from supersonic_tasks.stoke.frontend.callers import Original, type_of
from supersonic_tasks.stoke.frontend.definition import Definition

_FLAGS = (
    "-O3",
    "-fomit-frame-pointer",
    "-fPIE",
    "-fno-strict-aliasing",
    "-fno-stack-protector",
    "-fcf-protection=none",
)


@dataclass(frozen=True)
class Routine(Definition):
    unit: Unit
    name: str
    """Its qualified name."""
    types: tuple[str, ...]
    """In C++, the type of each parameter, after that of `this` if it has one. It is empty in C."""
    is_method: bool
    pointers: tuple[bool, ...]
    """Whether each parameter is a pointer or a reference."""
    units: tuple[Unit, ...] = ()
    """All the units that compile it. Its baselines are from `unit`."""

    def under(self, compilation: Compilation) -> Original:
        """Return its call in a compilation of one of its units."""
        # With this, gcc compiles only what the callers need. A routine reads no variable, so it changes no meaning.
        own = ["-fwhole-program"] if compilation.compiler == "gcc" else []
        private = ["-fno-access-control"] if self.unit.is_cxx else []
        return Original(compilation.with_flags(*_FLAGS, *own, *private), self.interface, self.call)

    def originals(self, compilers: Compilers) -> dict[str, Original]:
        return {each: self.under(self.unit.compilation(compilers, each)) for each in compilers.commands}

    def call(self, inputs: Sequence[str], outputs: Sequence[str]) -> list[str]:
        """Return statements that call it on local objects. Once it is inlined, their fields live in registers."""
        sides = [list(zip(*each, strict=True)) for each in ((self.inputs, inputs), (self.outputs, outputs))]
        fields = [operand.field for side in sides for operand, _ in side if operand.field]
        scalars, lines, arguments = iter(name for operand, name in sides[0] if not operand.field), [], []
        for number, is_pointer in enumerate(self.pointers):
            offsets = [0, *(each.offset for each in fields if each.parameter == number)]
            before = -(min(offsets) // 64) * 64
            if is_pointer:
                lines.append(
                    f"char supersonic_bytes{number}[{before + max(offsets) + 64}] __attribute__((__aligned__(64)));"
                )
                lines.append(f"char *supersonic_object{number} = supersonic_bytes{number} + {before};")
            arguments.append(
                self._converted(f"(void *)supersonic_object{number}" if is_pointer else next(scalars), number)
            )

        def place(field: Field) -> str:
            return f"supersonic_object{field.parameter} + {field.offset}"

        lines += [f"__builtin_memcpy({place(o.field)}, &{name}, sizeof {name});" for o, name in sides[0] if o.field]
        callee = f"({arguments.pop(0)})->{self.name}" if self.is_method else f"({self.name})"
        result = "" if self.outputs[0].field else f"{outputs[0]} = ({type_of(self.interface.outputs[0])})"
        lines.append(f"{result}{callee}({', '.join(arguments)});")
        return lines + [
            f"__builtin_memcpy(&{name}, {place(o.field)}, sizeof {name});" for o, name in sides[1] if o.field
        ]

    def _converted(self, value: str, number: int) -> str:
        if not self.types:
            return value
        kind = self.types[number]
        return f"*({kind.rstrip('&')} *){value}" if kind.endswith("&") else f"({kind}){value}"


def demangled_parts(text: str, is_method: bool) -> tuple[str, tuple[str, ...]]:
    """Split a demangled signature into a `Routine`'s name and types."""
    found = re.fullmatch(r"(.*?)\(([^()]*)\)( const)?", text.replace("(anonymous namespace)::", ""))
    if not found:
        return "", ()
    types = [each.strip() for each in re.findall(r"(?:[^,<]|<.*?>)+", found[2])]
    this = [f"{found[1].rpartition('::')[0]}{found[3] or ''} *"] if is_method else []
    return found[1], (*this, *types)
