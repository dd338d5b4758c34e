"""Applies a plan to a link that does full LTO with lld. Deploy and `supersonic-cc` both take their options from here.

The linker first runs its own LTO passes. It then runs clang's `-Oz` pipeline, with the plan's edits, on the whole
program's module. All of that is asked for by options of lld, so symbols are resolved just as in the user's own link.
"""

import functools
import os
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.promises import Code, Promises
from supersonic_tasks.common.builds.commands import Unserved, Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.clang import restrictions
from supersonic_tasks.llvm.clang.cc1 import Job
from supersonic_tasks.llvm.clang.module import Module
from supersonic_tasks.llvm.clang.steps import INLINE_THRESHOLDS, Tools
from supersonic_tasks.llvm.driver.jobs import Runner
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.edits import pipeline
from supersonic_tasks.llvm.edits.edit import Edit, settings_of

_FRAME_POINTER = "-frame-pointer="
_GONE = re.compile(r"^Function in CSV file at line \d+ does not exist\.\n", re.M)


@dataclass(frozen=True)
class Linked:
    """What one link made."""

    file: Object
    object: Object
    """The one object that LTO made of all the bitcode."""
    module: bytes
    """The bitcode that the object was generated from."""
    diagnostics: str


class LtoLink:
    """A link that is ready for tuning. Creating one makes the identity check, and raises `Unsupported` if it fails."""

    SAVE_TEMPORARIES: Sequence[str] = ("--save-temps=opt", "--save-temps=prelink")

    def __init__(self, link: Link, tools: Tools, folder: Path, compile_flags: Sequence[str] = ()) -> None:
        """The user's own command must have just written its output. No edit may override `compile_flags`."""
        self.link, self._tools, self._folder = link, tools, folder
        require_lld(link, tools)
        if own := link.option(r"--?lto-newpm-passes.*"):
            raise Unsupported(f"it sets {own.partition('=')[0]} itself")
        self._level = link.option(r"--?(lto-|plugin-opt=)O\d")[-1:] or "2"
        try:
            self.baseline = self._repeated()
        except Failed as failure:
            raise Unsupported(f"its link cannot be repeated: {failure}") from None
        if self.baseline.file.loaded != objects.read(tools.run.local(link.output).read_bytes()).loaded:
            raise Unsupported("with its flags, our steps with no edit do not give the same file as its own link does")
        self.module = Module(tools.text(self.baseline.module))
        self.triple = re.findall(r'^target triple = "(.*)"', self.module.text, re.M)[0]
        self._job = as_job(link.command[0], link, self.triple, self.module, compile_flags)

    @functools.cached_property
    def pipeline(self) -> pipeline.Pipeline:
        return size_pipeline(self.link.command[0], self.triple, self._tools.run)

    @functools.cached_property
    def code(self) -> Code:
        return self._tools.code(self.baseline.object)

    def forbidden(self, chosen: Sequence[Edit]) -> dict[str, str]:
        """Map each of the edits that this link must not have to the reason."""
        return restrictions.forbidden(chosen, self._job, self.module, linked=True)

    def tuned(self, chosen: Sequence[Edit], run: Runner) -> Link:
        """Return the link that applies a plan. `run` is for any step that must come first."""
        settings = settings_of(chosen, self.pipeline)
        llvm = [*with_frame_pointers(settings.opt, self.module, self._folder), *settings.codegen]
        passes = f"--lto-newpm-passes=lto<O{self._level}>,{settings.passes}"
        return self.link.with_options([passes, *(f"--mllvm={each}" for each in (*llvm, *self._thresholds))])

    def build(self, chosen: Sequence[Edit], run: Runner) -> Linked:
        """Link with a plan, into a scratch file. Raise `Failed` if the linker fails."""
        return self._link(self.tuned(chosen, run), run)

    def rejection(self, candidate: Linked) -> str:
        """Return why a candidate cannot replace the user's file, or "" if it can."""
        if candidate.diagnostics and candidate.diagnostics != self.baseline.diagnostics:
            return f"the linker has something new to say of it: {candidate.diagnostics.splitlines()[0]}"
        if difference := candidate.object.difference(self.baseline.object, candidate.file.resolved):
            return difference
        return self._promises.broken_by(self._tools.code(candidate.object))

    @property
    def level(self) -> str:
        """The `-O` level that most of the program was compiled at, as far as its bitcode and the link show."""
        marks = {"optnone": "-O0", "minsize": "-Oz", "optsize": "-Os", "": f"-O{self._level}"}
        levels = Counter(
            next(level for mark, level in marks.items() if mark in each.attributes)
            for each in self.module.functions.values()
        )
        return max(levels, key=levels.__getitem__, default="")

    @functools.cached_property
    def _promises(self) -> Promises:
        return Promises(self.code, self.module.handlers, contracts(self.module))

    @property
    def _thresholds(self) -> Sequence[str]:
        own = any("inlinedefault-threshold" in each for each in self._job.values("-mllvm"))
        return () if own else INLINE_THRESHOLDS["-Oz"]

    def _repeated(self) -> Linked:
        """Link by our steps, with no edit."""
        return self._link(self.link.with_options([f"--lto-newpm-passes=lto<O{self._level}>"]), self._tools.run)

    def _link(self, link: Link, run: Runner) -> Linked:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            output = Path(folder, self.link.output.name)
            file, printed = link.with_options(self.SAVE_TEMPORARIES).run_to(output, run)
            made, module = list(Path(folder).glob("*.lto*.o")), Path(f"{output}.0.4.opt.bc")
            if made != [Path(f"{output}.lto.o")] or not module.exists():
                raise Unsupported("its link is not one of full LTO, in one partition")
            return Linked(file, objects.read(made[0].read_bytes()), module.read_bytes(), _GONE.sub("", printed))


