"""A scanned project, as a collection whose parts are its eligible functions."""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from supersonic.protocol import (
    Artifact,
    BadInput,
    Candidate,
    Exported,
    Measurement,
    NothingToTune,
    Observation,
    Opened,
    Part,
)
from supersonic_tasks.common.process import locks
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.engine.binding import MAX_RUN_NODES, Engine
from supersonic_tasks.stoke.export import patch_check, patches
from supersonic_tasks.stoke.frontend.definition import Insertion
from supersonic_tasks.stoke.frontend.scan import Scan
from supersonic_tasks.stoke.frontend.sources import Source
from supersonic_tasks.stoke.search import features
from supersonic_tasks.stoke.search.kernel import Kernel

BASELINE = "best of gcc, clang -O3"
SHOWN_REASONS = 4


class Project:
    def __init__(
        self, name: str, scan: Scan, compilers: Compilers, engine: Engine, kernel_of: Callable[[str, Source], Kernel]
    ) -> None:
        self._name, self._scan, self._compilers = name, scan, compilers
        self._skipped, self._cycles, sources = dict(scan.skipped), dict[str, float](), dict[str, Source]()
        for title, eligible in scan.eligible.items():
            try:
                sources[title] = eligible.source(compilers)
            except BadInput as error:
                self._skipped[title] = "its code has " + str(error).partition("code with ")[2].partition(" (")[0]
        for title, source in sources.items():
            graphs = (each.pruned() for each in source.graphs.values())
            cycles = (engine.cycles(each) for each in graphs if len(each.nodes) < MAX_RUN_NODES - 4)
            self._cycles[title] = min(cycles, default=1.0)
        self._kernel = functools.lru_cache(64)(locks.working()(lambda title: kernel_of(title, sources[title])))
        self.exported: dict[tuple[str, str], tuple[Exported, Sequence[Insertion]]] = {}
        """A cache of what each function's plan gave, by their names and texts."""

    def opened(self) -> Opened:
        if not self._cycles:
            counts = Counter(self._skipped.values()).most_common(SHOWN_REASONS)
            causes = "; ".join(f"{count} skipped, as {reason}" for reason, count in counts)
            raise BadInput(f"{self._name} has no function that can be tuned: {causes or 'it defines none'}")
        parts = tuple(Part(title, self.digest_of(title), baseline=cycles) for title, cycles in self._cycles.items())
        seen, total = Observation("", (0.0,) * len(features.NAMES)), Measurement(sum(self._cycles.values()))
        name = f"{BASELINE}, estimated"
        return Opened(self.digest_of(""), name, total, (Candidate("{}"),), seen, parts, True, self._skipped)

    def kernel(self, title: str) -> Kernel:
        self.digest_of(title)
        try:
            return self._kernel(title)
        except BadInput as error:
            reason = str(error).rpartition(title)[2].lstrip(": ")
            raise NothingToTune(re.sub(r"(:|, or) rule such inputs out.*", "", reason)) from None  # No --assume here.

    def digest_of(self, title: str) -> str:
        """Return a function's digest, or for "" that of the whole."""
        if not title:
            return hashlib.sha256(repr([(each, self.digest_of(each)) for each in self._cycles]).encode()).hexdigest()
        if title not in self._cycles:
            raise BadInput(f"{self._name} has changed since it was opened")
        return self._scan.eligible[title].digest

    def export(self, plans: Mapping[str, str | None]) -> Exported:
        """Join the patches, and build with them. The total is of estimated cycles, scaled by the measured gains."""
        found = {title: each for title, plan in plans.items() if plan and (each := self.exported.get((title, plan)))}
        lost = (title for title, plan in plans.items() if plan and title not in found)
        refused, includes = dict.fromkeys(lost, "its rewrite could not be exported again"), self._scan.includes
        for unit in self._scan.units if found else ():
            reached = includes.reached_from(unit.path, *unit.forced_includes)
            routines = {title: self._scan.eligible[title].routine for title in found if title not in refused}
            titles = [title for title, each in routines.items() if each.file in reached or unit in each.units]
            if patched := patches.applied([each for title in titles for each in found[title][1]]):
                for use in [*unit.real_compilations(self._compilers)] or [unit.compilation(self._compilers, "clang")]:
                    if failure := patch_check.new_failure(use.with_patch(includes.root, patched)):
                        refused |= dict.fromkeys(titles, f"with the whole patch, {failure}")
        total, changes = sum(self._cycles.values()), list[Insertion]()
        for title, (exported, insertions) in found.items():
            if title not in refused and exported.baseline:
                total -= self._cycles[title] * (1 - exported.measurement.value / exported.baseline.value)
                changes += insertions
        patch = Artifact("patch", "rewrites.patch", patches.patch(changes, includes.root))
        return Exported(Measurement(total), "tested", (patch,) if changes else (), refused=refused)
