"""Decides where each Func is computed, from the outputs back, so that every choice is legal by construction.

If a Func's consumers do not allow the place that the plan asks for, it gets the nearest place that they do allow.
"""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.halide.pipeline.analysis import MAX_ELEMENTS, Func, Read, Stage
from supersonic_tasks.halide.space.choices import Choices, Plan
from supersonic_tasks.halide.space.shapes import CACHE_ENTRIES, Shape, shape

Loop = tuple[str, int]
"""Identifies a loop nest by a Func's name and the index of one of its stages."""
ROOT, TILE, ROW = range(3)
_DEPTH = {"root": ROOT, "tile": TILE, "row": ROW, "slide": ROW}
MIN_TILED_POINTS = 4096
"""A Func with fewer points than this is not tiled."""
GATHER_OPERATIONS = 32
"""Loading a vector lane by lane costs about as much as this many vector operations."""
MAX_STACK_BYTES = 64 << 10
"""The most bytes of one Func that are asked for on the stack."""
LONG_LOOP = 128


class Use(NamedTuple):
    """Records what one definition, the host, needs of a Func, directly or through inlined Funcs."""

    host: tuple["Placed", int]
    group: tuple["Placed", int]
    """The stage in whose tiles the host runs. It is computed at root, or each step of its reduction is a tile."""
    depth: int
    """The deepest of that root's loops that encloses the host."""
    tiles: float
    """How many tiles that root has."""
    tile: tuple[float, ...]
    """The extents needed by one tile of the root."""
    block: tuple[float, ...]
    """The extents needed by one block of the host."""
    calls: float
    steady: bool = True
    """Whether the region needed moves with the root's own rows, point for point. Resampling ends that."""
    gathers: float = 0
    """Those of the calls that load their lanes one by one."""
    sliding: bool = False
    """Whether a Func between this one and the root is computed in a sliding window."""
    stepwise: bool = False
    """Whether it is the host's use of itself, and the host's producers are computed for each step of its reduction."""
    looped: bool = False
    """Whether the calls are in a reduction's loop, so that equal ones are not merged."""
    lane: tuple[float, ...] = ()
    """How far each coordinate moves from one lane of the host's vectors to the next."""
    copies: tuple[float, ...] = ()
    """Along each dimension, how many places the unrolled vectors of a block call it at, for one call in the source."""
    vectors: float = 1
    """How many vectors the host's block has."""

    @property
    def distinct(self) -> float:
        """Return the calls that are left once Halide has merged those that are equal in a block's vectors."""
        return self.calls if self.gathers else self.calls / max(1, self.vectors / math.prod(self.copies))


class Reading(NamedTuple):
    """How a Func's consumers evaluate or load it."""

    vectors: float
    """In how many native vectors or scalars, if equal calls within a block are merged, as Halide does."""
    scalars: float
    """How many of those are scalars, in loops that are not vectorised."""
    shifted: float
    """How many are not aligned with the consumer's vectors."""
    resampled: float
    """How many skip or repeat values."""
    uneven: float
    """How many lanes halve a coordinate which may be odd. Those are loaded one by one."""
    transposed: float
    """How many lanes lie apart in memory, along another dimension than the innermost."""
    passes: float
    """How many times over it is read, by different roots and by tiles that overlap."""


@dataclass(frozen=True, eq=False)
class Placed:
    """Holds a Func with the place and the loop shape that it was given."""

    func: Func
    choices: Choices
    place: str
    within: Loop | None
    shape: Shape
    points: float
    """How many of its points are computed in all."""
    reuse: float
    """How many times its consumers read each of its points, on average."""
    runs_in: str
    """The Func in whose loops its arithmetic is done: itself or, if it is inlined, its busiest consumer."""
    group: str
    """The Func at root within which that one is computed."""
    window: tuple[int, ...]
    """The extents that are stored at a time. Halide folds a sliding window's storage only if its use is steady."""
    clamps: float
    """The operations of boundary conditions that each of its points pays for."""
    gathers: float
    """How many of its values are loaded one by one."""
    reading: Reading

    @functools.cached_property
    def work(self) -> float:
        """Estimate the operations and loads spent on this Func in one run of the pipeline."""
        return sum(self.points * visits(self.func, each) * cost(each) for each in self.func.stages)


_placed = functools.lru_cache(CACHE_ENTRIES)(Placed)
"""A Func that an edit leaves as it was is the same object, so that nothing is derived again for its producers."""


def visits(func: Func, stage: Stage) -> float:
    """Return how often a definition runs for each point of its Func."""
    return math.prod(stage.domain) / math.prod([e for d, e in enumerate(func.extents) if d not in stage.pure])


def cost(stage: Stage) -> int:
    """Return the operations and loads in one evaluation of a definition."""
    return stage.operations + sum(each.calls for each in stage.reads)


