"""Checks that a C function means the same to both compilers, and under the flags that define more of C.

The reference is one compiler's code, and the user may build with the other. Where the two differ, C must leave the
result undefined. Otherwise the cause is a macro, a pragma or a check that only one of them has.
"""

import contextlib

from supersonic.protocol import BadInput
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke.compile.dialects import DEFINING_FLAGS
from supersonic_tasks.stoke.frontend.callers import SCALAR, Original
from supersonic_tasks.stoke.measure.loops import standalone
from supersonic_tasks.stoke.measure.native import differing
from supersonic_tasks.stoke.proof import solver
from supersonic_tasks.stoke.search.kernel import Kernel
from supersonic_tasks.stoke.x86.reader import Function

SOLVER_SECONDS = 0.5


def require_agreement(kernel: Kernel) -> None:
    """Raise `BadInput` if gcc's and clang's code differ on an input for which C defines the result."""
    source = kernel.source
    for compiler, original in source.originals.items():
        try:
            case = disagreement(kernel, source.baselines[compiler].text, source.baselines[compiler].function, original)
        except Failed as failure:
            raise BadInput(f"{kernel.name}: {compiler}'s code for {source.symbol} cannot be run: {failure}") from None
        if case:
            raise BadInput(
                f"{source.place} does one thing under gcc and another "
                f"under clang for {case}: make it the same for both, or rule such inputs out with --assume"
            )


def require_one_meaning(kernel: Kernel, seconds: float) -> None:
    """Raise `Failed` unless the reference is proved to be the function as `DEFINING_FLAGS` make it.

    One compiler's code is enough for the proof. The other's may differ from it where C is still undefined.
    """
    is_proved = not kernel.source.originals
    remedy = "if your build can have such a flag as -fwrapv, give it in --cflags"
    for compiler, plain in kernel.source.originals.items():
        original = plain.with_flags(*DEFINING_FLAGS[compiler])
        with contextlib.suppress(BadInput):  # Code that cannot be read proves nothing.
            code = kernel.source.code_of(original)
            if not code.undefined() and (case := disagreement(kernel, standalone(code), code, original)):
                raise Failed("invalid", f"a flag can change its result for {case}, which C leaves undefined: {remedy}")
            graph = kernel.lifted(code).pruned()
            is_proved = is_proved or graph == kernel.targets[0]
            is_proved = is_proved or solver.solve(kernel.specification.difference(graph), seconds).answer == "unsat"
    if not is_proved:
        raise Failed("invalid", f"it is not proved the same under the flags that define more of C: {remedy}")


def disagreement(kernel: Kernel, text: str, function: Function, original: Original) -> str:
    """Return an input on which an assembly file's function differs from the reference though C defines it, or ""."""
    counterexamples, graph = [], None
    with contextlib.suppress(BadInput):
        graph = kernel.lifted(function)
    if graph and graph.pruned() == kernel.targets[0]:
        return ""
    if graph:  # The solver finds a difference that is too rare for the test cases.
        verdict = solver.solve(kernel.specification.difference(graph.pruned()), SOLVER_SECONDS)
        if verdict.answer == "unsat":
            return ""
        counterexamples = [[*verdict.inputs, 0]] if verdict.answer == "sat" else []
    goal = kernel.goal(counterexamples)
    (theirs,) = kernel.native.attempt(text, [(function.name, kernel.interface, goal.cases)])
    wrong = theirs.trapped | differing(theirs.outputs, goal.expected, kernel.interface)
    if wrong.any():  # Excuse the cases in which UBSan finds undefined behaviour.
        wrong &= ~kernel.native.attempt(original.checked(), [(SCALAR, kernel.interface, goal.cases)])[0].trapped
    if not graph:  # A trap in code that cannot be read may be a check that the user asked for, as with -ftrapv.
        wrong |= theirs.trapped
    return kernel.format_case(goal.cases[:, wrong.argmax()]) if wrong.any() else ""
