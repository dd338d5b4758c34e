"""A candidate of this task, which is a whole search at rest, and the step from one to the next."""

import json
from dataclasses import dataclass, replace
from typing import Self

from supersonic_tasks.stoke.engine import WORKING, Chain, Chunk
from supersonic_tasks.stoke.graph import Builder, Graph
from supersonic_tasks.stoke.kernel import Kernel
from supersonic_tasks.stoke.lowering import OutOfRegisters
from supersonic_tasks.stoke.settings import SETTINGS, Setting

FINALISTS = 5
SEARCH_SECONDS = 1.0
"""The solver's time during the search. A rewrite that it cannot decide so soon is kept, and tried again later."""
RESTING = 3


@dataclass(frozen=True)
class Plan:
    chain: Chain
    finalists: tuple[Graph, ...]
    """The best rewrite, and those that it overtook. None is known to be wrong."""
    counterexamples: tuple[tuple[int, ...], ...] = ()
    fruitless: tuple[str, ...] = ()
    """The latest of the settings that have been tried since the last gain."""
    stalled: int = 0
    """Chunks since the last gain."""
    chunks: int = 0

    @classmethod
    def start(cls, kernel: Kernel) -> Self:
        count = kernel.goal().cases.shape[1]
        return cls(Chain(kernel.targets[0], 0, tuple(each % count for each in range(WORKING))), (kernel.targets[0],))

    @property
    def best(self) -> Graph:
        return self.finalists[0]

    def text(self) -> str:
        chain = [self.chain.current.to_json(), self.chain.random, self.chain.working]
        finalists = [each.to_json() for each in self.finalists]
        parts = [chain, finalists, self.counterexamples, self.fruitless, self.stalled, self.chunks]
        return json.dumps(parts, separators=(",", ":"))

    @classmethod
    def parse(cls, text: str) -> Self:
        (current, random, working), finalists, counterexamples, fruitless, stalled, chunks = json.loads(text)
        chain = Chain(Graph.from_json(current), random, tuple(working))
        graphs = tuple(map(Graph.from_json, finalists))
        return cls(chain, graphs, tuple(map(tuple, counterexamples)), tuple(fruitless), stalled, chunks)


def run_chunk(kernel: Kernel, plan: Plan, setting: Setting, proposals: int, seed: int) -> Chunk:
    engine, interface = kernel.engine, kernel.interface
    origin = {
        "target": kernel.targets[plan.chain.random % len(kernel.targets)],
        "empty": Builder(len(interface.inputs)).graph([0] * len(interface.outputs)),
    }.get(setting.restart, plan.best)
    current = plan.chain.current if setting.restart == "current" else origin
    chain = Chain(current, plan.chain.random ^ seed, plan.chain.working)
    return engine.search(kernel.goal(plan.counterexamples), setting, chain, origin, engine.cost(plan.best), proposals)


def advance(kernel: Kernel, plan: Plan, name: str, proposals: int, seed: int) -> Plan:
    """Run one chunk, and keep the cheapest rewrite from it that the solver cannot refute."""
    chunk = run_chunk(kernel, plan, SETTINGS[name], proposals, seed)
    fruitless = (*plan.fruitless, name)[-RESTING:]
    plan = replace(plan, chain=chunk.chain, fruitless=fruitless, stalled=plan.stalled + 1, chunks=plan.chunks + 1)
    for graph in chunk.found:
        if not kernel.passes(graph, plan.counterexamples):
            continue
        try:
            verdict = kernel.judged(graph, SEARCH_SECONDS)
        except OutOfRegisters:
            continue
        if verdict.answer != "sat":
            return replace(plan, finalists=(graph, *plan.finalists)[:FINALISTS], fruitless=(), stalled=0)
        plan = replace(plan, counterexamples=(*plan.counterexamples, (*verdict.inputs, plan.chain.random)))
    return plan
