"""Counts what the estimate of costs.py leaves out or lumps together. The policy learns what each count is worth."""

import functools
import math
from collections.abc import Mapping

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.halide.space import costs
from supersonic_tasks.halide.space.placement import CACHE_ENTRIES, Placed, factored, on_stack, visits

NAMES = (
    *("merged operations", "loads", "shifted loads", "upsampled loads", "stores", "clamps", "scalar operations"),
    *("dependent steps", "input traffic", "short input rows", "root traffic", "tile traffic", "rows started"),
    *("heap allocations", "tasks"),
)
"""Each is in rough cycles of one thread, so that it can be compared with the estimate's total."""
TASK_CYCLES, STORE_TO_LOAD_CYCLES = 300, 5


def counts(placed: Mapping[str, Placed], host: Host) -> list[float]:
    each = (_of(one, placed[one.runs_in], placed[one.group], host) for one in placed.values())
    return [sum(column) / host.threads for column in zip(*each, strict=True)]


@functools.lru_cache(CACHE_ENTRIES)
def _of(one: Placed, runs_in: Placed, root: Placed, host: Host) -> tuple[float, ...]:
    func, stored = one.func, one.place != "inline"
    native, points = 8 * host.vector_bytes / func.bits, one.points if stored else one.evaluations
    operations = stores = scalar = dependent = 0.0
    for number, stage in enumerate(func.stages):
        steps = points * visits(func, stage)
        loops = stage if stored else runs_in.func.stages[-1]
        if runs_in.shape.across in loops.pure or (stored and factored(one, number) == "vector"):
            operations += steps * stage.operations / native
        else:
            scalar += steps * (stage.operations + 1)
            dependent += stored * steps * STORE_TO_LOAD_CYCLES / math.prod(one.shape.block[d] for d in stage.pure)
        in_registers = one.place == "block" or (stage.domain and one.choices.reduce in ("auto", "block"))
        stores += stored * (points if in_registers else steps) / native
    is_input = not stored and "image" in func.text
    loads = one.evaluations / native * (is_input or one.place not in ("inline", "block"))
    size = math.prod(func.extents) * func.size
    read = size * one.passes / costs.MEMORY_BYTES_PER_CYCLE * costs.beyond(size, host.l2)
    row = root.shape.tile[root.shape.across] * func.size if root.shape.across is not None else 1
    across = one.shape.tile[one.shape.across] if one.shape.across is not None else 1
    instances = one.points / math.prod(one.shape.box) * (one.place not in ("inline", "block"))
    window = math.prod(one.window) * func.size
    tiles = math.prod(math.ceil(box / tile) for box, tile in zip(one.shape.box, one.shape.tile, strict=True))
    per_cycle = costs.VECTOR_OPERATIONS_PER_CYCLE
    return (
        operations / per_cycle,
        loads / 2,
        loads * one.shifted / 2,
        loads * one.upsampled * native / 2,
        stores,
        points * one.clamps / native / per_cycle,
        scalar / per_cycle,
        dependent,
        read * is_input,
        read * (is_input or one.place == "root") * costs.PREFETCH_BYTES / (row + costs.PREFETCH_BYTES),
        (read + size / costs.MEMORY_BYTES_PER_CYCLE * costs.beyond(size, host.l2)) * (one.place == "root"),
        (loads + stores) * 2 * costs.beyond(4 * window, host.l1) * (stored and one.place != "root"),
        stored * one.points / across / one.shape.rows * costs.LOOP_CYCLES * len(func.stages),
        instances * costs.ALLOCATION_CYCLES * (not on_stack(one) and one.choices.storage != "hoisted"),
        tiles * TASK_CYCLES * (one.place == "root" and one.choices.parallel),
    )
