"""The search space of one pipeline: its starting plans, its sites, the legal actions, and the observations."""

import functools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence

from supersonic.protocol import Choice, Observation
from supersonic.protocol.values import WHOLE
from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.halide.pipeline.analysis import Func
from supersonic_tasks.halide.schedule import specialisations
from supersonic_tasks.halide.schedule.calls import Chain, Schedule
from supersonic_tasks.halide.space import copies, costs, counts, directives, placement, tweaks
from supersonic_tasks.halide.space.choices import ALL, EDITS, Plan
from supersonic_tasks.halide.space.placement import Placed, cost
from supersonic_tasks.halide.space.tweaks import WHOLE_ACTIONS, ReadBackSpace

MAX_SITES = 16
NEGLIGIBLE_SHARE = 0.01
"""Funcs with less than this share of the pipeline's weight are not a site, unless one is an output."""
MAX_WORK_GROWTH = 8
"""An edit that would multiply the pipeline's arithmetic by more than this is masked."""
USUAL_CODE, CODE_SHARE = 500, 0.05
"""Long code is slow to compile. Beyond so many instructions, its logarithm counts as this share of the time."""
ESTIMATE_SHARE = 0.1
"""The descent's estimate errs in other places than the counts do, so it is a saving too, of this weight at first."""
LOOKS = 6
"""A rollout lists the choices so many times, which is most of the time that the autoscheduler takes."""
ACTIONS = (*EDITS, *tweaks.ACTIONS)
SITE_CHARACTERS = 300
_REDUCTION_CHOICES = frozenset(("reduce", "unroll", "reverse", "rfactor"))
_PLACES = ("inline", "root", "tile", "slide", "block")
FEATURES = (
    *("whole", "funcs", "share", "points", "operations", "reuse", "reduction", "scan", "dimensions", "bits", "output"),
    *("recomputed", "width", "height", "lanes", "rows", *_PLACES),
    *(f"share of {each}" for each in costs.NAMES),
    *tweaks.FEATURES,
)
CHOICE_FEATURES = (*FEATURES, "estimated gain", *(f"change in {each}" for each in costs.NAMES), "funcs moved")
CHOICE_FEATURES += ("code", "change in code", *(f"saved {each}" for each in (*counts.CYCLES, "code", "estimate")))


