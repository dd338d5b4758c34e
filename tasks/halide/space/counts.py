"""Counts in detail what a placement asks of the processor. The policy learns what each count is worth."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.halide.schedule.calls import GUARD
from supersonic_tasks.halide.space import costs
from supersonic_tasks.halide.space.directives import tail, unrolled_loops
from supersonic_tasks.halide.space.placement import (
    Placed,
    cost,
    factored,
    on_stack,
    stepwise,
    sums_in_lanes,
    unrolled,
    visits,
)
from supersonic_tasks.halide.space.shapes import CACHE_ENTRIES, SHORT_EXTENT

CYCLES = {
    "operations": 0.5, "scalar operations": 0.25, "clamps": 0.5, "unrolled operations": 0.05, "long blocks": 0.05,
    "guarded operations": 0.05, "guarded sums": 0.5, "loads": 0.5, "shifted loads": 0.5, "stalled loads": 3,
    "resampled loads": 1, "uneven lanes": 0.1, "transposed lanes": 2, "gathered lanes": 0.5, "stores": 1,
    "sums in memory": 1, "factored scatters": 4, "dependent steps": 2, "waiting sums": 2, "spilled sums": 1,
    "rolled steps": 1, "short loops": 4, "rows started": 10, "allocations": 100, "tasks": 300,
    "bytes beyond L1": 0.01, "bytes beyond L2": 0.04, "bytes in L3": 0.04, "bytes in memory": 0.1,
    "rows in L3": 20, "rows in memory": 30, "faults": 1, "returns": 1,
}  # fmt: skip
"""A rough price for each count. It only puts them on one scale."""
SHORT_CHAIN = 16
"""The processor overlaps an unrolled sum of this many steps with the next one."""
Counts = Iterator[tuple[str, float]]


def counts(placed: Mapping[str, Placed], host: Host) -> list[float]:
    """Return each count in rough cycles of the slowest thread."""
    whole, live = 0.0, defaultdict[str, float](float)
    for one in placed.values():
        if one.place == "root" or _is_input(one):
            whole += math.prod(one.func.extents) * one.func.size
        elif one.place != "inline":
            live[one.group] += math.prod(one.window) * one.func.size
    found = dict.fromkeys(CYCLES, 0.0)
    for one in placed.values():
        root = placed[one.group]
        for name, count in _computing(one, placed[one.runs_in], root, host):
            found[name] += count
        for name, count in _moving(one, root, live[one.group], whole, host):
            found[name] += count
    found["faults"], found["returns"] = costs.freed(placed)
    return [CYCLES[name] * count for name, count in found.items()]


def _in_registers(one: Placed) -> bool:
    """A block that needs loops of its own goes through memory."""
    unrolled_whole = one.shape.box == one.shape.block and not one.reading.shifted
    return one.place == "inline" or (one.place == "block" and unrolled_whole)


def _is_input(one: Placed) -> bool:
    return "image" in one.func.text


@functools.lru_cache(CACHE_ENTRIES)
def _computing(one: Placed, runs_in: Placed, root: Placed, host: Host) -> tuple[tuple[str, float], ...]:
    found = []
    for number in range(len(one.func.stages)):
        threads = costs.busy_threads(root, number if one is root else -1, host)
        found += [(name, count / threads) for name, count in _stage(one, number, runs_in, host)]
    threads = costs.busy_threads(root, -1, host)
    found += [(name, count / threads) for name, count in _loads(one)]
    return tuple(each for each in found if each[1])


def _stage(one: Placed, number: int, runs_in: Placed, host: Host) -> Counts:
    func, shape, stage, stored = one.func, runs_in.shape, one.func.stages[number], one is runs_in
    points, scalar = _vectors(one, number, host)
    steps, loop = points * visits(func, stage), number if stored else len(runs_in.func.stages) - 1
    vectors = math.prod(unrolled(runs_in, loop, host))
    guarded = tail(runs_in, loop, shape.tile != shape.box) == GUARD
    yield "operations", steps * stage.operations * (1 - scalar)
    yield "scalar operations", steps * stage.operations * scalar
    yield "clamps", steps * one.clamps
    yield "unrolled operations", steps * cost(stage) * (1 - 1 / vectors)
    if not (stored and stage.domain):  # A reduction's block holds little but its sums, which are counted below.
        yield "long blocks", steps * cost(stage) * max(0, math.log2(vectors / 4))
    yield "guarded operations", steps * cost(stage) * guarded
    own_loops, scan = stored and not factored(one, number), stored and len(stage.pure) < len(shape.box)
    around_rows = stepwise(one, number) or (own_loops and one.choices.reduce in ("row", "tile"))
    in_registers = bool(stage.domain) and not (scan or around_rows)
    if stage.domain:
        rolled = stage.domain[unrolled_loops(one, number) * own_loops :]
        turns = steps / vectors * math.prod(rolled) / math.prod(stage.domain) * bool(rolled)
        yield "rolled steps", turns
        yield "dependent steps", steps * scalar / vectors
        yield "factored scatters", steps * (scan and factored(one, number) == "vector")
        if in_registers:
            yield "short loops", turns / rolled[0] if rolled else 0
            waits = bool(rolled) or math.prod(stage.domain) > SHORT_CHAIN
            yield "waiting sums", steps * (1 - scalar) / vectors * waits
            yield "spilled sums", steps * max(0, vectors / host.registers - 0.75)
            yield "guarded sums", steps * guarded
        else:
            yield "sums in memory", steps
    if stored:
        yield "stores", points * (scalar or not _in_registers(one))
    if stored and shape.across is not None and one.place != "block":
        rows = one.points * (1 if in_registers else visits(func, stage)) / shape.tile[shape.across]
        yield "rows started", rows / shape.rows * (shape.across in stage.pure)
        yield "transposed lanes", one.points * (func.output and shape.across != 0 and func.extents[0] > SHORT_EXTENT)


def _vectors(one: Placed, number: int, host: Host) -> tuple[float, float]:
    """Return in how many native vectors or scalars a stage's points are computed, and the share that are scalars."""
    shape, native = one.shape, 8 * host.vector_bytes / one.func.bits
    if one.place == "inline":
        return one.reading.vectors, one.reading.scalars / max(one.reading.vectors, 1)
    if shape.across in one.func.stages[number].pure and shape.lanes > 1:
        width = shape.tile[shape.across or 0]
        return one.points / min(native, shape.lanes) * math.ceil(width / shape.lanes) * shape.lanes / width, 0
    return (one.points / native, 0) if sums_in_lanes(one, number) else (one.points, 1)


