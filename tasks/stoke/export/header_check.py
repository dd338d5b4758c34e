"""Builds callers with a header in every way that a user may, and runs them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from supersonic.protocol import BadInput
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke.compile.compilation import TRAP_IF_UNDEFINED
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.engine import cases
from supersonic_tasks.stoke.export import header
from supersonic_tasks.stoke.measure.native import Attempt, Call, differing
from supersonic_tasks.stoke.search.kernel import Kernel
from supersonic_tasks.stoke.x86.graph import Interface, Port
from supersonic_tasks.stoke.x86.registers import ARGUMENTS

LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os")
CASES = 1024
_FALLBACK = "-DSUPERSONIC_NO_ASM"
_INTEL = "-masm=intel"


@dataclass(frozen=True)
class _Build:
    compiler: str
    flags: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join((self.compiler, *self.flags))


class HeaderCheck:
    """Tests one header against the reference. `rewritten` names the compilers under which it is not just the C."""

    def __init__(self, kernel: Kernel, compilers: Compilers, content: bytes, rewritten: Collection[str]) -> None:
        self._kernel, self._compilers, self._content = kernel, compilers, content
        self._rewritten = rewritten
        goal = kernel.goal()
        self._cases, self._expected = goal.cases[:, :CASES], goal.expected[:, :CASES]
        # The cases for the guarded caller need not meet --assume, and may divide by zero.
        self._any_cases = cases.draw(
            kernel.interface.inputs, kernel.constants, np.random.default_rng(0), self._cases.shape[1]
        )

    def run(self) -> str:
        """Raise `Failed` or `BadInput` if the header is wrong as C. Return a remark if it is not valid C++."""
        builds = list(self._c_builds())
        objects = [self._compile(build, number) for number, build in enumerate(builds)]
        remark = ""
        try:
            cpp = _Build("clang", ("-O2", "-x", "c++", "-std=gnu++17", "-fno-exceptions"))
            objects.append(self._compile(cpp, len(builds)))
            builds.append(cpp)
        except BadInput as error:
            remark = f"the header is for C only: {error}"
        calls = [call for number in range(len(builds)) for call in self._calls(number)]
        attempts = self._kernel.native.attempt("", calls, objects)
        per_build = len(calls) // len(builds)
        results = {build: attempts[n * per_build : (n + 1) * per_build] for n, build in enumerate(builds)}
        # The C need agree with the reference only where its behaviour is defined.
        defined = np.ones(self._cases.shape[1], bool)
        for build, (_, first, *_) in results.items():
            if TRAP_IF_UNDEFINED[0] in build.flags:
                defined &= ~first.trapped
        for build, (guarded, *values) in results.items():
            if guarded.trapped.any():
                raise Failed("crash", f"with {build}, it traps in a caller that guards the call")
            wrong = self._wrong(values)
            if _FALLBACK in build.flags or build.compiler not in self._rewritten:
                wrong &= defined
            if wrong.any():
                shown = self._kernel.format_case(self._cases[:, wrong.argmax()])
                raise Failed("wrong-output", f"with {build}, it differs for {shown}")
        return remark

    def _c_builds(self) -> Iterator[_Build]:
        for compiler in self._compilers.commands:
            if self._rewritten:
                for syntax in ("-masm=att", _INTEL):
                    yield from (_Build(compiler, (level, syntax)) for level in LEVELS)
            if self._kernel.source.excerpt:
                yield from (_Build(compiler, (level, _FALLBACK)) for level in LEVELS)
                yield _Build(compiler, (*TRAP_IF_UNDEFINED, _FALLBACK))

    def _compile(self, build: _Build, number: int) -> bytes:
        source, flags = self._kernel.source, [*build.flags, "-fPIC", "-mcmodel=small"]
        name = header.identifier(source)
        if _INTEL in build.flags:  # In Intel syntax, GNU as parses a symbol such as `mod` as an operator.
            flags.append(f"-D{name}=supersonic_function")
        text = self._content + _callers(name, source.interface, f"supersonic_build{number}").encode()
        return self._compilers.of(build.compiler, text, "the header", source.folder).object(*flags)

    def _calls(self, number: int) -> list[Call]:
        """Return the calls for one build: its guarded caller, and then the caller for each output."""
        interface = self._kernel.interface
        plain = Interface(tuple(Port(each, 64) for each in ARGUMENTS[: len(interface.inputs)]), (Port("rax", 64),))
        calls = [(f"supersonic_build{number}_guarded", plain, self._any_cases)]
        return calls + [(f"supersonic_build{number}_{n}", plain, self._cases) for n in range(len(interface.outputs))]

    def _wrong(self, values: list[Attempt]) -> np.ndarray:
        """Return for each case whether a caller trapped or gave a wrong output."""
        outputs = np.vstack([each.outputs for each in values])
        return differing(outputs, self._expected, self._kernel.interface) | np.any([each.trapped for each in values], 0)


def _callers(function: str, interface: Interface, prefix: str) -> str:
    """Return C code with a caller for each output, and a guarded caller, whose loop never reaches its call.

    The guarded caller traps if the compiler hoists assembly that can fault above the guard.
    """
    inputs, others = interface.inputs, interface.outputs[1:]
    parameters = ", ".join(f"unsigned long supersonic_in{number}" for number in range(len(inputs)))
    arguments = []
    for number, port in enumerate(inputs):
        truth = "!!(unsigned char)" if port.width == 1 else ""
        arguments.append(f"SUPERSONIC_ARGUMENT({truth}supersonic_in{number})")
    arguments += [f"&supersonic_out{number}" for number in range(len(others))]
    call = f"{function}({', '.join(arguments)})"
    lines = [
        "#ifdef __cplusplus",
        "struct supersonic_any { unsigned long bits; template <class T> operator T() const { return (T)bits; } };",
        "#define SUPERSONIC_ARGUMENT(value) supersonic_any{(unsigned long)value}",
        'extern "C" {',
        "#else",
        "#define SUPERSONIC_ARGUMENT(value) value",
        "#endif",
        *(f"static uint{port.width}_t supersonic_out{number};" for number, port in enumerate(others)),
        f"unsigned long {prefix}_0({parameters}) {{ return {call}; }}",
        *(
            f"unsigned long {prefix}_{number + 1}({parameters}) {{ {call}; return supersonic_out{number}; }}"
            for number in range(len(others))
        ),
        f"int {prefix}_count = 3, {prefix}_wanted[64];",
        f"unsigned long {prefix}_guarded({parameters}) {{",
        "    unsigned long supersonic_sum = 0;",
        "    int supersonic_at;",
        f"    for (supersonic_at = 0; supersonic_at < {prefix}_count; supersonic_at++)",
        f"        if ({prefix}_wanted[supersonic_at]) supersonic_sum += {call};",
        "    return supersonic_sum;",
        "}",
        "#ifdef __cplusplus",
        "}",
        "#endif",
    ]
    return "\n".join(lines) + "\n"
