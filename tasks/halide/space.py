"""The schedules of one pipeline: where the focus can rest, which actions change anything there, and what is seen."""

import functools
import math
from collections.abc import Sequence

from supersonic.protocol import Observation
from supersonic_tasks.halide import directives, placement
from supersonic_tasks.halide.analysis import Func
from supersonic_tasks.halide.choices import ALL, EDITS, NEXT, Plan
from supersonic_tasks.halide.directives import Chain
from supersonic_tasks.halide.placement import Placed, cost
from supersonic_tasks.halide.shapes import Machine

SITES = 16
LONG = 100
NEGLIGIBLE = 0.01
EXPLOSION = 8
"""An edit that would multiply the pipeline's arithmetic by more than this is masked."""
ACTIONS = (*EDITS, NEXT)
_PLACES = ("inline", "root", "tile", "slide", "block")
FEATURES = (
    *("whole", "funcs", "share", "points", "operations", "reuse", "reduction", "scan", "dimensions", "bits", "output"),
    *("recomputed", "width", "height", "lanes", "rows", *_PLACES),
)


class Space:
    """Focus 0 is the whole pipeline. Then come groups of Funcs with definitions of one shape, and single Funcs."""

    def __init__(self, funcs: Sequence[Func], machine: Machine) -> None:
        self.funcs, self._machine = funcs, machine
        self.placed = functools.lru_cache(256)(self._place)
        self.mask = functools.lru_cache(256)(self._mask)
        start = self.placed(Plan(1).text())
        # An inlined Func does little work of its own, but storing it may save its consumers much.
        weights = {name: one.work + one.points for name, one in start.items()}
        groups: dict[tuple[str, int], list[str]] = {}
        for name, one in start.items():
            groups.setdefault((one.func.text, len(one.func.extents)), []).append(name)
        ranked = sorted(map(tuple, groups.values()), key=lambda names: -sum(weights[each] for each in names))
        singles = [(name,) for name in sorted(weights, key=lambda name: -weights[name])]
        least = NEGLIGIBLE * sum(weights.values())
        worthy = [
            names
            for names in dict.fromkeys([*ranked, *singles])
            if sum(weights[each] for each in names) >= least or any(start[each].func.output for each in names)
            if start[names[0]].func.text != "image"  # An input's own wrapper.
        ]
        self.sites = [tuple(start), *worthy[:SITES]]

    def starts(self, milliseconds: float) -> list[str]:
        """The usual schedule; whole columns if a scan runs down them; and larger blocks for long reductions."""
        plan = Plan(milliseconds)
        updates = [(one, stage) for one in self.placed(plan.text()).values() for stage in one.func.stages[1:]]
        wanted = {
            "all:columns": any(
                one.shape.across in stage.pure and one.shape.down not in (None, *stage.pure) for one, stage in updates
            ),
            "all:block=2x4": any(one.place == "block" and math.prod(stage.domain) >= LONG for one, stage in updates),
        }
        return [each.text() for each in (plan, *(plan.edited(name, ()) for name, apt in wanted.items() if apt))]

    def chains(self, plan: str) -> tuple[Chain, ...]:
        return directives.schedule(self.placed(plan), self._machine)

    def apply(self, plan: str, focus: int, action: str) -> tuple[str, int]:
        if action == NEXT:
            return plan, (focus + 1) % len(self.sites)
        return Plan.parse(plan).edited(action, self.sites[focus]).text(), focus

    def observe(self, plan: str, focus: int) -> Observation:
        placed = self.placed(plan)
        members = [placed[name] for name in self.sites[focus]]
        weights = [one.work + one.points for one in members]
        rows = list(map(_features, members))
        means = [
            sum(w * row[k] for w, row in zip(weights, rows, strict=True)) / sum(weights) for k in range(len(rows[0]))
        ]
        share = sum(weights) / sum(one.work + one.points for one in placed.values())
        text = "\n".join(dict.fromkeys(f"{one.place} {one.func.text[:400]}" for one in members))
        return Observation(text[:4000], (float(not focus), math.log(len(members)), share, *means))

    def _place(self, plan: str) -> dict[str, Placed]:
        return placement.place(self.funcs, Plan.parse(plan), self._machine)

    def _mask(self, plan: str, focus: int) -> tuple[bool, ...]:
        """An action is open if it leads to a schedule that no action before it does."""
        seen, limit = {self.chains(plan)}, EXPLOSION * sum(one.work for one in self.placed(plan).values())

        def changes(action: str) -> bool:
            after = self.apply(plan, focus, action)[0]
            placed, wanted = self.placed(after), EDITS[action].get("place")
            if wanted and all(placed[name].place != wanted for name in self.sites[focus]):
                return False
            before = len(seen)
            seen.add(self.chains(after))
            return len(seen) > before and sum(one.work for one in placed.values()) <= limit

        return (*(action.startswith(ALL) == (not focus) and changes(action) for action in EDITS), len(self.sites) > 1)


def _features(one: Placed) -> list[float]:
    func, form, last = one.func, one.shape, one.func.stages[-1]
    size = math.prod(func.extents)
    tile = [form.tile[d] if d is not None else 1 for d in (form.across, form.down)]
    logs = size, sum(map(cost, func.stages)), one.reuse, math.prod(last.domain) - 1
    kinds = len(last.pure) < len(func.extents), len(func.extents), math.log2(func.bits), func.output
    shaped = one.points / size, *tile, form.lanes, form.rows
    return [
        *map(math.log1p, logs),
        *map(float, kinds),
        *map(math.log1p, shaped),
        *(float(one.place == p) for p in _PLACES),
    ]
