"""Analyses a pipeline for scheduling: how large each Func is, what it costs, and what it reads."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from supersonic.protocol import BadInput
from supersonic_tasks.halide.pipeline.definitions import Conditions, Definition, Expression, Function
from supersonic_tasks.halide.pipeline.intervals import ANYTHING, Interval, evaluate, size, union
from supersonic_tasks.halide.pipeline.ports import Port

MAX_ELEMENTS = 1 << 28
"""No more elements of a Func than this are stored at a time, unless it must be computed at root."""
MAX_INLINED_CALLS = 64
"""If inlining a Func would make more calls than this, it counts as storable even where no bound is found for it
here. Halide is trusted to find one."""
_COSTS = {"div": 3, "mod": 3, "sqrt_f32": 6, "exp_f32": 20, "log_f32": 20, "pow_f32": 40, "sin_f32": 40, "cos_f32": 40}
_REDUCERS = ("add", "mul", "min", "max")
Box = tuple[Interval, ...]
Scope = Mapping[str, Interval]


@dataclass(frozen=True)
class Read:
    """Summarises all the calls that one definition makes to one Func, the producer."""

    producer: str
    calls: int
    spans: tuple[float, ...]
    """The extent of each dimension of the producer that one point of the consumer needs."""
    slopes: tuple[tuple[float, ...], ...]
    """`slopes[p][c]` is how much span `p` grows for each further point along the consumer's dimension `c`."""
    gathers: int = 0
    """How many of the calls have coordinates that depend on data."""
    step_spans: tuple[float, ...] = ()
    """The spans of one step of the definition's reduction, if it has one."""

    def footprint(self, box: Sequence[float], step: bool = False) -> tuple[float, ...]:
        """Return the extents of the producer that a box of the consumer with these extents needs."""
        further = [each - 1 for each in box]
        growths = [sum(map(operator.mul, slopes, further)) for slopes in self.slopes]
        return tuple(map(operator.add, self.step_spans if step else self.spans, growths))


@dataclass(frozen=True)
class Stage:
    """A stage is one definition of a Func: the pure one or an update."""

    pure: tuple[int, ...]
    """The dimensions that it loops over as plain variables."""
    domain: tuple[int, ...]
    """The extents of its reduction variables, innermost first."""
    operations: int
    reads: tuple[Read, ...]
    factorable: bool
    """Whether it accumulates with `+`, `*`, `min` or `max`, so that the reduction may run in any order."""
    clamps: int = 0
    """The further operations of its boundary conditions, which loop partitioning takes out of most points."""
    conditions: tuple[Conditions, ...] = ()
    """The specialisations of the user's that every schedule must keep."""
    constant: int = 0
    """How many of its reduction variables, from the innermost, have an extent that no parameter changes."""


@dataclass(frozen=True)
class Copy:
    """Says how a schedule makes a Func from another: by `in` or `clone_in`, for these consumers or for all."""

    method: str
    source: str
    consumers: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Func:
    """Holds what the analysis found out about one Func. It is a key of caches, so it is compared by identity."""

    name: str
    arguments: tuple[str, ...]
    extents: tuple[int, ...]
    stages: tuple[Stage, ...]
    bits: int
    """The width of the widest values that it computes with."""
    size: int
    """The bytes of one of its points."""
    output: bool
    storable: bool
    overcomputable: bool
    """Whether it can be computed beyond the region that is needed, without reading outside an input."""
    text: str
    """The structure of its definitions: their operations, without variables, constants and the names of Funcs."""
    made: Copy | None = None
    at_root: bool = False
    """Whether it must be computed at root: the user says so, or it is an extern stage or passed to one."""
    extern: bool = False
    feeds_extern: bool = False
    """Whether an extern stage decides how much of it is needed, so that `extents` are only a guess."""

    @functools.cached_property
    def least(self) -> tuple[int, ...]:
        """Return the least extents that can be computed. A dimension that is not pure in every stage is whole."""
        return tuple(0 if all(d in each.pure for each in self.stages) else e for d, e in enumerate(self.extents))


