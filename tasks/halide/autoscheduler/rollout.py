"""The rollout of the shipped client's exported policy. It ends at the plan that `deploy --evals 0` does."""

import functools

from supersonic.protocol.garbage import uncollected
from supersonic.protocol.values import compatible
from supersonic_tasks.halide.autoscheduler import policy
from supersonic_tasks.halide.space import descent
from supersonic_tasks.halide.space.search_space import LOOKS, Space


@uncollected()
def plan(space: Space) -> str:
    found, taken = functools.reduce(space.apply, policy.START, descent.starts(space, 1)[0]), set[tuple[str, str]]()
    for _ in range(LOOKS):
        state = space.observe(found).features[: len(policy.STATE)]
        choices = (each for each in space.choices(found) if each.key not in taken and each.action in policy.ACTIONS)
        # Scores are rounded, since two C libraries may differ in a logarithm's last digit.
        scores = {e: round(policy.score(state, e.action, e.features[: len(policy.FEATURES)]), 7) for e in choices}
        wanted = compatible(sorted((each for each in scores if scores[each] > 0), key=lambda each: -scores[each]))
        if not wanted:
            break
        for each in wanted:
            found = space.apply(found, *each.key)
            taken.add(each.key)
    return found
