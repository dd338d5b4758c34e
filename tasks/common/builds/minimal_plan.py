"""Drops the edits of a plan that do not matter."""

from collections.abc import Callable, Sequence

from supersonic_tasks.common.process.execution import Failed


def shortened(edits: Sequence[str], as_good: Callable[[list[str]], bool]) -> list[str]:
    """Drop, in turn, each edit without which the plan is as good. A plan that fails to build is not."""
    kept = list(edits)
    for at in reversed(range(len(kept))):
        fewer = kept[:at] + kept[at + 1 :]
        try:
            if as_good(fewer):
                kept = fewer
        except Failed:
            continue
    return kept


def smallest(edits: Sequence[str], size: Callable[[list[str]], float]) -> list[str]:
    """Drop, in turn, each edit without which the plan's `size` is no larger."""
    least = size(list(edits))

    def as_small(fewer: list[str]) -> bool:
        nonlocal least
        least = min(least, found := size(fewer))
        return found == least

    return shortened(edits, as_small)
