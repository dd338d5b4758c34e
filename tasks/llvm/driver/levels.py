"""Finds the units that a build gives another `-O` level on purpose, and that must therefore keep it."""

from collections.abc import Mapping, Sequence

from supersonic_tasks.common.builds.commands import level_of

UNOPTIMISED, FOR_SIZE = ("", "-O0", "-Og"), ("-Os", "-Oz")


def deliberate(commands: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Given the words of each unit's command, map those units to the reason.

    Code may be kept unoptimised because it puns types or waits by counting, and be kept at a level for speed in a build
    for size because it is hot.
    """
    levels = {name: level_of(words) for name, words in commands.items()}
    optimised = any(each not in UNOPTIMISED for each in levels.values())
    for_size = 2 * sum(each in FOR_SIZE for each in levels.values()) >= len(levels)

    def is_kept(name: str) -> bool:
        if levels[name] in UNOPTIMISED:
            return optimised or any(level_of([word]) not in UNOPTIMISED for word in commands[name])
        return for_size and levels[name] not in FOR_SIZE

    return {name: f"your build keeps it at {levels[name] or '-O0'}" for name in filter(is_kept, levels)}