def place(funcs: Sequence[Func], plan: Plan, machine: Host) -> dict[str, Placed]:
    """Place every Func that an output needs. In the result, consumers come before their producers."""
    uses: dict[str, list[Use]] = {each.name: [] for each in funcs}
    placed: dict[str, Placed] = {}
    for func in reversed(funcs):
        func_uses, choices = uses[func.name], plan.of(func.name)
        if func.made:  # A copy has the choices of its source, but for its place.
            choices = replace(plan.of(func.made.source), place="auto")
        if not (func_uses or func.output):
            continue
        placed[func.name], reads = _place_one(func, choices, _merged(func_uses), machine)
        for producer, use in reads:
            uses[producer].append(use)
    return placed


@functools.lru_cache(CACHE_ENTRIES)
def _place_one(
    func: Func, choices: Choices, uses: tuple[Use, ...], machine: Host
) -> tuple[Placed, list[tuple[str, Use]]]:
    """Return the placed Func, and its use of each producer."""
    one, reads = _decide(func, choices, uses, machine), []
    for number, stage in enumerate(func.stages):
        for use in uses if one.place == "inline" else [_with_lanes(_own_use(one, number, uses), machine)]:
            reads += [(read.producer, _producer_use(use, read, func, stage)) for read in stage.reads]
    return one, reads


