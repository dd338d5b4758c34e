"""Finds our own starting plans without compiling, by lowering the estimate of their cost one choice at a time."""

import functools
from collections.abc import Iterator

from supersonic_tasks.halide.space.choices import ALL, Plan
from supersonic_tasks.halide.space.search_space import Space

STYLES = ("fuse=tile", "strips", "columns")
"""A descent begins from each of these."""
MAX_STARTS = 2
MIN_GAIN = 1.02
"""The estimate is rough, so a smaller gain than this is no reason to leave the usual choice."""
MAX_PASSES = 2
LONG_INSTRUCTIONS = 4000
"""Inner loops of this many instructions count as twice as slow, since they spill and take long to compile."""
_BLOCKS = ("vectors=2", "block=2x4", "block=2x6", "block=3x4", "block=4x4", "block=4x6")
_FOR_PIPELINE = (
    ("overlap=10", "overlap=35", "overlap=100"),
    ("inline=0", "inline=4", "inline=12"),
    ("height=16", "height=32", "height=64", "height=256"),
    ("storage=stack", "storage=hoisted"),
)
_FOR_SITE = (("place=inline", "place=root", "place=tile", "place=slide"), ("copy=clone",))
_FOR_UPDATES = (
    ("place=block",),
    ("rfactor=parallel", "rfactor=vector"),
)


def starts(space: Space, milliseconds: float) -> list[str]:
    """Return the most promising plans that differ in their schedules, the best first."""
    origins = (space.apply(Plan(milliseconds).text(), ALL + each) for each in STYLES)
    plans = sorted((_descended(space, each) for each in origins), key=lambda plan: _cost(space, plan))
    return list({space.schedule(each).chains: each for each in reversed(plans)}.values())[::-1][:MAX_STARTS]


def _cost(space: Space, plan: str) -> float:
    return space.estimate(plan).total * (1 + space.code_size(plan) / LONG_INSTRUCTIONS)


def _descended(space: Space, plan: str) -> str:
    cost = functools.cache(functools.partial(_cost, space))
    for _ in range(MAX_PASSES):
        before = plan
        for site, actions in _decisions(space):
            best = min((space.apply(plan, each, site) for each in actions), key=cost)
            if cost(best) * MIN_GAIN < cost(plan):
                plan = best
        if plan == before:
            break
    return plan


def _decisions(space: Space) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each site with a set of actions, of which a plan can have one."""
    reductions = {each.name for each in space.funcs if any(stage.domain for stage in each.stages)}
    for actions in (*_FOR_PIPELINE, *([_BLOCKS] if reductions else [])):
        yield "", tuple(ALL + each for each in actions)
    for site, names in space.sites.items():
        for actions in (*_FOR_SITE, *(_FOR_UPDATES if reductions.intersection(names) else ())):
            yield site, actions
