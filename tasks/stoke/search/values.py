"""Describes each value of a graph that the search may rebuild: what it costs, and how it behaves on the tests."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from supersonic_tasks.stoke.engine.binding import MAX_SEARCH_NODES, Columns
from supersonic_tasks.stoke.search.kernel import Kernel
from supersonic_tasks.stoke.x86.graph import Graph, Node
from supersonic_tasks.stoke.x86.instructions import COPY, INPUT

CASES = 256
FAMILIES = ("arithmetic", "logic", "shift", "multiply", "divide", "select", "count", "field", "lookup")
NAMES = (
    *("saving if free", "own instructions", "instructions before", "own inputs", "inputs before", "is a result"),
    *("own constants", "wide", *(f"own {each}" for each in FAMILIES)),
    *("distinct values", "bits that vary", "highest bit", "ones", "zero", "one bit", "low mask", "high mask"),
    *("linear in xor", "linear in or", "linear in sums", "bitwise", "as many ones as an earlier value"),
)


@dataclass(frozen=True)
class Value:
    node: int
    saving: float
    """The share of the graph's cost that would go if this value were free."""
    features: tuple[float, ...]


def values_of(kernel: Kernel, graph: Graph) -> list[Value]:
    """Return the values that are worth rebuilding, the dearest first."""
    if len(graph.nodes) + len(graph.outputs) + 3 > MAX_SEARCH_NODES:
        return []
    first, second = np.array_split(kernel.goal().cases[:, np.arange(2 * CASES) % kernel.goal().cases.shape[1]], 2, 1)
    every = replace(graph, outputs=tuple(range(len(graph.nodes))))
    inputs = first, second, first ^ second, first | second, first + second, first & second, first & 0
    results = np.array([kernel.engine.run(every, each.astype(np.uint64))[0] for each in inputs])
    found = []
    for number, without in _rebuildable(graph):
        if (saving := 1 - kernel.engine.cost(without.pruned()) / kernel.engine.cost(graph)) > 0:
            wide = graph.nodes[number].instruction.width == 64
            mask = np.uint64((1 << (64 if wide else 32)) - 1)
            earlier = results[0, [each for each in graph.cone([number]) if each != number]] & mask
            features = (
                saving,
                *_structure(graph, number, without),
                *_behaviour(results[:, number] & mask, earlier, mask),
            )
            found.append(Value(number, saving, tuple(map(float, features))))
    return sorted(found, key=lambda each: -each.saving)


def _rebuildable(graph: Graph) -> Iterator[tuple[int, Graph]]:
    """Yield each value whose flags are not read, with the graph in which it is free."""
    flags = {node.flags for node in graph.nodes}
    for number, node in enumerate(graph.nodes):
        computed = any(graph.nodes[each].instruction is not INPUT for each in node.uses) or node.instruction.slots > 1
        if node.instruction.value and node.uses and number not in flags and (computed or node.table):
            yield number, replace(graph, nodes=(*graph.nodes[:number], Node(COPY, (0,)), *graph.nodes[number + 1 :]))


def _structure(graph: Graph, number: int, without: Graph) -> list[float]:
    """A value's own instructions are those that nothing else needs."""
    cone = graph.cone([number])
    inputs = {each for each in cone if graph.nodes[each].instruction is INPUT}
    own = [graph.nodes[each] for each in {*cone} - {*without.cone(without.outputs)} - inputs | {number}]
    leaves = {each for node in own for each in node.uses if graph.nodes[each] not in own}
    families = [node.instruction.family for node in own]
    return [
        *map(math.log1p, (len(own), len(cone) - len(inputs), len(leaves), len(inputs))),
        number in graph.outputs,
        math.log1p(sum(abs(node.immediate) > 64 for node in own)),
        graph.nodes[number].instruction.width == 64,
        *(families.count(each) / len(own) for each in FAMILIES),
    ]


def _behaviour(results: Columns, earlier: Columns, mask: np.uint64) -> list[float]:
    """`results` has the value for the inputs a, b, a ^ b, a | b, a + b, a & b and 0."""
    a, b, of_xor, of_or, of_sum, of_and, of_zero = results
    ones, negated = np.bitwise_count(a), -a & mask
    shares = (
        a == 0,
        ones == 1,
        a & (a + 1) == 0,
        negated & (negated - 1) == 0,
        of_xor == a ^ b ^ of_zero,
        of_or == a | b,
        of_sum == (a + b - of_zero) & mask,
        of_or ^ of_and == a ^ b,
    )
    varying = int(np.bitwise_or.reduce(a ^ a[0]))
    sizes = len(np.unique(a)), varying.bit_count(), int(a.max()).bit_length(), ones.mean()
    as_many = (np.bitwise_count(earlier) == ones).mean(axis=1).max()
    return [*map(math.log1p, sizes), *(each.mean() for each in shares), as_many]
