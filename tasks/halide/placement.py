"""Decides where each Func is computed, from the outputs back, so that every choice is legal by construction.

A choice that its consumers do not allow gives way to the nearest that they do.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from supersonic_tasks.halide.analysis import Func, Read, Stage
from supersonic_tasks.halide.choices import Choices, Plan
from supersonic_tasks.halide.shapes import Machine, Shape, shape

Loop = tuple[str, int]
"""A Func's name, and which of its definitions."""
ROOT, TILE, ROW = range(3)
_DEPTH = {"root": ROOT, "tile": TILE, "row": ROW, "slide": ROW}
SMALL = 4096
"""Points. A smaller Func is not tiled or run in parallel."""


@dataclass(frozen=True)
class Use:
    """What one definition asks of a Func, through any inlined ones between them."""

    host: Loop
    group: Loop
    """The root in whose loops the host runs."""
    depth: int
    """The deepest of that root's loops that encloses the host."""
    tiles: float
    tile: Sequence[float]
    block: Sequence[float]
    """The extents needed by one tile of the root, and by one block of the host."""
    calls: float


@dataclass(frozen=True)
class Placed:
    func: Func
    choices: Choices
    place: str
    within: Loop | None
    shape: Shape
    points: float
    """How many of its points are computed in all."""
    reuse: float

    @property
    def work(self) -> float:
        return sum(self.points * visits(self.func, each) * cost(each) for each in self.func.stages)


def visits(func: Func, stage: Stage) -> float:
    """How often a definition runs for each point of its Func."""
    return math.prod(stage.domain) / math.prod(e for d, e in enumerate(func.extents) if d not in stage.pure)


def cost(stage: Stage) -> int:
    return stage.operations + sum(each.calls for each in stage.reads)


def place(funcs: Sequence[Func], plan: Plan, machine: Machine) -> dict[str, Placed]:
    """Consumers come first."""
    uses: dict[str, list[Use]] = {each.name: [] for each in funcs}
    placed: dict[str, Placed] = {}
    for func in reversed(funcs):
        mine, choices = uses[func.name], plan.of(func.name)
        if not (mine or func.output):
            continue
        one = placed[func.name] = _decide(func, choices, mine, placed, machine)
        for number, stage in enumerate(func.stages):
            for use in mine if one.place == "inline" else [_own_use(one, number, mine)]:
                for read in stage.reads:
                    uses[read.producer].append(_through(use, read, func, stage))
        for name in {read.producer for stage in func.stages for read in stage.reads}:
            uses[name] = _merged(uses[name])
    return placed


def _decide(func: Func, choices: Choices, uses: Sequence[Use], placed: dict[str, Placed], machine: Machine) -> Placed:
    size, calls = math.prod(func.extents), sum(each.calls for each in uses)

    def at(where: str, within: Loop | None, box: Sequence[float], points: float, own: Choices = choices) -> Placed:
        extents = [math.ceil(each - 0.01) for each in box]
        tiled = where == "root" and size >= SMALL
        return Placed(func, own, where, within, shape(func, own, extents, machine, tiled), points, calls / size)

    root = at("root", None, func.extents, size)
    if func.output:
        return root
    inline = at("inline", None, func.extents, calls)
    tile, block = (_needed(func, [getattr(each, level) for each in uses]) for level in ("tile", "block"))
    depth = min(each.depth for each in uses) if len({each.group for each in uses}) == 1 else ROOT
    host = placed[uses[0].host[0]]
    blocked = len({each.host for each in uses}) == 1 and _has_blocks(host, uses[0].host[1])
    wanted = choices.place if func.storable else "inline"
    if wanted == "auto":
        pointwise = math.prod(block) <= math.prod(host.shape.block) and calls <= 1.05 * host.points * len(func.stages)
        if len(func.stages) == 1 and (calls / size - 1) * (cost(func.stages[0]) - 1) <= choices.inline:
            wanted = "inline"
        elif len(func.stages) > 1 and blocked and pointwise and calls <= 1.5 * size:
            wanted = "block"
        else:
            wanted = choices.fuse if uses[0].tiles * math.prod(tile) <= size * (1 + choices.overlap / 100) else "root"
    if wanted == "inline":
        return inline
    if wanted == "block" and blocked:
        # Its own block is its host's, so that it can stay in registers.
        own = replace(
            choices, vectors=max(1, host.shape.lanes * func.bits // machine.vector_bits), rows=host.shape.rows
        )
        return at("block", uses[0].host, block, host.points * math.prod(block) / math.prod(host.shape.block), own)
    if min(depth, _DEPTH.get(wanted, TILE)) == ROOT:
        return root
    where = wanted if min(depth, _DEPTH.get(wanted, TILE)) == ROW else "tile"
    own = choices if where == "tile" else replace(choices, rows=1)
    return at(where, uses[0].group, tile, uses[0].tiles * math.prod(tile), own)


def _needed(func: Func, boxes: Sequence[Sequence[float]]) -> list[float]:
    """An update computes all of any dimension that is not pure in it."""
    return [
        min(extent, max(each[d] for each in boxes)) if all(d in stage.pure for stage in func.stages) else extent
        for d, extent in enumerate(func.extents)
    ]


def factored(one: Placed, number: int) -> str:
    """How a definition is factored, if it is."""
    stage, wanted = one.func.stages[number], one.choices.rfactor
    long = stage.factorable and stage.domain[0 if wanted == "vector" else -1] >= 32
    return (
        wanted
        if long and wanted != "none" and (one.place == "root" or wanted == "vector") and one.place != "inline"
        else ""
    )


def _has_blocks(one: Placed, number: int) -> bool:
    return one.shape.across in one.func.stages[number].pure and not factored(one, number)


def _own_use(one: Placed, number: int, uses: Sequence[Use]) -> Use:
    host, stage, form = (one.func.name, number), one.func.stages[number], one.shape
    if one.place != "root":
        depth = min(each.depth for each in uses) if one.place == "block" else _DEPTH[one.place]
        tile = _needed(one.func, [each.tile for each in uses])
        return Use(host, uses[0].group, depth, uses[0].tiles, tile, form.block, one.points)
    tiles = math.prod(-(-form.box[d] // form.tile[d]) for d in stage.pure)
    depth = ROW if form.down in stage.pure and one.choices.order == "rows" else TILE
    depth = depth if stage.pure and not factored(one, number) else ROOT
    return Use(host, host, depth, tiles, form.tile, form.block, one.points)


def _through(use: Use, read: Read, func: Func, stage: Stage) -> Use:
    calls = use.calls * read.calls * visits(func, stage)
    return replace(use, tile=read.footprint(use.tile), block=read.footprint(use.block), calls=calls)


def _merged(uses: Sequence[Use]) -> list[Use]:
    """One for each host, or the paths through inlined Funcs would multiply."""
    found: dict[Loop, Use] = {}
    for use in uses:
        if other := found.get(use.host):
            tile, block = list(map(max, use.tile, other.tile)), list(map(max, use.block, other.block))
            use = replace(use, tile=tile, block=block, calls=use.calls + other.calls)
        found[use.host] = use
    return list(found.values())
