"""Computes what a client observes of a search: the best rewrite so far, and the search's progress."""

import math

from supersonic.protocol import Observation
from supersonic_tasks.stoke.search.kernel import Kernel
from supersonic_tasks.stoke.search.plan import Plan

_FAMILIES = ("arithmetic", "logic", "shift", "multiply", "divide", "select", "count", "lookup")
NAMES = ("instructions", "cycles", "inputs", "constants", "gain", "stalled", "chunks", *_FAMILIES)


def observe(kernel: Kernel, plan: Plan) -> Observation:
    """Return the best rewrite's instructions as text, and the features in the order of `NAMES`."""
    inputs = len(kernel.interface.inputs)
    nodes = [node for node in plan.best.nodes if node.instruction.family != "none"]
    cycles, before = kernel.engine.cycles(plan.best), kernel.engine.cycles(kernel.targets[0])
    families = [node.instruction.family for node in nodes]
    large_constants = sum(abs(node.immediate) > 255 for node in nodes)
    gain = before / cycles - 1
    counts = (len(nodes), cycles, inputs, large_constants, gain, plan.stalled, plan.chunks)
    shares = (families.count(each) / max(len(nodes), 1) for each in _FAMILIES)
    text = "".join(f"{node.instruction.mnemonic()} {node.immediate or ''}\n" for node in nodes)
    return Observation(text or "ret", (*map(math.log1p, counts), *shares))
