"""Represents loop-free code as a dataflow graph, in which instructions use each other's results and no registers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from supersonic_tasks.stoke.x86.instructions import COPY, INPUT, NAMED, Instruction
from supersonic_tasks.stoke.x86.registers import name


@dataclass(frozen=True)
class Port:
    """An input or output register. Only its low `width` bits are defined on entry, or matter on exit."""

    register: str
    width: int
    extension: str = ""
    """`signed` or `unsigned` for a narrow C argument, which its caller extends to 32 bits."""

    def __str__(self) -> str:
        return f"%{name(self.register, self.width)}"


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


@dataclass(frozen=True)
class Node:
    """One instruction of a graph. Its operands are the indices of earlier nodes."""

    instruction: Instruction
    operands: tuple[int, ...] = ()
    immediate: int = 0
    """The signed immediate. An input node keeps its number here, and a junk node an id that tells it from others."""
    flags: int | None = None
    """The node whose flags decide its condition."""
    condition: int = 0
    table: tuple[int, ...] = ()
    """The values that a lookup chooses from."""

    @property
    def uses(self) -> tuple[int, ...]:
        return self.operands if self.flags is None else (*self.operands, self.flags)


@dataclass(frozen=True)
class Graph:
    """A dataflow graph in topological order, with the inputs first. `outputs` are indices of nodes."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    def cone(self, roots: Iterable[int]) -> list[int]:
        """Return the sorted indices of the roots and of every node that they depend on."""
        needed = set(roots)
        for index in reversed(range(len(self.nodes))):
            if index in needed:
                needed.update(self.nodes[index].uses)
        return sorted(needed)

    def pruned(self) -> "Graph":
        """Return the graph without dead code, copies and common subexpressions."""
        builder = Builder(sum(node.instruction is INPUT for node in self.nodes))
        moved: dict[int, int] = {}
        for index in self.cone(self.outputs):
            node = self.nodes[index]
            operands = tuple(moved[each] for each in node.operands)
            flags = None if node.flags is None else moved[node.flags]
            copied = node.instruction is COPY
            moved[index] = operands[0] if copied else builder.add(replace(node, operands=operands, flags=flags))
        return builder.graph([moved[each] for each in self.outputs])

    def to_json(self) -> list[Any]:
        nodes = [[n.instruction.name, n.operands, n.immediate, n.flags, n.condition, *n.table] for n in self.nodes]
        return [nodes, self.outputs]

    @classmethod
    def from_json(cls, data: Sequence[Any]) -> Self:
        nodes = (Node(NAMED[each[0]], tuple(each[1]), each[2], each[3], each[4], tuple(each[5:])) for each in data[0])
        return cls(tuple(nodes), tuple(data[1]))


class Builder:
    """Builds a graph with value numbering: equal nodes get the same index."""

    def __init__(self, inputs: int) -> None:
        self._numbers = {Node(INPUT, immediate=number): number for number in range(inputs)}

    def add(self, node: Node) -> int:
        return self._numbers.setdefault(node, len(self._numbers))

    def graph(self, outputs: Sequence[int]) -> Graph:
        return Graph(tuple(self._numbers), tuple(outputs))


def signed(value: int, width: int) -> int:
    """Return the low `width` bits of a value as a two's complement number."""
    return (value + (1 << width - 1)) % (1 << width) - (1 << width - 1)