def _decide(func: Func, choices: Choices, uses: tuple[Use, ...], machine: Host) -> Placed:
    """Place one Func, given its uses by the consumers that are already placed."""
    size, calls, steady = math.prod(func.extents), sum(each.calls for each in uses), all(each.steady for each in uses)
    unpartitioned = sum(each.calls for each in uses if not _is_partitioned(*each.host)) / max(calls, 1)
    clamps, gathers = func.stages[0].clamps * unpartitioned, sum(each.gathers for each in uses)

    def at(where: str, box: Sequence[float], points: float, own: Choices = choices) -> Placed:
        within = None
        if math.prod(box) > MAX_ELEMENTS and where != "inline" and not (func.output or func.at_root):
            return at("inline", func.extents, calls)
        if where not in ("root", "inline"):
            host, number = uses[0].host if where == "block" else uses[0].group
            within = host.func.name, number
        extents = tuple(math.ceil(each - 0.01) for each in box)
        tiled = where == "root" and size >= MIN_TILED_POINTS and not func.extern
        form, busiest = shape(func, own, extents, machine, tiled), max(uses, key=lambda each: each.calls, default=None)
        runs_in = busiest.host[0].func.name if busiest and where == "inline" else func.name
        group = busiest.group[0].group if busiest and where != "root" else func.name
        if where in ("row", "slide") and form.down is not None:
            # A row of the tile needs as many more rows than one as the whole tile needs more than its own.
            tile = uses[0].group[0].shape
            rows = max(1, extents[form.down] - tile.tile[tile.down or 0] + tile.rows)
            points *= rows * tile.tile[tile.down or 0] / tile.rows / extents[form.down] if where == "row" else 1
            if where == "row" or steady:
                extents = tuple(rows if d == form.down else each for d, each in enumerate(extents))
            else:
                points *= 2  # Halide often fails to slide it.
        points *= form.excess if tiled else 1
        stored = func.stages[0].clamps * (where == "block"), gathers
        paid = (clamps, gathers * (not func.stages[0].reads)) if where == "inline" else stored
        read = _reading(func, uses, form.across or 0 if where != "inline" else 0, machine)
        return _placed(func, own, where, within, form, points, calls / size, runs_in, group, extents, *paid, read)

    if func.output or func.at_root:
        return at("root", func.extents, size)
    tile = _needed(func, [each.tile for each in uses])
    block = _needed(func, [each.block for each in uses])
    depth = min(each.depth for each in uses) if len({each.group for each in uses}) == 1 else ROOT
    host = uses[0].host[0]
    blocked = len({each.host for each in uses}) == 1 and _has_blocks(host, uses[0].host[1])
    wanted = choices.place if func.storable else "inline"
    if choices.rfactor == "parallel" and func.storable and len(func.stages) > 1:
        wanted = "root"
    if func.made and func.made.method == "in" and wanted == "auto":
        wanted = "tile"  # Inlined, it would be no copy at all.
    if wanted == "auto" or (wanted == "block" and not blocked):
        pointwise = math.prod(block) <= math.prod(host.shape.block) and calls <= 1.05 * host.points * len(func.stages)
        added = (calls / size - 1) * (cost(func.stages[0]) + clamps - 1)
        added += GATHER_OPERATIONS * gathers / size * (sum(each.calls for each in func.stages[0].reads) - 1)
        if len(func.stages) == 1 and added <= choices.inline:
            wanted = "inline"
        elif len(func.stages) > 1 and blocked and pointwise and calls <= 1.5 * size:
            wanted = "block"
        else:
            fused = choices.fuse if steady else "tile"
            wanted = fused if uses[0].tiles * math.prod(tile) <= size * (1 + choices.overlap / 100) else "root"
    if wanted == "inline" and func.storable and any(len(each.pure) < len(func.extents) for each in func.stages):
        wanted = "root"  # Halide would run the whole scan or scatter for every call.
    if wanted == "inline" and any(each.conditions for each in func.stages):
        wanted = "block" if blocked else "tile"  # Halide cannot specialise an inlined Func.
    if wanted == "inline":
        return at("inline", func.extents, calls)
    if wanted == "block" and blocked:
        # It takes the block size of its host, so that its values can stay in registers.
        own = replace(
            choices, vectors=max(1, host.shape.lanes * func.bits // (8 * machine.vector_bytes)), rows=host.shape.rows
        )
        return at("block", block, host.points * math.prod(block) / math.prod(host.shape.block), own)
    # To fill a window, Halide starts the loop early. For a window behind another, it then reads before the input.
    reads_outside = not func.overcomputable and any(each.sliding for each in uses)
    down = shape(func, choices, func.extents, machine, tiled=False).down
    scans_rows = down is not None and any(down not in each.pure for each in func.stages)  # It cannot make just one.
    depth = min(depth, TILE if scans_rows or reads_outside else _DEPTH.get(wanted, TILE))
    if depth == ROOT:
        return at("root", func.extents, size)
    where = wanted if depth == ROW else "tile"
    own = choices if where == "tile" else replace(choices, rows=1)
    return at(where, tile, uses[0].tiles * math.prod(tile), own)


@functools.lru_cache(CACHE_ENTRIES)
def _reading(func: Func, uses: tuple[Use, ...], innermost: int, machine: Host) -> Reading:
    vectors = scalars = shifted = resampled = uneven = transposed = 0.0
    regions: dict[object, float] = {}
    for use in uses:
        (host, number), needed = use.host, _needed(func, [use.block])
        lanes = host.shape.lanes if host.shape.across in host.func.stages[number].pure else 1
        lanes = 32 if sums_in_lanes(host, number) else lanes
        step = use.lane[innermost] if needed else 0
        offsets = max(1.0, needed[innermost] - step * (lanes - 1)) if needed else 1
        calls = use.distinct
        if needed and not (use.gathers or use.looped):
            distinct = offsets * math.prod(needed) / needed[innermost] * lanes / math.prod(host.shape.block)
            calls = min(calls, host.points * distinct)
        count = calls / min(lanes, 8 * machine.vector_bytes / (func.bits if any(use.lane) else host.func.bits))
        vectors, scalars = vectors + count, scalars + count * (lanes == 1)
        if sum(use.lane) > step + 0.01:
            transposed += calls
        elif lanes > 1 and step > 0.01:
            shifted += count * (1 - 1 / offsets)
            resampled += count * (abs(step - 1) > 0.05)
            uneven += calls * (step < 0.9 and not is_even(host))
        regions[use.group] = max(regions.get(use.group, 0), use.tiles * math.prod(_needed(func, [use.tile])))
    passes = sum(regions.values()) / math.prod(func.extents)
    return Reading(vectors, scalars, shifted, resampled, uneven, transposed, passes)


@functools.lru_cache(CACHE_ENTRIES)
def unrolled(one: Placed, number: int, machine: Host) -> tuple[float, ...]:
    """Return how many native vectors a stage's block has along each dimension."""
    native, pure = 8 * machine.vector_bytes / one.func.bits, one.func.stages[number].pure
    sizes = (max(1, each / native) if d == one.shape.across else each for d, each in enumerate(one.shape.block))
    return tuple(each if d in pure else 1 for d, each in enumerate(sizes))


def _with_lanes(use: Use, machine: Host) -> Use:
    one, number = use.host
    vectorised = one.shape.across in one.func.stages[number].pure
    lane = tuple(float(vectorised and d == one.shape.across) for d in range(len(one.shape.box)))
    copies = unrolled(one, number, machine)
    return use._replace(lane=lane, copies=copies, vectors=math.prod(copies))


def _needed(func: Func, boxes: Sequence[Sequence[float]]) -> tuple[float, ...]:
    """Return the extents that cover all `boxes`."""
    return tuple(map(min, func.extents, map(max, func.least, *boxes)))


def factored(one: Placed, number: int) -> str:
    """Return how stage `number` is factored: "parallel", "vector", or "" if it is not."""
    stage, wanted = one.func.stages[number], one.choices.rfactor
    long = stage.factorable and stage.domain[0 if wanted == "vector" else -1] >= 32
    if not long or wanted == "none" or one.place == "inline":
        return ""
    return wanted if one.place == "root" or wanted == "vector" else ""


def sums_in_lanes(one: Placed, number: int) -> bool:
    """Return whether a reduction is vectorised along its own loop. A scatter stays scalar, even if it is factored."""
    return factored(one, number) == "vector" and len(one.func.stages[number].pure) == len(one.func.extents)


def on_stack(one: Placed) -> bool:
    small = math.prod(one.shape.box) * one.func.bits // 8 <= MAX_STACK_BYTES
    # A block whose size depends on a parameter would else be taken from the heap, each time that it is computed.
    return small and (one.place == "block" or (one.choices.storage == "stack" and one.place != "root"))


def is_even(one: Placed) -> bool:
    free = one.func.overcomputable and not (one.func.output or one.func.feeds_extern)
    return one.choices.even and free and one.place in ("root", "tile") and len(one.func.stages) == 1


def _is_partitioned(one: Placed, number: int) -> bool:
    """Return whether boundary conditions leave the middle of a stage's loops. Around a short reduction they stay."""
    domain = one.func.stages[number].domain
    return one.choices.partition and (not domain or domain[0] >= LONG_LOOP)


def _has_blocks(one: Placed, number: int) -> bool:
    return one.shape.across in one.func.stages[number].pure and not (factored(one, number) or one.func.extern)


def stepwise(one: Placed, number: int) -> bool:
    """Return whether a stage's reduction encloses its tile, and its producers are computed afresh for each step."""
    stage = one.func.stages[number]
    whole = len(stage.pure) == len(one.func.extents) and not factored(one, number)
    return one.choices.reduce == "step" and bool(stage.domain) and whole and one.place in ("root", "tile")


def _own_use(one: Placed, number: int, uses: Sequence[Use]) -> Use:
    """Return the use that a stage of a stored Func makes of that Func itself. Its producers' uses derive from it."""
    host, stage, form = (one, number), one.func.stages[number], one.shape
    if stepwise(one, number):
        steps = one.points / math.prod(form.tile) * math.prod(stage.domain)
        return Use(host, host, TILE, steps, form.tile, form.block, one.points, stepwise=True)
    if one.place != "root":
        depth = min(each.depth for each in uses) if one.place == "block" else _DEPTH[one.place]
        tile = _needed(one.func, [each.tile for each in uses])
        steady = all(each.steady for each in uses)
        sliding = one.place == "slide" or any(each.sliding for each in uses)
        return Use(host, uses[0].group, depth, uses[0].tiles, tile, form.block, one.points, steady, sliding=sliding)
    tiles = math.prod(-(-form.box[d] // form.tile[d]) for d in stage.pure)
    if not stage.pure or factored(one, number) or one.func.extern:
        depth = ROOT
    elif form.down in stage.pure and one.choices.order == "rows":
        depth = ROW
    else:
        depth = TILE
    return Use(host, host, depth, tiles, form.tile, form.block, one.points)


def _producer_use(use: Use, read: Read, func: Func, stage: Stage) -> Use:
    """Turn a use of `func` into the use that it implies of the producer in `read`."""
    calls = use.calls * read.calls * visits(func, stage)
    steady = use.steady and all(slope < 0.01 or abs(slope - 1) < 0.05 for each in read.slopes for slope in each)
    gathers = max(use.gathers * read.calls, use.distinct * read.gathers) * visits(func, stage)
    tile, block = read.footprint(use.tile, use.stepwise), read.footprint(use.block)
    lane = tuple(sum(map(operator.mul, slopes, use.lane)) for slopes in read.slopes)
    copies = tuple(1 + sum(s * (n - 1) for s, n in zip(slopes, use.copies, strict=True)) for slopes in read.slopes)
    use = use._replace(stepwise=False, looped=use.looped or bool(stage.domain), lane=lane, copies=copies)
    return use._replace(tile=tile, block=block, calls=calls, steady=steady, gathers=gathers)


def _merged(uses: Sequence[Use]) -> tuple[Use, ...]:
    """Merge the uses that have the same host. Otherwise their number multiplies along chains of inlined Funcs."""
    if len(uses) == 1:
        return (uses[0],)
    found: dict[object, Use] = {}
    for use in uses:
        if other := found.get(use.host):
            tile, block = tuple(map(max, use.tile, other.tile)), tuple(map(max, use.block, other.block))
            use = use._replace(tile=tile, block=block, calls=use.calls + other.calls)
            use = use._replace(steady=use.steady and other.steady, gathers=use.gathers + other.gathers)
            use = use._replace(sliding=use.sliding or other.sliding, looped=use.looped or other.looped)
            use = use._replace(lane=tuple(map(max, use.lane, other.lane)))
            use = use._replace(copies=tuple(map(max, use.copies, other.copies)))
        found[use.host] = use
    return tuple(found.values())
