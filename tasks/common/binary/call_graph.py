"""Searches a graph that maps each function to those that it calls."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node")
Graph = Mapping[str, Collection[str]]


def reached(graph: Mapping[Node, Collection[Node]], starts: Iterable[Node]) -> set[Node]:
    """Return the starts, and all that they lead to."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = [each for each in graph.get(waiting.pop(), ()) if each not in found]
        found.update(new)
        waiting += new
    return found


def reverse(graph: Graph) -> dict[str, set[str]]:
    """Return the graph that maps each function to its callers."""
    callers = defaultdict[str, set[str]](set)
    for caller, callees in graph.items():
        for callee in callees:
            callers[callee].add(caller)
    return dict(callers)


def recursive(graph: Graph, calls: Graph) -> set[str]:
    """Return the functions that can reach themselves in `graph` by a way that takes one of the edges of `calls`.

    This is Kosaraju's algorithm. `supersonic-cc` runs it too, and has no libraries.
    """
    finished, seen, stack = list[str](), set[str](), [("", iter(graph))]
    while stack:
        if (name := next((each for each in stack[-1][1] if each not in seen), None)) is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(name)
            stack.append((name, iter(graph.get(name, ()))))
    callers, found = reverse(graph), set[str]()
    for name in reversed(finished[:-1]):
        component = {each for each in reached(callers, [name]) if callers.pop(each, None)}
        if any(not component.isdisjoint(calls.get(each, ())) for each in component):
            found |= component
    return found
