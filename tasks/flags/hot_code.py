"""What a profile says of a program: where it spends its time, and what that code is made of."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from supersonic.protocol import Choice
from supersonic_tasks.common.binary import disassembly
from supersonic_tasks.common.binary.promises import Code
from supersonic_tasks.common.builds.profiles import Site
from supersonic_tasks.flags.actions import SITE
from supersonic_tasks.flags.builders import SUFFIXES

NAMES = ("hot-share", "hot-dispatch", "hot-branches", "hot-calls", "hot-vectors", "hot-log-instructions", "hot-inlined")
"""The share of the counts, the shares of four kinds of instruction, the code's size, and the share that -O3 inlined."""
HOTTEST_FUNCTIONS = 50
MOST_SITES = 2
LEAST_SHARE, MOST_SHARE = 0.15, 0.85
"""A site with less of the counts cannot matter. With more, the flags of the whole program do the same."""


class HotCode:
    """A function weighs as much as its counts, and is described by its code in the baseline."""

    def __init__(self, counts: Counter[Site], baseline: Sequence[Code], by_file: bool) -> None:
        """The sites are source files if `by_file`, and else functions."""
        self._shares = {site: count / counts.total() for site, count in counts.most_common(HOTTEST_FUNCTIONS)}
        # gcc names a specialised copy after its function, as in f.isra.0.
        found = sorted(
            ((name.partition(".")[0], each, code) for code in baseline for name, each in code.functions.items()),
            key=lambda each: len(each[1].code),
        )
        hot = {each.function for each in self._shares}
        self._mixes = {
            name: (*map(math.sqrt, disassembly.mix(each, code.file.machine)), math.log(each.code.count("\n")))
            for name, each, code in found
            if name in hot
        }
        groups: dict[str, dict[Site, float]] = {}
        for site, share in self._shares.items():
            if re.fullmatch(SITE, name := site.file if by_file else site.function, re.ASCII):
                groups.setdefault(name, {})[site] = share
        described = ((self._described(each), name) for name, each in groups.items())
        fitting = [each for each in described if LEAST_SHARE <= each[0][0] <= MOST_SHARE]
        fitting = [each for each in fitting if not by_file or each[1].endswith(SUFFIXES)]
        self._sites = {name: features for features, name in sorted(fitting, reverse=True)[:MOST_SITES]}

    @property
    def features(self) -> tuple[float, ...]:
        """Those of the whole program. Its share is that of its hottest function."""
        return max(self._shares.values(), default=0), *self._described(self._shares)[1:]

    def choices(self, actions: Sequence[str]) -> list[Choice]:
        return [Choice(action, site, features) for site, features in self._sites.items() for action in actions]

    def _described(self, shares: Mapping[Site, float]) -> tuple[float, ...]:
        known = [(share, self._mixes[site.function]) for site, share in shares.items() if site.function in self._mixes]
        total, weight = sum(shares.values()), sum(share for share, _ in known)
        means = (sum(share * mix[at] for share, mix in known) / (weight or 1) for at in range(len(NAMES) - 2))
        return total, *means, 1 - weight / total if total else 0
