"""One translation unit: its baseline, and the object that each plan gives."""

import functools
import hashlib
import re
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from supersonic.protocol import BadInput, Choice, Measurement, NothingToTune, Observation
from supersonic_tasks.common.binary import disassembly, objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.builds.toolchain import Toolchain
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Finished, Limits
from supersonic_tasks.common.process.fork_server import WarmTool, build_shim
from supersonic_tasks.llvm import driver, features, inlining, recipe, restrictions, sizes
from supersonic_tasks.llvm.actions import Actions
from supersonic_tasks.llvm.baseline import (
    NO_OUTLINING,
    STILL_CLOCK,
    Baseline,
    checked_digest,
    header_mismatch,
    without_handler_outlining,
)
from supersonic_tasks.llvm.driver import OBJECT
from supersonic_tasks.llvm.edits import INLINE, Edit, Settings
from supersonic_tasks.llvm.recipes import Recipe
from supersonic_tasks.llvm.steps import Products, Steps, Tools

CACHED_MODULES, CACHED_VIEWS = 8, 32
CACHED_SIZES = 2048


class Compiler:
    """The toolchain, actions, limits and caches that all the units of a task share."""

    def __init__(self, toolchain: Toolchain, actions: Actions, level: str, seconds: int) -> None:
        """`seconds` is the limit of processor time for each step of a small unit's candidate."""
        self.toolchain, self.actions, self.level, self.seconds = toolchain, actions, level, seconds
        shim = build_shim([toolchain.clang, *toolchain.flags])
        self._warm = functools.cache(lambda path: WarmTool(path, shim))
        self.tools = Tools(toolchain.opt, toolchain.objdump, toolchain.version, self.run)
        # Measurements by unit, module digest and code generator's options. The units share one bounded cache, so that
        # those of a finished unit are soon dropped.
        self.sizes: dict[tuple[Path, bytes, tuple[str, ...]], Measurement] = {}

    def run(self, command: Sequence[str], directory: str, limits: Limits = Limits()) -> Finished:  # noqa: B008
        return self._warm(command[0]).run(command[1:], limits, directory)


@dataclass(frozen=True)
class Command:
    """The command by which the user compiles a unit."""

    words: tuple[str, ...]
    directory: str
    flags: tuple[str, ...]
    """The part of `words` that the unit's digest depends on."""
    headers: dict[str, str] = field(default_factory=dict)
    """Maps each precompiled header that the project is known to build to its source file."""
    by_gcc: bool = False


