"""Holds an opened program, and checks rewrites of it in the interpreter, with the solver and on the processor."""

import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from supersonic.protocol import BadInput
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke.engine import cases
from supersonic_tasks.stoke.engine.binding import MAX_RUN_NODES, MAX_SEARCH_NODES, Columns, Engine, Goal
from supersonic_tasks.stoke.frontend.sources import Source
from supersonic_tasks.stoke.measure.loops import listing
from supersonic_tasks.stoke.measure.native import Native, Variant, differing
from supersonic_tasks.stoke.proof import solver
from supersonic_tasks.stoke.proof.query import Specification
from supersonic_tasks.stoke.proof.solver import Verdict
from supersonic_tasks.stoke.x86 import reader
from supersonic_tasks.stoke.x86.graph import Graph
from supersonic_tasks.stoke.x86.lifter import lift
from supersonic_tasks.stoke.x86.lowering import Code, lower

OPENING_SECONDS = 10
"""The solver's time limit for each check that is made when a program is opened."""
Counterexamples = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Rewrite:
    """A graph lowered to assembly."""

    code: Code
    variant: Variant
    graph: Graph
    """The graph as read back from the assembly, so that the proof is about the code that is exported."""


class Kernel:
    """An opened program: its specification, its test cases, and the checks of a rewrite against them.

    `targets` are the baselines' graphs from which a search may start. The first is the cheapest, and is the reference.
    """

    def __init__(self, name: str, source: Source, march: str, engine: Engine, native: Native) -> None:
        self.name, self.source, self.interface = name, source, source.interface
        self.engine, self.native, self.march = engine, native, march
        fitting = [
            graph
            for graph in source.graphs.values()
            if _size(graph.pruned()) <= MAX_SEARCH_NODES
            and max(_size(graph), _size(source.assumption)) <= MAX_RUN_NODES
        ]
        if not fitting:
            size = min(len(graph.pruned().nodes) for graph in source.graphs.values()) - len(self.interface.inputs)
            raise BadInput(
                f"{name} is too long: it has {size} instructions, and about {MAX_SEARCH_NODES - 5} is the most"
            )
        fitting.sort(key=lambda graph: engine.cost(graph.pruned()))
        self.specification = Specification(self.interface, fitting[0], source.assumption)
        self._pruned = fitting[0].pruned()
        self.constants = cases.constants([*fitting, *filter(None, [source.assumption])])
        self._cases = self._draw_cases()
        self._require_defined()
        # Compilers may differ where C leaves the result undefined. Only code that agrees is worth starting from.
        self.targets = [graph.pruned() for graph in fitting if graph is fitting[0] or self.passes(graph)]
        graphs = [each.to_json() if each else None for each in (*self.targets, source.assumption)]
        identity = [repr(self.interface), graphs, *source.target]
        self.digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
        self.solver_verdict = functools.lru_cache(256)(self._solver_verdict)
        self.native_failure = functools.lru_cache(256)(self._native_failure)

    def goal(self, counterexamples: Counterexamples = ()) -> Goal:
        """Return the test cases, followed by the counterexamples, with the reference's outputs."""
        found = np.array(counterexamples, np.uint64).reshape(len(counterexamples), len(self._cases))
        columns = np.hstack([self._cases, found.T])
        expected = self.engine.run(self.specification.reference, columns)[0]
        return Goal(
            columns, expected, tuple(port.width for port in self.interface.outputs), self.constants, self._pruned
        )

    def agreed_cases(self) -> tuple[Columns, Columns]:
        """Return the cases on which all baselines agree, and so can be timed, and their outputs."""
        goal = self.goal()
        same = np.ones(goal.cases.shape[1], bool)
        for graph in (each for each in self.source.graphs.values() if _size(each) <= MAX_RUN_NODES):
            outputs, faults = self.engine.run(graph, goal.cases)
            same &= ~faults & ~differing(outputs, goal.expected, self.interface)
        if not same.any():
            raise BadInput(f"{self.name}: gcc and clang give different results: its behaviour is undefined")
        return goal.cases[:, same], goal.expected[:, same]

    def passes(self, graph: Graph, counterexamples: Counterexamples = ()) -> bool:
        """Return whether the graph passes the test cases and the counterexamples in the interpreter."""
        goal = self.goal(counterexamples)
        outputs, faults = self.engine.run(graph, goal.cases)
        return not (faults.any() or differing(outputs, goal.expected, self.interface).any())

    def rewrite(self, graph: Graph) -> Rewrite:
        code = lower(graph, self.interface)
        return self.read_back(code, listing(self.source.symbol, str(code)))

    def read_back(self, code: Code, text: str) -> Rewrite:
        """Read the function from a file of assembly that holds this code."""
        function = reader.read_compiled(text, self.name, self.source.symbol)
        return Rewrite(code, Variant(text, function), self.lifted(function))

    def lifted(self, function: reader.Function) -> Graph:
        return lift(function, self.interface, self.march, self.name)

    def compared(self, rewrite: Rewrite, function: reader.Function, seconds: float) -> str:
        """Return the solver's answer to whether a compiler's code can differ from a rewrite."""
        specification = replace(self.specification, reference=rewrite.graph)
        return solver.solve(specification.difference(self.lifted(function)), seconds).answer

    def _solver_verdict(self, graph: Graph, seconds: float) -> Verdict:
        """Ask the solver whether the graph, once lowered to assembly, can differ from the reference."""
        return solver.solve(self.specification.difference(self.rewrite(graph).graph), seconds)

    def _native_failure(self, variant: Variant) -> Failed | None:
        """Run the test cases on the processor, and return the failure if there is one."""
        try:
            (outputs,) = self.native.run(variant.text, [(self.source.symbol, self.interface, self._cases)])
        except Failed as failure:
            return failure
        if (wrong := differing(outputs, self.goal().expected, self.interface)).any():
            case = self.format_case(self._cases[:, wrong.argmax()])
            return Failed("wrong-output", f"on the processor it differs for {case}")
        return None

    def admits(self, columns: Columns) -> NDArray[np.bool_]:
        """Return for each case whether it meets the assumption and the reference does not fault on it."""
        admitted = ~self.engine.run(self.specification.reference, columns)[1]
        if self.source.assumption:
            (holds,), faults = self.engine.run(self.source.assumption, columns)
            admitted &= ~faults & (holds.astype(np.uint32) != 0)
        return admitted

    def _draw_cases(self) -> Columns:
        """Draw the test cases. If no random case is admissible, start from one that the solver finds."""
        inputs = self.interface.inputs
        found = cases.admitted(inputs, self.constants, self.admits, np.zeros((len(inputs) + 1, 0), np.uint64))
        if found.size:
            return found
        verdict = solver.solve(self.specification.admissible()[0], OPENING_SECONDS)
        if verdict.answer != "sat":
            cause = "meets --assume" if self.source.assumption else "does not fault in a division"
            raise BadInput(f"{self.name}: no input was found that {cause}")
        return cases.admitted(inputs, self.constants, self.admits, np.array([[*verdict.inputs, 0]], np.uint64).T)

    def _require_defined(self) -> None:
        """Raise `BadInput` if the reference's result depends on an undefined register or flag."""
        reference = self.specification.reference
        if not any(node.instruction.undefined for node in reference.pruned().nodes):
            return
        verdict = solver.solve(self.specification.difference(reference), OPENING_SECONDS)
        if verdict.answer == "sat":
            case = self.format_case(verdict.inputs)
            remedy = "" if self.source.originals else "name every register that it reads in --def-in, or "
            raise BadInput(
                f"{self.name}: the result depends on an undefined register or flag for {case}: "
                f"{remedy}rule such inputs out with --assume"
            )

    def format_case(self, values: Sequence[int] | Columns) -> str:
        """Format one case's inputs for a message."""
        pairs = zip(self.interface.inputs, values, strict=False)
        return ", ".join(f"{port} = {int(value) % (1 << port.width):#x}" for port, value in pairs)


def _size(graph: Graph | None) -> int:
    return len(graph.nodes) + len(graph.outputs) if graph else 0
