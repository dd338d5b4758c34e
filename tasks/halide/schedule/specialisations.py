"""Carries the user's specialisations over to other schedules.

A specialisation can change what a pipeline accepts: an input that its branch never reads may have any size. That holds
only while the Funcs between the branch and that input stay inlined.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from supersonic_tasks.halide.pipeline.analysis import Func
from supersonic_tasks.halide.pipeline.definitions import Conditions, Expression, Function, conjunction
from supersonic_tasks.halide.schedule.calls import Chain, Handle, Schedule

OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "and": "&&", "or": "||"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "shift_left": "<<", "shift_right": ">>"},
}
_PRINTABLE = {*OPERATORS, "constant", "variable", "cast", "not", "bitwise_not", "min", "max", "select", "abs"}


def printable(condition: Expression) -> bool:
    return all(each.operation in _PRINTABLE for each in condition.walk())


def with_conditions(funcs: Sequence[Func], functions: Sequence[Function], own: Sequence[Function]) -> tuple[Func, ...]:
    """Give the Funcs those specialisations of the user's `own` schedule that can simplify a definition."""
    nodes = [node for each in functions for node in each.nodes()]
    switches = {name for each in nodes if each.kind == "select" for name in each.parts[0].variables()}
    switches |= {each.name for each in nodes if each.kind == "variable" and "." not in each.name}
    kept = {
        (each.name, number): tuple(filter(None, (_on(switches, path) for path in definition.specialisations)))
        for each in own
        for number, definition in enumerate(each.definitions)
    }
    tested = {name for paths in kept.values() for path in paths for each in path for name in each.variables()}
    reached, needed = _inputs(functions, set()), _inputs(functions, tested)
    outputs = [each.name for each in funcs if each.output]
    optional = set().union(*map(reached.__getitem__, outputs)).difference(*map(needed.__getitem__, outputs))
    stored, found = {each.name for each in own if each.scheduled}, []
    for func in funcs:
        stages = tuple(replace(each, conditions=kept.get((func.name, n), ())) for n, each in enumerate(func.stages))
        if any(each.conditions for each in stages):
            func = replace(func, stages=tuple(replace(each, factorable=False) for each in stages), storable=True)
        elif optional & reached[func.name] and func.name not in stored and not func.output:
            func = replace(func, storable=False)
        found.append(func)
    return tuple(found)


def specialised(schedule: Schedule) -> Schedule:
    """Add its Funcs' specialisations to a schedule that has none. Each gets the loops of its definition."""
    placed = {each.handle for each in schedule.chains if each.methods & {"compute_root", "compute_at"}}
    added = []
    for func in (each for each in schedule.funcs if not (each.made and each.made.method == "in")):
        for number, stage in enumerate(func.stages):
            if stage.conditions and not func.output and Handle(func.name) not in placed:
                added.append(Chain(Handle(func.name), 0, (("compute_root", ()),)))  # Halide refuses it inline.
            added += [Chain(Handle(func.name), number, (), each) for each in stage.conditions]
    return replace(schedule, chains=(*schedule.chains, *added))


def settings(funcs: Sequence[Func]) -> list[tuple[str, float]]:
    """Return values of parameters that take the specialisations, and values that do not."""
    found = set[tuple[str, float]]()
    for condition in (each for func in funcs for stage in func.stages for path in stage.conditions for each in path):
        constants = [each.value + step for each in condition.walk() if each.kind == "constant" for step in (0, 1)]
        for variable in (each for each in condition.walk() if each.kind == "variable"):
            found |= {(variable.name, value) for value in ((0, 1) if variable.type[1] == 1 else constants)}
    return sorted(found)


def _on(switches: Set[str], path: Conditions) -> Conditions:
    """Return a specialisation's conditions, without the terms that test anything but `switches`."""
    terms = ([term for term in _terms(each) if term.variables() <= switches and printable(term)] for each in path)
    return tuple(filter(None, map(conjunction, terms)))


def _terms(condition: Expression) -> Iterator[Expression]:
    if condition.kind == "and":
        yield from (term for each in condition.parts for term in _terms(each))
    else:
        yield condition


def _inputs(functions: Sequence[Function], switches: Set[str]) -> dict[str, set[str]]:
    """Return the inputs that each Func reads, whatever the values of `switches`. Producers must come first."""

    def of(e: Expression, known: Mapping[str, set[str]]) -> set[str]:
        if e.kind == "let":
            return of(e.parts[1], {**known, e.name: of(e.parts[0], known)})
        parts = [of(each, known) for each in e.parts]
        if e.kind == "select" and e.parts[0].variables() & switches:
            return parts[0] | parts[1] & parts[2]
        return set().union(*parts, [e.name] if e.kind == "image" else known.get(e.name, ()))

    found: dict[str, set[str]] = {}
    for function in functions:
        values = (each for definition in function.definitions for each in (*definition.values, *definition.place))
        found[function.name] = set().union(*(of(each, found) for each in values))
    return found
