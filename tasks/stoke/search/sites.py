"""Lists the choices of a search: each value of the best rewrite, with each pool of opcodes to rebuild it from."""

import math
from collections.abc import Sequence

from supersonic.protocol import Choice
from supersonic_tasks.stoke.engine.settings import REBUILDS
from supersonic_tasks.stoke.search import values
from supersonic_tasks.stoke.search.plan import Plan
from supersonic_tasks.stoke.search.values import Value

MAX_SITES = 16
FEATURES = (*values.NAMES, "tries of this value", "tries of this pool")


def choices(plan: Plan, found: Sequence[Value]) -> list[Choice]:
    tried, listed = [each.partition(" ")[::2] for each in plan.fruitless], []
    for value in found[:MAX_SITES]:
        site = str(value.node)
        text = " ".join(plan.best.nodes[each].instruction.mnemonic() for each in plan.best.cone([value.node]))
        for action in (each for each in REBUILDS if f"{each} {site}" not in plan.resting):
            tries = sum(each == site for _, each in tried), sum(each == action for each, _ in tried)
            listed.append(Choice(action, site, (*value.features, *map(math.log1p, tries)), text))
    return listed
