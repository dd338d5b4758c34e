"""An opened program: builds its baseline, measures plans, and drops the needless flags of a plan for export."""

import contextlib
import functools
import hashlib
import math
import re
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic.protocol import Artifact, BadInput, Exported, Measurement, NothingToTune
from supersonic_tasks.common.builds import minimal_plan, sealed
from supersonic_tasks.common.builds.minimal_plan import shortened
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.build_timer import BuildTimer
from supersonic_tasks.flags import table
from supersonic_tasks.flags.builders import Builder, Built, TreeBuilder
from supersonic_tasks.flags.compiler import Compiler, as_arguments
from supersonic_tasks.flags.inspection import Inspection

BASELINE_SECONDS = 3600
_FLOAT_ARGUMENT = re.compile(r"\w\((?:[^(),]*,)*\s*-?(?:\d+\.|\.\d)[\w.+-]*\s*[,)]")


@dataclass(frozen=True)
class Setup:
    """What all the programs of a task share."""

    compiler: Compiler
    user_flags: Sequence[str]
    fixed: Sequence[str]
    """The flags that the task gives to the baseline and to every candidate."""
    flags: Collection[str]
    """Every level and flag that a plan may have."""


class Job(ABC):
    """A program with its baseline. There is a subclass for each objective."""

    level: str
    baseline: Measurement
    digest: str
    baseline_build: Built

    def __init__(self, name: str, builder: Callable[[], Builder], setup: Setup) -> None:
        self._name, self._setup, self._fixed, self._seconds = name, setup, setup.fixed, BASELINE_SECONDS
        self._folder = sealed.scratch(self)
        with self._failure_as_bad_input(), locks.working():
            self.builder = builder()

    @abstractmethod
    def measure(self, plan: str) -> Measurement: ...

    @abstractmethod
    def export(self, plan: str | None) -> Exported: ...

    @property
    def _identity(self) -> str:
        return repr((self.builder.identity, self._fixed))

    @contextlib.contextmanager
    def _failure_as_bad_input(self) -> Iterator[None]:
        try:
            yield
        except Failed as failure:
            raise BadInput(f"{self._name} does not build: {failure}") from None

    def _build_baseline(self, level: str, linked: bool) -> Built:
        """Build a baseline, and let its time set the limit for candidates."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        with self._failure_as_bad_input(), locks.working():
            began = time.monotonic()
            built = self.builder.build([*self._fixed, level], folder, BASELINE_SECONDS, linked)
            self._seconds = math.ceil(20 + 10 * (time.monotonic() - began))
        return built

    def _require_flags_take_effect(self) -> None:
        """Raise `BadInput` if the user's build gives the same files at -O0 as at the baseline's level."""
        if isinstance(self.builder, TreeBuilder) and self.baseline_build.executable.digest:
            with contextlib.suppress(Failed), self._built("-O0", linked=True) as plain:
                if plain.executable.digest == self.baseline_build.executable.digest:
                    raise BadInput(
                        f"--build makes the same of {self._name} at -O0 as at {self.level}: {{flags}} does not reach "
                        "the compiler, or another -O follows it"
                    )

    @functools.cached_property
    def _inspection(self) -> Inspection:
        compiler = self._setup.compiler
        return Inspection(compiler, self.baseline_build, table.contracts(compiler.family, self._setup.user_flags))

    @functools.cached_property
    def forbidden(self) -> dict[str, str]:
        """Maps each flag that this program must not have to the reason."""
        setup, flags = self._setup, [each for each in self._setup.flags if each != self.level]
        reasons = table.forbidden(flags, (), self.builder.assembly, self._inspection.fuses)
        # clang rounds a * b + c in another way if inlining makes its operands constants, and no instruction shows that.
        may_fold = setup.compiler.family == "clang" and {"-ffp-contract=off", "-ffast-math"}.isdisjoint(
            setup.user_flags
        )
        if may_fold and _FLOAT_ARGUMENT.search(self.builder.text):
            reasons |= {each: "that may change how it rounds" for each in flags if re.search(table.INLINING, each)}
        return reasons

    @contextlib.contextmanager
    def _candidate(self, plan: str, linked: bool) -> Iterator[Built]:
        """Build a plan. Raise `Failed` if the build does not keep the baseline's guarantees."""
        for flag in self.forbidden.keys() & plan.split():
            raise Failed("invalid", f"it cannot have {flag}, as {self.forbidden[flag]}")
        with self._built(plan, linked) as built:
            with locks.working():
                self._inspection.require_kept(built)
            yield built

    @contextlib.contextmanager
    def _built(self, plan: str, linked: bool) -> Iterator[Built]:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            with locks.working():
                built = self.builder.build(self._words(plan), Path(folder), self._seconds, linked)
            yield built

    def _words(self, plan: str) -> list[str]:
        return [*self._fixed, *as_arguments(plan.split())]

    def _with_artifacts(self, exported: Exported, plan: str, built: Built) -> Exported:
        words = self._words(plan)
        listed = Artifact("flags", "flags.txt", " ".join(words).encode() + b"\n")
        return replace(exported, artifacts=(listed, *built.artifacts), changes=tuple(words))


class SpeedJob(Job):
    """A program that is tuned for run time, against -O3."""

    level = "-O3"

    def __init__(self, name: str, builder: Callable[[], Builder], setup: Setup) -> None:
        super().__init__(name, builder, setup)
        self.baseline_build = self._build_baseline(self.level, linked=True)
        self._require_flags_take_effect()
        self._timer = BuildTimer(name, self.baseline_build.executable, self._identity)
        self.baseline, self.digest = self._timer.baseline, self._timer.digest

    def measure(self, plan: str) -> Measurement:
        if plan == self.level:
            return self.baseline
        with self._candidate(plan, linked=True) as built:
            return self._timer.measure(built.executable)

    def export(self, plan: str | None) -> Exported:
        if plan is None:
            return self._with_artifacts(Exported(self.baseline), self.level, self.baseline_build)
        with self._candidate(plan, linked=True) as whole:
            level, *flags = plan.split()

            def as_fast(fewer: list[str]) -> bool:
                with self._candidate(" ".join([level, *fewer]), linked=True) as built:
                    return self._timer.is_as_fast(built.executable, whole.executable)

            exported = self._timer.final(whole.executable)
            if exported.interval[0] <= 1:
                return self._with_artifacts(exported, plan, whole)
            plan, builds = " ".join([level, *shortened(flags, as_fast)]), len(flags)
        with self._built(plan, linked=True) as short:
            exported = self._timer.final(short.executable)
        return self._with_artifacts(replace(exported, figures={"builds_to_shorten": builds}), plan, short)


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

    def measure(self, plan: str) -> Measurement:
        with self._candidate(plan, linked=False) as built:
            return self._measured(built)

    def export(self, plan: str | None) -> Exported:
        if plan is None:
            return self._with_artifacts(Exported(self.baseline), self.level, self.baseline_build)
        (level, *flags), builds, previous = plan.split(), 0, None
        size = functools.cache(lambda plan: self.measure(plan).value)
        while flags != previous:  # Once one flag is dropped, another may no longer be needed.
            previous, builds = flags, builds + len(flags)
            flags = minimal_plan.smallest(flags, lambda fewer: size(" ".join([level, *fewer])))
        plan = " ".join([level, *flags])
        with self._candidate(plan, linked=False) as built:
            measurement, untested_reason = self._measured(built), self._check(plan, built)
        check = "unchecked" if untested_reason else "tested"
        exported = Exported(replace(measurement, message=untested_reason), check, figures={"builds_to_shorten": builds})
        return self._with_artifacts(exported, plan, built)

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
