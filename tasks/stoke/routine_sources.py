"""Compiles routines for their baselines. Each is called by a small caller that is appended to its unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.stoke import callers, reader
from supersonic_tasks.stoke.callers import SCALAR
from supersonic_tasks.stoke.compilers import TRAP_IF_UNDEFINED, Compilers
from supersonic_tasks.stoke.computation import Guard
from supersonic_tasks.stoke.guards import guard_of
from supersonic_tasks.stoke.includes import Includes
from supersonic_tasks.stoke.lifter import lift
from supersonic_tasks.stoke.loops import standalone
from supersonic_tasks.stoke.march import X86_64
from supersonic_tasks.stoke.native import Variant
from supersonic_tasks.stoke.preprocessed import Preprocessed
from supersonic_tasks.stoke.reader import Function
from supersonic_tasks.stoke.routine import Routine
from supersonic_tasks.stoke.sources import Source
from supersonic_tasks.stoke.units import Unit

_FLAGS = (
    "-O3",
    "-fomit-frame-pointer",
    "-fPIE",
    "-fno-strict-aliasing",
    "-fno-stack-protector",
    "-fcf-protection=none",
)
_OWN_FLAGS = {"gcc": ("-fwhole-program",), "clang": ()}
"""With this, gcc compiles only what the callers need. A routine reads no variable, so it changes no meaning."""
_CXX_FLAGS = ("-fno-access-control",)
_CALLERS = "its callers"
Functions = Mapping[str, Function]
"""A routine's caller, as each compiler gives it."""


@dataclass(frozen=True)
class Use:
    """One way in which a unit is compiled: by one of our compilers, or by a command of the database."""

    unit: Unit
    compilers: Compilers
    compiler: str

    def __str__(self) -> str:
        return f"in {self.unit.path.name} under {Path(self.compilers.commands[self.compiler][0]).name}"

    @property
    def is_for_x86_64(self) -> bool:
        return self.compilers.macros(self.compiler) >= X86_64

    def seeing(self, root: Path, patched: Mapping[Path, bytes]) -> "Use":
        return replace(self, compilers=self.compilers.seeing(root, patched))

    def failure(self) -> str:
        """Return why the unit does not compile, or "" if it does."""
        try:
            self.compilers.build(self.compiler, self.unit.including(), self.unit.path.name, *self.unit.arguments)
        except BadInput as error:
            return str(error)
        return ""

    def preprocessed(self) -> Preprocessed:
        return self.compilers.preprocessed(self.compiler, self.unit.including(), _CALLERS, "", *self._flags)

    def guard(self, routine: Routine, includes: Includes) -> Guard:
        return guard_of(self.preprocessed(), routine.file, routine.line, includes)

    def scalar(self, routine: Routine, *flags: str) -> Function:
        listed = self.listing(callers.scalar(routine.interface, routine.call), *flags)
        return reader.read_compiled(listed, routine.file.name, SCALAR)

    def checked(self, routine: Routine) -> str:
        return standalone(self.scalar(routine, *TRAP_IF_UNDEFINED))

    def listing(self, code: str, *flags: str) -> str:
        """Compile the unit with callers appended."""
        text = self.unit.including(f'#line 1 "{_CALLERS}"\n{code}')
        return self.compilers.assembly(self.compiler, text, self.unit.path.name, "", *self._flags, *flags)

    @property
    def _flags(self) -> tuple[str, ...]:
        return *self.unit.arguments, *_FLAGS, *_OWN_FLAGS[self.compiler], *(_CXX_FLAGS if self.unit.is_cxx else ())


@dataclass(frozen=True)
class Original:
    routine: Routine
    root: Path
    """The folder in which its patch applies."""
    includes: Includes
    compilers: Compilers

    @property
    def place(self) -> str:
        return f"{self.routine.file.name}, line {self.routine.line}: {self.routine.name}"

    def checked(self, compiler: str) -> str:
        return Use(self.routine.unit, self.compilers, compiler).checked(self.routine)

    def array(self, compiler: str) -> str:
        code = callers.array(self.routine.interface, self.routine.call)
        return callers.array_in(Use(self.routine.unit, self.compilers, compiler).listing(code), self.place)


def compiled(routines: Sequence[Routine], compilers: Compilers) -> list[Functions | BadInput]:
    """Compile the routines of one unit together. If that fails, halve them to find which are to blame."""
    names = [f"{SCALAR}{number}" for number in range(len(routines))]
    code = "".join(callers.scalar(each.interface, each.call, name) for each, name in zip(routines, names, strict=True))
    try:
        listings = {
            compiler: Use(routines[0].unit, compilers, compiler).listing(code) for compiler in compilers.commands
        }
        return [
            {key: replace(reader.read_compiled(text, name, name), name=SCALAR) for key, text in listings.items()}
            for name in names
        ]
    except BadInput as error:
        if len(routines) == 1 or _CALLERS not in str(error):
            return [error] * len(routines)
        half = len(routines) // 2
        return compiled(routines[:half], compilers) + compiled(routines[half:], compilers)


def source(original: Original, functions: Functions, march: str) -> Source:
    """Raise `BadInput` if neither compiler's code can be read, or if one's cannot be run by itself to be timed."""
    routine, graphs, errors = original.routine, {}, []
    for compiler, function in functions.items():
        try:
            graphs[compiler] = lift(function, routine.interface, march, routine.file.name)
        except BadInput as error:
            errors.append(error)
    if not graphs:
        raise BadInput(f"{routine.file.name}, line {routine.line}: {str(errors[-1]).partition(': ')[2]}")
    for compiler in (compiler for compiler, function in functions.items() if function.undefined()):
        cause = f"a call, a jump table or a large table from {compiler}"
        raise BadInput(f"{routine.file.name}, line {routine.line}: cannot optimise code with {cause}")
    baselines = {compiler: Variant(standalone(function), function) for compiler, function in functions.items()}
    return Source(SCALAR, routine.interface, baselines, graphs, None, None, original, target=routine.unit.target)
