"""Estimates what a placement asks of the processor. The numbers are features, and their sum ranks starting plans."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields

from supersonic_tasks.common.host import Host
from supersonic_tasks.halide.placement import MIN_TILED_POINTS, Placed, cost, factored, visits

MEMORY_BYTES_PER_CYCLE, CACHE_BYTES_PER_CYCLE = 5, 16
FAULT_CYCLES_PER_BYTE = 1.0
"""What the kernel takes to hand out a fresh page, and to take it back."""
ALWAYS_MAPPED = 32 << 20
"""glibc returns a block of this size to the kernel whenever it is freed."""
LOOP_CYCLES, ALLOCATION_CYCLES = 30, 150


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
        return sum(astuple(self))

    def shares(self, of: float) -> list[float]:
        return [each / of for each in astuple(self)]


NAMES = tuple(each.name.replace("_", " ") for each in fields(Costs))


def costs(placed: Mapping[str, Placed], host: Host) -> Costs:
    stored = [each for each in placed.values() if each.place != "inline"]
    live = Counter[str]()
    for one in stored:
        live[one.group] += _bytes(one, one.window) * (one.place != "root")
    arithmetic = idle_lanes = idle_threads = loops = cache = memory = spills = 0.0
    for one in placed.values():
        runs_in, root = placed[one.runs_in], placed[one.group]
        native, share = 8 * host.vector_bytes / one.func.bits, 1 / host.threads
        for number, stage in enumerate(one.func.stages):
            ideal = one.points * visits(one.func, stage) * (cost(stage) + (one is runs_in)) / native / 2
            lanes = _busy_lanes(runs_in, number if one is runs_in else -1, native)
            threads = _busy_threads(root, number if one is root else -1, host)
            arithmetic += ideal * share
            idle_lanes += ideal * (native / lanes - 1) * share
            idle_threads += ideal * native / lanes * (1 / threads - share)
            if stage.domain:
                registers = math.prod(one.shape.block) / native
                spills += ideal * share * max(0, registers / host.registers - 0.75, 0.5 / max(registers, 1) - 0.12)
        if one is not runs_in:
            continue
        share, size = 1 / _busy_threads(root, -1, host), _bytes(one, one.shape.box)
        across = one.shape.tile[one.shape.across] if one.shape.across is not None else 1
        traffic = 2 * one.points * one.func.size * len(one.func.stages)
        if one.place != "block":
            loops += share * one.points * (LOOP_CYCLES / across / one.shape.rows)
            loops += share * ALLOCATION_CYCLES * one.points * one.func.size / size * (one.choices.storage == "auto")
            working = size if one.place == "root" else live[one.group]
            cache += share * traffic / CACHE_BYTES_PER_CYCLE * _beyond(working, host.l1)
            memory += traffic / MEMORY_BYTES_PER_CYCLE * _beyond(working, host.l2) * math.sqrt(share)
    whole = [_bytes(each, each.shape.box) for each in stored if each.place == "root" and not each.func.output]
    return Costs(arithmetic, idle_lanes, idle_threads, loops, cache, memory, _faults(whole), spills)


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
    """glibc keeps freed memory up to twice the size of the largest block that it has seen freed, and returns the rest."""
    small = [each for each in whole if each < ALWAYS_MAPPED]
    returned = sum(whole) - sum(small) * (sum(small) < 2 * max(small, default=0) or sum(small) < 1 << 17)
    return FAULT_CYCLES_PER_BYTE * returned
