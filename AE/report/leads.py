"""A method's lead over its controls in a benchmark. It is paired by program, and has Student's interval."""

from collections.abc import Sequence
from statistics import geometric_mean

import numpy as np
from numpy.typing import ArrayLike

from AE.report.markdown import Table
from supersonic.report.wording import ratio
from supersonic.search.leaderboard import interval


def lead(ours: ArrayLike, theirs: ArrayLike, digits: int = 3) -> str:
    """Return the geomean of one method's ratios over another's, with its interval."""
    ahead = np.log(ours) - np.log(theirs)
    return ratio(float(np.exp(ahead.mean())), interval(ahead), digits)


def table(runs: Sequence[tuple[str, int]], found: ArrayLike, heading: str, groups: Sequence[str] = ()) -> Table:
    """Tabulate runs, each a method with so many evaluations. `found` has a row of their ratios for each program.

    The first method leads with as many evaluations, or with its most. With the group of each program, there is also
    each group's geomean, and the worst ratio.
    """
    ratios, first, names = dict(zip(runs, np.transpose(found), strict=True)), runs[0][0], list(dict.fromkeys(groups))
    most = max(evals for method, evals in runs if method == first)
    made = Table("evaluations", "method", heading, f"`{first}` over it (95%)", *names, *["worst file"] * bool(groups))
    for (method, evals), own in sorted(ratios.items(), key=lambda each: each[0][1]):
        ahead = "" if method == first else lead(ratios[first, min(evals, most)], own)
        means = (geometric_mean(own[np.equal(groups, name)]) for name in names)
        made.add(evals, f"`{method}`", geometric_mean(own), ahead, *([*means, float(min(own))] if groups else []))
    return made
