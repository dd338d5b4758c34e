"""Edits a schedule that was read back, call by call. So a search can go on from the user's or an autoscheduler's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from supersonic_tasks.halide.calls import Call, Chain, Handle, Level, Schedule, Variable
from supersonic_tasks.halide.choices import Plan

OF_SPLITS = {"split*2": 1, "split/2": -1}
"""Each action doubles a split's factor so many times."""
OF_FUNCS = {"deeper": 1, "shallower": -1}
"""Each action moves a Func's computation by so many loops, inwards."""
ACTIONS = (*OF_SPLITS, *OF_FUNCS)
SHARED = ("storage=stack", "storage=hoisted", "partition=off", "tail=guard")
"""These actions of our own plans work on a schedule that was read back too, as do `all:vectors=N`."""
_ROLES = ("vectorize", "unroll", "parallel")
FEATURES = ("read back", "split factor", "inner is vectorised", "inner is unrolled", "outer is parallel")


@dataclass(frozen=True)
class Split:
    func: str
    stage: int
    number: int
    """Its place among the calls of its chain."""
    factor: int
    role: str

    @property
    def key(self) -> str:
        """Its name among a plan's choices for its Func."""
        return f"split {self.stage}.{self.number}"

    def features(self) -> list[float]:
        return [1.0, math.log2(self.factor), *(float(self.role == each) for each in _ROLES)]


def splits(chain: Chain) -> Iterator[Split]:
    for number, (method, arguments) in enumerate(chain.calls):
        if method == "split":
            _, outer, inner, factor, _ = arguments
            marked = (each for each in _ROLES if (each, (outer if each == "parallel" else inner,)) in chain.calls)
            assert isinstance(factor, int)
            yield Split(chain.handle.func, chain.stage, number, factor, next(marked, ""))


def tweaked(schedule: Schedule, plan: Plan) -> Schedule:
    calls = [(chain.handle.func, *call) for chain in schedule.chains for call in chain.calls]
    orders: dict[str, Sequence[Any]] = {func: arguments for func, method, arguments in calls if method == "reorder"}
    vectors = {arguments[0] for _, method, arguments in calls if method == "vectorize"}
    loops = {name: [each for each in order if each not in vectors] for name, order in orders.items()}
    chains = (_chain(each, {**plan.common, **plan.own.get(each.handle.func, {})}, loops) for each in schedule.chains)
    return replace(schedule, chains=tuple(chains))


def _chain(chain: Chain, chosen: Mapping[str, Any], loops: Mapping[str, Sequence[Variable]]) -> Chain:
    calls = list(chain.calls)
    for split in splits(chain):
        *variables, _, tail = calls[split.number][1]
        factor = (
            split.factor
            * 2 ** chosen.get(split.key, 0)
            * (chosen.get("vectors", 1) if split.role == "vectorize" else 1)
        )
        tail = "TailStrategy.GuardWithIf" if chosen.get("tail") == "guard" else tail
        calls[split.number] = "split", (*variables, max(1, round(factor)), tail)
    for number, (method, arguments) in enumerate(chain.calls):
        if method == "compute_at" and isinstance(level := arguments[0], Level):
            calls[number] = method, (_moved(level, chosen.get("depth", 0), loops),)
            calls += _storage(chain, level, chosen.get("storage"), loops)
    if chosen.get("partition") is False:
        calls.append(("never_partition_all", ()))
    return replace(chain, calls=tuple(calls))


def _moved(level: Level, inwards: int, loops: Mapping[str, Sequence[Variable]]) -> Level:
    order = loops.get(level.handle.func, ())
    if level.variable not in order:
        return level
    return replace(level, variable=order[min(max(order.index(level.variable) - inwards, 0), len(order) - 1)])


def _storage(chain: Chain, level: Level, storage: Any, loops: Mapping[str, Sequence[Variable]]) -> list[Call]:
    made = {method for method, _ in chain.calls}
    if storage == "stack" and "store_in" not in made:
        return [("store_in", ("MemoryType.Stack",))]
    if storage == "hoisted" and made.isdisjoint(("hoist_storage", "store_at")) and level.handle.func in loops:
        return [("hoist_storage", (Level(Handle(level.handle.func), loops[level.handle.func][-1]),))]
    return []
