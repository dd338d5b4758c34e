"""Estimates what a placement asks of the processor. The numbers are features, and their sum ranks starting plans."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, fields

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.halide.space.placement import (
    GATHER_OPERATIONS,
    MIN_TILED_POINTS,
    Placed,
    cost,
    factored,
    on_stack,
    sums_in_lanes,
    visits,
)
from supersonic_tasks.halide.space.shapes import CACHE_ENTRIES

MEMORY_BYTES_PER_CYCLE, CACHE_BYTES_PER_CYCLE = 8, 14
VECTOR_OPERATIONS_PER_CYCLE, IDLE_LANE_COST = 4, 2
"""Loads count as operations. An idle lane costs more than its share, as its values must be moved one by one."""
FAULT_CYCLES_PER_BYTE = 1.0
"""What the kernel takes to hand out a fresh page, and to take it back."""
MAPPED_BYTES = 32 << 20
"""glibc returns a block of this size to the kernel whenever it is freed."""
MIN_KEPT_BYTES = 128 << 10
"""glibc keeps this much freed memory, or twice the largest block that it has seen freed. It returns the rest."""
RETURN_CYCLES = 60_000
STACK_BYTES = 16 << 10
"""Halide takes a larger buffer from the heap, even if it is asked for the stack."""
LOOP_CYCLES, ALLOCATION_CYCLES = 30, 150
LATENCY_CYCLES = 4
MAX_INLINED_COPIES = 50
"""An inlined Func that is called more often than this for each point is taken to be in a reduction's loop."""
LANE_INSTRUCTIONS = 4
"""A lane that is loaded by itself takes as long to compile as so many instructions."""
PREFETCH_BYTES = 2048
"""About how much of a row is read from memory before the processor fetches ahead."""


@dataclass(frozen=True)
class Costs:
    """Each is in cycles of the slowest thread."""

    arithmetic: float
    """With every lane and thread busy, recomputation included."""
    idle_lanes: float
    idle_threads: float
    loops: float
    """Starting inner loops, and allocating within them."""
    cache: float
    """Traffic that leaves the first cache, and then that which leaves the second."""
    memory: float
    faults: float
    spills: float

    @property
    def total(self) -> float:
        return sum(vars(self).values())

    def shares(self, of: float) -> list[float]:
        return [each / of for each in vars(self).values()]


NAMES = tuple(each.name.replace("_", " ") for each in fields(Costs))


def costs(placed: Mapping[str, Placed], host: Host) -> Costs:
    stored = [each for each in placed.values() if each.place != "inline"]
    live = dict.fromkeys(placed, 0.0)
    for one in stored:
        live[one.group] += _bytes(one, one.window) * (one.place != "root")
    computing = (_computing(one, placed[one.runs_in], placed[one.group], host) for one in placed.values())
    moving = (_moving(one, placed[one.group], live[one.group], host) for one in stored)
    arithmetic, idle_lanes, idle_threads, spills = map(sum, zip(*computing, strict=True))
    loops, cache, memory = map(sum, zip(*moving, strict=True))
    faults = sum(freed(placed))
    return Costs(arithmetic, idle_lanes, idle_threads, loops, cache, memory, faults, spills)


@functools.lru_cache(CACHE_ENTRIES)
def _computing(one: Placed, runs_in: Placed, root: Placed, host: Host) -> tuple[float, float, float, float]:
    """Return a Func's `arithmetic`, `idle_lanes`, `idle_threads` and `spills`."""
    arithmetic = idle_lanes = idle_threads = spills = 0.0
    native, share = 8 * host.vector_bytes / one.func.bits, 1 / host.threads
    idle_lanes += one.gathers * GATHER_OPERATIONS / native / VECTOR_OPERATIONS_PER_CYCLE * share
    for number, stage in enumerate(one.func.stages):
        ideal = (
            one.points
            * visits(one.func, stage)
            * (cost(stage) + one.clamps + (one is runs_in))
            / native
            / VECTOR_OPERATIONS_PER_CYCLE
        )
        lanes = _busy_lanes(runs_in, number if one is runs_in else -1, native)
        threads = busy_threads(root, number if one is root else -1, host)
        arithmetic += ideal * share
        idle_lanes += IDLE_LANE_COST * ideal * (native / lanes - 1) * share
        idle_threads += ideal * native / lanes * (1 / threads - share)
        if stage.domain and runs_in.shape.across in stage.pure:
            # A reduction waits for its last sum unless it has several in flight, and spills if they are too many.
            sums = math.prod(runs_in.shape.block) / native if one is runs_in else 1
            waiting = max(0, LATENCY_CYCLES / max(sums, 1) / max(cost(stage) / 2, 1) - 1)
            spills += ideal * share * (waiting + 4 * max(0, sums / host.registers - 0.75) + 1 / max(sums, 1))
    return arithmetic, idle_lanes, idle_threads, spills


