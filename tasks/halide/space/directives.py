"""Turns placed Funcs into Halide's scheduling calls.

From the inside out, the loops of a definition are: the block (`xi` vectorised, `yi` and short dimensions
unrolled), a reduction's, the blocks of a row (`x`), the rows (`y`), the tiles (`xo`, `yo`), and all others.
"""

import functools
import math
from collections.abc import Iterator, Mapping

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.halide.schedule.calls import GUARD, Call, Chain, Handle, Variable
from supersonic_tasks.halide.space.placement import (
    MIN_TILED_POINTS,
    Placed,
    factored,
    is_even,
    on_stack,
    stepwise,
    visits,
)
from supersonic_tasks.halide.space.shapes import CACHE_ENTRIES

MAX_UNROLLED = 64
"""The most iterations of a reduction that are unrolled."""
Levels = Mapping[str, Variable]
"""The loops of a definition at which its producers can be computed or stored."""


def schedule(placed: Mapping[str, Placed], host: Host) -> tuple[Chain, ...]:
    """Return the scheduling calls for a placement, in which consumers must come before their producers."""
    levels: dict[tuple[str, int], Levels] = {}
    chains: list[Chain] = []
    for name, one in placed.items():
        if one.place == "inline":
            continue
        for number in range(len(one.func.stages)):
            if factored(one, number):
                chains += _factor(one, number, host)
                continue
            loops, levels[name, number] = ([], {}) if one.func.extern else _loops(one, number, host)
            if calls := (*(_storage(one, levels) if number == 0 else ()), *loops):
                chains.append(Chain(Handle(name), number, calls))
    return tuple(chains)


def plain(placed: Mapping[str, Placed]) -> tuple[Chain, ...]:
    """Return the reference schedule, which computes each Func that is not inlined at root, with default loops."""
    stored = [name for name, one in placed.items() if one.place != "inline" and not one.func.output]
    return tuple(Chain(Handle(name), 0, (("compute_root", ()),)) for name in stored)


def _storage(one: Placed, levels: Mapping[tuple[str, int], Levels]) -> Iterator[Call]:
    """Yield the calls that say where a Func is computed and how it is stored."""
    if one.func.output:
        return
    if one.within is None:
        yield "compute_root", ()
    else:
        host, loops = Handle(one.within[0]), levels[one.within]
        if one.place == "slide":
            yield "store_at", (host, loops["tile"])
        yield "compute_at", (host, loops["row" if one.place == "slide" else one.place])
        if on_stack(one):
            yield "store_in", ("MemoryType.Stack",)
        if one.choices.storage == "hoisted" and one.place in ("tile", "row") and "outer" in loops:
            yield "hoist_storage", (host, loops["outer"])
        if one.choices.storage == "folded" and one.place == "slide" and (down := one.shape.down) is not None:
            yield "fold_storage", (Variable("pure", down, one.func.name), 1 << one.window[down].bit_length())
    for d in (one.shape.across, one.shape.down) if is_even(one) else ():
        if d is not None:
            yield "align_bounds", (Variable("pure", d, one.func.name), 2, 0)
    across, last = one.shape.across, one.shape.down if one.choices.layout == "rows" else None
    order = sorted(range(len(one.shape.box)), key=lambda d: (d != across, d == last))
    if order != sorted(order) and not (one.func.extern or one.func.feeds_extern):
        yield "reorder_storage", tuple(Variable("pure", d, one.func.name) for d in order)


def tail(one: Placed, number: int, tiling: bool) -> str:
    """Return the tail strategy for a split of stage `number`."""
    if one.choices.tail == "guard" or one.func.feeds_extern:
        return GUARD
    if one.func.overcomputable and not (one.func.output or tiling or (one.choices.tail == "shift" and not number)):
        return "TailStrategy.RoundUp"
    # ShiftInwards computes some points twice, which is wrong for an update. And in a tile that a boundary has cut
    # short, it would read before the start of the input.
    shifts = not number and (one.place == "root" or (one.func.overcomputable and one.place != "block"))
    return "TailStrategy.ShiftInwards" if shifts else GUARD


