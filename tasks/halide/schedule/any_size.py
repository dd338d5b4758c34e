"""Makes a schedule work at every size, and leaves its code as it is at the size that it was tuned for.

A split that shifts or rounds up its last tile needs room, in the output or in an input. A definition with such a split
is specialised: it keeps its loops where there is room, and elsewhere it has the same loops with guarded tails.
So is every root of a pipeline that is slow unless its parameters and origin are constants.
If a buffer may have any layout, the roots are also specialised for the planar one, whose loads are dense.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from supersonic_tasks.halide.pipeline.analysis import Func, Scope
from supersonic_tasks.halide.pipeline.definitions import Expression, Function, conjunction
from supersonic_tasks.halide.schedule.calls import GUARD, Argument, Call, Chain, Handle, Schedule, Variable

_OF_STAGES = {"split", "fuse", "rename", "reorder", "vectorize", "unroll", "parallel", "partition"}
_OF_STAGES |= {"never_partition_all", "atomic", "allow_race_conditions"}
Key = tuple[Handle, int]
Tests = Mapping[Key, Expression | None]


def variants(schedule: Schedule, functions: Sequence[Function], scope: Scope) -> list[Schedule]:
    """Return schedules to try in turn. The first trusts the analysis of which Funcs may be computed beyond need."""
    if steering(_without_boundaries(functions), functions, scope):
        # A window whose height depends on a parameter may outgrow its fold. Halide still folds where it can prove it.
        unfolded = (replace(e, calls=tuple(c for c in e.calls if c[0] != "fold_storage")) for e in schedule.chains)
        schedule = replace(schedule, chains=tuple(unfolded))
    unguarded = {(each.handle, each.stage) for each in schedule.chains if each.calls != _guarded(each).calls}
    roomy = {each.name for each in schedule.funcs if each.overcomputable and not each.output}
    cramped = {key for key in unguarded if key[0].func not in roomy}
    outputs = [each for each in schedule.funcs if each.output]
    names = {f"{e.name}.{field}.{d}" for e in outputs for d in range(len(e.extents)) for field in ("min", "extent")}
    variables = {each: Expression("variable", name=each) for each in names} | steering(functions, functions, scope)
    as_tuned = conjunction(_compared("eq", variables[name], scope[name][0]) for name in sorted(variables))
    room = {key: _room(schedule, key) for key in cramped}
    first = room if all(room.values()) else dict.fromkeys(cramped, as_tuned)
    roots = {e.handle for e in schedule.chains if "compute_root" in e.methods} | {Handle(e.name) for e in outputs}
    looped = {(e.handle, e.stage) for e in schedule.chains if e.handle in roots and "vectorize" in e.methods}
    if needs_constants(schedule.funcs, functions, scope):
        first = dict.fromkeys(cramped | looped, as_tuned)
    strides = (Expression("variable", name=each) for each in sorted(scope) if each.endswith(".stride.0"))
    planar = dict.fromkeys(looped, conjunction(_compared("eq", each, 1) for each in strides))
    return [_specialised(schedule, each, planar) for each in (first, dict.fromkeys(unguarded, as_tuned))]


def unchecked(schedule: Schedule, functions: Sequence[Function], scope: Scope) -> Schedule:
    """Return the variant for when none can be tried."""
    return variants(schedule, functions, scope)[0]


def needs_constants(funcs: Sequence[Func], functions: Sequence[Function], scope: Scope) -> bool:
    """Return whether Halide would load lane by lane, unless it knew the parameters and the output's origin.

    It would if a parameter is a stride, or if a Func upsamples and its region cannot be rounded to even coordinates.
    """

    def scales(factor: Expression, other: Expression, function: Function) -> bool:
        is_coordinate = not any(each.kind in ("cast", "func", "image") for each in other.walk())
        varies = not other.variables().isdisjoint(function.arguments)
        return is_coordinate and varies and set() < factor.variables() <= scope.keys()

    reads = (read for each in funcs if not each.overcomputable for stage in each.stages for read in stage.reads)
    return any(0.01 < slope < 0.9 for each in reads for slopes in each.slopes for slope in slopes) or any(
        scales(factor, other, function)
        for function in _without_boundaries(functions)
        for node in function.nodes()
        if node.kind in ("mul", "div", "mod")
        for factor, other in (node.parts, node.parts[::-1])
    )


def _without_boundaries(functions: Sequence[Function]) -> list[Function]:
    return [each for each in functions if not any(e.name == "likely" for e in each.nodes())]


def _specialised(schedule: Schedule, sizes: Tests, layouts: Tests) -> Schedule:
    """A specialisation starts from the calls made so far, so the narrowest come first."""

    def under(chain: Chain, *conditions: Expression | None) -> Chain:
        calls = tuple(each for each in chain.calls if each[0] in _OF_STAGES)
        return replace(chain, calls=calls, conditions=(*filter(None, conditions), *chain.conditions))

    fused = {(each.handle, each.stage) for each in schedule.chains if "compute_with" in each.methods}
    factoring = [each for each in schedule.chains if "rfactor" in each.methods]  # They make Funcs that others name.
    tuned, planar, general = [], [], []
    for chain in (each for each in schedule.chains if each not in factoring):
        key = chain.handle, chain.stage
        general.append(_guarded(chain) if key in sizes else chain)
        if key in fused:  # Halide cannot specialise fused loops.
            continue
        if sizes.get(key):
            tuned.append(under(chain, layouts.get(key), sizes[key]))
        if layouts.get(key):
            planar.append(under(general[-1], layouts[key]))
    general = [each for each in general if each.calls or each.conditions]
    return replace(schedule, chains=(*factoring, *tuned, *planar, *general))


def _guarded(chain: Chain) -> Chain:
    """Guard every tail. A loop that no split gives a constant extent is no longer unrolled or vectorised."""
    calls = list[Call]()
    varying = {each for _, arguments in chain.calls for each in arguments if getattr(each, "kind", "") == "pure"}
    for method, arguments in chain.calls:
        if method == "split":
            old, outer, inner = arguments[:3]
            varying = (varying | {outer} if old in varying else varying) - {inner}
            arguments = (*arguments[:4], GUARD) if arguments[4:] else arguments
        elif method in ("fuse", "rename") and varying.intersection(arguments[:-1]):
            varying.add(arguments[-1])
        if method not in ("unroll", "vectorize") or not varying.issuperset(arguments):
            calls.append((method, arguments))
    return replace(chain, calls=tuple(calls))


def _room(schedule: Schedule, key: Key) -> Expression | None:
    """Return the condition that an output has room for its shifted tiles, or `None` if it is not that simple."""
    func = next(each for each in schedule.funcs if each.name == key[0].func)
    least = defaultdict[int, int](int)
    for chain in (each for each in schedule.chains if (each.handle, each.stage) == key):
        steps: dict[Argument, tuple[int, int]] = {Variable("pure", d, func.name): (d, 1) for d in func.stages[0].pure}
        for old, outer, inner, factor, tail in (arguments for method, arguments in chain.calls if method == "split"):
            if not func.output or old not in steps or tail not in (GUARD, "TailStrategy.ShiftInwards"):
                return None
            assert isinstance(factor, int)
            d, step = steps[old]
            steps |= {outer: (d, step * factor), inner: (d, step)}
            if tail != GUARD:
                least[d] = min(max(least[d], step * factor), func.extents[d])
    return conjunction(
        _compared("ge", Expression("variable", name=f"{func.name}.extent.{d}"), n) for d, n in least.items()
    )


def steering(readers: Iterable[Function], functions: Sequence[Function], scope: Scope) -> dict[str, Expression]:
    """Return the parameters on which it depends where these Funcs read and write."""
    meanings = defaultdict[str, list[Expression]](list)
    for function in functions:
        meanings[function.name] += [value for each in function.definitions for value in each.values]
        for node in (each for each in function.nodes() if each.kind == "let"):
            meanings[node.name].append(node.parts[0])
    waiting, found = [], {}
    for definition in (each for function in readers for each in function.definitions):
        waiting += [*definition.place, *(bound for _, *bounds in definition.domain for bound in bounds)]
        waiting += [part for each in definition.nodes() if each.kind in ("func", "image") for part in each.parts]
    while waiting:
        for node in waiting.pop().walk():
            waiting += meanings.pop(node.name, ())
            if node.kind == "variable" and node.name in scope:
                found[node.name] = node
    return found


def _compared(kind: str, variable: Expression, value: float) -> Expression:
    return Expression(kind, (variable, Expression("constant", value=value, type=variable.type)))
