"""The actions of the `flags` task, and what each does to a plan.

A plan is an `-O` level followed by sorted flags, separated by spaces.
"""

from collections.abc import Collection, Sequence

from supersonic.protocol import ActionSet
from supersonic_tasks.flags.compiler import Offer
from supersonic_tasks.flags.table import knob, knobs_set_by

RESET = "reset"


class Actions:
    """The action set: choose a level, switch a flag, add a bundle of flags, or reset the plan."""

    def __init__(self, offer: Offer, user_flags: Sequence[str]) -> None:
        """No action is offered that would override one of `user_flags`."""
        taken = knobs_set_by(user_flags)
        self._ineffective = {level: set(flags) for level, flags in offer.levels.items()}
        self._flags: dict[str, tuple[str, ...]] = {f"switch:{flag}": (flag,) for flag in offer.flags}
        self._flags |= {f"bundle:{name}": tuple(flags) for name, flags in offer.bundles.items()}
        self._flags = {name: flags for name, flags in self._flags.items() if taken.isdisjoint(map(knob, flags))}
        self.flags = {flag for flags in self._flags.values() for flag in flags}
        self.levels = tuple(offer.levels)
        self.set = ActionSet("flags", (*(f"level:{level}" for level in self.levels), *self._flags, RESET))

    def knows(self, plan: str) -> bool:
        """Return whether the plan holds only known words. They reach a shell, so nothing else may be in a plan."""
        level, *flags = plan.split(" ")
        return level in self.levels and self.flags.issuperset(flags)

    def mask(self, plan: str, start: str, forbidden: Collection[str] = ()) -> list[bool]:
        """Return whether each action changes the plan and leaves it free of the program's `forbidden` flags."""
        plans = (self.apply(plan, action, start) for action in self.set.actions)
        return [each != plan and not any(flag in forbidden for flag in each.split()) for each in plans]

    def apply(self, plan: str, action: str, start: str) -> str:
        """Return the plan after an action. `start` is the plan that a reset returns to."""
        level, *flags = plan.split(" ")
        kind, _, subject = action.partition(":")
        if kind == RESET:
            return start
        if kind == "level":
            level = subject
        elif kind == "switch" and subject in flags:
            flags.remove(subject)
        elif not (kind == "switch" and subject in self._ineffective.get(level, ())):
            by_knob = {knob(flag): flag for flag in (*flags, *self._flags[action])}  # The new flags win.
            flags = list(by_knob.values())
        return " ".join([level, *sorted(flags)])
