"""Compiles routines for their baselines. Each is called by a small caller that is appended to its unit."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.stoke import callers, patching, reader
from supersonic_tasks.stoke.callers import SCALAR
from supersonic_tasks.stoke.compilers import TRAP_IF_UNDEFINED, Compilers
from supersonic_tasks.stoke.graph import Graph
from supersonic_tasks.stoke.lifter import lift
from supersonic_tasks.stoke.loops import standalone
from supersonic_tasks.stoke.native import Variant
from supersonic_tasks.stoke.reader import Function
from supersonic_tasks.stoke.routine import Routine
from supersonic_tasks.stoke.sources import Source

_FLAGS = ("-fPIE", "-fno-strict-aliasing", "-fno-stack-protector", "-fcf-protection=none")
_OWN_FLAGS = {"gcc": ("-fwhole-program",), "clang": ()}
"""With this, gcc compiles only what the callers need. A routine reads no variable, so it changes no meaning."""
_CXX_FLAGS = ("-fno-access-control",)
_CALLERS = "its callers"
Functions = Mapping[str, Function]
"""A routine's caller, as each compiler gives it."""


@dataclass(frozen=True)
class Original:
    routine: Routine
    root: Path
    """The folder in which its patch applies."""
    compilers: Compilers

    @property
    def place(self) -> str:
        return f"{self.routine.file.name}, line {self.routine.line}: {self.routine.name}"

    def checked(self, compiler: str) -> str:
        return standalone(self._scalar(compiler, *TRAP_IF_UNDEFINED))

    def array(self, compiler: str) -> str:
        code = callers.array(self.routine.interface, self.routine.call)
        return callers.array_in(_listing([self.routine], code, compiler, self.compilers), self.place)

    def patched(self, changes: Sequence[patching.Insertion], march: str) -> Graph:
        """Return what clang makes of the routine in its unit, once the changes are made to its file."""
        file = self.routine.file
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "patched").write_bytes(patching.applied(file, changes))
            root = {"type": "file", "name": str(file), "external-contents": f"{scratch}/patched"}
            overlay = {"version": 0, "use-external-names": False, "roots": [root]}
            Path(scratch, "overlay").write_text(json.dumps(overlay, ensure_ascii=False))
            return lift(
                self._scalar("clang", "-ivfsoverlay", f"{scratch}/overlay"), self.routine.interface, march, self.place
            )

    def _scalar(self, compiler: str, *flags: str) -> Function:
        code = callers.scalar(self.routine.interface, self.routine.call)
        return reader.read_compiled(
            _listing([self.routine], code, compiler, self.compilers, *flags), self.place, SCALAR
        )


def compiled(routines: Sequence[Routine], compilers: Compilers) -> list[Functions | BadInput]:
    """Compile the routines of one unit together. If that fails, halve them to find which are to blame."""
    names = [f"{SCALAR}{number}" for number in range(len(routines))]
    code = "".join(callers.scalar(each.interface, each.call, name) for each, name in zip(routines, names, strict=True))
    try:
        listings = {compiler: _listing(routines, code, compiler, compilers) for compiler in compilers.commands}
        return [
            {key: replace(reader.read_compiled(text, name, name), name=SCALAR) for key, text in listings.items()}
            for name in names
        ]
    except BadInput as error:
        if len(routines) == 1 or _CALLERS not in str(error):
            return [error] * len(routines)
        half = len(routines) // 2
        return compiled(routines[:half], compilers) + compiled(routines[half:], compilers)


def source(routine: Routine, functions: Functions, root: Path, march: str, compilers: Compilers) -> Source:
    """Raise `BadInput` if neither compiler's code can be read, or if one's cannot be run by itself to be timed."""
    original, graphs, errors = Original(routine, root, compilers), {}, []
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
    return Source(SCALAR, routine.interface, baselines, graphs, None, None, original)


def _listing(routines: Sequence[Routine], code: str, compiler: str, compilers: Compilers, *flags: str) -> str:
    unit = routines[0].unit
    own = (*unit.arguments, *_FLAGS, *_OWN_FLAGS[compiler], *(_CXX_FLAGS if unit.is_cxx else ()), *flags)
    return compilers.assembly(compiler, unit.including(f'#line 1 "{_CALLERS}"\n{code}'), unit.path.name, "", *own)
