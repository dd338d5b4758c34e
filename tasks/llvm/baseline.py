"""A unit's baseline, which is the object that clang itself makes, and the checks of candidates against it."""

import functools
import hashlib
import os

from supersonic_tasks.common.binary import objects, promises
from supersonic_tasks.common.binary.promises import Code
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm import driver, restrictions
from supersonic_tasks.llvm.driver import OBJECT, Job
from supersonic_tasks.llvm.steps import Products, Steps

NO_OUTLINING = ("-mllvm", "-enable-machine-outliner=never")
STILL_CLOCK = ("-source-date-epoch", "0")
"""These flags fix the time, so that two compilations of a source that uses `__TIME__` come out the same."""


class Baseline:
    """The object that clang makes of a unit in one step, which every candidate is compared with."""

    def __init__(self, steps: Steps, plain: Products) -> None:
        """`plain` is what clang makes of `steps.job` in one step."""
        self._steps, self.plain = steps, plain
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
    def ir(self) -> str:
        """The unit's IR before optimisation."""
        return self._steps.text()

    def level_mismatch(self, given: Steps) -> str:
        """Return why the baseline's `-O` level cannot replace the user's, or "" if it can.

        It cannot if it moves code out of a named section or an interrupt handler, and the user's level does not.
        `given` are the steps at the user's level.
        """
        if given.job.level in (self._steps.job.level, "", "-O0") or not (self.code.placed or self._handlers):
            return ""
        own = given.code(given.plain().object)
        reason = next(promises.displaced(own, self.code, self._handlers), "")
        if not reason:
            return ""
        return f"at {self._steps.job.level} in place of its own {given.job.level}, {reason}"

    def rejection(self, candidate: Products) -> str:
        """Return why a candidate cannot replace the baseline, or "" if it can."""
        if candidate.diagnostics and candidate.diagnostics != self._steps.unedited.diagnostics:
            return f"the compiler has something new to say of it: {candidate.diagnostics.splitlines()[0]}"
        if candidate.object == self.plain.object:
            return ""
        code = self._steps.code(candidate.object)
        return code.file.difference(self.file) or promises.broken(self.code, code, self._handlers)

    @functools.cached_property
    def code(self) -> Code:
        return self._steps.code(self.plain.object)

    @functools.cached_property
    def _handlers(self) -> frozenset[str]:
        return restrictions.handlers(self.ir)


def without_handler_outlining(steps: Steps, given: Job) -> Steps:
    """Turn the machine outliner off if the unit has interrupt handlers and the user did not ask for -Oz.

    On Arm and RISC-V, -Oz outlines code even from interrupt handlers. Returns `steps` itself if nothing changes.
    """
    job = steps.job
    if job.level != "-Oz" or given.level == "-Oz" or job.values("-triple")[-1].startswith("x86"):
        return steps
    if any("enable-machine-outliner" in each for each in job.values("-mllvm")):
        return steps
    return steps.for_job(job.adding(*NO_OUTLINING)) if restrictions.handlers(steps.text()) else steps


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
    as_text = given.for_job(driver.without_precompiled_header(job, headers)).plain()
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
