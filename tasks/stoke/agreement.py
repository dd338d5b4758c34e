"""Checks that a C function means the same to both compilers.

The reference is one compiler's code, and the user may build with the other. Where the two differ, C must leave the
result undefined. Otherwise the cause is a macro, a pragma or a check that only one of them has.
"""

from supersonic.protocol import BadInput
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke import proof
from supersonic_tasks.stoke.kernel import Kernel
from supersonic_tasks.stoke.native import Attempt, masks

SOLVER_SECONDS = 0.5


def require_agreement(kernel: Kernel) -> None:
    """Raise `BadInput` if gcc's and clang's code differ on an input for which C defines the result."""
    source = kernel.source
    if not source.original:
        return
    # The solver finds a difference that is too rare for the test cases.
    verdicts = [
        proof.solve(kernel.specification.difference(each), SOLVER_SECONDS)
        for each in kernel.targets[1:]
        if each != kernel.targets[0]
    ]
    counterexamples = [[*verdict.inputs, 0] for verdict in verdicts if verdict.answer == "sat"]
    goal = kernel.goal(counterexamples)

    def attempt(compiler: str, text: str) -> Attempt:
        try:
            return kernel.native.attempt(text, [(source.symbol, source.interface, goal.cases)])[0]
        except Failed as failure:
            raise BadInput(f"{kernel.name}: {compiler}'s code for {source.symbol} cannot be run: {failure}") from None

    for compiler, baseline in source.baselines.items():
        graph = source.graphs.get(compiler)
        if graph and graph.pruned() in kernel.targets and not counterexamples:
            continue
        theirs = attempt(compiler, baseline.text)
        wrong = theirs.trapped | ((theirs.outputs ^ goal.expected) & masks(source.interface)).any(axis=0)
        if not wrong.any():
            continue
        # Excuse the cases in which UBSan finds undefined behaviour.
        wrong &= ~attempt(compiler, source.original.checked(compiler)).trapped
        if not graph:  # A trap in code that cannot be read may be a check that the user asked for, as with -ftrapv.
            wrong |= theirs.trapped
        if wrong.any():
            case = kernel.format_case(goal.cases[:, wrong.argmax()])
            raise BadInput(
                f"{source.original.place} does one thing under gcc and another "
                f"under clang for {case}: make it the same for both, or rule such inputs out with --assume"
            )