class Unit:
    """A translation unit that is ready for tuning. Creating one compiles its baseline."""

    def __init__(self, name: str, command: Command, compiler: Compiler) -> None:
        self.name, self._compiler = name, compiler
        self._folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        try:
            self._open(command)
        except Unsupported as reason:
            raise BadInput(f"{name} cannot be tuned, as {reason}") from None
        except Failed as failure:
            hint = ""
            if self.job.language == "ir":
                hint = f". If a newer LLVM than {compiler.toolchain.version} wrote it, name that one with --clang"
            raise BadInput(f"{name} does not compile: {failure}{hint}") from None
        # Modules are cached, so an edit of the code generator's options does not run `opt` again.
        self._optimise = functools.lru_cache(CACHED_MODULES)(lambda settings: self._steps.optimise(settings, self._run))
        self._view = functools.lru_cache(CACHED_VIEWS)(self._compute_view)

    def _open(self, command: Command) -> None:
        compiler = self._compiler
        self.given, job = driver.at_level(command.words, command.directory, compiler.level)
        self.job = driver.without_precompiled_header(job, command.headers)
        # The clock is stopped for the search, so that a source that uses __TIME__ keeps its digest.
        fixed_clock = Steps(self.job.adding(*STILL_CLOCK), compiler.tools, self._folder)
        self._steps, self.baseline_name = without_handler_outlining(fixed_clock, self.given), f"clang {compiler.level}"
        if self._steps is not fixed_clock:
            self.job, self.baseline_name = self.job.adding(*NO_OUTLINING), f"{self.baseline_name} -mno-outline"
        try:
            self.baseline = Baseline(self._steps, self._steps.plain())
        except ValueError as error:
            raise BadInput(f"{self.name}: {error}; only ELF and WebAssembly targets can be measured") from None
        if not self.baseline.file.size:
            raise NothingToTune("it compiles to no code or data")
        bitcode = self._steps.bitcode.read_bytes()
        self.digest = hashlib.sha256(bitcode + repr([*command.flags, compiler.level]).encode()).hexdigest()
        # The limits scale with the bitcode's size, not the baseline's time, so that they are the same on every run.
        limits = Limits(compiler.seconds * (1 + len(bitcode) // 200_000), (2 << 30) + 500 * len(bitcode))
        self._run = functools.partial(compiler.run, limits=limits)
        as_text = fixed_clock.for_job(driver.without_precompiled_header(self.given, command.headers))
        self.mismatch = self.baseline.mismatch or header_mismatch(fixed_clock.for_job(self.given), command.headers)
        """Why the steps cannot reproduce clang's output, so that the unit is not tuned. Empty if they can."""
        if moved := self.baseline.level_mismatch(as_text):
            raise Unsupported(moved)
        if self.mismatch:
            self.observation = Observation("", (0.0,) * len(features.NAMES))
            self.excluded, self._callees = frozenset(compiler.actions.edits), frozenset[str]()
            return
        text = self._steps.text(self._steps.unedited_module)
        if re.search(r"\basm\b.*\.(incbin|include)\b", text):  # The bitcode does not hold those files.
            self.digest = hashlib.sha256(self.digest.encode() + self.baseline.plain.object).hexdigest()
        self.observation = features.observe(text, self.baseline.file)
        self._callees = inlining.eligible(self.baseline.ir)
        forced = [Edit(f"{INLINE}@{name}", "", INLINE, name) for name in self._callees]
        self._forbidden = restrictions.forbidden(
            [*compiler.actions.edits.values(), *forced], self.job, self.baseline.ir
        )
        self._callees = frozenset(each.subject for each in forced if each.name not in self._forbidden)
        ineffective = compiler.actions.ineffective(self._steps.pipeline, job.values("-triple")[-1])
        self.excluded = ineffective.union(self._forbidden)

    @property
    def output(self) -> Path:
        """Where the user's command writes the object."""
        return Path(self.given.directory, self.given.products[OBJECT])

    @property
    def identity(self) -> str:
        """All that the object depends on, as text."""
        return repr((self.job.words, self.baseline.ir))

    def measure(self, plan: str) -> Measurement:
        """Return the size of the plan's object. A plan that gives a module seen before reuses its measurement."""
        try:
            settings = self.settings(plan)
            module = self._optimise(Settings(settings.passes, settings.opt, ()))
            key, known = (self._folder, hashlib.sha256(module).digest(), settings.codegen), self._compiler.sizes
            measurement = known.get(key)
            if measurement is None:
                if len(known) >= CACHED_SIZES:
                    known.clear()
                measurement = known[key] = self.evaluate(self._steps.generate(module, settings, self._run))
        except Failed as failed:
            return failed.measurement
        return measurement

    def build(self, plan: str) -> Products:
        settings = self.settings(plan)
        return self._steps.generate(self._optimise(Settings(settings.passes, settings.opt, ())), settings, self._run)

    def object_of(self, plan: str) -> Object:
        return objects.read(self.build(plan).object)

    def recipe(self, plan: str, root: str) -> Recipe:
        """Return the entry of `recipes.json` for a plan, in a project whose top folder is `root`."""
        return Recipe(self.given.level, plan.split(), checked_digest(self.job, root, self.build(plan)) if plan else "")

    def rebuild(self, plan: str | None) -> tuple[Products, bytes]:
        """Run the recipe's own text in a shell, so that what is reported is what the user can rebuild.

        Returns the output files and the recipe. A `plan` of None builds the baseline.
        """
        steps, settings = self._steps.for_job(self.job), None if plan is None else self.settings(plan)
        names = recipe.file_names(self.job)
        with tempfile.TemporaryDirectory() as folder:
            for line in recipe.script(steps, settings):
                if (done := execution.run(["sh", "-c", line], Limits(), folder)).status:
                    raise Failed(done.outcome(), done.message)
            files = {option: Path(folder, name) for option, name in names.items()}
            made = Products({option: file.read_bytes() for option, file in files.items() if file.exists()})
        assert OBJECT in made.files
        return made, recipe.content(steps, self._compiler.toolchain.version, plan or "", settings)

    def evaluate(self, candidate: Products) -> Measurement:
        """Check a candidate against the baseline, and measure its size."""
        if rejection := self.baseline.rejection(candidate):
            return Measurement(outcome="invalid", message=rejection)
        built = objects.read(candidate.object)
        return sizes.measured(built.size, functions=built if self._callees else None)

    def may_inline(self, callee: str) -> bool:
        return callee in self._callees

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        """Return the features of a plan's optimised module, and the inlining choices that are left in it."""
        try:
            settings = self.settings(plan)
            return self._view(Settings(settings.passes, settings.opt, ()))
        except Failed:
            return None, ()

    def _compute_view(self, settings: Settings) -> tuple[Observation, Sequence[Choice]]:
        text, baseline = self._steps.text(self._optimise(settings)), self.baseline
        branch_free = {name for name, traits in baseline.code.traits.items() if disassembly.BRANCH not in traits}
        found = inlining.choices(text, self._callees, sizes.by_function(baseline.file), branch_free)
        # The text is left empty, which keeps the opened program's: embedding it again would cost more than an
        # evaluation.
        return Observation("", features.observe(text, baseline.file).features), found

    def settings(self, plan: str) -> Settings:
        """Return the tools' arguments for a plan. Raise `Failed` if this unit cannot have it."""
        if self.mismatch:
            raise Failed("invalid", self.mismatch)
        for edit in self._compiler.actions.edits_of(plan):
            if edit.name in self._forbidden:
                raise Failed("invalid", f"it cannot have {edit.name}, as {self._forbidden[edit.name]}")
            if edit.kind == INLINE and not self.may_inline(edit.subject):
                raise Failed("invalid", f"it has no function {edit.subject} that may be forced inline")
        return self._compiler.actions.settings(plan, self._steps.pipeline)
