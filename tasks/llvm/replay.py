"""Makes a unit's object by its recipe during a build, and applies the same checks as a deploy."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed, Finished
from supersonic_tasks.llvm import driver, edits, probes, restrictions
from supersonic_tasks.llvm.baseline import (
    STILL_CLOCK,
    Baseline,
    checked_digest,
    header_mismatch,
    without_handler_outlining,
)
from supersonic_tasks.llvm.driver import Job
from supersonic_tasks.llvm.edits import Edit
from supersonic_tasks.llvm.steps import Products, Steps, Tools


def run(command: Sequence[str], directory: str) -> Finished:
    """Run a tool without limits, as the build itself would. All that it prints is in `stderr`."""
    done = subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return Finished(done.returncode, b"", done.stdout)


class Replay:
    """Replaces the object and its side files, after the user's own command has written them.

    A method that cannot do so raises `Unsupported`, and leaves those files as they are.
    """

    def __init__(self, given: Job, job: Job, tools: Tools, warn: Callable[[str], None]) -> None:
        """`job` is `given` at the level of the recipe's baseline."""
        self._given, self._job, self._tools, self._warn = given, driver.without_precompiled_header(job), tools, warn

    def apply(self, chosen: Sequence[Edit], root: str, checked: str) -> str:
        """Build the unit with the chosen edits, and return the digest to compare with the recipe's `checked`."""
        self._replace(lambda steps: self._tuned(steps, chosen, root, checked))
        return self._digest

    def probe(self, marker: str) -> None:
        """Build the unit so that it removes the file `marker` when any of its code runs."""

        def instrumented(steps: Steps) -> Products:
            with probes.header(marker, "__cyg_profile_func_enter_bare") as header:
                added = "-include", header, "-finstrument-function-entry-bare", "-w"
                return steps.for_job(self._job.adding(*added)).plain()

        self._replace(instrumented)

    def _replace(self, make: Callable[[Steps], Products]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            try:
                made = make(Steps(self._job, self._tools, Path(folder)))
            except Failed as failure:
                raise Unsupported(f"a step of its recipe fails: {str(failure).splitlines()[0]}") from None
        for option, content in made.files.items():
            file = self._job.products[option]
            # Replace the file by renaming, since ccache may have hard-linked it to its own copy.
            Path(partial := f"{file}.{os.getpid()}.partial").write_bytes(content)
            os.replace(partial, file)

    def _tuned(self, steps: Steps, chosen: Sequence[Edit], root: str, checked: str) -> Products:
        def build(allowed: Sequence[Edit]) -> Products:
            settings = edits.settings(allowed, steps.pipeline)
            return steps.generate(steps.optimise(settings), settings)

        if mismatch := header_mismatch(steps.for_job(self._given)):
            raise Unsupported(mismatch)
        steps = without_handler_outlining(steps, self._given)
        tuned = build(chosen) if checked else None
        self._digest = checked_digest(steps.job, root, tuned) if tuned else ""
        if tuned and checked == self._digest:
            return tuned
        baseline = Baseline(steps, self._plain(steps))
        if mismatch := baseline.level_mismatch(steps.for_job(driver.without_precompiled_header(self._given))):
            raise Unsupported(mismatch)
        if not chosen:
            return baseline.plain
        if baseline.mismatch:  # The cause may only be that `__TIME__` changed between two compilations.
            still = steps.for_job(steps.job.adding(*STILL_CLOCK))
            if mismatch := Baseline(still, still.plain()).mismatch:
                raise Unsupported(mismatch)
        forbidden = restrictions.forbidden(chosen, self._job, baseline.ir)
        for name, reason in forbidden.items():
            self._warn(f"is compiled without the edit {name}, as {reason}")
        if forbidden or not tuned:
            tuned = build([each for each in chosen if each.name not in forbidden])
        if rejection := baseline.rejection(tuned):
            raise Unsupported(f"the recipe's object cannot stand in for clang's: {rejection}")
        return tuned

    def _plain(self, steps: Steps) -> Products:
        """Return the baseline's files. If the user's command was the same job, it has just written them."""
        if steps.job != self._given:
            return steps.plain()
        files = {option: Path(file) for option, file in self._job.products.items()}
        return Products({option: file.read_bytes() for option, file in files.items() if file.is_file()})
