"""A program that is tuned for run time against -O3. Its search starts from LTO and a profile of its `--run`."""

import contextlib
import functools
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import Artifact, Candidate, Choice, Exported, Measurement, Observation, Opened
from supersonic_tasks.common.builds import profiles
from supersonic_tasks.common.builds.profiles import Profile
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.build_timer import BuildTimer
from supersonic_tasks.common.timing.executable import Executable
from supersonic_tasks.common.timing.verdict import EXPORT_RUNS, verdict
from supersonic_tasks.flags import features, table
from supersonic_tasks.flags.actions import HOT
from supersonic_tasks.flags.builders import Builder, Built, TreeBuilder, elf_type
from supersonic_tasks.flags.hot_code import HotCode
from supersonic_tasks.flags.job import Job, Setup, with_flags_file
from supersonic_tasks.flags.speed_builds import LEVEL, SpeedBuilds
from supersonic_tasks.flags.speed_inspection import SpeedInspection
from supersonic_tasks.flags.table import LTO, PROFILE

PLAIN_NAMES = {(LTO, PROFILE): "PGO+LTO", (PROFILE,): "PGO", (LTO,): "LTO"}
"""What the compiler has to offer with no search, the best first."""
EVALUATION_RUNS = 12
"""About how many runs an evaluation takes."""
EXPORT_BUILDS = 5
"""About how many builds an export is worth: ours and the plain one, each with its profile, and their inspection."""


