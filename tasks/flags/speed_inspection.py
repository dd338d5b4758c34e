"""Holds the builds for speed to the baseline's promises. LTO leaves no code in objects, so it reads linked files."""

from collections.abc import Callable, Sequence
from pathlib import Path

from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.flags import table
from supersonic_tasks.flags.actions import is_whole
from supersonic_tasks.flags.builders import Built
from supersonic_tasks.flags.inspection import Inspection
from supersonic_tasks.flags.job import Setup
from supersonic_tasks.flags.speed_builds import LEVEL, SpeedBuilds


class SpeedInspection:
    """Its methods raise `Failed` if a build breaks a promise."""

    def __init__(
        self, setup: Setup, baseline: Built, used: Sequence[Path], builds: SpeedBuilds, usual: Callable[[], Inspection]
    ) -> None:
        """`used` are the baseline's linked files that run. A plan without LTO or PGO gets the `usual` check."""
        self._builds, self._usual = builds, usual
        self._is_stripped = not all(objects.read(each.read_bytes()).symbols for each in used)
        built, top = builds.quick(LEVEL) if self._is_stripped else baseline, baseline.executable.folder
        files = [built.executable.folder / each.relative_to(top) for each in used]
        with locks.working():
            self.linked = Inspection(
                setup.compiler, built, table.contracts(setup.compiler.family, setup.user_flags), files
            )

    def of_own_build(self, plan: str, built: Built) -> None:
        """Check what the user's own command built or, if that strips it, a quick build of the same plan."""
        built = self._builds.quick(plan) if self._is_stripped and is_whole(plan) else built
        with locks.working():
            self.of_quick_build(plan, built)

    def of_quick_build(self, plan: str, built: Built) -> None:
        if not is_whole(plan):
            self._usual().require_kept(built)
        elif all(each.functions for each in self.linked.code):
            self.linked.require_kept(built, whole=True)
        else:
            raise Failed("invalid", "the build strips what it links, and so its promises cannot be checked")
