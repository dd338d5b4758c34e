"""Estimates what a placement asks of the processor. The numbers are features, and their sum ranks starting plans."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields

from supersonic_tasks.common.host import Host
from supersonic_tasks.halide.placement import CACHED, MIN_TILED_POINTS, Placed, cost, factored, visits

MEMORY_BYTES_PER_CYCLE, CACHE_BYTES_PER_CYCLE = 5, 16
FAULT_CYCLES_PER_BYTE = 1.0
"""What the kernel takes to hand out a fresh page, and to take it back."""
ALWAYS_MAPPED = 32 << 20
"""glibc returns a block of this size to the kernel whenever it is freed."""
LOOP_CYCLES, ALLOCATION_CYCLES = 30, 150
LATENCY = 4
PREFETCH_BYTES = 512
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
    whole = [_bytes(each, each.shape.box) for each in stored if each.place == "root" and not each.func.output]
    return Costs(arithmetic, idle_lanes, idle_threads, loops, cache, memory, _faults(whole), spills)


@functools.lru_cache(CACHED)
def _computing(one: Placed, runs_in: Placed, root: Placed, host: Host) -> tuple[float, float, float, float]:
    """Return a Func's `arithmetic`, `idle_lanes`, `idle_threads` and `spills`."""
    arithmetic = idle_lanes = idle_threads = spills = 0.0
    native, share = 8 * host.vector_bytes / one.func.bits, 1 / host.threads
    for number, stage in enumerate(one.func.stages):
        ideal = one.points * visits(one.func, stage) * (cost(stage) + (one is runs_in)) / native / 2
        lanes = _busy_lanes(runs_in, number if one is runs_in else -1, native)
        threads = _busy_threads(root, number if one is root else -1, host)
        arithmetic += ideal * share
        idle_lanes += ideal * (native / lanes - 1) * share
        idle_threads += ideal * native / lanes * (1 / threads - share)
        if stage.domain and runs_in.shape.across in stage.pure:
            # A reduction waits for its last sum unless it has several in flight, and spills if they are too many.
            sums = math.prod(runs_in.shape.block) / native if one is runs_in else 1
            waiting = max(0, LATENCY / max(sums, 1) / max(cost(stage) / 2, 1) - 1)
            spills += ideal * share * (waiting + 4 * max(0, sums / host.registers - 0.75) + 1 / max(sums, 1))
    return arithmetic, idle_lanes, idle_threads, spills


@functools.lru_cache(CACHED)
def _moving(one: Placed, root: Placed, live: float, host: Host) -> tuple[float, float, float]:
    """Return a stored Func's `loops`, `cache` and `memory`. `live` are the bytes in use within its root's tile."""
    share, size = 1 / _busy_threads(root, -1, host), _bytes(one, one.shape.box)
    if one.place == "block":  # It stays in registers only if it is no wider than its consumer's vectors.
        across = one.shape.box[one.shape.across] if one.shape.across is not None else 1
        return share * one.points * LOOP_CYCLES / across * (across != one.shape.lanes), 0, 0
    across = one.shape.tile[one.shape.across] if one.shape.across is not None else 1
    traffic = 2 * one.points * one.func.size * len(one.func.stages)
    loops = share * one.points * (LOOP_CYCLES / across / one.shape.rows)
    loops += share * ALLOCATION_CYCLES * one.points * one.func.size / size * (one.choices.storage == "auto")
    working = size if one.place == "root" else live
    cache = share * traffic / CACHE_BYTES_PER_CYCLE * _beyond(working, host.l1)
    streams = 1 + PREFETCH_BYTES / (across * one.func.size + PREFETCH_BYTES / 2) * (one.place == "root")
    return loops, cache, traffic / MEMORY_BYTES_PER_CYCLE * _beyond(working, host.l2) * math.sqrt(share) * streams


def _bytes(one: Placed, box: tuple[int, ...]) -> float:
    return math.prod(box) * one.func.size


def _beyond(size: float, cache: int) -> float:
    """Return the share of a working set that misses a cache."""
    return size**2 / (size**2 + cache**2)


def _busy_lanes(one: Placed, number: int, native: float) -> float:
    shape, stage = one.shape, one.func.stages[number]
    if shape.across not in stage.pure:
        return native if factored(one, number) == "vector" else 1
    width = shape.tile[shape.across or 0]
    return min(native, shape.lanes) * width / (math.ceil(width / shape.lanes) * shape.lanes)


def _busy_threads(root: Placed, number: int, host: Host) -> float:
    shape, stage = root.shape, root.func.stages[number]
    if factored(root, number) == "parallel":
        return host.threads
    if not root.choices.parallel or root.points * visits(root.func, stage) < 8 * MIN_TILED_POINTS:
        return 1
    tasks = (math.ceil(shape.box[d] / shape.tile[d]) for d in stage.pure)
    return max((each / math.ceil(each / host.threads) for each in tasks), default=1)


def _faults(whole: list[float]) -> float:
    """glibc keeps freed memory up to twice the largest block that it has seen freed, and returns the rest."""
    small = [each for each in whole if each < ALWAYS_MAPPED]
    returned = sum(whole) - sum(small) * (sum(small) < 2 * max(small, default=0) or sum(small) < 1 << 17)
    return FAULT_CYCLES_PER_BYTE * returned
