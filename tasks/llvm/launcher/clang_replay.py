"""Repeats a compilation or a link of clang's by its recipe, with the same checks as a deploy makes."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from supersonic.protocol import MachineFault
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.clang import cc1, restrictions, wasm_lto
from supersonic_tasks.llvm.clang.baseline import (
    STILL_CLOCK,
    Baseline,
    checked_digest,
    header_mismatch,
    without_handler_outlining,
)
from supersonic_tasks.llvm.clang.steps import Products, Steps, Tools
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.edits.edit import Edit, settings_of
from supersonic_tasks.llvm.launcher import cache, probes
from supersonic_tasks.llvm.launcher.files import replace_file
from supersonic_tasks.llvm.launcher.recipes import Digests, Recipes
from supersonic_tasks.llvm.launcher.replay import RUN, Replay, Warn, allowed, else_as_given

LEVEL = "-Oz"


class UnitReplay(Replay):
    """Replaces an object and its side files."""

    def __init__(self, command: Sequence[str], known: Recipes, located: tuple[str, str]) -> None:
        self._root, self.recipe = located[0], known.units[located[1]]
        self.catalogue, self._tools = _toolchain((commands.unwrapped(command) or command)[0], known)
        self._given, self._job = cc1.at_level(command, ".", LEVEL, RUN)
        self.output = self._given.products[cc1.OBJECT]
        self.require_unit(known, self._given.source, located)
        self.require_level(self._given.level, LEVEL)

    def apply(self, chosen: Sequence[Edit], warn: Warn) -> Digests:
        self._replace(lambda steps: self._tuned(steps, chosen, warn))
        return self._digests

    def probe(self, marker: str) -> None:
        with probes.header(marker, "__cyg_profile_func_enter_bare") as header:
            added = "-include", header, "-finstrument-function-entry-bare", "-w"
            self._replace(lambda steps: steps.for_job(steps.job.adding(*added)).plain())

    def _replace(self, make: Callable[[Steps], Products]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            try:
                made = make(Steps(cc1.without_precompiled_header(self._job, RUN), self._tools, Path(folder)))
            except (Failed, MachineFault, OSError) as failure:
                raise Unsupported(f"a step of its recipe fails: {str(failure).splitlines()[0]}") from None
        for option, content in made.files.items():
            replace_file(self._job.products[option], content)

    def _tuned(self, steps: Steps, chosen: Sequence[Edit], warn: Warn) -> Products:
        def build(edits: Sequence[Edit]) -> Products:
            settings = settings_of(edits, steps.pipeline)
            made = steps.generate(steps.optimise(settings), settings)
            self._digests = Digests(checked_digest(steps.job, self._root, made), objects.read(made.object).code_digest)
            return made

        if mismatch := header_mismatch(steps.for_job(self._given)):
            raise Unsupported(mismatch)
        steps, self._digests = without_handler_outlining(steps, self._given), Digests("", "")
        tuned = build(chosen) if self.recipe.checked else None
        if tuned and self._digests == (self.recipe.checked, self.recipe.code):
            return tuned
        baseline = Baseline(steps, self._plain(steps), steps.for_job(cc1.without_precompiled_header(self._given, RUN)))
        if mismatch := baseline.level_mismatch():
            raise Unsupported(mismatch)
        if not chosen:
            return baseline.plain
        if baseline.mismatch:  # The cause may only be that `__TIME__` changed between two compilations.
            still = steps.for_job(steps.job.adding(*STILL_CLOCK))
            if mismatch := Baseline(still, still.plain(), still).mismatch:
                raise Unsupported(mismatch)
        kept = allowed(chosen, restrictions.forbidden(chosen, self._job, baseline.module), warn)
        if kept != chosen or not tuned:
            tuned = build(kept)
        if rejection := baseline.rejection(tuned):
            raise Unsupported(f"the recipe's object cannot stand in for clang's: {rejection}")
        return tuned

    def _plain(self, steps: Steps) -> Products:
        """Return the baseline's files. If the user's command was the same job, it has just written them."""
        if steps.job != self._given:
            return steps.plain()
        files = {option: Path(file) for option, file in self._job.products.items()}
        return Products({option: file.read_bytes() for option, file in files.items() if file.is_file()})


class LinkReplay(Replay):
    """Replaces a file that was linked with LTO."""

    def __init__(self, link: Link, known: Recipes, name: str) -> None:
        self._link, self.recipe, self.output = link, known.links[name], str(link.output)
        self.catalogue, self._tools = _toolchain(link.command[0], known)

    def apply(self, chosen: Sequence[Edit], warn: Warn) -> Digests:
        with else_as_given(self._link.command, self._link.directory), tempfile.TemporaryDirectory() as folder:
            lto = wasm_lto.prepared(self._link, self._tools, Path(folder))
            if self.recipe.level:
                self.require_level(lto.level, LEVEL)
            kept = allowed(chosen, lto.forbidden(chosen), warn)
            checked = lto.build(kept, RUN)
            if rejection := lto.rejection(checked):
                raise Unsupported(f"the recipe's file cannot stand in for lld's: {rejection}")
            if checked.file.size > lto.baseline.file.size:
                raise Unsupported("its recipe now makes it larger")
            done = RUN(lto.tuned(kept, RUN).command, self._link.directory)
            if done.status or objects.read(self._link.output.read_bytes()).loaded != checked.file.loaded:
                raise Unsupported("linking it twice by its recipe gives two different files")
        return Digests(checked.file.digest, checked.object.code_digest)


def _toolchain(clang: str, known: Recipes) -> tuple[Any, Tools]:
    """Return a clang's catalogue and tools. Raise `Unsupported` unless the recipes are for its version."""
    if not (info := cache.compiler_info(clang)):
        raise Unsupported(f"there is no {clang}")
    if info["version"] != known.llvm:
        raise Unsupported(f"it is for clang {known.llvm}: {info['problem'] or 'this is ' + info['version']}")
    return info, Tools(info["opt"], info["objdump"], info["version"], RUN)