class SpeedJob(Job):
    level = LEVEL

    def __init__(self, name: str, builder: Callable[[], Builder], setup: Setup, for_training: bool) -> None:
        """A program `for_training` has only its first start, since a survey of whole programs is dear."""
        super().__init__(name, builder, setup)
        self._record(True)
        self.baseline_build = self._build_baseline(self.level, linked=True)
        self._record(False)
        self._require_flags_take_effect()
        timer = self._timer = BuildTimer(name, self.baseline_build.executable, self._identity)
        linked = [each for each in self.baseline_build.executable.files if elf_type(each) > 1]
        used = [each for each in linked if not (linked[1:] or timer.doubt) or timer.needs([each])]
        limits = 3 * self._seconds, timer.run_seconds
        self._builds = SpeedBuilds(self.builder, setup, self.baseline_build, used, self._folder, limits)
        self._checks = SpeedInspection(setup, self.baseline_build, used, self._builds, lambda: self._inspection)
        self._builds.unprofiled = {
            name.partition(".")[0] for code in self._checks.linked.code for name in code.selecting
        }
        self._start, self._plain_plan, self._plain_name = self.level, self.level, ""
        self._build_seconds, self._for_training = 0.0, for_training
        self.baseline, self.digest = replace(timer.baseline, message=self._find_start()), timer.digest

    def _record(self, records: bool) -> None:
        if isinstance(self.builder, TreeBuilder):
            self.builder.records = records

    def _find_start(self) -> str:
        """Start from as much of LTO and PGO as works in the user's own build. Return why anything is left out."""
        reasons = {} if self._setup.lto else {LTO: "the compiler cannot link with -flto. For clang, install lld"}
        for flags, name in PLAIN_NAMES.items():
            if not (reasons.keys().isdisjoint(flags) and all(each in self._setup.flags for each in flags)):
                continue
            plain, blamed = " ".join([self.level, *flags]), flags[-1]
            try:
                self._require_allowed(plain)
                profile, blamed = self._builds.profile_of(plain), flags[0]
                self._start, self._start_build = self._sound_start(flags, profile)
            except Failed as failure:
                reasons[blamed] = str(failure)
                continue
            self._plain_plan, self._plain_name = plain, name
            self.needed = set(self._start.split()) - set(plain.split())
            break
        self.forbidden |= reasons
        names = {
            reason: [PLAIN_NAMES[each,] for each in reasons if reasons[each] == reason] for reason in reasons.values()
        }
        return "; ".join(f"it is tuned without {' and '.join(each)}, as {reason}" for reason, each in names.items())

    def _sound_start(self, flags: Sequence[str], profile: Profile | None) -> tuple[str, Built]:
        """Return a start with these flags, and the user's own build of it. Raise `Failed` if none passes its checks."""
        part = table.profiled(self._setup.compiler.family)
        additions = [part["start"], part["start"] + part["cautious"]] if profile else [[]]
        allowed = ([*flags, *(flag for flag in each if flag in self._setup.flags)] for each in additions)
        *_, last = plans = list(dict.fromkeys(" ".join([self.level, *sorted(each)]) for each in allowed))
        for plan in plans:
            began = time.monotonic()
            built, self._build_seconds = self._builds.own(plan, profile), time.monotonic() - began
            with contextlib.suppress(*[Failed] * (plan != last)):
                self._checks.of_own_build(plan, built)
                break
        with locks.working():
            self._timer.check(built.executable)
        return plan, built

    def opened(self) -> Opened:
        starts = tuple(map(Candidate, dict.fromkeys([self._start, *[self.level] * (not self._for_training)])))
        seen = features.observe(self.builder.text, self.baseline_build.executable.size)
        observation = Observation(seen.text, (*seen.features, *self._hot_code.features))
        opened = Opened(self.digest, self._baseline_name, self.baseline, starts, observation)
        evaluation = self._build_seconds / 2 + EVALUATION_RUNS * self.baseline.value / 1000
        export = EXPORT_BUILDS * self._build_seconds + EXPORT_RUNS * self._timer.run_seconds
        return replace(opened, evaluation_seconds=evaluation, export_seconds=export)

    def choices(self, plan: str) -> Sequence[Choice]:
        words = plan.split()
        actions = [each for each in self._setup.at_sites if PROFILE in words and each.removeprefix(HOT) not in words]
        offered = self._hot_code.choices(actions)
        return [each for each in offered if f"{each.site}@{each.action.removeprefix(HOT)}" not in words]

    def measure(self, plan: str) -> Measurement:
        if plan == self.level:
            return self._timer.baseline
        self._require_allowed(plan)
        with self._builds.lock:
            if plan == self._start:  # It has been inspected.
                return self._timer.measure(self._start_build.executable)
            built = self._builds.quick(plan)
            return self._timer.measure(built.executable, functools.partial(self._checks.of_quick_build, plan, built))

    def export(self, plan: str | None, out: str) -> Exported:
        if plan is None or plan == self.level:
            return with_flags_file(Exported(self.baseline), self._words(self.level), ())
        self._require_allowed(plan)
        with self._builds.lock:
            built = self._start_build if plan == self._start else self._builds.own(plan)
            self._checks.of_own_build(plan, built)
            plain, is_sound = self._plain
        exported, is_plain = verdict(self._timer, built.executable, plain, self._plain_name, may_fall_back=is_sound)
        if PROFILE in plan and "," in out and self._setup.compiler.family == "gcc":
            note = "gcc cannot name a folder with a comma: move the result, and put its new path in flags.txt"
            exported = replace(exported, measurement=replace(exported.measurement, message=note))
        return self._with_artifacts(exported, self._plain_plan if is_plain else plan, out)

    def provisional(self, plan: str, out: str) -> Sequence[Artifact]:
        is_ready = PROFILE not in plan.split() or self._builds.has_profile(plan)
        return self._with_artifacts(Exported(self.baseline), plan, out).artifacts if is_ready else ()

    def _with_artifacts(self, exported: Exported, plan: str, out: str) -> Exported:
        profile = self._builds.profile_of(plan)
        words = self._builds.words(plan, profile, Path(out, profiles.FOLDER).absolute())
        exported = with_flags_file(exported, words, profile.artifacts() if profile else ())
        return replace(exported, changes=(*self._fixed, *plan.split()))

    @functools.cached_property
    def _plain(self) -> tuple[Executable | None, bool]:
        """The build with the compiler's own LTO and PGO and nothing else, and whether it keeps the promises."""
        if not self._plain_name:
            return None, False
        plan = self._plain_plan
        built = self._start_build if plan == self._start else self._builds.own(plan)
        try:
            self._checks.of_own_build(plan, built)
        except Failed:
            return built.executable, False
        return built.executable, True

    @property
    def _fuses(self) -> bool:
        return self._checks.linked.fuses

    @functools.cached_property
    def _hot_code(self) -> HotCode:
        with locks.working():
            profile = self._builds.profile_of(self._plain_plan)
            counts = profile.counts() if profile else Counter()
        return HotCode(counts, self._checks.linked.code, by_file=self._setup.compiler.family == "gcc")
