"""Builds engine.c for this processor, once, and calls it. The calls release the GIL, so threads search in parallel."""

import copy
import ctypes
import functools
import hashlib
import math
from collections.abc import Iterable, Sequence
from ctypes import Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic.protocol import MachineFault
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.stoke.engine.settings import MOVES, Setting
from supersonic_tasks.stoke.x86 import registers
from supersonic_tasks.stoke.x86.graph import Graph, Node
from supersonic_tasks.stoke.x86.instructions import LOOKUP, NAMED, OUTPUT, TABLE, Instruction
from supersonic_tasks.stoke.x86.march import LEVELS

LANES, WORKING, SLOTS, OUTPUTS, FOUND, DRAWS = 8, 32, 64, 4, 8, 1024
"""These must equal the constants of the same names in engine.c."""
MAX_SEARCH_NODES, MAX_RUN_NODES = 55, 256
"""The largest graphs that the engine can search and can interpret, counting input and output nodes."""
UNIT = 768
"""Costs are integers. This is the cost of one cycle under `latency`, and of one instruction under `throughput`."""
_PRICES = {"latency": (UNIT, UNIT // 12, UNIT), "throughput": (UNIT // 8, UNIT, 4 * UNIT)}
_PRICES["both"] = UNIT // 2, UNIT // 3, UNIT
"""By objective: the cost of a critical-path cycle, that of an instruction, and the cost reported as one cycle."""
_SOURCES = [Path(__file__).with_name(each) for each in ("engine.c", "moves.h", "primitives.h")]
_NUMBERS = {instruction: number for number, instruction in enumerate(TABLE)}

Columns = NDArray[np.uint64]
"""A matrix with a column for each test case. Its rows are either the outputs, or the inputs and then the junk.

Junk is the value that a case gives to whatever is undefined, such as a register that nothing has written.
"""


def _structure(*fields: tuple[str, Any]) -> Any:
    """Define a ctypes mirror of a struct in engine.c. A field is `(names, type)`, with spaces between the names."""
    members = [(name, kind) for names, kind in fields for name in names.split()]
    return type("Mirror", (Structure,), {"_fields_": members})


_Node = _structure(("op", c_uint16), ("uses", c_uint8 * 4), ("condition", c_uint8), ("immediate", c_int64))
_Graph = _structure(("size outputs", c_int32), ("nodes", _Node * SLOTS))
_Machine = _structure(("ops truth reads", c_void_p), ("per_cycle per_slot load32 load64 lookup", c_int32))
_Tests = _structure(("columns constants", c_void_p), ("masks", c_uint64 * OUTPUTS), ("count inputs known", c_int32))
_Setting = _structure(
    ("pool comparisons moves slack", c_void_p),
    ("weight length patience parts drifts part most_path most_slots", c_int32),
    ("proposals", c_int64),
)
_Demand = _structure(("path slots", c_int32))
_State = _structure(
    ("current origin", _Graph),
    ("found", _Graph * FOUND),
    ("random", c_uint64),
    ("working", c_int32 * WORKING),
    ("best found_count", c_int32),
    ("live accepted restarts", c_int64),
)


@dataclass(frozen=True, eq=False)
class Goal:
    """What a search aims at: test cases, their expected outputs, the outputs' widths, and the constants to try."""

    cases: Columns
    expected: Columns
    widths: tuple[int, ...]
    constants: tuple[int, ...]
    reference: Graph


@dataclass(frozen=True)
class Chain:
    """The state of the Markov chain, which carries over from one chunk to the next."""

    current: Graph
    random: int
    """The state of the random number generator."""
    working: tuple[int, ...]
    """The indices of the test cases that every proposal is run on. A case that catches a wrong rewrite joins them."""


@dataclass(frozen=True)
class Chunk:
    """The result of running the chain for one chunk, which is a fixed number of proposals."""

    chain: Chain
    found: tuple[Graph, ...]
    """The rewrites that cost less than the bound and pass every test, the cheapest first."""
    live: int
    """How many proposals changed live code and left it valid."""
    accepted: int


class Engine:
    """The C engine, which estimates the cost of graphs, interprets them, and searches for cheaper ones."""

    def __init__(self, compiler: Sequence[str], processor: Processor, march: str, objective: str) -> None:
        self._library, self.fingerprint = _build(compiler, processor)
        self._library.demand.restype, self._trades = _Demand, objective != "both"
        self._available = [each for each in TABLE if each.needs in ("", *LEVELS[march])]
        per_cycle, per_slot, self._cycle = _PRICES[objective]
        self._ops = np.array([_op_fields(each, processor.amd) for each in TABLE], np.uint8)
        codes = range(len(registers.CONDITIONS))
        self._truth = (c_uint32 * len(codes))(*map(_truth_table, codes))
        self._reads = (c_uint8 * len(codes))(*(_flag_mask(registers.reads(code)) for code in codes))
        tables = self._ops.ctypes.data, ctypes.addressof(self._truth), ctypes.addressof(self._reads)
        loads = (_NUMBERS[NAMED[name]] for name in ("movl.id", "movq.id", "lookup"))
        self._machine = ctypes.pointer(_Machine(*tables, per_cycle, per_slot, *loads))

    def without(self, extensions: Iterable[str]) -> "Engine":
        """Return an engine that proposes no instruction of these extensions."""
        other, missing = copy.copy(self), set(extensions)
        other._available = [each for each in self._available if each.needs not in missing]
        return other

    def can_propose(self, graph: Graph) -> bool:
        return all(node.instruction in self._available for node in graph.nodes)

    def cost(self, graph: Graph) -> int:
        """Return the estimated cost of a graph that has no dead code. See `UNIT` for the scale."""
        nodes = _nodes(graph)
        return int(self._library.price(self._machine, nodes, len(nodes)))

    def cycles(self, graph: Graph) -> float:
        return self.cost(graph) / self._cycle

    def run(self, graph: Graph, cases: Columns) -> tuple[Columns, NDArray[np.bool_]]:
        """Interpret the graph, and return for each case the outputs and whether it faults."""
        count, nodes = cases.shape[1], _nodes(graph)
        padded = np.ascontiguousarray(np.pad(cases, ((0, 0), (0, -count % LANES))))
        results = np.zeros((len(graph.outputs) + 1, padded.shape[1]), np.uint64)
        tests = _Tests(padded.ctypes.data, count=padded.shape[1], inputs=len(cases) - 1)
        where = c_void_p(results.ctypes.data)
        self._library.run(self._machine, nodes, len(nodes), len(graph.outputs), ctypes.byref(tests), where)
        return results[:-1, :count], results[-1, :count] != 0

    def search(self, goal: Goal, setting: Setting, chain: Chain, origin: Graph, bound: int, proposals: int) -> Chunk:
        """Run one chunk of proposals, in search of rewrites that cost less than `bound`.

        Unless the objective may trade one for the other, they have no longer path and no more slots than the reference.

        The chain restarts from `origin`, a correct or an empty graph, whenever the setting's patience runs out.
        """
        columns = np.vstack([goal.cases, goal.expected])
        columns = np.ascontiguousarray(np.pad(columns, ((0, 0), (0, -columns.shape[1] % LANES)), "edge"))
        constants = np.array(goal.constants, np.int64)
        masks = (c_uint64 * OUTPUTS)(*((1 << width) - 1 for width in goal.widths))
        inputs = len(goal.cases) - 1
        tests = _Tests(columns.ctypes.data, constants.ctypes.data, masks, columns.shape[1], inputs, len(constants))
        width = max(32, *goal.widths)
        weights = {_NUMBERS[each]: setting.share(each, width) for each in self._available}
        comparisons = {
            _NUMBERS[each]: 8.0 if each.width == width else 1.0 for each in self._available if not each.value
        }
        moves = {number: setting.moves.get(move) for number, move in enumerate(MOVES)}
        # The Metropolis test accepts a rise in cost of up to -temperature * log(u), for a uniform u.
        slack = [-setting.temperature * UNIT * math.log((n + 0.5) / DRAWS) for n in range(DRAWS)]
        # The engine gets only the addresses of these arrays, so this variable must keep them alive.
        tables = (
            _sampling_table(weights).astype(np.uint16),
            _sampling_table(comparisons).astype(np.uint16),
            _sampling_table(moves).astype(np.uint8),
            np.array(slack, np.int32),
        )
        length = setting.length
        if setting.restart in ("best", "target", "current"):
            length += len(origin.nodes) - inputs
        reference = _nodes(goal.reference)
        most = (
            _Demand(1 << 30, 1 << 30)
            if self._trades
            else self._library.demand(self._machine, reference, len(reference))
        )
        knobs = _Setting(
            *(each.ctypes.data for each in tables),
            weight=max(1, round(setting.weight * UNIT / WORKING)),
            length=length,
            patience=setting.patience,
            parts=setting.restart == "part",
            drifts=setting.restart != "empty" and not setting.part,
            part=setting.part,
            most_path=max(most.path, 1),
            most_slots=most.slots,
            proposals=proposals,
        )
        state = _State(_packed(chain.current), _packed(origin), random=chain.random, working=chain.working, best=bound)
        if self._library.search(self._machine, *map(ctypes.byref, (tests, knobs, state))):
            raise MachineFault("the search engine is out of memory")
        # `state.found` is a ring buffer, and each entry is cheaper than the one before.
        latest = range(state.found_count - 1, max(state.found_count - FOUND, 0) - 1, -1)
        found = tuple(_unpacked(state.found[each % FOUND]) for each in latest)
        working = tuple(min(each, goal.cases.shape[1] - 1) for each in state.working)
        return Chunk(Chain(_unpacked(state.current), state.random, working), found, state.live, state.accepted)


def _sampling_table(weights: dict[int, Any]) -> NDArray[np.int64]:
    """Return a table of `DRAWS` keys to sample uniformly, in which each key occurs in proportion to its weight."""
    bounds = np.cumsum([each or 0 for each in weights.values()])
    return np.array(list(weights))[np.searchsorted(bounds, (np.arange(DRAWS) + 0.5) / DRAWS * bounds[-1])]


def _flag_mask(flags: Any) -> int:
    return sum(1 << bit for bit, name in enumerate(registers.FLAGS) if name in flags)


def _truth_table(code: int) -> int:
    """Return a mask with a bit for each combination of the five flags, set where the condition holds."""

    def holds(packed: int) -> int:
        return int(registers.holds(code, lambda name: packed >> registers.FLAGS.index(name) & 1))

    return sum(holds(packed) << packed for packed in range(32))


def _op_fields(each: Instruction, amd: bool) -> tuple[int, ...]:
    """Return the fields of the instruction's `Op` struct in engine.c."""
    immediate = ("", "value", "wide", "count", "bit").index(each.immediate)
    condition = ("", "any", "carry").index(each.condition)
    has_value = each.value is not None
    latency = each.latency[1] if amd else each.latency[0]
    return each.arity, immediate, condition, has_value, _flag_mask(each.flags), each.width, latency, each.slots


def _nodes(graph: Graph) -> Any:
    """Return the graph as a C array of nodes, which ends with an `OUTPUT` node for each output."""
    nodes = [*graph.nodes, *(Node(OUTPUT, (each,)) for each in graph.outputs)]
    if len(nodes) > MAX_RUN_NODES:
        raise ValueError(f"a graph of {len(nodes)} nodes is too large to run")
    packed = []
    for node in nodes:
        operands = (*node.operands, 0, 0, 0)[:3]
        immediate = ctypes.addressof(_table(node.table)) if node.table else node.immediate
        packed.append(_Node(_NUMBERS[node.instruction], (*operands, node.flags or 0), node.condition, immediate))
    return (_Node * len(nodes))(*packed)


@functools.cache
def _table(values: tuple[int, ...]) -> Any:
    """Return a lookup's table as the engine reads it. The engine has only its address, so it is kept alive."""
    return (c_uint64 * (1 + len(values)))(len(values), *values)


def _packed(graph: Graph) -> Any:
    nodes = _nodes(graph)
    if len(nodes) > MAX_SEARCH_NODES:
        raise ValueError(f"a graph of {len(nodes)} nodes is too large to search")
    return _Graph(len(nodes), len(graph.outputs), tuple(nodes))


def _unpacked(packed: Any) -> Graph:
    nodes = []
    for each in packed.nodes[: packed.size]:
        instruction = TABLE[each.op]
        flags = each.uses[3] if instruction.condition else None
        node = Node(instruction, tuple(each.uses[: instruction.arity]), each.immediate, flags, each.condition)
        if instruction is LOOKUP:
            words = ctypes.cast(each.immediate, ctypes.POINTER(c_uint64))
            node = replace(node, immediate=0, table=tuple(words[1 : 1 + words[0]]))
        nodes.append(node)
    outputs = tuple(each.operands[0] for each in nodes[-packed.outputs :])
    return Graph(tuple(nodes[: -packed.outputs]), outputs).pruned()


def _semantics() -> str:
    """Generate semantics.h: C functions that compute each instruction's value, flags and fault."""

    def function(name: str, meanings: dict[int, str]) -> str:
        cases = "".join(f"    case {number}: LANEWISE({text}); break;\n" for number, text in meanings.items())
        pointers = ", ".join(f"const u64 *restrict {each}s" for each in "abcku")
        return f"static void {name}(int op, u64 i, {pointers}, u64 *restrict r) {{\n  switch (op) {{\n{cases}  }}\n}}\n"

    def packed(each: Instruction) -> str:
        return " | ".join(f"{term.c} << {registers.FLAGS.index(name)}" for name, term in each.flags.items())

    faults = {number: each.fault.c for number, each in enumerate(TABLE) if each.fault}
    loads = ", ".join(f"{each} = {each}s[l]" for each in "abcku")
    return (
        '#define LANEWISE(e) _Pragma("clang loop vectorize_width(8) unroll(disable)") \\\n'
        f"    for (int l = 0; l < LANES; l++) {{ u64 {loads}; r[l] = e; }}\n"
        f"#define FAULTY(op) ((op) >= {min(faults)} && (op) <= {max(faults)})\n"
        + function("values", {number: each.value.c for number, each in enumerate(TABLE) if each.value})
        + function("flags", {number: packed(each) for number, each in enumerate(TABLE) if each.flags})
        + function("faults", faults)
    )


def _build(compiler: Sequence[str], processor: Processor) -> tuple[ctypes.CDLL, str]:
    """Return the engine's library, built if it is not cached, and a fingerprint of its sources and tables."""
    semantics = _semantics()
    facts = repr([_op_fields(each, processor.amd) for each in TABLE])
    digest = hashlib.sha256(b"".join([semantics.encode(), facts.encode(), *map(Path.read_bytes, _SOURCES)])).hexdigest()

    def build(folder: Path) -> None:
        (folder / "semantics.h").write_text(semantics)
        flags = ("-O3", "-march=native", "-w", "-shared", "-fPIC", "-I.", "-o", "engine.so")
        done = execution.run([*compiler, *flags, _SOURCES[0]], Limits(), folder)
        if done.status:
            raise MachineFault(f"cannot build the search engine: {done.message[:500]}")

    # The build is for this processor, and machines with different processors may share the cache folder.
    key = hashlib.sha256(repr((digest, sorted(processor.features))).encode()).hexdigest()[:16]
    return ctypes.CDLL(str(provided(f"built/stoke-engine-{key}", build) / "engine.so")), digest[:12]
