"""Writes, in SMT-LIB, the question of whether two graphs can differ."""

from collections.abc import Sequence
from dataclasses import dataclass

from supersonic_tasks.stoke.proof import primitives
from supersonic_tasks.stoke.x86 import registers
from supersonic_tasks.stoke.x86.graph import Graph, Interface, Node
from supersonic_tasks.stoke.x86.instructions import INPUT, Instruction
from supersonic_tasks.stoke.x86.terms import Term, constant, variable

_PARAMETERS = " ".join(f"({name} (_ BitVec {1 if name == 'k' else 64}))" for name in "abciku")


class Script:
    """An SMT-LIB script under construction, over the input registers of an interface."""

    def __init__(self, interface: Interface) -> None:
        self.inputs = [variable(port.register) for port in interface.inputs]
        self._meanings: dict[str, str] = {}
        self._lines = [f"(declare-const {each.smt} (_ BitVec 64))" for each in self.inputs]
        for port, whole in zip(interface.inputs, self.inputs, strict=True):
            if port.extension:
                low = whole.low(port.width)
                extended = low.sign_extend(32) if port.extension == "signed" else low.zero_extend(32)
                self.require(whole.low(32).equals(extended), "Callers extend a narrow argument to 32 bits.")

    def add(self, name: str, graph: Graph) -> tuple[list[Term], Term]:
        """Define a graph's nodes, and return terms for its outputs and for whether it faults."""
        self._lines.append(f"; The {name}.")
        faulty = [index for index, node in enumerate(graph.nodes) if node.instruction.fault]
        values: dict[int, Term] = {}
        arguments: dict[int, str] = {}
        fault = constant(0, 1)
        for index in graph.cone([*graph.outputs, *faulty]):
            node, label = graph.nodes[index], f"{name}{index}"
            if node.instruction is INPUT:
                values[index] = self.inputs[node.immediate]
                continue
            if node.table:
                position = values[node.operands[0]]
                self._lines.append(f"(define-fun {label} () (_ BitVec 64) {_entry(node.table, position).smt})")
                values[index], fault = variable(label), fault | ~position.below(len(node.table))
                continue
            arguments[index] = self._arguments(node, label, values, graph, arguments)
            if node.instruction.value:
                value = self._call(node.instruction, "", node.instruction.value, arguments[index])
                self._lines.append(f"(define-fun {label} () (_ BitVec 64) {value.smt})")
                values[index] = variable(label)
            if node.instruction.fault:
                fault |= self._call(node.instruction, ".faults", node.instruction.fault, arguments[index])
        return [values[each] for each in graph.outputs], fault

    def require(self, truth: Term, why: str) -> None:
        """Assert a truth value, with `why` as its comment in the script."""
        self._lines += [f"; {why}", f"(assert (= {truth.smt} #b1))"]

    def text(self, limbs: bool = False) -> str:
        """Return the whole script. See `primitives.definitions` for `limbs`."""
        meanings = list(self._meanings.values())
        logic = "QF_UFBV" if limbs else "QF_BV"
        head = [f"(set-logic {logic})", *primitives.definitions("".join(meanings), limbs)]
        return "\n".join([*head, *meanings, *self._lines, "(check-sat)", ""])

    def _arguments(self, node: Node, label: str, values: dict[int, Term], graph: Graph, earlier: dict[int, str]) -> str:
        """Return the arguments `a b c i k u` with which a node calls its instruction's functions."""
        zero, truth = constant(0, 64), constant(0, 1)
        undefined = zero
        if node.instruction.undefined:
            self._lines.append(f"(declare-const {label}.undefined (_ BitVec 64))")
            undefined = variable(f"{label}.undefined")
        if node.flags is not None:
            source, given = graph.nodes[node.flags].instruction, earlier[node.flags]
            found = registers.holds(
                node.condition, lambda name: self._call(source, f".{name}", source.flags[name], given)
            )
            self._lines.append(f"(define-fun {label}.condition () (_ BitVec 1) {found.smt})")
            truth = variable(f"{label}.condition", 1)
        operands = [*(values[each] for each in node.operands), zero, zero, zero][:3]
        return " ".join(each.smt for each in (*operands, constant(node.immediate, 64), truth, undefined))

    def _call(self, instruction: Instruction, part: str, meaning: Term, arguments: str) -> Term:
        """Define the function for an instruction's value, flag or fault, and return a call of it."""
        name = instruction.name + part
        self._meanings[name] = f"(define-fun {name} ({_PARAMETERS}) (_ BitVec {meaning.width}) {meaning.smt})"
        return Term(meaning.width, "", f"({name} {arguments})")


def _entry(table: Sequence[int], position: Term) -> Term:
    """Choose a table's value by the bits of its position, from the highest down."""
    if len(table) == 1:
        return constant(table[0], 64)
    bit = (len(table) - 1).bit_length() - 1
    return position.bits(bit, 1).choose(_entry(table[1 << bit :], position), _entry(table[: 1 << bit], position))


@dataclass(frozen=True)
class Specification:
    """What a rewrite must do: agree with the reference wherever the assumption holds and it does not fault."""

    interface: Interface
    reference: Graph
    assumption: Graph | None = None

    def admissible(self) -> tuple[Script, Sequence[Term]]:
        """Return a script that only the admissible inputs satisfy, and the reference's outputs."""
        script = Script(self.interface)
        if self.assumption:
            (holds,), fault = script.add("assumption", self.assumption)
            script.require(~holds.low(32).zero & ~fault, "The assumption holds.")
        outputs, fault = script.add("reference", self.reference)
        script.require(~fault, "The reference does not fault.")
        return script, outputs

    def difference(self, rewrite: Graph) -> Script:
        """Return a script that is satisfiable if the rewrite faults or differs on an admissible input."""
        script, expected = self.admissible()
        outputs, differs = script.add("rewrite", rewrite)
        for port, one, other in zip(self.interface.outputs, expected, outputs, strict=True):
            differs |= ~one.low(port.width).equals(other.low(port.width))
        script.require(differs, "The rewrite faults, or an output differs. So `unsat` means that they are equal.")
        return script