@functools.lru_cache(CACHE_ENTRIES)
def _loops(one: Placed, number: int, host: Host) -> tuple[list[Call], Levels]:
    """Return the calls that split, order, vectorise, unroll and parallelise the loops of stage `number`."""
    shape, choices, stage, name = one.shape, one.choices, one.func.stages[number], one.func.name
    pure = {d: Variable("pure", d, name) for d in stage.pure}
    across = [pure[shape.across]] if shape.across in pure else []
    down = [pure[shape.down]] if shape.down in pure else []
    block: list[Variable] = []
    tiles: list[tuple[int, Variable]] = []
    calls, marks = list[Call](), list[Call]()
    for d, letter, step, mark in (
        (shape.across, "x", shape.lanes, "vectorize"),
        (shape.down, "y", shape.rows, "unroll"),
    ):
        if d in pure and shape.tile[d] < shape.box[d]:
            tiles.append((-(-shape.box[d] // shape.tile[d]), Variable("new", f"{letter}o")))
            calls.append(("split", (pure[d], tiles[-1][1], pure[d], shape.tile[d], tail(one, number, tiling=True))))
        if d in pure and step > 1:
            block.append(Variable("new", f"{letter}i"))
            strategy = tail(one, number, tiling=shape.tile[d] < shape.box[d])
            calls.append(("split", (pure[d], pure[d], block[-1], step, strategy)))
            marks.append((mark, (block[-1],)))
    short = [d for d in shape.unrolled if d in pure]
    for d in short:
        block.append(Variable("new", f"u{d}"))
        calls.append(("split", (pure[d], pure[d], block[-1], shape.box[d], tail(one, number, tiling=True))))
        marks.append(("unroll", (block[-1],)))
    domain = [Variable("domain", k, name, number) for k in range(len(stage.domain))]
    domain = domain[::-1] if choices.reverse and stage.factorable else domain
    marks += [("unroll", (each,)) for each in domain[: unrolled_loops(one, number)]]

    row = [*across, *(pure[d] for d in shape.inside if d in pure)]
    first, second = (row, down) if choices.order == "rows" else (down, row)
    inner = {"block": [*domain, *first, *second], "row": [*first, *domain, *second], "tile": [*first, *second, *domain]}
    reduce = choices.reduce
    if reduce in ("auto", "step"):
        is_scan = len(pure) < len(shape.box)
        reduce = "tile" if stepwise(one, number) else "row" if is_scan else "block"
    outer = [*tiles, *((shape.box[d], pure[d]) for d in shape.outside if d in pure)]
    may_be_parallel = one.place == "root" and choices.parallel and host.threads > 1
    enough_work = one.points * visits(one.func, stage) >= 8 * MIN_TILED_POINTS
    if may_be_parallel and enough_work and any(count > 1 for count, _ in outer):
        # The loop that divides most evenly among the threads goes outermost. Ties go to the loop over rows of tiles.
        shared = min(reversed(tiles) if tiles else outer, key=lambda each: _imbalance(each[0], host.threads))
        shared = min([shared, *outer], key=lambda each: _imbalance(each[0], host.threads))
        outer = [*(each for each in outer if each is not shared), shared]
        marks.append(("parallel", (shared[1],)))
    # The outer loop of an unrolled dimension nearly always has one iteration, so it can go outside all the others.
    around = [*(each for _, each in outer), *(pure[d] for d in short)]
    if len(order := (*block, *inner[reduce], *around)) > 1:
        calls.append(("reorder", order))
    if not choices.partition:
        marks.append(("never_partition_all", ()))
    tile = around[0] if around else Variable("new", "outermost")
    levels = {"tile": tile, "block": first[0] if first else tile}
    if down:
        levels["row"] = down[0]
    if len(outer) > 1:
        levels["outer"] = outer[-1][1]
    if stepwise(one, number):
        levels |= {"tile": domain[0], "outer": tile}
    return calls + marks, levels


def unrolled_loops(one: Placed, number: int) -> int:
    """Return how many of a reduction's loops are unrolled, from the innermost. Each must have a constant extent."""
    stage, order = one.func.stages[number], list(range(len(one.func.stages[number].domain)))
    order = order[::-1] if one.choices.reverse and stage.factorable else order
    for count in range(0 if stepwise(one, number) else min(one.choices.unroll, len(order)), 0, -1):
        if max(order[:count]) < stage.constant and math.prod(stage.domain[k] for k in order[:count]) <= MAX_UNROLLED:
            return count
    return 0


def _imbalance(tasks: int, threads: int) -> float:
    """Return how many times longer equal tasks take on these threads than if no thread were ever idle."""
    return round(math.ceil(tasks / threads) * threads / tasks, 1)


def _factor(one: Placed, number: int, host: Host) -> Iterator[Chain]:
    """Yield the calls that `rfactor` stage `number`, and that schedule the intermediate Func."""
    stage, name, shape = one.func.stages[number], one.func.name, one.shape
    outer, inner, slices = Variable("part", "ro"), Variable("part", "ri"), Variable("new", "slice")
    vector = factored(one, number) == "vector"
    split = Variable("domain", 0 if vector else len(stage.domain) - 1, name, number)
    lanes = max(1, one.choices.vectors) * 8 * host.vector_bytes // one.func.bits
    size = min(lanes, 32) if vector else -(-stage.domain[-1] // (4 * host.threads))
    intermediate, kept = Handle(name, number), inner if vector else outer
    yield Chain(Handle(name), number, (("split", (split, outer, inner, size)), ("rfactor", (kept, slices))))
    across = Variable("pure", shape.across or 0, name)
    vectorized: tuple[Call, ...] = ()
    if shape.lanes > 1:
        vectorized = (("vectorize", (across, shape.lanes, GUARD)),)
    if vector:
        pure = [Variable("pure", d, name) for d in stage.pure]
        rest = [Variable("domain", k, name, number) for k in range(1, len(stage.domain))]
        # A point's partial results are computed just before they are merged, or at root if there is no pure loop.
        where: Call = ("compute_at", (Handle(name), pure[0])) if pure else ("compute_root", ())
        initial = [where]
        if shape.box:
            dimensions = [Variable("pure", d, name) for d in range(len(shape.box))]
            initial.append(("reorder_storage", (slices, *dimensions)))
        yield Chain(intermediate, 0, (*initial, ("vectorize", (slices,))))
        yield Chain(intermediate, 1, (("reorder", (slices, outer, *rest)), ("vectorize", (slices,))))
        return
    yield Chain(intermediate, 0, (("compute_root", ()), *vectorized))
    update: list[Call] = []
    if shape.across in stage.pure:
        update += vectorized
    if host.threads > 1:
        update.append(("parallel", (slices,)))
    if update:
        yield Chain(intermediate, 1, tuple(update))
    if vectorized:
        yield Chain(Handle(name), number, vectorized)
