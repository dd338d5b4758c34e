"""Repeats a compilation or a link of gcc's by its recipe, with the same checks as a deploy makes."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from supersonic_tasks.common.binary import assembly, objects
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.edits.edit import Edit
from supersonic_tasks.llvm.gcc import compilation, flags
from supersonic_tasks.llvm.gcc.baseline import Baseline
from supersonic_tasks.llvm.gcc.compilation import Compiled, warnings_in
from supersonic_tasks.llvm.launcher import probes
from supersonic_tasks.llvm.launcher.files import replace_file
from supersonic_tasks.llvm.launcher.recipes import Digests, Recipes
from supersonic_tasks.llvm.launcher.replay import RUN, Replay, Warn, allowed, else_as_given


class UnitReplay(Replay):
    """Compiles a unit again with more flags."""

    def __init__(self, command: Sequence[str], known: Recipes, located: tuple[str, str]) -> None:
        self._root, self.recipe, self._job = located[0], known.units[located[1]], compilation.ask(command, ".", RUN)
        self.catalogue, self.output = {"edits": flags.edits(), "withdrawn": {}}, self._job.output
        self.require_unit(known, self._job.source, located)
        self.require_level(self._job.level, flags.LEVEL)

    def apply(self, chosen: Sequence[Edit], warn: Warn) -> Digests:
        job, added = self._job, [each.subject for each in chosen]
        with else_as_given(job.command, job.directory):
            digests = Digests(job.digest(self._root, added), job.code_digest(added))
            # An object for LTO holds no machine code. Its link is checked, and it is too if it has been edited.
            if digests.code != self.recipe.code and not (job.lto and digests.checked == self.recipe.checked):
                with_code = ["-fno-lto"] if job.lto else []
                baseline = Baseline.of(job, *with_code)
                forbidden = flags.forbidden(chosen, job.command, job.assembly, baseline.reference.fuses)
                added = [each.subject for each in allowed(chosen, forbidden, warn)]
                if rejection := baseline.rejection(job.compile([*added, *with_code])):
                    raise Unsupported(f"the recipe's object cannot stand in for gcc's: {rejection}")
            Path(self.output).unlink(missing_ok=True)  # ccache may have hard-linked it to its own copy.
            RUN.printed(job.with_flags(added), job.directory)
        return digests

    def probe(self, marker: str) -> None:
        """Only the object is written, since a dependency file would name the header after it is gone."""
        hooks = "__cyg_profile_func_enter", "__cyg_profile_func_exit"
        with else_as_given(self._job.command, self._job.directory), probes.header(marker, *hooks) as header:
            made = self._job.compile(["-include", header, "-finstrument-functions", "-w"])
        replace_file(self.output, made.file.content)


class LinkReplay(Replay):
    """Links a file again with more flags."""

    def __init__(self, link: Link, known: Recipes, name: str) -> None:
        self._link, self.recipe, self.output = link, known.links[name], str(link.output)
        self.catalogue = {"edits": flags.edits(), "withdrawn": {}}
        if self.recipe.level and (level := flags.level_of_link(link, RUN)) != flags.SMALLEST_LEVEL:
            self.require_level(level, flags.LEVEL)

    def apply(self, chosen: Sequence[Edit], warn: Warn) -> Digests:
        link, added = self._link, [each.subject for each in chosen]
        with else_as_given(link.command, link.directory):
            if self._write(added) == self.recipe.checked:
                return Digests(self.recipe.checked, self.recipe.code)
            text, tuned = link.source_text(RUN), self._linked(added)
            if (code := compilation.link_digest(tuned.file, text)) != self.recipe.code:
                baseline = Baseline(self._linked(()), link.command)
                forbidden = flags.forbidden(chosen, link.command, assembly.in_source(text), baseline.reference.fuses)
                added = [each.subject for each in allowed(chosen, forbidden, warn)]
                if rejection := baseline.rejection(self._linked(added) if forbidden else tuned):
                    raise Unsupported(f"the recipe's file cannot stand in for gcc's: {rejection}")
            return Digests(self._write(added), code)  # A trial has overwritten any map file.

    def _write(self, added: Sequence[str]) -> str:
        RUN.printed(self._link.with_flags(flags.for_link(self._link, added)).command, self._link.directory)
        return objects.read(self._link.output.read_bytes()).digest

    def _linked(self, added: Sequence[str]) -> Compiled:
        with tempfile.TemporaryDirectory() as folder:
            trial = self._link.with_symbols().with_flags(flags.for_link(self._link, added))
            file, printed = trial.run_to(Path(folder, self._link.output.name), RUN)
        return Compiled(file, warnings_in(printed))
