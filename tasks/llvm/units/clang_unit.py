"""One translation unit that clang compiles: its baseline, and the object that each plan gives."""

import functools
import hashlib
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import Artifact, Choice, Exported, Measurement, NothingToTune, Observation
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import sealed
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.llvm.clang import cc1, features, inline_choices, restrictions, sizes
from supersonic_tasks.llvm.clang.baseline import (
    NO_OUTLINING,
    STILL_CLOCK,
    Baseline,
    checked_digest,
    header_mismatch,
    without_handler_outlining,
)
from supersonic_tasks.llvm.clang.cc1 import OBJECT, Job
from supersonic_tasks.llvm.clang.module import Module
from supersonic_tasks.llvm.clang.steps import Products, Steps
from supersonic_tasks.llvm.driver.jobs import Runner
from supersonic_tasks.llvm.edits.edit import Settings, settings_of
from supersonic_tasks.llvm.launcher.recipes import Recipe
from supersonic_tasks.llvm.units import stock_commands
from supersonic_tasks.llvm.units.compiler import Command, Compiler, Confined
from supersonic_tasks.llvm.units.unit import Unit, Untunable

CACHED_MODULES, CACHED_VIEWS = 8, 32
CACHED_SIZES = 2048


class ClangUnit(Unit):
    def __init__(self, name: str, command: Command, compiler: Compiler) -> None:
        self._compiler, self._folder = compiler, sealed.scratch(self)
        try:
            self._open(command)
        except Unsupported as reason:
            raise Untunable(name, reason) from None
        except Failed as failure:
            hint = ""
            if self.job.language == "ir":
                hint = f". If a newer LLVM than {compiler.toolchain.version} wrote it, name that one with --clang"
            raise Untunable(name, f"{failure}{hint}", compiles=False) from None
        # Modules are cached, so an edit of the code generator's options does not run `opt` again.
        self._optimise = functools.lru_cache(CACHED_MODULES)(lambda settings: self._steps.optimise(settings, self._run))
        self._view = functools.lru_cache(CACHED_VIEWS)(self._compute_view)

    def _open(self, command: Command) -> None:
        compiler, warm = self._compiler, command.in_build or self._compiler.warm
        driver = Confined(warm.copy) if warm.copy else Runner()
        self.given, job = cc1.at_level(command.words, command.directory, compiler.level, driver)
        self.job = cc1.without_precompiled_header(job, driver, command.headers)
        self.output = warm.local(self.given.directory, self.given.products[OBJECT])
        # The clock is stopped for the search, so that a source that uses __TIME__ keeps its digest.
        fixed_clock = Steps(self.job.adding(*STILL_CLOCK), compiler.tools(warm), self._folder)
        self._steps, self.baseline_name = without_handler_outlining(fixed_clock, self.given), f"clang {compiler.level}"
        if self._steps is not fixed_clock:
            self.job, self.baseline_name = self.job.adding(*NO_OUTLINING), f"{self.baseline_name} -mno-outline"
        as_text = fixed_clock.for_job(cc1.without_precompiled_header(self.given, driver, command.headers))
        try:
            baseline = self._baseline = Baseline(self._steps, self._steps.plain(), as_text)
        except ValueError as error:
            raise Unsupported(f"{error}; only ELF and WebAssembly targets can be measured") from None
        if not baseline.file.size:
            raise NothingToTune("it compiles to no code or data")
        self.file, bitcode = baseline.file, self._steps.bitcode.read_bytes()
        self.digest = hashlib.sha256(bitcode + repr([*command.flags, compiler.level]).encode()).hexdigest()
        # The limits scale with the bitcode's size, not the baseline's time, so that they are the same on every run.
        limits = Limits(compiler.seconds * (1 + len(bitcode) // 200_000), (2 << 30) + 500 * len(bitcode))
        self._run = warm.within(limits)
        self.mismatch = baseline.mismatch or header_mismatch(fixed_clock.for_job(self.given), command.headers)
        if moved := baseline.level_mismatch():
            raise Unsupported(moved)
        self.measurement = sizes.measured(self.file.size, self.mismatch and f"it is not tuned: {self.mismatch}")
        if self.mismatch:
            self.excluded = frozenset(compiler.actions.edits)
            return
        text, module = self._steps.text(self._steps.unedited_module), baseline.module
        if re.search(r"\basm\b.*\.(incbin|include)\b", text):  # The bitcode does not hold those files.
            self.digest = hashlib.sha256(self.digest.encode() + self.file.content).hexdigest()
        self.identity, self.observation = repr((self.job.words, module.text)), features.observe(text, self.file)
        # A link that we do not see may wrap or replace any function that the object exports.
        names = [name for name, each in module.functions.items() if each.local or command.in_build]
        forbidden = functools.partial(restrictions.forbidden, job=self.job, module=module)
        self.forbidden, self.callees = inline_choices.restricted(compiler.actions, names, forbidden)
        ineffective = compiler.actions.ineffective(self._steps.pipeline, job.values("-triple")[-1])
        self.excluded = ineffective.union(self.forbidden)

    def measure(self, plan: str) -> Measurement:
        """Return the size of the plan's object. A plan that gives a module seen before reuses its measurement."""
        if self.mismatch and not plan:
            return self.measurement
        settings = self._settings(plan)
        module = self._optimise(Settings(settings.passes, settings.opt, ()))
        key, known = (self._folder, hashlib.sha256(module).digest(), settings.codegen), self._compiler.sizes
        if not (measurement := known.get(key)):
            if len(known) >= CACHED_SIZES:
                known.clear()
            measurement = known[key] = self.evaluate(self._steps.generate(module, settings, self._run))
        return measurement

    def object_of(self, plan: str) -> Object:
        return objects.read(self.build(plan).object)

    def recipe(self, plan: str, root: str) -> Recipe:
        if not plan:
            return Recipe(self.given.level, [])
        made = self.build(plan)
        code = objects.read(made.object).code_digest
        return Recipe(self.given.level, plan.split(), checked_digest(self.job, root, made), code=code)

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        settings = self._settings(plan)
        return self._view(Settings(settings.passes, settings.opt, ()))

    def export(self, plan: str | None) -> Exported:
        """Rebuild a plan with the stock commands, and check the result."""
        if self.mismatch and not plan:
            plan = None
        made, artifacts = self.rebuilt(plan, self.job)
        if plan is None:
            return Exported(self.measurement, artifacts=artifacts)
        tested = self._tested(made.object, self.evaluate(made))
        return replace(tested, artifacts=artifacts, changes=tuple(plan.split()))

    def _tested(self, content: bytes, measurement: Measurement) -> Exported:
        """Run an object that is about to be exported, if there is a way to."""
        return Exported(replace(measurement, message=self.untested_reason))

    def build(self, plan: str) -> Products:
        settings = self._settings(plan)
        return self._steps.generate(self._optimise(Settings(settings.passes, settings.opt, ())), settings, self._run)

    def rebuilt(self, plan: str | None, job: Job, out: str = "") -> tuple[Products, tuple[Artifact, ...]]:
        """Run the recipe's own text in a shell, so that what is reported is what the user can rebuild.

        Returns the output files, and the artifacts for the user's `job` in the folder `out`. A `plan` of None builds
        the baseline.
        """
        steps, settings = self._steps.for_job(self.job), None if plan is None else self._settings(plan)
        names = stock_commands.file_names(self.job)
        with tempfile.TemporaryDirectory() as folder:
            for line in self._script(steps, settings, ""):
                if (done := execution.run(["sh", "-c", line], Limits(), folder)).status:
                    raise Failed(done.outcome(), done.message)
            files = {option: Path(folder, name) for option, name in names.items()}
            made = Products({option: file.read_bytes() for option, file in files.items() if file.exists()})
        text = stock_commands.content(
            job, self._compiler.toolchain.version, plan or "", self._script(steps, settings, out)
        )
        return made, (
            Artifact("object", names[OBJECT], made.object),
            Artifact("recipe", "recipe.json", text),
            *(Artifact(each.strip("-"), names[each], made.files[each]) for each in made.files if each != OBJECT),
        )

    def _script(self, steps: Steps, settings: Settings | None, out: str) -> list[str]:
        """Return the recipe's commands. They read any other artifact from the folder `out`, if that is given."""
        return stock_commands.script(steps, settings)

    def evaluate(self, candidate: Products) -> Measurement:
        """Check a candidate against the baseline, and measure its size."""
        if rejection := self._baseline.rejection(candidate):
            raise Failed("invalid", rejection)
        built = objects.read(candidate.object)
        return sizes.measured(built.size, functions=built if self.callees else None)

    def _compute_view(self, settings: Settings) -> tuple[Observation, Sequence[Choice]]:
        module = Module(self._steps.text(self._optimise(settings)))
        return inline_choices.view(module, self.callees, self._baseline.code)

    def _settings(self, plan: str) -> Settings:
        """Return the tools' arguments for a plan."""
        if self.mismatch:
            raise Failed("invalid", self.mismatch)
        return settings_of(self.edits_of(plan, self._compiler.actions), self._steps.pipeline)
