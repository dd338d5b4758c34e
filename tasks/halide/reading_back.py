"""Reads the schedule of a serialised pipeline back as scheduling calls on the unscheduled one.

Specialisations and prefetches are left out, and so is a bound that is not a constant. The result is checked and timed
like any other schedule.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from supersonic_tasks.halide.analysis import Copying, Func
from supersonic_tasks.halide.calls import Call, Chain, Handle, Level, Schedule, Variable
from supersonic_tasks.halide.intervals import Interval, evaluate
from supersonic_tasks.halide.serialized import expression_in, read
from supersonic_tasks.halide.tables import Table

_TAILS = (
    *("RoundUp", "GuardWithIf", "Predicate", "PredicateLoads", "PredicateStores", "ShiftInwards"),
    *("ShiftInwardsAndBlend", "RoundUpAndBlend", "Auto"),
)
_MARKS = {1: "parallel", 2: "vectorize", 3: "unroll"}
_MEMORY = {1: "Heap", 2: "Stack", 3: "Register"}
_SPLIT, _RENAME, _FUSE = range(3)
_ROOT, _OUTERMOST = "__root", "__outermost"


class Unreadable(Exception):
    """A schedule cannot be written as calls on the unscheduled pipeline."""


def read_back(content: bytes, funcs: Sequence[Func], scope: Mapping[str, Interval]) -> Schedule:
    """`funcs` are those of the unscheduled pipeline, and `scope` has the estimates of its parameters."""
    return _Reader(content, funcs, scope).schedule()


class _Reader:
    def __init__(self, content: bytes, funcs: Sequence[Func], scope: Mapping[str, Interval]) -> None:
        self._listed, self._scope = Table.root(content).tables(0), scope
        self._tables = {each.string(0): each for each in self._listed}
        self._functions = {each.name: each for each in read(content)}
        self._funcs = {each.name: each for each in funcs}
        waiting = list(self._funcs)
        while waiting:
            waiting += self._add_copies(waiting.pop())
        if strangers := self._tables.keys() - self._funcs.keys():
            raise Unreadable(f"the unscheduled pipeline has no '{min(strangers)}'")

    def schedule(self) -> Schedule:
        chains, later = [], []
        for name in filter(self._tables.__contains__, reversed(self._funcs)):  # Mullapudi2016 drops what it inlines.
            for number, stage in enumerate(self._stages(name)):
                calls = [*(self._storage(name) if not number else ()), *self._loops(name, number, stage)]
                chains += [Chain(Handle(name), number, tuple(calls))] if calls else []
                if together := self._level(stage.table(4).table(0)):
                    later.append(Chain(Handle(name), number, (("compute_with", (together,)),)))
        return Schedule(tuple(self._funcs.values()), (*chains, *later))

    def _add_copies(self, name: str) -> Iterator[str]:
        """Add the Funcs that `in` and `clone_in` made of one, and yield their names."""
        consumers: dict[str, list[str]] = {}
        for wrapper in self._tables[name].table(6).tables(6) if name in self._tables else ():
            consumers.setdefault(self._listed[wrapper.scalar(1, "int32")].string(0), []).append(wrapper.string(0))
        for copy, users in consumers.items():
            if copy not in self._funcs:
                values = self._functions[copy].definitions[0].values
                wraps = all((each.kind, each.name) == ("func", name) for each in values)
                made = Copying("in" if wraps else "clone_in", name, tuple(filter(None, users)))
                self._funcs[copy] = replace(self._funcs[name], name=copy, output=False, made=made)
                yield copy

    def _stages(self, name: str) -> list[Table]:
        return [each.table(7) for each in (self._tables[name].table(7), *self._tables[name].tables(8))]

    def _constant(self, table: Table, field: int, scope: Mapping[str, Interval] | None = None) -> int | None:
        expression = expression_in(table, field)
        low, high = evaluate(expression, scope or {}, {}) if expression.kind != "none" else (0, 1)
        return int(low) if low == high else None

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
        func, name, stage = level.string(0), level.string(2), level.scalar(1, "int32")
        if not func:
            return None
        if func not in self._funcs:
            raise Unreadable(f"it computes something within '{func}', which the pipeline lacks")
        for number, each in reversed(list(enumerate(self._stages(func)))):
            for loop in (loop.string(0) for loop in each.tables(2) if stage in (-1, number)):
                if loop.rpartition(".")[2] == name:
                    return Level(Handle(func), self._variable(func, number, loop), stage)
        raise Unreadable(f"'{func}' has no loop '{name}'")

    def _storage(self, name: str) -> Iterator[Call]:
        schedule = self._tables[name].table(6)
        places = [(each.string(0), each.string(2), each.scalar(1, "int32")) for each in map(schedule.table, range(3))]
        for field, verb, default in (1, "compute", None), (0, "store", places[1]), (2, "hoist_storage", places[0]):
            if places[field] == default or self._funcs[name].output:
                continue
            if level := self._level(schedule.table(field)):
                yield verb if field == 2 else f"{verb}_at", (level,)
            elif places[field][1] == _ROOT:
                yield f"{verb}_root", ()
        if memory := _MEMORY.get(schedule.scalar(7, "int8")):
            yield "store_in", (f"MemoryType.{memory}",)
        order = [self._variable(name, 0, each.string(0)) for each in schedule.tables(3)]
        if order != sorted(order, key=lambda each: each.key):
            yield "reorder_storage", tuple(order)
        for variable, dimension in zip(order, schedule.tables(3), strict=True):
            for field, method in (1, "align_storage"), (3, "bound_storage"), (5, "fold_storage"):
                if amount := self._constant(dimension, field):
                    yield method, (variable, amount)
        for bound in schedule.tables(4):
            variable = self._variable(name, 0, bound.string(0))
            low, extent, modulus, remainder = (self._constant(bound, field) for field in (1, 3, 5, 7))
            if modulus:
                yield (
                    ("align_extent", (variable, modulus))
                    if remainder is None
                    else ("align_bounds", (variable, modulus, remainder))
                )
            elif extent and low is not None:
                yield "bound", (variable, low, extent)
            elif extent and expression_in(bound, 1).kind == "none":
                yield "bound_extent", (variable, extent)

    def _loops(self, name: str, number: int, stage: Table) -> Iterator[Call]:
        if stage.scalar(7, "uint8"):
            yield "allow_race_conditions", ()
        if stage.scalar(8, "uint8"):
            yield "atomic", (bool(stage.scalar(9, "uint8")),)
        for split in stage.tables(1):
            old, outer, inner = (self._variable(name, number, split.string(field)) for field in range(3))
            kind, factor = split.scalar(7, "uint8"), self._constant(split, 3, self._scope)
            if kind == _FUSE:
                yield "fuse", (inner, outer, old)
            elif kind == _RENAME:
                yield "rename", (old, outer)
            elif kind == _SPLIT and factor:
                yield "split", (old, outer, inner, factor, f"TailStrategy.{_TAILS[split.scalar(6, 'uint8')]}")
            else:
                raise Unreadable(f"a split of '{name}' has no fixed size")
        loops = [(self._variable(name, number, each.string(0)), each) for each in stage.tables(2)[:-1]]
        order = [variable for variable, _ in loops]
        if len(order) > 1 and (stage.tables(1) or order != sorted(order, key=lambda each: (each.kind, each.key))):
            yield "reorder", tuple(order)
        for variable, loop in loops:
            if mark := _MARKS.get(loop.scalar(1, "int8")):
                yield mark, (variable,)
            if policy := loop.scalar(4, "int8"):
                yield "partition", (variable, f"Partition.{'Never' if policy == 1 else 'Always'}")