def _loads(one: Placed) -> Counts:
    reading, shape = one.reading, one.shape
    if _is_input(one) or not _in_registers(one):
        yield "loads", reading.vectors
        yield "stalled loads" if one.place == "block" else "shifted loads", reading.shifted
        yield "resampled loads", reading.resampled
        yield "uneven lanes", reading.uneven
        yield "transposed lanes", reading.transposed
        yield "gathered lanes", one.gathers
    if one.place == "root":
        yield "tasks", one.choices.parallel * math.prod(shape.box) / math.prod(shape.tile)
    elif one.place not in ("inline", "block") and not on_stack(one) and one.choices.storage != "hoisted":
        yield "allocations", one.points / math.prod(shape.box)


def _moving(one: Placed, root: Placed, live: float, whole: float, host: Host) -> Counts:
    """`live` are the bytes in use within the root's tile, and `whole` those of all inputs and roots."""
    func, threads = one.func, costs.busy_threads(root, -1, host)
    if one.place == "root" or _is_input(one):
        size = math.prod(func.extents) * func.size
        moved = size * (one.reading.passes + (len(func.stages) + _is_input(one)) * (one.place == "root")) / threads
        moved *= costs.beyond(size, host.l2)
        row = root.shape.tile[root.shape.across] if root.shape.across is not None else 1
        rows, far = moved / (row * func.size), costs.beyond(whole, host.l3)
        yield from zip(("bytes in L3", "bytes in memory"), (moved * (1 - far), moved * far), strict=True)
        yield from zip(("rows in L3", "rows in memory"), (rows * (1 - far), rows * far), strict=True)
    if one.place not in ("inline", "block", "root"):
        moved = 2 * one.points * func.size * len(func.stages) / threads
        yield "bytes beyond L1", moved * costs.beyond(live, host.l1)
        yield "bytes beyond L2", moved * costs.beyond(live, host.l2)
