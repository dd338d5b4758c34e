"""Drops the edits of a plan that do not matter."""

import contextlib
from collections.abc import Callable, Sequence

from supersonic_tasks.common.process.execution import Failed


def smallest(edits: Sequence[str], size: Callable[[list[str]], float]) -> list[str]:
    """Drop, in turn, each edit without which the plan still builds, and its `size` is no larger."""
    kept, least = list(edits), size(list(edits))
    for at in reversed(range(len(kept))):
        fewer = kept[:at] + kept[at + 1 :]
        with contextlib.suppress(Failed):
            if (found := size(fewer)) <= least:
                kept, least = fewer, found
    return kept
