"""A program that is tuned for size. Its export drops the flags that do not matter."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from supersonic.protocol import BadInput, Candidate, Exported, Measurement, NothingToTune, Opened
from supersonic_tasks.common.builds import minimal_plan
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.build_timer import BuildTimer
from supersonic_tasks.flags import features
from supersonic_tasks.flags.builders import Builder, Built, TreeBuilder
from supersonic_tasks.flags.job import Job, Setup, with_flags_file


class SizeJob(Job):
    """A program that is tuned for size, against the smaller of -Os and -Oz."""

    def __init__(self, name: str, builder: Callable[[], Builder], setup: Setup, run: bool) -> None:
        super().__init__(name, builder, setup)
        builds = {level: self._build_baseline(level, linked=False) for level in ("-Os", "-Oz") if level in setup.flags}
        self.level, self.baseline_build = min(builds.items(), key=lambda each: each[1].executable.size)
        if not self.baseline_build.executable.size:
            if isinstance(self.builder, TreeBuilder):
                raise BadInput(
                    f"{name} builds to no code or data in an ELF file. Name the file to measure with --binary"
                )
            raise NothingToTune("it compiles to no code or data")
        self._require_flags_take_effect()
        self.baseline = self._measured(self.baseline_build)
        # A build may read files outside its folder, which only its output shows.
        output = self.baseline_build.executable.digest if isinstance(self.builder, TreeBuilder) else b""
        self.digest = hashlib.sha256(self._identity.encode() + output).hexdigest()
        self._timer = None
        if run:  # A --run that cannot check the program is reported now, before any search.
            linked = self.baseline_build
            if linked.is_object:
                linked = self._build_baseline(self.level, linked=True)
            self._timer = BuildTimer(name, linked.executable, "")

    def opened(self) -> Opened:
        observation = features.observe(self.builder.text, self.baseline_build.executable.size)
        return Opened(self.digest, self._baseline_name, self.baseline, (Candidate(self.level),), observation)

    def measure(self, plan: str) -> Measurement:
        with self._candidate(plan) as built:
            return self._measured(built)

    def export(self, plan: str | None, out: str) -> Exported:
        if plan is None:
            return with_flags_file(Exported(self.baseline), self._words(self.level), self.baseline_build.artifacts)
        (level, *flags), builds, previous = plan.split(), 0, None
        size = functools.cache(lambda plan: self.measure(plan).value)
        while flags != previous:  # Once one flag is dropped, another may no longer be needed.
            previous, builds = flags, builds + len(flags)
            flags = minimal_plan.smallest(flags, lambda fewer: size(" ".join([level, *fewer])))
        plan = " ".join([level, *flags])
        with self._candidate(plan) as built:
            measurement, untested_reason = self._measured(built), self._check(plan, built)
        check = "unchecked" if untested_reason else "tested"
        exported = Exported(replace(measurement, message=untested_reason), check, figures={"builds_to_shorten": builds})
        return with_flags_file(exported, self._words(plan), built.artifacts)

    @contextlib.contextmanager
    def _candidate(self, plan: str) -> Iterator[Built]:
        """Build a plan. Raise `Failed` if the build does not keep the baseline's guarantees."""
        self._require_allowed(plan)
        with self._built(plan, linked=False) as built:
            with locks.working():
                self._inspection.require_kept(built)
            yield built

    def _check(self, plan: str, built: Built) -> str:
        """Run the build, and raise `Failed` if it behaves differently from the baseline.

        Returns why the run does not count as a test, or "" if it does.
        """
        if not self._timer:
            return "no --run was given"
        runnable = self._built(plan, linked=True) if built.is_object else contextlib.nullcontext(built)
        with runnable as linked, locks.working():
            self._timer.check(linked.executable)
        return self._timer.doubt

    def _measured(self, built: Built) -> Measurement:
        if not built.executable.size:
            raise Failed("invalid", "it builds to no code or data")
        return Measurement(built.executable.size, costs={"size": built.executable.size})
