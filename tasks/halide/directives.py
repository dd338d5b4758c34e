"""Turns placed Funcs into Halide's scheduling calls.

From the inside out, the loops of a definition are: the block (`xi` vectorised, `yi` and short dimensions
unrolled), a reduction's, the blocks of a row (`x`), the rows (`y`), the tiles (`xo`, `yo`), and all others.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from supersonic_tasks.halide.placement import SMALL, Placed, factored, visits
from supersonic_tasks.halide.shapes import Machine

UNROLLED = 64
"""The most iterations of a reduction that are unrolled."""
STACK = 64 << 10
"""The most bytes of one Func that go on the stack."""


@dataclass(frozen=True)
class Variable:
    kind: str
    """`pure` and `domain` are the Func's own, by number. `new` and `part` (of a domain) are made by name."""
    key: int | str
    func: str = ""
    stage: int = 0


@dataclass(frozen=True)
class Handle:
    """A Func, or the one that `rfactor` makes from a definition of it."""

    func: str
    factor: int = 0


Argument = Variable | Handle | int | str
Call = tuple[str, tuple[Argument, ...]]


@dataclass(frozen=True)
class Chain:
    """Calls on one definition. Text among the arguments names a value of one of Halide's enums."""

    handle: Handle
    stage: int
    calls: tuple[Call, ...]


@dataclass
class _Nest:
    calls: list[Call] = field(default_factory=list)
    levels: dict[str, Variable] = field(default_factory=dict)

    def call(self, method: str, *arguments: Argument) -> None:
        self.calls.append((method, arguments))


def schedule(placed: Mapping[str, Placed], machine: Machine) -> tuple[Chain, ...]:
    levels: dict[tuple[str, int], dict[str, Variable]] = {}
    chains: list[Chain] = []
    for name, one in placed.items():
        for number in range(len(one.func.stages) * (one.place != "inline")):
            nest = _Nest()
            if not number:
                _storage(nest, one, levels)
            if factored(one, number):
                chains += _factor(one, number, machine)
            else:
                _loops(nest, one, number, machine)
                chains += [Chain(Handle(name), number, tuple(nest.calls))] * bool(nest.calls)
            levels[name, number] = nest.levels
    return tuple(chains)


def plain(placed: Mapping[str, Placed]) -> tuple[Chain, ...]:
    """Every Func that is not inlined is computed whole, in its own order, one point at a time."""
    stored = [name for name, one in placed.items() if one.place != "inline" and not one.func.output]
    return tuple(Chain(Handle(name), 0, (("compute_root", ()),)) for name in stored)


def _storage(nest: _Nest, one: Placed, levels: Mapping[tuple[str, int], Mapping[str, Variable]]) -> None:
    if one.func.output:
        return
    if one.within is None:
        nest.call("compute_root")
    else:
        host, loops = Handle(one.within[0]), levels[one.within]
        if one.place == "slide":
            nest.call("store_at", host, loops["tile"])
        nest.call("compute_at", host, loops["row" if one.place == "slide" else one.place])
        if one.choices.storage == "stack" and math.prod(one.shape.box) * one.func.bits // 8 <= STACK:
            nest.call("store_in", "MemoryType.Stack")
        if one.choices.storage == "hoisted" and one.place in ("tile", "row") and "outer" in loops:
            nest.call("hoist_storage", host, loops["outer"])
    if across := one.shape.across:
        order = [across, *(d for d in range(len(one.shape.box)) if d != across)]
        nest.call("reorder_storage", *(Variable("pure", d, one.func.name) for d in order))


def _tail(one: Placed, number: int, tiling: bool) -> str:
    if one.choices.tail == "guard":
        return "TailStrategy.GuardWithIf"
    if one.func.roomy and not (one.func.output or tiling or (one.choices.tail == "shift" and not number)):
        return "TailStrategy.RoundUp"
    # Shifting the last step back computes some points twice, which an update cannot bear. And in a tile that a
    # boundary has cut short, it would read before the input.
    shifts = not number and (one.place == "root" or (one.func.roomy and one.place != "block"))
    return "TailStrategy.ShiftInwards" if shifts else "TailStrategy.GuardWithIf"