@functools.lru_cache(CACHE_ENTRIES)
def _moving(one: Placed, root: Placed, live: float, host: Host) -> tuple[float, float, float]:
    """Return a stored Func's `loops`, `cache` and `memory`. `live` are the bytes in use within its root's tile."""
    share, size = 1 / busy_threads(root, -1, host), _bytes(one, one.shape.box)
    if one.place == "block":  # It stays in registers only if it is no wider than its consumer's vectors.
        across = one.shape.box[one.shape.across] if one.shape.across is not None else 1
        return share * one.points * LOOP_CYCLES / across * (across != one.shape.lanes), 0, 0
    across = one.shape.tile[one.shape.across] if one.shape.across is not None else 1
    traffic = 2 * one.points * one.func.size * len(one.func.stages)
    loops = share * one.points * (LOOP_CYCLES / across / one.shape.rows)
    loops += share * ALLOCATION_CYCLES * one.points * one.func.size / size * (one.choices.storage == "auto")
    working = size if one.place == "root" else live
    cache = share * traffic / CACHE_BYTES_PER_CYCLE * beyond(working, host.l1)
    streams = 1 + PREFETCH_BYTES / (across * one.func.size + PREFETCH_BYTES / 2) * (one.place == "root")
    return loops, cache, traffic / MEMORY_BYTES_PER_CYCLE * beyond(working, host.l2) * math.sqrt(share) * streams


def _bytes(one: Placed, box: tuple[int, ...]) -> float:
    return math.prod(box) * one.func.size


def beyond(size: float, cache: int) -> float:
    """Return the share of a working set that misses a cache."""
    return size**2 / (size**2 + cache**2)


def _busy_lanes(one: Placed, number: int, native: float) -> float:
    shape, stage = one.shape, one.func.stages[number]
    if shape.across not in stage.pure:
        return native if sums_in_lanes(one, number) else 1
    width = shape.tile[shape.across or 0]
    return min(native, shape.lanes) * width / (math.ceil(width / shape.lanes) * shape.lanes)


@functools.lru_cache(CACHE_ENTRIES)
def busy_threads(root: Placed, number: int, host: Host) -> float:
    shape, stage = root.shape, root.func.stages[number]
    if factored(root, number) == "parallel":
        return host.threads
    if not root.choices.parallel or root.points * visits(root.func, stage) < 8 * MIN_TILED_POINTS:
        return 1
    tasks = (math.ceil(shape.box[d] / shape.tile[d]) for d in stage.pure)
    return max((each / math.ceil(each / host.threads) for each in tasks), default=1)


def freed(placed: Mapping[str, Placed]) -> tuple[float, float]:
    """Return the cycles to fault in again what is freed together, after the pipeline or a tile, and to return it."""
    buffers = (each for each in placed.values() if not (each.func.output or each.place in ("inline", "block")))
    sizes = {each: _bytes(each, each.window) for each in buffers}
    sizes = {each: size for each, size in sizes.items() if size > STACK_BYTES or not on_stack(each)}
    kept = max(MIN_KEPT_BYTES, 2 * max((each for each in sizes.values() if each < MAPPED_BYTES), default=0))
    together = defaultdict[str, list[Placed]](list)
    for one in sizes:
        together["" if one.place == "root" else one.group].append(one)
    faults = returns = 0.0
    for group, members in together.items():
        times = max(_allocations(each, placed[group]) for each in members) if group else 1
        small = sum(sizes[each] for each in members if sizes[each] < MAPPED_BYTES)
        trimmed = small > max(MIN_KEPT_BYTES, kept - MIN_KEPT_BYTES)
        returned = sum(map(sizes.__getitem__, members)) - (MIN_KEPT_BYTES if trimmed else small)
        faults, returns = faults + times * FAULT_CYCLES_PER_BYTE * returned, returns + times * RETURN_CYCLES * trimmed
    return faults, returns


def _allocations(one: Placed, root: Placed) -> float:
    """Return how often a Func within a root's tiles is allocated."""
    tiles = [math.ceil(box / tile) for box, tile in zip(root.shape.box, root.shape.tile, strict=True)]
    hoisted = on_stack(one) or (one.choices.storage == "hoisted" and one.place != "slide")
    return max(tiles, default=1) if hoisted else math.prod(tiles)


def code_size(placed: Mapping[str, Placed], host: Host) -> float:
    """Estimate the vector instructions in all inner loops. Compile time grows with it."""
    return sum(_instructions(one, placed[one.runs_in], host) for one in placed.values())


@functools.lru_cache(CACHE_ENTRIES)
def _instructions(one: Placed, loops: Placed, host: Host) -> float:
    vectors = max(1, math.prod(loops.shape.block) * loops.func.bits / (8 * host.vector_bytes))
    whole = vectors * sum(map(cost, one.func.stages)) * min(one.points / loops.points, MAX_INLINED_COPIES)
    return whole + LANE_INSTRUCTIONS * math.prod(one.shape.block) * min(one.reading.transposed / one.points, 1)
