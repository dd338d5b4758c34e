"""Defines this task's candidate, which is the state of a paused search, and advances it by one chunk of proposals."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from supersonic_tasks.stoke.engine.binding import WORKING, Chain, Chunk
from supersonic_tasks.stoke.engine.settings import REBUILDS, SETTINGS, Setting
from supersonic_tasks.stoke.search.kernel import Kernel
from supersonic_tasks.stoke.x86.graph import Builder, Graph
from supersonic_tasks.stoke.x86.lowering import OutOfRegisters

FINALISTS = 5
SEARCH_SECONDS = 1.0
"""The solver's time during the search. A rewrite that it cannot decide so soon is kept, and tried again later."""
MASKED_CHUNKS = 3
"""For how many chunks a setting that found nothing is masked."""
MASKED_AT_SITES = 20


@dataclass(frozen=True)
class Plan:
    """The whole state of a search between two chunks."""

    chain: Chain
    finalists: tuple[Graph, ...]
    """The best rewrite, and then the previous best ones. No finalist is known to be wrong."""
    counterexamples: tuple[tuple[int, ...], ...] = ()
    fruitless: tuple[str, ...] = ()
    """The choices that were tried since the last gain, each as its action and its site."""
    stalled: int = 0
    """Chunks since the last gain."""
    chunks: int = 0

    @classmethod
    def start(cls, kernel: Kernel) -> Self:
        count = kernel.goal().cases.shape[1]
        working = tuple(each % count for each in range(WORKING))
        return cls(Chain(kernel.targets[0], 0, working), finalists=(kernel.targets[0],))

    @property
    def best(self) -> Graph:
        return self.finalists[0]

    @property
    def resting(self) -> tuple[str, ...]:
        """The choices that are masked, so that a client cannot repeat for ever one that finds nothing."""
        return (*self.fruitless[-MASKED_CHUNKS:], *(each for each in self.fruitless[-MASKED_AT_SITES:] if " " in each))

    @property
    def patience(self) -> int:
        """How many chunks without a gain a short try lasts. Longer code, and code that has gained, promise more."""
        return sum(node.instruction.slots for node in self.best.nodes) // 2 + (1 if len(self.finalists) == 1 else 6)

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
    """Run the engine for one chunk, from where the setting says to start. The solver is not asked."""
    engine, interface = kernel.engine, kernel.interface
    if setting.restart == "target":
        origin = kernel.targets[plan.chain.random % len(kernel.targets)]
    elif setting.restart == "empty":
        origin = Builder(len(interface.inputs)).graph([0] * len(interface.outputs))
    else:
        origin = plan.best
    current = plan.chain.current if setting.restart == "current" else origin
    chain = Chain(current, plan.chain.random ^ seed, plan.chain.working)
    return engine.search(kernel.goal(plan.counterexamples), setting, chain, origin, engine.cost(plan.best), proposals)


def advance(kernel: Kernel, plan: Plan, name: str, site: str, proposals: int, seed: int) -> Plan:
    """Run one chunk, and keep the cheapest rewrite from it that the solver cannot refute."""
    setting = replace(REBUILDS[name], part=int(site)) if site else SETTINGS[name]
    chunk = run_chunk(kernel, plan, setting, proposals, seed)
    fruitless = (*plan.fruitless, f"{name} {site}".strip())[-MASKED_AT_SITES:]
    plan = replace(plan, chain=chunk.chain, fruitless=fruitless, stalled=plan.stalled + 1, chunks=plan.chunks + 1)
    return improved(kernel, plan, chunk.found)


def improved(kernel: Kernel, plan: Plan, rewrites: Sequence[Graph]) -> Plan:
    """Return the plan with the first of these rewrites that neither the tests nor the solver refute."""
    for graph in rewrites:
        if not kernel.passes(graph, plan.counterexamples):
            continue
        try:
            verdict = kernel.solver_verdict(graph, SEARCH_SECONDS)
        except OutOfRegisters:
            continue
        if verdict.answer != "sat":
            return replace(plan, finalists=(graph, *plan.finalists)[:FINALISTS], fruitless=(), stalled=0)
        counterexample = (*verdict.inputs, plan.chain.random)  # A case ends with its junk value.
        plan = replace(plan, counterexamples=(*plan.counterexamples, counterexample))
    return plan
