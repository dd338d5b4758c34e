"""A whole project: its units as parts, and the `recipes.json` that passes the user's check."""

import functools
import hashlib
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from supersonic.protocol import Artifact, BadInput, Candidate, Exported, Measurement, Observation, Opened, Part
from supersonic_tasks.common import toolchain
from supersonic_tasks.common.sources import Source
from supersonic_tasks.common.toolchain import Toolchain
from supersonic_tasks.llvm import database, features, recipes
from supersonic_tasks.llvm.rebuild import Rebuild
from supersonic_tasks.llvm.recipes import Recipe, Recipes
from supersonic_tasks.llvm.unit import Unit


class Project:
    def __init__(self, file: Path, tools: Toolchain, check: str, unit: Callable[[str], Unit]) -> None:
        self._name, self._tools, self._unit = file.name, tools, unit
        self._database = database.read(file)
        self._rebuild = Rebuild(self._database, check, tools) if check else None

    def source(self, name: str, flags: Sequence[str]) -> Source:
        if not (entry := self._database.entries.get(name)):
            raise BadInput(f"{self._name} has changed since it was opened")
        # Warnings change no code, and gcc's may be unknown to clang or differ from its own.
        own = *database.driver_flags(entry.invocation.compiler), *entry.invocation.flags, *flags, "-w"
        return Source(entry.invocation.source, own, entry.directory)

    @functools.cached_property
    def opened(self) -> Opened:
        self._require_one_version()
        skipped = dict(self._database.skipped)

        def part(name: str) -> Part | None:
            try:
                unit = self._unit(name)
            except BadInput as error:
                skipped[name] = f"it {str(error).removeprefix(name).strip(': ')}"
                return None
            return Part(name, unit.digest, baseline=unit.baseline.size)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            parts = sorted(filter(None, pool.map(part, self._database.entries)), key=lambda each: -each.baseline)
        if not parts:
            name, reason = next(iter(skipped.items()))
            raise BadInput(f"no entry of {self._name} can be tuned. {name}: {reason}")
        if self._rebuild:
            self._rebuild.require_sound(self._recipes({each.name: "" for each in parts}))
        digest = hashlib.sha256(repr(parts).encode()).hexdigest()
        seen, size = Observation("", (0.0,) * len(features.NAMES)), sum(each.baseline for each in parts)
        skipped = dict(sorted(skipped.items()))
        return Opened(digest, "clang -Oz", Measurement(size), (Candidate("{}"),), seen, tuple(parts), True, skipped)

    def export(self, chosen: Mapping[str, str | None]) -> Exported:
        sizes = {each.name: each.baseline for each in self.opened.parts}
        plans = {name: chosen.get(name) or "" for name in sizes}
        refused: dict[str, str] = {}
        tested: set[str] = set()
        if self._rebuild:
            refused, tested = self._admitted(plans, self._rebuild)
            plans |= dict.fromkeys(refused, "")
        for name in filter(plans.get, sizes):
            if not (measurement := self._unit(name).measure(plans[name])).ok:
                return Exported(measurement)
            sizes[name] = measurement.value
        artifact = Artifact("recipes", recipes.FILE, self._recipes(plans).text().encode())
        check = "tested" if self._rebuild else "unchecked"
        return Exported(Measurement(sum(sizes.values())), check, (artifact,), refused=refused, tested=tuple(tested))

    def _admitted(self, plans: Mapping[str, str], rebuild: Rebuild) -> tuple[dict[str, str], set[str]]:
        """Admit the tuned units by halves. The last build that passed is the one that is exported."""
        admitted, refused, tested = dict.fromkeys(plans, ""), {}, set()
        waiting = [[name for name, plan in plans.items() if plan]]
        while waiting and (group := waiting.pop()):
            trying = admitted | {name: plans[name] for name in group}
            failure, replayed = rebuild.run(self._recipes(trying))
            if not failure:
                admitted, tested = trying, replayed
            elif len(group) == 1:
                refused[group[0]] = f"--check fails with its recipe: {failure}"
            else:
                waiting += group[len(group) // 2 :], group[: len(group) // 2]
        return refused, tested

    def _recipes(self, plans: Mapping[str, str]) -> Recipes:
        entries = self._database.entries
        units = {name: Recipe(entries[name].invocation.level, plan.split()) for name, plan in plans.items()}
        return Recipes(self._tools.version, units)

    def _require_one_version(self) -> None:
        for compiler in {each.invocation.compiler for each in self._database.entries.values()}:
            version = toolchain.version(compiler, "clang")[1] if shutil.which(compiler) else ""
            if version not in ("", self._tools.version):
                raise BadInput(
                    f"{self._name} compiles with clang {version}, which would not replay recipes of "
                    f"{self._tools.version}: give --clang {compiler}, or build with {self._tools.clang}"
                )
