"""Edits a schedule that was read back, call by call. So a search can go on from the user's or an autoscheduler's."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from supersonic_tasks.halide.schedule.calls import GUARD, Call, Chain, Handle, Level, Schedule, Variable
from supersonic_tasks.halide.space.choices import ALL, Plan

OF_SPLITS = {"split*2": 1, "split/2": -1}
"""Each action doubles a split's factor so many times."""
OF_FUNCS = {"deeper": 1, "shallower": -1}
"""Each action moves a Func's computation by so many loops, inwards."""
ACTIONS = (*OF_SPLITS, *OF_FUNCS)
SHARED = ("storage=stack", "storage=hoisted", "partition=off", "tail=guard")
"""These actions of our own plans work on a schedule that was read back too, as do `all:vectors=N`."""
WHOLE_ACTIONS = tuple(ALL + each for each in (*SHARED, "vectors=2", "vectors=4"))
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


def features(factor: int = 1, role: str = "", read_back: bool = True) -> list[float]:
    return [float(read_back), math.log2(factor), *(float(role == each) for each in _ROLES)]


class ReadBackSpace:
    """A site is a site of our own space, or one split that its Funcs have in common."""

    def __init__(self, schedule: Schedule, sites: Mapping[str, Sequence[str]]) -> None:
        self._schedule, self._sites = schedule, sites
        self._splits = defaultdict[str, list[Split]](list)
        for site, names in sites.items():
            for chain in (each for each in schedule.chains if each.handle.func in names):
                for split in _splits(chain):
                    self._splits[f"{site}: {split.key} by {split.factor}"].append(split)

    def options(self) -> Iterator[tuple[str, str, Sequence[str], list[float]]]:
        """Yield each action with a site, the site's Funcs, and its `FEATURES`."""
        for label, found in self._splits.items():
            for action in OF_SPLITS:
                yield action, label, [each.func for each in found], features(found[0].factor, found[0].role)
        for site, names in self._sites.items():
            for action in (*OF_FUNCS, *SHARED):
                yield action, site, names, features()

    def apply_at(self, plan: Plan, action: str, site: str) -> Plan:
        if action in SHARED:
            return plan.edited(action, self._sites.get(site, ()))
        changed = [(name, "depth", OF_FUNCS[action]) for name in self._sites.get(site, ()) if action in OF_FUNCS]
        changed += [(e.func, e.key, OF_SPLITS[action]) for e in self._splits.get(site, ()) if action in OF_SPLITS]
        own = {name: dict(chosen) for name, chosen in plan.own.items()}
        for name, key, step in changed:
            own.setdefault(name, {})[key] = own.get(name, {}).get(key, 0) + step
        return replace(plan, own=own)

    def schedule(self, plan: Plan) -> Schedule:
        calls = [(chain.handle.func, *call) for chain in self._schedule.chains for call in chain.calls]
        orders: dict[str, Sequence[Any]] = {func: arguments for func, method, arguments in calls if method == "reorder"}
        vectors = {arguments[0] for _, method, arguments in calls if method == "vectorize"}
        loops = {name: [each for each in order if each not in vectors] for name, order in orders.items()}
        chains = (
            _chain(each, {**plan.common, **plan.own.get(each.handle.func, {})}, loops) for each in self._schedule.chains
        )
        return replace(self._schedule, chains=tuple(chains))


def _splits(chain: Chain) -> Iterator[Split]:
    for number, (method, arguments) in enumerate(chain.calls):
        if method == "split":
            _, outer, inner, factor, _ = arguments
            marked = (each for each in _ROLES if (each, (outer if each == "parallel" else inner,)) in chain.calls)
            assert isinstance(factor, int)
            yield Split(chain.handle.func, chain.stage, number, factor, next(marked, ""))


def _chain(chain: Chain, chosen: Mapping[str, Any], loops: Mapping[str, Sequence[Variable]]) -> Chain:
    calls = list(chain.calls)
    for split in _splits(chain):
        *variables, _, tail = calls[split.number][1]
        vectors = chosen.get("vectors", 1) if split.role == "vectorize" else 1
        factor = split.factor * 2 ** chosen.get(split.key, 0) * vectors
        tail = GUARD if chosen.get("tail") == "guard" else tail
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
    if storage == "stack" and "store_in" not in chain.methods:
        return [("store_in", ("MemoryType.Stack",))]
    if storage == "hoisted" and not chain.methods & {"hoist_storage", "store_at"} and level.handle.func in loops:
        return [("hoist_storage", (Level(Handle(level.handle.func), loops[level.handle.func][-1]),))]
    return []
