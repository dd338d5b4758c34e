"""Lists and applies the choices of a plan that starts from a schedule which was read back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from supersonic_tasks.halide import tweaking
from supersonic_tasks.halide.calls import Schedule
from supersonic_tasks.halide.choices import ALL, Plan
from supersonic_tasks.halide.tweaking import OF_FUNCS, OF_SPLITS, SHARED, Split

WHOLE_ACTIONS = tuple(ALL + each for each in (*SHARED, "vectors=2", "vectors=4"))


class ReadBackSpace:
    """A site is a site of our own space, or one split that its Funcs have in common."""

    def __init__(self, schedule: Schedule, sites: Mapping[str, Sequence[str]]) -> None:
        self.schedule, self._sites = schedule, sites
        self._splits = defaultdict[tuple[str, str], list[Split]](list)
        for site, names in sites.items():
            for chain in (each for each in schedule.chains if each.handle.func in names):
                for split in tweaking.splits(chain):
                    self._splits[site, f"{site}: {split.key} by {split.factor}"].append(split)

    def options(self) -> Iterator[tuple[str, str, Sequence[str], list[float]]]:
        """Yield each action with a site, the site's Funcs, and its `tweaking.FEATURES`."""
        for (_, label), found in self._splits.items():
            for action in OF_SPLITS:
                yield action, label, [each.func for each in found], found[0].features()
        for site, names in self._sites.items():
            for action in (*OF_FUNCS, *SHARED):
                yield action, site, names, [1.0, *[0.0] * (len(tweaking.FEATURES) - 1)]

    def apply_at(self, plan: Plan, action: str, site: str) -> Plan:
        if action in SHARED:
            return plan.edited(action, self._sites.get(site, ()))
        changed = [(name, "depth", OF_FUNCS[action]) for name in self._sites.get(site, ()) if action in OF_FUNCS]
        for (_, label), found in self._splits.items():
            if label == site and action in OF_SPLITS:
                changed += [(each.func, each.key, OF_SPLITS[action]) for each in found]
        own = {name: dict(chosen) for name, chosen in plan.own.items()}
        for name, key, step in changed:
            own.setdefault(name, {})[key] = own.get(name, {}).get(key, 0) + step
        return replace(plan, own=own)
