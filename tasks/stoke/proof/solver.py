"""Runs the solver on a query, and reports its verdict."""

import math
import sys
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from supersonic.protocol import MachineFault
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.stoke.proof import primitives
from supersonic_tasks.stoke.proof.query import Script

_SOLVER = Path(__file__).with_name("bitwuzla_process.py")


@dataclass(frozen=True)
class Verdict:
    """The solver's answer to a query. For a query about a difference, `unsat` proves that there is none."""

    answer: str
    """`unsat`, `sat` or `unknown`."""
    query: str
    inputs: tuple[int, ...] = ()
    """After `sat`, the values of the input registers that satisfy the query."""

    def artifact(self) -> str:
        """Return the `proof` artifact: the query, headed by the verdict."""
        assert self.answer == "unsat"
        head = f"; Verdict of Bitwuzla {metadata.version('bitwuzla')}: unsat (proved equal).\n"
        return f"{head}(set-info :status unsat)\n{self.query}"


def solve(script: Script, seconds: float) -> Verdict:
    """Solve a script. If it multiplies unknowns, first try an easier abstraction, of which only `unsat` counts."""
    exact = script.text()
    if primitives.multiplies(exact):
        verdict = _ask(script.text(limbs=True), seconds / 2, [])
        if verdict.answer == "unsat":
            return verdict
    return _ask(exact, seconds, [each.smt for each in script.inputs])


def _ask(query: str, seconds: float, names: list[str]) -> Verdict:
    with tempfile.NamedTemporaryFile("w", suffix=".smt2") as file:
        file.write(query)
        file.flush()
        command = [sys.executable, "-P", str(_SOLVER), file.name, str(math.ceil(1000 * seconds)), *names]
        done = execution.run(command, Limits(math.ceil(seconds) + 2, 4 << 30))
    if done.outcome() in ("timeout", "memory"):
        return Verdict("unknown", query)
    if done.status:
        raise MachineFault(f"the solver failed: {done.message[-500:]}")
    answer, *values = done.stdout.decode().split()
    return Verdict(answer, query, tuple(map(int, values)))
