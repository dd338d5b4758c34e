"""What a search or a recipe decides for the owned pipeline, and how that is written as lines of text."""

import bisect
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from supersonic_tasks.llvm.edits.edit import INLINE

OWNED = "pipeline:owned"
"""The first line. Any other plan is a list of edits, which follow the linker's own passes."""
BY_LLVM, BY_LINK, KEEP, MORE_PLANS = "inliner:llvm", "inliner:link", "keep-callee", "more-plans"
USUAL_PLANS, PLANS_AT_A_TIME, MOST_PLANS = 3, 2, 23
_LINE = re.compile(rf"{OWNED}|{BY_LLVM}|{BY_LINK}|plans:[1-9]\d?|({INLINE}|{KEEP})@[\w$.]+", re.ASCII)


class OwnedPlan(NamedTuple):
    inlined: frozenset[str] = frozenset()
    """The functions that are inlined at all their calls."""
    inliner: str = ""
    """With `BY_LLVM`, LLVM's inliner decides on the others. With `BY_LINK`, the linker's own passes come first."""
    plans: int = USUAL_PLANS
    """Under how many of the shipped plans the functions are compiled."""

    def lines(self, policy: frozenset[str] = frozenset()) -> list[str]:
        """Write it down. Only where it differs from what the `policy` inlines is a function named."""
        return [
            OWNED,
            *filter(None, [self.inliner]),
            f"plans:{self.plans}",
            *(f"{INLINE}@{each}" for each in sorted(self.inlined - policy)),
            *(f"{KEEP}@{each}" for each in sorted(policy - self.inlined)),
        ]

    @property
    def text(self) -> str:
        return "\n".join(self.lines())


def is_owned(lines: Sequence[str]) -> bool:
    return OWNED in lines[:1]


def unknown(lines: Iterable[str]) -> str:
    """Return the first line that means nothing, or "" if there is none."""
    return next((each for each in lines if not _LINE.fullmatch(each)), "")


def inlining(lines: Sequence[str], name: str) -> str:
    """Return the text of a plan that also inlines a function. A rollout asks this for thousands, so it only inserts."""
    start, line = 2 + bool(inliner_in(lines[:2])), f"{INLINE}@{name}"
    at = bisect.bisect_left(lines, line, start)
    return "\n".join(lines if line in lines[at : at + 1] else [*lines[:at], line, *lines[at:]])


def inliner_in(lines: Sequence[str]) -> str:
    return next((each for each in lines if each in (BY_LLVM, BY_LINK)), "")


def read(lines: Sequence[str], policy: frozenset[str] = frozenset()) -> OwnedPlan:
    def named(prefix: str) -> list[str]:
        return [each.removeprefix(prefix) for each in lines if each.startswith(prefix)]

    inlined = policy.union(named(f"{INLINE}@")).difference(named(f"{KEEP}@"))
    return OwnedPlan(inlined, inliner_in(lines), int([str(USUAL_PLANS), *named("plans:")][-1]))