def require_lld(link: Link, tools: Tools) -> None:
    """Raise `Unsupported` unless the linker is the lld of the tools' version."""
    banner = tools.run([link.linker[0], "--version"], link.directory).message
    if "LLD" not in banner:
        raise Unserved(f"its LTO needs lld, and not {os.path.basename(link.linker[0])}: link it with -fuse-ld=lld")
    if f"LLD {tools.version}" not in banner:
        raise Unsupported(f"its linker is {banner.splitlines()[0]}, and its clang is {tools.version}")


def as_job(clang: str, link: Link, triple: str, module: Module, compile_flags: Sequence[str]) -> Job:
    """Describe a link as a compilation, since the restrictions on edits are stated for one."""
    arguments = ["-triple", triple, *(f"-mllvm={each}" for each in link.llvm_options)]
    if re.search(r'"Code Model", i32 4', module.text):
        arguments.append("-mcmodel=large")
    return Job(clang, tuple(arguments), "ir", "", link.directory, {}, (*compile_flags, *link.command))


def size_pipeline(clang: str, triple: str, run: Runner) -> pipeline.Pipeline:
    """Return the passes that clang runs at `-Oz` for a target."""
    asked = ["-cc1", "-triple", triple, "-Oz", "-vectorize-slp", "-emit-obj", "-o", os.devnull, "-x", "ir"]
    printed = run.printed([clang, *asked, os.devnull, "-w", "-mllvm", "-print-pipeline-passes"], "/")
    return pipeline.parse(max(printed.splitlines(), key=lambda line: line.count("(")))


def contracts(module: Module) -> bool:
    """Return whether the code generator decides which multiplications to fuse, though there is no fast math."""
    return bool(re.search(r"= fmul (?!.*reassoc).*\bcontract ", module.text))


def with_frame_pointers(options: Sequence[str], module: Module, folder: Path) -> list[str]:
    """Replace `opt`'s option for frame pointers by a list, for `forceattrs`, of the functions that may have one."""
    if not (kinds := [each.removeprefix(_FRAME_POINTER) for each in options if each.startswith(_FRAME_POINTER)]):
        return list(options)
    left_alone = restrictions.frame_users(module)
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as partial:
        partial.writelines(
            f"{name},frame-pointer={kinds[0]}\n"
            for name, each in module.functions.items()
            if not (
                name in left_alone or name.startswith('"') or re.search('"frame-pointer"="(?!none)', each.attributes)
            )
        )
    table = Path(partial.name).replace(folder / f"frame-pointer-{kinds[0]}.csv")
    return [*(each for each in options if not each.startswith(_FRAME_POINTER)), f"-forceattrs-csv-path={table}"]
