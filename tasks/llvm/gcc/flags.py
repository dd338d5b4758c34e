"""The edits of a gcc build, which are the size flags of the `flags` task."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Sequence

from supersonic_tasks.common.builds.commands import Unsupported, level_of
from supersonic_tasks.flags import table
from supersonic_tasks.llvm.driver.jobs import Runner
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.edits.edit import GCC, Edit

LEVEL, SMALLEST_LEVEL = "-Os", "-Oz"
ONE_PARTITION = "-flto-partition=one"
_RECORDED_LEVEL = re.compile(rb"'(-O\w*)'(?![^\0]*'-O)")


@functools.cache
def edits() -> dict[str, Edit]:
    flags = (*table.flags_of(GCC, "size"), SMALLEST_LEVEL, ONE_PARTITION)
    return {f"{GCC}:{flag}": Edit(f"{GCC}:{flag}", f"{GCC}:{table.knob(flag)}", GCC, flag) for flag in flags}


def level_flags(words: Sequence[str]) -> list[str]:
    """Return the flags that bring a command to the baseline's level. One at a size level needs none."""
    return [] if level_of(words) in (LEVEL, SMALLEST_LEVEL) else [LEVEL, *table.fast_math(words)]


def for_link(link: Link, chosen: Sequence[str]) -> list[str]:
    """Return the flags to add to a link. One that compiles nothing takes its level from its objects."""
    return [*(level_flags(link.command) if link.compiles else ()), *chosen]


def level_of_link(link: Link, run: Runner) -> str:
    """Return the `-O` level of a link. If it has none, that is the commonest that its objects record for LTO."""
    if level := level_of(link.words):
        return level
    files = (run.local(link.directory, each) for each in link.words if each.endswith((".o", ".a", ".obj")))
    levels = Counter(level for each in files if each.is_file() for level in _RECORDED_LEVEL.findall(each.read_bytes()))
    return max(levels, key=levels.__getitem__, default=b"-O0").decode()


def other_level(loss: str) -> Unsupported:
    """Return the error for a command that cannot be brought to the baseline's level."""
    return Unsupported(f"at {LEVEL} in place of its own level, {loss}")


def forbidden(chosen: Collection[Edit], words: Sequence[str], assembly: str, fuses: bool) -> dict[str, str]:
    """Map each of the edits that a command must not have to the reason. See `table.forbidden`."""
    reasons = table.forbidden([each.subject for each in chosen if each.kind == GCC], words, assembly, fuses)
    return {
        each.name: reasons[each.subject] if each.kind == GCC else "it is not compiled by clang"
        for each in chosen
        if each.kind != GCC or each.subject in reasons
    }
