"""The files that gcc optimises as whole programs: a plan is a set of flags for all their units and links."""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Sequence

from supersonic.protocol import Artifact, Measurement
from supersonic_tasks.common.binary import assembly
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.clang import features
from supersonic_tasks.llvm.clang.sizes import measured
from supersonic_tasks.llvm.driver import levels
from supersonic_tasks.llvm.gcc import compilation, flags
from supersonic_tasks.llvm.gcc.baseline import Baseline
from supersonic_tasks.llvm.gcc.compilation import Compilation, Compiled
from supersonic_tasks.llvm.launcher.recipes import Recipe, Recipes
from supersonic_tasks.llvm.linked.outputs import Outputs
from supersonic_tasks.llvm.linked.relinker import Relinker, used_compilations
from supersonic_tasks.llvm.linked.whole_program import CACHED_LINKS, WholeProgram
from supersonic_tasks.llvm.projects.unit_set import on_all_cores
from supersonic_tasks.llvm.units import gcc_offer, gcc_unit


class GccProgram(WholeProgram):
    """gcc records a function's flags when it compiles it, so each plan compiles every unit again.

    Files may share units, and so they share one plan.
    """

    def __init__(self, outputs: Outputs, names: Sequence[str]) -> None:
        super().__init__(outputs, names)
        own, self._links = outputs.own, [outputs.links[each] for each in names]
        self._relinkers, self._root = [Relinker(own, each) for each in self._links], str(own.copy.seen)
        self._jobs = self._compilations()
        if not (self._jobs or any(each.compiles for each in self._links)):
            raise Unsupported("--build compiles none of what it links")
        self._link_texts = [each.source_text(own.run) for each in self._links]
        texts = [*(each.text for each in self._jobs.values()), *self._link_texts]
        calls = [*(each.command for each in self._jobs.values()), *(each.command for each in self._links)]
        self._words = [calls[0][0], *(word for each in calls for word in each[1:])]
        self._linked = functools.lru_cache(CACHED_LINKS)(self._link_with)
        kept = levels.deliberate({name: each.command for name, each in self._jobs.items()})
        self._keep(kept.keys() | {name for name, job in self._jobs.items() if _needs_its_frames(job)})
        fuses, found = any(each.reference.fuses for each in self._baselines), assembly.in_source("\n".join(texts))
        gcc = gcc_offer.restrict(self, self._actions, self._words, found, fuses, own.uses_lto)
        content = ascii([gcc, [each.digest for each in self._own], self._words, texts]).replace(self._root, "")
        self.digest, self.observation = hashlib.sha256(content.encode()).hexdigest(), features.observe("", self._own[0])

    def measure(self, plan: str) -> Measurement:
        for baseline, linked in zip(self._baselines, self._linked(plan), strict=True):
            if rejection := baseline.rejection(linked):
                raise Failed("invalid", rejection)
        return measured(sum(each.size for each in self.files(plan)))

    def recipes(self, plan: str) -> Recipes:
        added, run = self._flags(plan), self._outputs.own.run
        units = {name: gcc_unit.recipe_of(job, plan, added, self._root) for name, job in self._jobs.items()}
        links = {
            name: Recipe(
                flags.level_of_link(link, run), plan.split(), file.digest, "gcc", compilation.link_digest(file, text)
            )
            for name, link, file, text in zip(self.names, self._links, self.files(plan), self._link_texts, strict=True)
        }
        return Recipes("", units, links)

    def further_artifacts(self, plan: str) -> Sequence[Artifact]:
        """Return the flags, for a build that adds them to every command itself."""
        resized = (flag for job in self._jobs.values() for flag in flags.level_flags(job.command))
        words = dict.fromkeys(
            [*resized, *(flag for link in self._links for flag in flags.for_link(link, self._flags(plan)))]
        )
        return [Artifact("flags", "flags.txt", f"{' '.join(words)}\n".encode())]

    def files(self, plan: str) -> list[Object]:
        return [each.file for each in self._linked(plan)]

    def functions(self, plan: str) -> tuple[list[Object], list[Object]]:
        return [each.own for each in self._relinkers], self.files(plan)

    def frames(self, plan: str) -> tuple[dict[str, int], dict[str, int]]:
        return self._outputs.builder.frames(None), self._outputs.builder.frames(
            self._outputs.merged([self.recipes(plan)])
        )

    def _flags(self, plan: str) -> list[str]:
        return [edit.subject for edit in self.edits_of(plan, self._actions)]

    def _link_with(self, plan: str) -> list[Compiled]:
        added, run = self._flags(plan), self._outputs.own.run
        made = on_all_cores(lambda name: self._jobs[name].compile(added), self._jobs)
        replaced = {run.local(job.directory, job.output): made[name].file for name, job in self._jobs.items()}
        warnings = frozenset[str]().union(*(each.warnings for each in made.values()))
        linked = (
            each.link(replaced, flags.for_link(link, added))
            for each, link in zip(self._relinkers, self._links, strict=True)
        )
        return [Compiled(file, compilation.warnings_in(printed) | warnings) for file, printed in linked]

    def _keep(self, names: set[str]) -> None:
        """Leave these units as the user compiles them, and then any whose functions the size level would harm."""
        self._jobs = {name: job for name, job in self._jobs.items() if name not in names}
        self._linked.cache_clear()
        resized = {name for name, job in self._jobs.items() if flags.level_flags(job.command)}
        self._baselines = [
            Baseline(linked, self._words, relinker.own if resized or flags.for_link(link, ()) else None)
            for linked, relinker, link in zip(self._linked(""), self._relinkers, self._links, strict=True)
        ]
        if lost := [reason for each in self._baselines for reason in each.reference.promises.lost_by_level()]:
            if not resized:
                raise flags.other_level(lost[0])
            harmed = set(re.findall(r"[\w$]+", " ".join(lost)))
            defined = on_all_cores(lambda name: _defined(self._jobs[name]), resized)
            self._keep({name for name in resized if harmed & defined[name]} or resized)

    def _compilations(self) -> dict[str, Compilation]:
        """Return the compilations of the links' sources in the folder. A recipe could not name any other."""
        found, own = dict[str, Compilation](), self._outputs.own
        for call, source, _ in used_compilations(own, self._relinkers):
            with contextlib.suppress(Unsupported):
                if source.is_relative_to(self._root) and (name := os.path.relpath(source, self._root)) not in found:
                    found[name] = compilation.ask(call.arguments, call.directory, own.run)
        return found


def _needs_its_frames(job: Compilation) -> bool:
    return bool(flags.level_flags(job.command)) and assembly.uses_stack(job.assembly)


def _defined(job: Compilation) -> set[str]:
    """Return the functions that a unit defines, with those that LTO or inlining would rename or remove."""
    try:
        symbols = job.compile(["-fno-lto", "-fno-inline", "-w"]).file.symbols
    except Failed:
        return set()
    return {each.name.partition(".")[0] for each in symbols if each.function and each.defined}