def analyse(functions: Sequence[Function], ports: Sequence[Port]) -> tuple[Func, ...]:
    """Analyse each Func of a pipeline. In `functions` and in the result, producers come before their consumers."""
    scope = estimated(ports)
    boxes: dict[str, Box] = {
        port.name: tuple((low, low + extent - 1) for low, extent in zip(port.mins, port.extents, strict=True))
        for port in ports
        if port.kind == "output"
    }
    longest = max(max(each.extents, default=1) for each in ports)
    outputs = set(boxes)
    inlined: dict[str, int] = {}
    values: dict[str, Interval] = {}
    overcomputable: dict[str, bool] = {}
    # Value ranges and call counts flow from producers to consumers.
    for function in functions:
        everywhere = (ANYTHING,) * len(function.arguments)
        needs = [_needs(function, each, everywhere, scope, values) for each in function.definitions]
        reached = [(name, box) for each in needs for name, box in each.items() if name != function.name]
        overcomputable[function.name] = not function.extern and all(
            overcomputable.get(name) or math.isfinite(_volume(box)) for name, box in reached
        )
        calls = [e.name for e in function.nodes() if e.kind == "func"]
        inlined[function.name] = 1 + sum(inlined.get(name, 0) for name in calls)
        if len(function.definitions) == 1:
            ranges = (evaluate(each, scope, values) for each in function.definitions[0].values)
            values[function.name] = functools.reduce(union, ranges)
    funcs, by_name = [], {each.name: each for each in functions}
    passed = {name for each in functions for name in each.passed}
    feeding = set(passed)
    # Required regions flow the other way, from the outputs back.
    for function in reversed(functions):
        box = boxes.get(function.name, ((0, 0),) * len(function.arguments))
        for definition in function.definitions[1:]:  # An update computes all that it writes.
            inner = _scope(function, definition, box, scope)
            box = tuple(map(union, box, (evaluate(each, inner, values) for each in definition.place)))
        if inlined[function.name] > MAX_INLINED_CALLS:
            box = tuple(each if size(each) < MAX_ELEMENTS else (0, longest - 1) for each in box)
        stages = tuple(_stage(function, each, box, scope, values, boxes) for each in function.definitions)
        if function.passed:
            whole = (_passed(by_name[name], function, box, boxes) for name in function.passed)
            stages = (replace(stages[0], reads=(*stages[0].reads, *whole)),)
        if function.name in feeding:
            feeding.update(read.producer for each in stages for read in each.reads)
        at_root = function.at_root or bool(function.extern) or function.name in passed
        extents = tuple(int(min(size(each), MAX_ELEMENTS)) for each in box)
        output = function.name in outputs
        func = Func(
            function.name,
            function.arguments,
            extents,
            stages,
            bits=_bits(function),
            size=sum(max(bits // 8, 1) for _, bits in function.types),
            output=output,
            storable=output or at_root or all(size(each) < MAX_ELEMENTS for each in box),
            overcomputable=overcomputable[function.name],
            text=_text(function),
            at_root=at_root,
            extern=bool(function.extern),
            feeds_extern=function.name in feeding,
        )
        funcs.append(func)
    return tuple(reversed(funcs))


def estimated(ports: Sequence[Port]) -> Scope:
    """Return the estimated value of each scalar, and of each buffer's minima, extents and open first stride."""
    scope: dict[str, Interval] = {each.name: (each.value, each.value) for each in ports if each.kind == "scalar"}
    scope |= {f"{each.name}.stride.0": (1, 1) for each in ports if each.any_layout}
    for port in ports:
        for d, (low, extent) in enumerate(zip(port.mins, port.extents, strict=True)):
            scope |= {f"{port.name}.min.{d}": (low, low), f"{port.name}.extent.{d}": (extent, extent)}
    return scope


def inexact(functions: Sequence[Function]) -> tuple[bool, bool]:
    """Return whether a pipeline uses floating point, and whether a rounding error can make a result jump.

    A jump comes from a step function of a float, such as a comparison, a cast to an integer or `floor`.
    """
    nodes = [e for each in functions for e in each.nodes()]
    from_float = [e for e in nodes if e.type[0] != "float" and any(part.type[0] == "float" for part in e.parts)]
    steps = [e for e in nodes if e.name.startswith(("floor_", "ceil_", "round", "trunc_")) and e.type[0] == "float"]
    return any(e.type[0] == "float" for e in nodes), bool(from_float or steps)


def _passed(producer: Function, extern: Function, box: Box, boxes: dict[str, Box]) -> Read:
    """Widen `boxes` by what an extern stage is taken to read: the producer's estimates, or else its own region."""
    stated = [(low, low + extent - 1) for low, extent in producer.estimates if low is not None and extent]
    needed = tuple(stated) if len(stated) == len(producer.arguments) else box
    if len(needed) != len(producer.arguments):
        cause = f"passes '{producer.name}' to the extern stage '{extern.name}', which has other dimensions"
        raise BadInput(f"{cause}: call set_estimates on '{producer.name}'")
    boxes[producer.name] = tuple(map(union, boxes.get(producer.name, needed), needed))
    return Read(producer.name, 1, tuple(map(size, needed)), ((0.0,) * len(box),) * len(needed))


def _volume(box: Box) -> float:
    return math.prod(map(size, box))


def _scope(function: Function, definition: Definition, box: Box, scope: Scope) -> Scope:
    """Return `scope` with the ranges of the definition's pure and reduction variables added."""
    inner = {**scope, **dict(zip(function.arguments, box, strict=True))}
    for name, low, extent in definition.domain:
        start = evaluate(low, scope, {})
        inner[name] = start[0], start[1] + evaluate(extent, scope, {})[1] - 1
    return inner


def _calls(expressions: Sequence[Expression], scope: Scope, values: Scope) -> list[tuple[str, Box]]:
    """Return each call of a Func or image, as its name and the ranges of its arguments."""
    found: list[tuple[str, Box]] = []
    for each in expressions:
        evaluate(each, scope, values, lambda call, arguments: found.append((call.name, tuple(arguments))))
    return found


def _needs(function: Function, definition: Definition, box: Box, scope: Scope, values: Scope) -> dict[str, Box]:
    """Return the region of each Func and image that computing `box` reads."""
    return _unions(_calls((*definition.values, *definition.place), _scope(function, definition, box, scope), values))


def _unions(calls: Sequence[tuple[str, Box]]) -> dict[str, Box]:
    needed: dict[str, Box] = {}
    for name, read in calls:
        needed[name] = tuple(map(union, needed.get(name, read), read))
    return needed


def _stage(
    function: Function, definition: Definition, box: Box, scope: Scope, values: Scope, boxes: dict[str, Box]
) -> Stage:
    """Analyse one definition, and widen the regions in `boxes` to cover what it reads."""
    calls = Counter(e.name for e in definition.nodes() if e.kind == "func")
    # Spans are measured at the box's middle point, and slopes along a line through it in each dimension.
    middles = [math.floor(sum(each) / 2) if math.isfinite(size(each)) else 0 for each in box]
    point = tuple((each, each) for each in middles)
    lines = [(*point[:d], box[d], *point[d + 1 :]) for d in range(len(box))]
    whole, at_point, *along = (_needs(function, definition, each, scope, values) for each in (box, point, *lines))
    steps = [max(min(size(each), MAX_ELEMENTS) - 1, 1) for each in box]
    at_step = _at_step(function, definition, point, scope, values)
    reads, gathers = [], Counter(name for name, read in at_step if any(size(each) > 1 for each in read))
    stepped = _unions(at_step)
    for name in sorted(calls.keys() - {function.name}):
        boxes[name] = tuple(map(union, boxes.get(name, whole[name]), whole[name]))
        spans = tuple(min(size(each), MAX_ELEMENTS) for each in at_point[name])
        slopes = []
        for d, span in enumerate(spans):
            growths = [max(0, min(size(line[name][d]), MAX_ELEMENTS) - span) for line in along]
            slopes.append(tuple(growth / count for growth, count in zip(growths, steps, strict=True)))
        step_spans = tuple(min(size(each), MAX_ELEMENTS) for each in stepped.get(name, at_point[name]))
        reads.append(Read(name, calls[name], spans, tuple(slopes), gathers[name], step_spans))
    inner = _scope(function, definition, box, scope)
    places = enumerate(zip(definition.place, function.arguments, strict=True))
    pure = tuple(d for d, (each, name) in places if (each.kind, each.name) == ("variable", name))
    domain = tuple(int(max(1, min(size(inner[name]), MAX_ELEMENTS))) for name, _, _ in definition.domain)
    every, inside = _operations(definition, at_edge=True), _operations(definition, at_edge=False)
    clamps = max(every - inside - 1, 0)
    varying = (k for k, (_, low, extent) in enumerate(definition.domain) if low.variables() or extent.variables())
    factorable, constant = _factorable(function, definition, calls), next(varying, len(domain))
    return Stage(pure, domain, every - clamps, tuple(reads), factorable, clamps, constant=constant)


def _at_step(
    function: Function, definition: Definition, point: Box, scope: Scope, values: Scope
) -> list[tuple[str, Box]]:
    """Return the calls of a definition's values when every variable is known. One that has a range is a gather."""
    inner = dict(_scope(function, definition, point, scope))
    inner |= {name: (inner[name][0], inner[name][0]) for name, _, _ in definition.domain}
    return _calls(definition.values, inner, values)


def _operations(definition: Definition, at_edge: bool) -> int:
    """Estimate the arithmetic for one point. Sums in an index are free: they are hoisted out of the inner loop."""

    def cost(e: Expression, indexing: bool) -> int:
        if indexing and not at_edge and any(each.name.startswith("likely") for each in e.walk()):
            return 0
        free = e.kind in ("constant", "variable", "let", "func", "image") or (indexing and e.kind in ("add", "sub"))
        own = 0 if free or e.name.startswith("likely") else _COSTS.get(e.name or e.kind, 1)
        return own + sum(cost(part, e.kind in ("func", "image") or (indexing and free)) for part in e.parts)

    return sum(cost(each, False) for each in definition.values)


def _factorable(function: Function, definition: Definition, calls: Counter[str]) -> bool:
    value = definition.values[0]
    while value.kind == "let":
        value = value.parts[1]
    own = [each for each in value.parts if (each.kind, each.name) == ("func", function.name)]
    if not (definition.domain and len(definition.values) == 1 and value.kind in _REDUCERS and own):
        return False
    same = all(_flattened(one) == _flattened(other) for one, other in zip(own[0].parts, definition.place, strict=True))
    return calls[function.name] == 1 and (same or definition.values[0].kind == "let")


def _flattened(e: Expression) -> list[tuple[str, str, float]]:
    return [(each.kind, each.name, each.value) for each in e.walk()]


def _bits(function: Function) -> int:
    def widths(e: Expression) -> list[int]:
        own = [e.type[1]] if e.kind in ("func", "image", "cast") else []
        return own if e.kind in ("func", "image") else own + [width for part in e.parts for width in widths(part)]

    computed = [width for each in function.definitions for value in each.values for width in widths(value)]
    return max(8, *(bits for _, bits in function.types), *computed)


def _text(function: Function) -> str:
    return " ".join(e.operation for e in function.nodes() if e.operation not in ("variable", "constant"))
