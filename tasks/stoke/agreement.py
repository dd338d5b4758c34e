"""Checks that a C function means the same to both compilers.

The reference is one compiler's code, and the user may build with the other. Where the two differ, C must leave the
result undefined. Otherwise the cause is a macro, a pragma or a check that only one of them has.
"""

import functools
from collections.abc import Callable

from supersonic.protocol import BadInput
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke import proof
from supersonic_tasks.stoke.graph import Graph
from supersonic_tasks.stoke.kernel import Kernel
from supersonic_tasks.stoke.native import masks

SOLVER_SECONDS = 0.5


def require_agreement(kernel: Kernel) -> None:
    """Raise `BadInput` if gcc's and clang's code differ on an input for which C defines the result."""
    source = kernel.source
    if not source.original:
        return
    for compiler, baseline in source.baselines.items():
        checked = functools.partial(source.original.checked, compiler)
        try:
            case = disagreement(kernel, baseline.text, source.graphs.get(compiler), checked)
        except Failed as failure:
            raise BadInput(f"{kernel.name}: {compiler}'s code for {source.symbol} cannot be run: {failure}") from None
        if case:
            raise BadInput(
                f"{source.original.place} does one thing under gcc and another "
                f"under clang for {case}: make it the same for both, or rule such inputs out with --assume"
            )


def disagreement(kernel: Kernel, text: str, graph: Graph | None, checked: Callable[[], str]) -> str:
    """Return an input on which assembly differs from the reference, or "". `graph` is its own, if it can be read.

    Inputs are excused on which the code that `checked` gives traps, since C leaves their results undefined.
    """
    counterexamples = []
    if graph and graph.pruned() == kernel.targets[0]:
        return ""
    if graph:  # The solver finds a difference that is too rare for the test cases.
        verdict = proof.solve(kernel.specification.difference(graph.pruned()), SOLVER_SECONDS)
        if verdict.answer == "unsat":
            return ""
        counterexamples = [[*verdict.inputs, 0]] if verdict.answer == "sat" else []
    goal = kernel.goal(counterexamples)
    calls = [(kernel.source.symbol, kernel.interface, goal.cases)]
    (theirs,) = kernel.native.attempt(text, calls)
    wrong = theirs.trapped | ((theirs.outputs ^ goal.expected) & masks(kernel.interface)).any(axis=0)
    if wrong.any():
        wrong &= ~kernel.native.attempt(checked(), calls)[0].trapped
    if not graph:  # A trap in code that cannot be read may be a check that the user asked for, as with -ftrapv.
        wrong |= theirs.trapped
    return kernel.format_case(goal.cases[:, wrong.argmax()]) if wrong.any() else ""
