"""A unit's baseline, which is the object that clang itself makes, and the checks of candidates against it."""

import functools
import hashlib
import os

from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.promises import Code, Promises
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.clang import cc1, restrictions
from supersonic_tasks.llvm.clang.cc1 import OBJECT, Job
from supersonic_tasks.llvm.clang.module import Module
from supersonic_tasks.llvm.clang.steps import Products, Steps
from supersonic_tasks.llvm.driver.levels import UNOPTIMISED

NO_OUTLINING = ("-mllvm", "-enable-machine-outliner=never")
STILL_CLOCK = ("-source-date-epoch", "0")
"""These flags fix the time, so that two compilations of a source that uses `__TIME__` come out the same."""


class Baseline:
    """The object that clang makes of a unit in one step, which every candidate is compared with."""

    def __init__(self, steps: Steps, plain: Products, given: Steps) -> None:
        """`plain` is what clang makes of `steps.job` in one step. `given` are the steps at the user's own level."""
        self._steps, self.plain, self._given = steps, plain, given
        self.file = objects.read(plain.object)

    @functools.cached_property
    def mismatch(self) -> str:
        """How the output of the three steps, with no edit, differs from clang's own. Empty if it does not."""
        try:
            files = self._steps.unedited.files
        except Failed as failure:
            return f"with its flags, clang's passes cannot be run by opt: {str(failure).splitlines()[0]}"
        differing = [
            os.path.basename(file)
            for option, file in self._steps.job.products.items()
            if option != OBJECT and files.get(option) != self.plain.files.get(option)
        ]
        if not self.file.same_as(objects.read(files[OBJECT])):
            differing.insert(0, "object")
        if differing:
            return f"with its flags, clang's passes run by opt do not give the same {differing[0]} as clang does"
        return ""

    @functools.cached_property
    def module(self) -> Module:
        """The unit's IR before optimisation."""
        return Module(self._steps.text())

    def level_mismatch(self) -> str:
        """Return why the baseline's `-O` level cannot replace the user's, or "" if it can."""
        own, level = self._given.job.level, self._steps.job.level
        if own in (level, ""):
            return ""
        lost = self._promises.lost_by_level()
        if own not in UNOPTIMISED and restrictions.folds_contraction(self.module):
            lost.append("an a * b + c of constants may round differently")
        if restrictions.stack_users(self._steps.job, self.module) or (
            own == "-O0" and restrictions.frame_users(self.module)
        ):
            lost.append("its assembly would find another stack frame")
        return f"at {level} in place of its own {own}, {lost[0]}" if lost else ""

    def rejection(self, candidate: Products) -> str:
        """Return why a candidate cannot replace the baseline, or "" if it can."""
        if candidate.diagnostics and candidate.diagnostics != self._steps.unedited.diagnostics:
            return f"the compiler has something new to say of it: {candidate.diagnostics.splitlines()[0]}"
        if candidate.object == self.plain.object:
            return ""
        file = objects.read(candidate.object)
        return file.difference(self.file) or self._promises.broken_by(self._steps.tools.code(file))

    @functools.cached_property
    def code(self) -> Code:
        return self._steps.tools.code(self.file)

    @functools.cached_property
    def _promises(self) -> Promises:
        job, own = self._steps.job, None
        if self._given.job.level not in (job.level, *UNOPTIMISED):
            own = self._steps.tools.code(objects.read(self._given.plain().object))
        return Promises(self.code, self.module.handlers, self.contracts, own)

    @property
    def contracts(self) -> bool:
        job = self._steps.job
        return "fast" in job.values("-ffp-contract")[-1:] and "-ffast-math" not in job.arguments


def without_handler_outlining(steps: Steps, given: Job) -> Steps:
    """Turn the machine outliner off if the unit has interrupt handlers and the user did not ask for -Oz.

    On Arm and RISC-V, -Oz outlines code even from interrupt handlers. Returns `steps` itself if nothing changes.
    """
    job = steps.job
    if job.level != "-Oz" or given.level == "-Oz" or job.values("-triple")[-1].startswith("x86"):
        return steps
    if any("enable-machine-outliner" in each for each in job.values("-mllvm")):
        return steps
    return steps.for_job(job.adding(*NO_OUTLINING)) if Module(steps.text()).handlers else steps


def header_mismatch(given: Steps, headers: dict[str, str] | None = None) -> str:
    """Return a reason if a precompiled header gives other code than its source text, or else "".

    That happens when it was built with other macros, for example.
    """
    if not given.job.values("-include-pch"):
        return ""
    job = given.job.adding(*STILL_CLOCK)
    try:
        precompiled = given.for_job(job).plain()
    except Failed:
        return ""  # The precompiled header is missing or out of date, so there is nothing to compare.
    as_text = given.for_job(cc1.without_precompiled_header(job, given.tools.run, headers)).plain()
    if _loaded_sections(precompiled) == _loaded_sections(as_text):
        return ""
    return "its precompiled header gives other code than the header's text does"


def _loaded_sections(products: Products) -> list[bytes]:
    file = objects.read(products.object)
    return sorted(file.bytes_of(each) for each in file.table if each.name in file.sections)


def checked_digest(job: Job, root: str, tuned: Products) -> str:
    """Return a digest of an object and the flags that it was checked under. It ignores where the project lies."""
    flags = "\0".join(each for each in job.arguments if not each.startswith("-fmacro-prefix-map=")).replace(root, "")
    return hashlib.sha256(os.fsencode(flags) + repr(sorted(job.products)).encode() + tuned.object).hexdigest()[:16]