class Space:
    """The plans of one pipeline, and the actions that lead from one to another.

    An action applies to the whole pipeline or to a site. A site is a group of Funcs whose definitions have the same
    structure, or a single Func. Groups come before single Funcs, and among each the costliest come first.
    """

    def __init__(self, funcs: tuple[Func, ...], host: Host) -> None:
        self.funcs, self._host = funcs, host
        self.placed = functools.lru_cache(256)(self._place)
        self.choices = functools.lru_cache(16)(self._choices)
        self.sites = _sites(self.placed(Plan(1).text()))
        self.bases: dict[str, ReadBackSpace] = {}

    def add_base(self, name: str, schedule: Schedule) -> None:
        """Let plans start from a baseline's schedule."""
        self.bases[name] = ReadBackSpace(schedule, self.sites)

    def schedule(self, plan: str) -> Schedule:
        """Return the scheduling calls that a plan stands for."""
        if (parsed := Plan.parse(plan)).base:
            return self.bases[parsed.base].schedule(parsed)
        placed = self.placed(plan)
        made = (each.func for each in reversed(placed.values()) if each.func.made)
        return specialisations.specialised(Schedule((*self.funcs, *made), directives.schedule(placed, self._host)))

    def plain(self) -> Schedule:
        return specialisations.specialised(Schedule(self.funcs, directives.plain(self.placed(Plan(1).text()))))

    def estimate(self, plan: str) -> costs.Costs:
        return costs.costs(self.placed(plan), self._host)

    def code_size(self, plan: str) -> float:
        return costs.code_size(self.placed(plan), self._host)

    def apply(self, plan: str, action: str, site: str = "") -> str:
        """Apply an action to the pipeline or to the Funcs of a site. One that cannot apply there changes nothing."""
        parsed = Plan.parse(plan)
        if action.startswith(ALL):
            return plan if parsed.base and action not in WHOLE_ACTIONS else parsed.edited(action, ()).text()
        if parsed.base:
            return self.bases[parsed.base].apply_at(parsed, action, site).text()
        return parsed.edited(action, self.sites[site]).text() if site in self.sites and action in EDITS else plan

    def observe(self, plan: str, funcs: Sequence[str] = ()) -> Observation:
        """Describe the given Funcs under a plan, or the whole pipeline if none are given.

        A schedule that was read back has no placement, so its Funcs are described as the default plan places them.
        """
        base = Plan.parse(plan).base
        placed, estimate = self.placed(plan), self.estimate(plan)
        members = [placed[name] for name in funcs or placed]
        weights = list(map(_weight, members))
        columns = zip(*map(_features, members), strict=True)
        means = (sum(map(operator.mul, weights, column)) / sum(weights) for column in columns)
        share = sum(weights) / sum(map(_weight, placed.values()))
        text = "\n".join(dict.fromkeys(f"{one.place} {one.func.text[:400]}" for one in members))
        whole, read_back = 0.0 if funcs else 1.0, tweaks.features(read_back=bool(base))
        numbers = whole, math.log(len(members)), share, *means, *estimate.shares(estimate.total), *read_back
        return Observation(text[:4000], numbers)

    def _choices(self, plan: str) -> list[Choice]:
        """List each action and site that leads to a new schedule, with what it is estimated to change."""
        seen, found, observe = {self._chains(plan)}, [], functools.cache(self.observe)
        placed, most_work = self.placed(plan), MAX_WORK_GROWTH * self._work(plan)
        before, counted = self.estimate(plan), counts.counts(placed, self._host)
        code, total = self.code_size(plan), sum(counted)
        for action, site, names, own in self._options(plan):
            after = self.apply(plan, action, site)
            chains = self._chains(after)
            if chains in seen or self._work(after) > most_work or self._misses_its_place(after, action, names):
                continue
            seen.add(chains)
            estimate, observation, moved = self.estimate(after), observe(plan, tuple(names)), self.placed(after)
            numbers = (
                *observation.features[: len(FEATURES) - len(own)],
                *own,
                math.log(before.total / estimate.total),
                *(
                    math.asinh(new - old)
                    for old, new in zip(*(e.shares(before.total) for e in (before, estimate)), strict=True)
                ),
                math.log1p(sum(name not in placed or one.place != placed[name].place for name, one in moved.items())),
                math.log1p(new_code := self.code_size(after)),
                math.log1p(new_code) - math.log1p(code),
                *((old - new) / total for old, new in zip(counted, counts.counts(moved, self._host), strict=True)),
                CODE_SHARE * math.log((USUAL_CODE + code) / (USUAL_CODE + new_code)),
                ESTIMATE_SHARE * max(1 - estimate.total / before.total, -1),
            )
            changed = {name for name, one in placed.items() if _loops_differ(one, moved.get(name))}.union(names)
            conflicts = (each for each, funcs in self.sites.items() if not changed.isdisjoint(funcs) or not site)
            found.append(Choice(action, site, numbers, observation.text[:SITE_CHARACTERS], WHOLE, tuple(conflicts)))
        return found

    def _chains(self, plan: str) -> tuple[Chain, ...]:
        return (
            self.schedule(plan).chains if Plan.parse(plan).base else directives.schedule(self.placed(plan), self._host)
        )

    def _options(self, plan: str) -> Iterator[tuple[str, str, Sequence[str], Sequence[float]]]:
        """Yield each action that may change something, with its site, that site's Funcs, and its own features."""
        parsed, placed = Plan.parse(plan), self.placed(plan)
        upsamples = any(one.reading.uneven for one in placed.values())
        edits = {action: edit for action, edit in EDITS.items() if upsamples or "even" not in edit}
        yield from ((action, "", (), ()) for action in edits if action.startswith(ALL))
        if parsed.base:
            yield from self.bases[parsed.base].options()
            return
        for site, names in self.sites.items():
            current = vars(parsed.of(names[0])) | {"place": placed[names[0]].place}
            has_updates = any(len(placed[name].func.stages) > 1 for name in names)
            inlined = all(placed[name].place == "inline" for name in names)
            for action, edit in edits.items():
                if action.startswith(ALL) or all(current[name] == value for name, value in edit.items()):
                    continue
                if (has_updates or _REDUCTION_CHOICES.isdisjoint(edit)) and (
                    not inlined or edit.keys() & {"place", "copy"}
                ):
                    yield action, site, names, ()

    def _misses_its_place(self, plan: str, action: str, names: Sequence[str]) -> bool:
        wanted = EDITS.get(action, {}).get("place")
        return bool(wanted) and all(self.placed(plan)[name].place != wanted for name in names)

    def _place(self, plan: str) -> dict[str, Placed]:
        if (parsed := Plan.parse(plan)).base:
            return self.placed(Plan(1).text())
        return placement.place(copies.with_copies(self.funcs, parsed), parsed, self._host)

    def _work(self, plan: str) -> float:
        return sum(one.work for one in self.placed(plan).values())


