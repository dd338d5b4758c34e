"""Defines the search space of one operator: its starting plans, the legal actions, and the observations."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from supersonic.protocol import Choice, Observation
from supersonic.protocol.values import WHOLE
from supersonic_tasks.tvm.metaschedule import tiles
from supersonic_tasks.tvm.metaschedule.decisions import LOCATIONS, Decision, Plan, Sketch
from supersonic_tasks.tvm.metaschedule.edits import ACTIONS, EDITS, REGISTER_ROLES, SKETCHES, Editor
from supersonic_tasks.tvm.metaschedule.tiles import Machine

MAX_SITES = 8
SITE_TEXT = 300
_REDUCTIONS = ("depth", "window", "split")
FEATURES = (
    *(f"{role} {what}" for role in REGISTER_ROLES for what in ("extent", "register", "inner")),
    *(f"{role} {what}" for role in _REDUCTIONS for what in ("extent", "inner")),
    *("has row", "has column", "gathers", "lanes used", "registers used", "speed"),
    *("unroll", "cache", "rfactor", "location", "locations"),
)


class Space:
    """Holds the plans of one operator, and the actions that lead from one to another.

    An action applies to the whole operator or to a site. A block is a site if a sketch has several blocks with its
    kind of decision, so that an action on the whole operator would change them all.
    """

    def __init__(self, sketches: Sequence[Sketch], machine: Machine, text: str) -> None:
        self.sketches, self._machine, self._text = sketches, machine, text
        sites: dict[str, None] = {}
        for sketch in sketches:
            blocks = list(dict.fromkeys((each.kind, each.block) for each in sketch.decisions))
            kinds = Counter(kind for kind, _ in blocks)
            sites |= {block: None for kind, block in blocks if kinds[kind] > 1}
        self._sites = list(sites)[:MAX_SITES]

    def starts(self, milliseconds: float) -> list[Plan]:
        """Return the plans that a search starts from.

        A tiled operator has one, which keeps a tile's sums in registers. Any other has up to three: computed row by
        row, row by row with partial sums in vector lanes, and plane by plane.
        """
        first = self._moved_to(Plan(milliseconds, 0, {}), self._closest_sketch({}, "cache", 2, ""))
        if self._tiles(first, "").keys() - {"split"}:
            return [first]
        plans = [first, *(self.apply(first, action) for action in ("rfactor=inner", "location=outer"))]
        return list({each.text(): each for each in plans}.values())

    def apply(self, plan: Plan, action: str, site: str = "") -> Plan:
        if site and site not in self._sites:
            return plan
        if action in SKETCHES:
            return self._with_trait(plan, *SKETCHES[action], site)
        values = dict(plan.values)
        EDITS[action](Editor(self._decisions_at(plan, site), values, self._machine))
        return replace(plan, values=values)

    def mask(self, plan: Plan, site: str = "") -> list[bool]:
        """Allow each action that leads to a new plan, which no earlier action leads to."""
        seen, mask = [plan], []
        for action in ACTIONS:
            after = self.apply(plan, action, site)
            mask.append(after not in seen)
            seen.append(after)
        return mask

    def choices(self, plan: Plan) -> list[Choice]:
        """List the legal actions at each site."""
        found = []
        for site in self._sites:
            seen, legal = self.observe(plan, site), itertools.compress(ACTIONS, self.mask(plan, site))
            found += [Choice(action, site, seen.features, seen.text[:SITE_TEXT], WHOLE) for action in legal]
        return found

    def observe(self, plan: Plan, site: str = "") -> Observation:
        """Describe a plan at a site, or for the whole operator. The numbers are in the order of `FEATURES`."""
        machine = self._machine
        roles, decisions = self._tiles(plan, site), self._decisions_at(plan, site)
        factors = {role: plan.values[tile.key] for role, tile in roles.items()}
        sizes = {role: factors.get(role, [1])[-1] for role in REGISTER_ROLES}
        numbers: list[float] = []
        for role in REGISTER_ROLES:
            own = factors.get(role, [1] * 4)
            numbers += map(math.log2, (math.prod(own), own[3], own[2]))
        for role in _REDUCTIONS:
            own = [plan.values[each.key] for each in decisions if each.role == role]
            numbers += map(math.log2, (math.prod(map(math.prod, own)), math.prod(each[1] for each in own)))
        numbers += "row" in roles, "column" in roles, any(each.stride > 1 for each in roles.values())
        numbers.append(sizes["vector"] / math.ceil(sizes["vector"] / machine.lanes) / machine.lanes)
        numbers += math.log2(machine.accumulators(sizes) / machine.registers), machine.speed(roles, sizes)
        numbers.append(math.log1p(plan.values.get("unroll", 0)))
        traits = self.sketches[plan.sketch].traits
        for suffix in ("/cache", "/rfactor"):
            numbers.append(max((level for key, level in traits.items() if key.endswith(suffix)), default=0))
        places = [1 + LOCATIONS.index(plan.values[each.key]) for each in decisions if each.kind == "location"]
        numbers += sum(places) / max(len(places), 1), math.log1p(len(places))
        decided = (f"{each.role or each.kind} {plan.values[each.key]}" for each in decisions)
        return Observation("\n".join((*decided, self._text))[:4000], tuple(map(float, numbers)))

    def _decisions_at(self, plan: Plan, site: str) -> list[Decision]:
        return [each for each in self.sketches[plan.sketch].decisions if site in ("", each.block)]

    def _tiles(self, plan: Plan, site: str) -> dict[str, Decision]:
        return {each.role: each for each in self._decisions_at(plan, site) if each.kind == "tile"}

    def _closest_sketch(self, traits: Mapping[str, int], trait: str, level: int, site: str) -> int:
        """Return the index of the sketch that has `trait` at `level` at the site, and otherwise best fits `traits`."""

        def distance(sketch: Sketch) -> tuple[int, int]:
            keys = {key for each in self.sketches for key in each.traits}
            targeted = {key for key in keys if key == f"{site or key.rpartition('/')[0]}/{trait}"}
            missed = sum(sketch.traits.get(key, 0) != level for key in targeted)
            return missed, sum(sketch.traits.get(key, 0) != traits.get(key, 0) for key in keys - targeted)

        return self.sketches.index(min(self.sketches, key=distance))

    def _with_trait(self, plan: Plan, trait: str, level: int, site: str) -> Plan:
        return self._moved_to(plan, self._closest_sketch(self.sketches[plan.sketch].traits, trait, level, site))

    def _moved_to(self, plan: Plan, sketch: int) -> Plan:
        """Return the plan moved to a sketch. Decisions that the plan has not made get their default values."""
        decisions = self.sketches[sketch].decisions
        values = {each.key: plan.values.get(each.key, self._default_value(each, decisions)) for each in decisions}
        return Plan(plan.milliseconds, sketch, values)

    def _default_value(self, decision: Decision, decisions: Sequence[Decision]) -> Any:
        roles = {each.role: each for each in decisions if each.role}
        if decision.kind == "unroll":
            return 64
        if decision.kind == "location":
            if "row" in roles:
                return "root"
            return "outer" if "vector" in roles else "middle"
        own = {each.role: each for each in decisions if each.block == decision.block and each.role}
        streams = "depth" in own and "row" not in own  # Nothing is reused, so memory is read in long runs.
        if decision.levels == 2:
            wanted = self._machine.lanes if decision.role == "split" or streams else math.inf
            size = tiles.nearest(tiles.choices(decision, [decision.extent, 1], 1), wanted)
            return [decision.extent // size, size]
        sizes = self._machine.register_tile(own)
        size, width = sizes.get(decision.role, 1), sizes["vector"]
        # The loops that reuse a panel of the vector operand lie inside those that move to the next.
        inside = decision.role == "row" or (decision.role != "batch" and "depth" not in own)
        factors = [1, decision.extent // size, 1, size] if inside else [decision.extent // size, 1, 1, size]
        # LLVM breaks up a small tile whose vector width is not a power of two, if it is read back at another width.
        # It leaves a larger tile alone, so such a tile is enlarged.
        odd = width.bit_count() > 1 and width == own["vector"].extent and sizes["column"] > 1
        if decision.role == ("vector" if streams else "row") and (streams or odd):
            return tiles.resized(factors, 2, tiles.nearest(tiles.choices(decision, factors, 2), 4))
        return factors