def _loops(nest: _Nest, one: Placed, number: int, machine: Machine) -> None:
    form, choices, stage, name = one.shape, one.choices, one.func.stages[number], one.func.name
    pure = {d: Variable("pure", d, name) for d in stage.pure}
    across, down = ([pure[d]] if d in pure else [] for d in (form.across, form.down))
    block: list[Variable] = []
    tiles: list[tuple[int, Variable]] = []
    marks: list[Call] = []
    for d, letter, step, mark in ((form.across, "x", form.lanes, "vectorize"), (form.down, "y", form.rows, "unroll")):
        if d in pure and form.tile[d] < form.box[d]:
            tiles.append((-(-form.box[d] // form.tile[d]), Variable("new", f"{letter}o")))
            nest.call("split", pure[d], tiles[-1][1], pure[d], form.tile[d], _tail(one, number, True))
        if d in pure and step > 1:
            block.append(Variable("new", f"{letter}i"))
            nest.call("split", pure[d], pure[d], block[-1], step, _tail(one, number, form.tile[d] < form.box[d]))
            marks.append((mark, (block[-1],)))
    short = [d for d in form.unrolled if d in pure]
    for d in short:
        block.append(Variable("new", f"u{d}"))
        nest.call("split", pure[d], pure[d], block[-1], form.box[d], _tail(one, number, True))
        marks.append(("unroll", (block[-1],)))
    domain = [Variable("domain", k, name, number) for k in range(len(stage.domain))]
    extents = list(stage.domain)
    if choices.reverse and stage.factorable:
        domain, extents = domain[::-1], extents[::-1]
    marks += [
        ("unroll", (r,)) for k, r in enumerate(domain[: choices.unroll]) if math.prod(extents[: k + 1]) <= UNROLLED
    ]

    row = [*across, *(pure[d] for d in form.inside if d in pure)]
    first, second = (row, down) if choices.order == "rows" else (down, row)
    inner = {"block": [*domain, *first, *second], "row": [*first, *domain, *second], "tile": [*first, *second, *domain]}
    scan = len(pure) < len(form.box)
    reduce = choices.reduce if choices.reduce != "auto" else "row" if scan else "block"
    outer = [*tiles, *((form.box[d], pure[d]) for d in form.outside if d in pure)]
    threaded = one.place == "root" and choices.parallel and machine.threads > 1
    threaded &= one.points * visits(one.func, stage) >= 8 * SMALL and any(count > 1 for count, _ in outer)
    if threaded:  # The loop that shares out most evenly goes outermost, and of equals, the one over rows of tiles.
        shared = min(reversed(tiles) if tiles else outer, key=lambda each: _idle(each[0], machine.threads))
        shared = min([shared, *outer], key=lambda each: _idle(each[0], machine.threads))
        outer = [*(each for each in outer if each is not shared), shared]
        marks.append(("parallel", (shared[1],)))
    # What is left of an unrolled dimension is nearly always one step.
    order = [*block, *inner[reduce], *(each for _, each in outer), *(pure[d] for d in short)]
    if len(order) > 1:
        nest.call("reorder", *order)
    nest.calls += marks
    if not choices.partition:
        nest.call("never_partition_all")
    around = [*(each for _, each in outer), *(pure[d] for d in short), Variable("new", "outermost")]
    nest.levels = {"tile": around[0]} | ({"row": down[0]} if down else {})
    nest.levels |= {"block": first[0] if first else around[0]} | ({"outer": outer[-1][1]} if outer[1:] else {})


def _idle(tasks: int, threads: int) -> float:
    return round(math.ceil(tasks / threads) * threads / tasks, 1)


def _factor(one: Placed, number: int, machine: Machine) -> Iterator[Chain]:
    stage, name, form = one.func.stages[number], one.func.name, one.shape
    outer, inner, slices = Variable("part", "ro"), Variable("part", "ri"), Variable("new", "slice")
    vector = factored(one, number) == "vector"
    split = Variable("domain", 0 if vector else len(stage.domain) - 1, name, number)
    lanes = max(1, one.choices.vectors) * machine.vector_bits // one.func.bits
    size = min(lanes, 32) if vector else -(-stage.domain[-1] // (4 * machine.threads))
    made, kept = Handle(name, number), inner if vector else outer
    yield Chain(Handle(name), number, (("split", (split, outer, inner, size)), ("rfactor", (kept, slices))))
    across = Variable("pure", form.across or 0, name)
    wide: tuple[Call, ...] = (("vectorize", (across, form.lanes, "TailStrategy.GuardWithIf")),) * (form.lanes > 1)
    if vector:
        pure = [Variable("pure", d, name) for d in stage.pure]
        rest = [Variable("domain", k, name, number) for k in range(1, len(stage.domain))]
        # The partial results of a point are made just before they are merged. Without a point, they are made once.
        where: Call = ("compute_at", (Handle(name), pure[0])) if pure else ("compute_root", ())
        storage = ("reorder_storage", (slices, *(Variable("pure", d, name) for d in range(len(form.box)))))
        yield Chain(made, 0, (where, *[storage] * bool(form.box), ("vectorize", (slices,))))
        yield Chain(made, 1, (("reorder", (slices, outer, *rest)), ("vectorize", (slices,))))
        return
    yield Chain(made, 0, (("compute_root", ()), *wide))
    threads: tuple[Call, ...] = (("parallel", (slices,)),) * (machine.threads > 1)
    if calls := (*wide * (form.across in stage.pure), *threads):
        yield Chain(made, 1, calls)
    if wide:
        yield Chain(Handle(name), number, wide)
