"""Compiles routines for their baselines. Each is called by a small caller that is appended to its unit."""

import functools
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from supersonic.protocol import BadInput
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.frontend import callers, sources
from supersonic_tasks.stoke.frontend.callers import SCALAR
from supersonic_tasks.stoke.frontend.routine import Routine
from supersonic_tasks.stoke.measure.loops import standalone
from supersonic_tasks.stoke.measure.native import Variant
from supersonic_tasks.stoke.x86 import reader


@dataclass(frozen=True)
class Eligible:
    routine: Routine
    functions: Mapping[str, reader.Function]
    """Its caller, as each compiler gives it."""

    @functools.cached_property
    def digest(self) -> str:
        code = {name: (list(map(str, each.statements)), each.constants) for name, each in self.functions.items()}
        identity = repr((self.routine.interface, code, *self.routine.unit.target))
        return hashlib.sha256(re.sub(r"\.L\w+", "", identity).encode()).hexdigest()

    def source(self, compilers: Compilers) -> sources.Source:
        """Raise `BadInput` if neither compiler's code can be read, or if one's cannot be run by itself to be timed."""
        routine, where = self.routine, f"{self.routine.file.name}, line {self.routine.line}"
        graphs, errors = sources.lifted(self.functions, routine.interface, compilers.march, routine.file.name)
        if not graphs:
            raise BadInput(f"{where}: {str(errors['clang']).partition(': ')[2]}")
        for compiler in (compiler for compiler, function in self.functions.items() if function.undefined()):
            raise BadInput(f"{where}: cannot optimise code with a call, a jump table or a large table from {compiler}")
        baselines = {compiler: Variant(standalone(each), each) for compiler, each in self.functions.items()}
        place, originals = f"{where}: {routine.name}", routine.originals(compilers)
        return sources.Source(SCALAR, routine.interface, baselines, graphs, place, originals, routine=routine)


def compiled(routines: Sequence[Routine], compilers: Compilers) -> list[Eligible | BadInput]:
    """Compile the routines of one unit together. If that fails, halve them to find which are to blame."""
    names = {f"{SCALAR}{number}": each for number, each in enumerate(routines)}
    code = "".join(callers.scalar(each.interface, each.call, name) for name, each in names.items())
    try:
        listings = {key: each.listing(code) for key, each in routines[0].originals(compilers).items()}
        return [
            Eligible(
                routine,
                {key: replace(reader.read_compiled(text, name, name), name=SCALAR) for key, text in listings.items()},
            )
            for name, routine in names.items()
        ]
    except BadInput as error:
        if len(routines) == 1 or callers.FILE not in str(error):
            return [error] * len(routines)
        half = len(routines) // 2
        return compiled(routines[:half], compilers) + compiled(routines[half:], compilers)
