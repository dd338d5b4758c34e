"""The actions of the `flags` task, and what each does to a plan.

A plan is an `-O` level followed by sorted flags, separated by spaces. `SITE@SETTING` is for one unit or function.
"""

import re
from collections.abc import Collection, Sequence

from supersonic.protocol import ActionSet
from supersonic_tasks.flags.compiler import Offer
from supersonic_tasks.flags.table import LTO, PROFILE, knob, knobs_set_by, profiled

RESET, HOT = "reset", "hot:"
SITE = r"\w[\w.+-]*"
"""Matches the names of the units and functions that may have settings of their own. They reach a shell."""


def is_whole(plan: str) -> bool:
    """Return whether a plan has LTO or a profile."""
    return not {LTO, PROFILE}.isdisjoint(plan.split())


class Actions:
    """The action set: choose a level, switch a flag, add a bundle of flags, or reset the plan."""

    def __init__(self, offer: Offer, user_flags: Sequence[str], family: str) -> None:
        """No action is offered that would override one of `user_flags`."""
        taken = knobs_set_by(user_flags)
        self._ineffective = {level: set(flags) for level, flags in offer.levels.items()}
        self._flags: dict[str, tuple[str, ...]] = {f"switch:{flag}": (flag,) for flag in offer.flags}
        self._flags |= {f"bundle:{name}": tuple(flags) for name, flags in offer.bundles.items()}
        whole = [each for each, offered in ((LTO, offer.lto), (PROFILE, offer.profiled)) if offered]
        self._flags |= {f"switch:{flag}": (flag,) for flag in whole}
        self._flags = {name: flags for name, flags in self._flags.items() if taken.isdisjoint(map(knob, flags))}
        self.flags = {flag for flags in self._flags.values() for flag in flags}
        self.levels = tuple(offer.levels)
        for flag in profiled(family)["start"]:  # The search cannot see what it is good for.
            self._flags.pop(f"switch:{flag}", None)
        settings = profiled(family)["hot"] if offer.profiled else ()
        self.at_sites = tuple(HOT + each for each in settings if knob(each) not in taken)
        names = (*(f"level:{level}" for level in self.levels), *self._flags, *self.at_sites, RESET)
        self.set = ActionSet("flags", names, additive=bool(offer.profiled))
        self._on_profile = {f"{kind}:{each}" for kind in ("switch", "bundle") for each in (*offer.profiled, *whole)}
        self._flags_on_profile = {flag for each in self._on_profile for flag in self._flags.get(each, ())}

    def knows(self, plan: str) -> bool:
        """Return whether the plan holds only known words. They reach a shell, so nothing else may be in a plan."""
        level, *flags = plan.split(" ")
        own = (each.partition("@") for each in flags if each not in self.flags)
        return level in self.levels and all(
            re.fullmatch(SITE, site, re.ASCII) and HOT + setting in self.at_sites for site, _, setting in own
        )

    def mask(self, plan: str, start: str, forbidden: Collection[str] = (), needed: Collection[str] = ()) -> list[bool]:
        """Return whether each action changes the plan and leaves it free of the program's `forbidden` flags.

        A plan with LTO or a profile has few actions. Its builds are dear, most flags would need a new profile, and
        its promises can be checked only on the linked file.
        """
        level, *flags = plan.split()
        offered = self._on_profile
        if not is_whole(plan):
            fits = level == start and self._flags_on_profile.issuperset(flags)
            unfit = () if fits else (f"switch:{LTO}", f"switch:{PROFILE}")
            offered = set(self.set.actions).difference(self.at_sites, unfit)
        plans = (self.apply(plan, action, start, needed) if action in offered else plan for action in self.set.actions)
        return [each != plan and not any(flag in forbidden for flag in each.split()) for each in plans]

    def apply_at(self, plan: str, action: str, site: str) -> str:
        level, *flags = plan.split(" ")
        return " ".join([level, *sorted({*flags, f"{site}@{action.removeprefix(HOT)}"})])

    def apply(self, plan: str, action: str, start: str, needed: Collection[str] = ()) -> str:
        """Return the plan after an action. A reset returns to `start`, and a profile keeps the `needed` flags."""
        level, *flags = plan.split(" ")
        kind, _, subject = action.partition(":")
        if kind == RESET:
            return start
        if kind == "level":
            level = subject
        elif kind == "switch" and subject in flags:
            flags = [each for each in flags if each != subject or (PROFILE in flags and each in needed)]
        elif action in self._flags and (is_whole(plan) or subject not in self._ineffective.get(level, ())):
            by_knob = {knob(flag): flag for flag in (*flags, *self._flags[action])}  # The new flags win.
            flags = list(by_knob.values())
        return " ".join([level, *sorted(each for each in flags if "@" not in each or PROFILE in flags)])