def _loops_differ(one: Placed, other: Placed | None) -> bool:
    """There is no `other` if an edit removes a copy."""
    return not other or (one.place, one.within, one.shape) != (other.place, other.within, other.shape)


def _weight(one: Placed) -> float:
    # The points count too: an inlined Func does little work of its own, but storing it may save its consumers much.
    return one.work + one.points


def _sites(placed: Mapping[str, Placed]) -> dict[str, tuple[str, ...]]:
    """Choose the sites from the default placement. Return the names of each one's Funcs, by the site's name."""
    weights = {name: _weight(one) for name, one in placed.items()}

    def total_weight(names: Sequence[str]) -> float:
        return sum(weights[each] for each in names)

    by_structure: dict[tuple[str, int], list[str]] = {}
    for name, one in placed.items():
        by_structure.setdefault((one.func.text, len(one.func.extents)), []).append(name)
    groups = sorted(map(tuple, by_structure.values()), key=lambda names: -total_weight(names))
    singles = [(name,) for name in sorted(weights, key=lambda name: -weights[name])]
    least = NEGLIGIBLE_SHARE * sum(weights.values())
    kept = []
    for names in dict.fromkeys([*groups, *singles]):
        if total_weight(names) >= least or any(placed[each].func.output for each in names):
            kept.append(names)
    return {_site_name(names): names for names in kept[:MAX_SITES]}


def _site_name(funcs: Sequence[str]) -> str:
    first, *others = funcs
    return f"{first} and {len(others)} like it" if others else first


def _features(one: Placed) -> list[float]:
    """Return one Func's values for `FEATURES`, from "points" on."""
    func, shape, last = one.func, one.shape, one.func.stages[-1]
    size = math.prod(func.extents)
    width, height = (shape.tile[d] if d is not None else 1 for d in (shape.across, shape.down))
    is_scan = len(last.pure) < len(func.extents)
    return [
        math.log1p(size),
        math.log1p(sum(map(cost, func.stages))),
        math.log1p(one.reuse),
        math.log1p(math.prod(last.domain) - 1),
        float(is_scan),
        float(len(func.extents)),
        math.log2(func.bits),
        float(func.output),
        math.log1p(one.points / size),
        math.log1p(width),
        math.log1p(height),
        math.log1p(shape.lanes),
        math.log1p(shape.rows),
        *(float(one.place == place) for place in _PLACES),
    ]
