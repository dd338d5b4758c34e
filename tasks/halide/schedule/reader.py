"""Reads the schedule of a serialised pipeline back as scheduling calls on the unscheduled one.

Prefetches are left out, and so are a bound that is not a constant and a specialisation on a parameter that only the
schedule uses. The result is checked and timed like any other schedule.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from supersonic_tasks.halide.pipeline.analysis import Copy, Func
from supersonic_tasks.halide.pipeline.definitions import ROOT, Conditions, expression, read, specialisations
from supersonic_tasks.halide.pipeline.intervals import Interval, evaluate
from supersonic_tasks.halide.pipeline.tables import FUSE, RENAME, SPLIT, Table
from supersonic_tasks.halide.schedule.calls import Call, Chain, Handle, Level, Schedule, Variable
from supersonic_tasks.halide.schedule.specialisations import printable

_TAILS = (
    *("RoundUp", "GuardWithIf", "Predicate", "PredicateLoads", "PredicateStores", "ShiftInwards"),
    *("ShiftInwardsAndBlend", "RoundUpAndBlend", "Auto"),
)
_MARKS = {1: "parallel", 2: "vectorize", 3: "unroll"}
_MEMORY = {1: "Heap", 2: "Stack", 3: "Register"}
_OUTERMOST = "__outermost"


class Unreadable(Exception):
    """A schedule cannot be written as calls on the unscheduled pipeline."""


def read_back(content: bytes, funcs: Sequence[Func], scope: Mapping[str, Interval]) -> Schedule:
    """`funcs` are those of the unscheduled pipeline, and `scope` has the estimates of its parameters."""
    return _Reader(content, funcs, scope).schedule()


class _Reader:
    def __init__(self, content: bytes, funcs: Sequence[Func], scope: Mapping[str, Interval]) -> None:
        self._listed, self._scope = Table.root(content).funcs, scope
        self._tables = {each.name: each for each in self._listed}
        self._functions = {each.name: each for each in read(content)}
        self._funcs = {each.name: each for each in funcs}
        used = (node.name for name in self._funcs.keys() & self._functions for node in self._functions[name].nodes())
        self._parameters = {each.partition(".")[0] for each in (*used, *self._funcs)}
        waiting = list(self._funcs)
        while waiting:
            waiting += self._add_copies(waiting.pop())
        if strangers := self._tables.keys() - self._funcs.keys():
            raise Unreadable(f"the unscheduled pipeline has no '{min(strangers)}'")

    def schedule(self) -> Schedule:
        chains, later = [], []
        for name in filter(self._tables.__contains__, reversed(self._funcs)):  # Mullapudi2016 drops what it inlines.
            for number, definition in enumerate(self._definitions(name)):
                for conditions, branch in specialisations(definition):
                    if self._can_test(conditions):
                        calls = tuple(self._loops(name, number, branch.nest))
                        chains.append(Chain(Handle(name), number, calls, conditions))
                calls = (*(self._storage(name) if not number else ()), *self._loops(name, number, definition.nest))
                chains += [Chain(Handle(name), number, calls)] if calls else []
                if together := self._level(definition.nest.fusion.level):
                    later.append(Chain(Handle(name), number, (("compute_with", (together,)),)))
        return Schedule(tuple(self._funcs.values()), (*chains, *later))

    def _add_copies(self, name: str) -> Iterator[str]:
        """Add the Funcs that `in` and `clone_in` made of one, and yield their names."""
        consumers: dict[str, list[str]] = {}
        for wrapper in self._tables[name].storage.wrappers if name in self._tables else ():
            consumers.setdefault(self._listed[wrapper.func].name, []).append(wrapper.consumer)
        for copy, users in consumers.items():
            if copy not in self._funcs:
                values = self._functions[copy].definitions[0].values
                wraps = all((each.kind, each.name) == ("func", name) for each in values)
                made = Copy("in" if wraps else "clone_in", name, tuple(filter(None, users)))
                self._funcs[copy] = replace(self._funcs[name], name=copy, output=False, made=made)
                yield copy

    def _definitions(self, name: str) -> list[Table]:
        return [self._tables[name].pure, *self._tables[name].updates]

    def _can_test(self, conditions: Conditions) -> bool:
        tested = {name.partition(".")[0] for each in conditions for name in each.variables()}
        return tested <= self._parameters and all(map(printable, conditions))

    def _variable(self, func: str, stage: int, qualified: str) -> Variable:
        """A split's variable is named for its ancestors, as in `x.xo.xi`."""
        name, arguments = qualified.rpartition(".")[2], self._functions[func].arguments
        domain = [each for each, _, _ in self._functions[func].definitions[stage].domain]
        if name in arguments:
            return Variable("pure", arguments.index(name), func)
        if name in domain:
            return Variable("domain", domain.index(name), func, stage)
        if name == _OUTERMOST:
            return Variable("new", "outermost")
        return Variable("part" if set(qualified.split(".")) & set(domain) else "new", name)

    def _level(self, level: Table) -> Level | None:
        func, name, stage = level.func, level.variable, level.stage
        if not func:
            return None
        if func not in self._funcs:
            raise Unreadable(f"it computes something within '{func}', which the pipeline lacks")
        for number, each in reversed(list(enumerate(self._definitions(func)))):
            for loop in (loop.variable for loop in each.nest.loops if stage in (-1, number)):
                if loop.rpartition(".")[2] == name:
                    return Level(Handle(func), self._variable(func, number, loop), stage)
        raise Unreadable(f"'{func}' has no loop '{name}'")

    def _storage(self, name: str) -> Iterator[Call]:
        storage, last = self._tables[name].storage, None
        for verb, table in ("compute", storage.compute), ("store", storage.store), ("hoist_storage", storage.hoist):
            place = table.func, table.variable, table.stage
            if place != last and not self._funcs[name].output:  # Each level defaults to the one before it.
                if level := self._level(table):
                    yield verb if verb == "hoist_storage" else f"{verb}_at", (level,)
                elif table.variable == ROOT:
                    yield f"{verb}_root", ()
            last = place
        if memory := _MEMORY.get(storage.memory):
            yield "store_in", (f"MemoryType.{memory}",)
        order = [self._variable(name, 0, each.variable) for each in storage.dimensions]
        if order != sorted(order, key=lambda each: each.key):
            yield "reorder_storage", tuple(order)
        for variable, each in zip(order, storage.dimensions, strict=True):
            for verb, table in ("align", each.alignment), ("bound", each.bound), ("fold", each.fold):
                if amount := _constant(table, {}):
                    yield f"{verb}_storage", (variable, amount)
        for each in storage.bounds:
            variable = self._variable(name, 0, each.variable)
            tables = each.min, each.extent, each.modulus, each.remainder
            low, extent, modulus, remainder = (_constant(table, {}) for table in tables)
            if modulus and remainder is None:
                yield "align_extent", (variable, modulus)
            elif modulus and remainder is not None:
                yield "align_bounds", (variable, modulus, remainder)
            elif extent and low is not None:
                yield "bound", (variable, low, extent)
            elif extent and each.min.kind == "undefined":
                yield "bound_extent", (variable, extent)

    def _loops(self, name: str, number: int, nest: Table) -> Iterator[Call]:
        if nest.races:
            yield "allow_race_conditions", ()
        if nest.atomic:
            yield "atomic", (bool(nest.unproved),)
        for split in nest.splits:
            old, outer, inner = (self._variable(name, number, each) for each in (split.old, split.outer, split.inner))
            if split.operation == FUSE:
                yield "fuse", (inner, outer, old)
            elif split.operation == RENAME:
                yield "rename", (old, outer)
            elif split.operation == SPLIT and (factor := _constant(split.factor, self._scope)):
                yield "split", (old, outer, inner, factor, f"TailStrategy.{_TAILS[split.tail]}")
            else:
                raise Unreadable(f"a split of '{name}' has no fixed size")
        loops = [(self._variable(name, number, each.variable), each) for each in nest.loops[:-1]]
        order = [variable for variable, _ in loops]
        if len(order) > 1 and (nest.splits or order != sorted(order, key=lambda each: (each.kind, each.key))):
            yield "reorder", tuple(order)
        for variable, loop in loops:
            if mark := _MARKS.get(loop.mark):
                yield mark, (variable,)
            if loop.partition:
                yield "partition", (variable, f"Partition.{'Never' if loop.partition == 1 else 'Always'}")


def _constant(table: Table, scope: Mapping[str, Interval]) -> int | None:
    low, high = evaluate(expression(table), scope, {})
    return int(low) if low == high else None
