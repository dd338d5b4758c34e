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
from supersonic_tasks.stoke import features, patching, uses
from supersonic_tasks.stoke.compilers import Compilers
from supersonic_tasks.stoke.kernel import Kernel
from supersonic_tasks.stoke.scan import Eligible, Scan

BASELINE = "best of gcc, clang -O3"
SHOWN_REASONS = 4


class Project:
    def __init__(
        self,
        name: str,
        scan: Scan,
        kernel_of: Callable[[str, Eligible], Kernel],
        estimate: Callable[[Eligible], float],
        compilers: Compilers,
    ) -> None:
        """`estimate` gives a function's cycles, or raises `BadInput` if its code cannot be read."""
        self._name, self._scan, self._skipped, self._cycles = name, scan, dict(scan.skipped), dict[str, float]()
        self._compilers = compilers
        for title, eligible in scan.eligible.items():
            try:
                self._cycles[title] = estimate(eligible)
            except BadInput as error:
                self._skipped[title] = "its code has " + str(error).partition("code with ")[2].partition(" (")[0]
        self._kernel = functools.lru_cache(64)(lambda title: kernel_of(title, scan.eligible[title]))
        self.exported: dict[tuple[str, str], tuple[Exported, Sequence[patching.Insertion]]] = {}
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
        """Join the patches, and build with them.

        The total is of estimated cycles, each scaled by its function's measured gain."""
        found = {title: each for title, plan in plans.items() if plan and (each := self.exported.get((title, plan)))}
        refused = {
            title: "its rewrite could not be exported again" for title in plans if plans[title] and title not in found
        }
        for unit in self._scan.units:
            reached = self._scan.includes.reached_from(unit.path, *unit.forced_includes)
            routines = {title: self._scan.eligible[title].routine for title in found if title not in refused}
            titles = [title for title, each in routines.items() if each.file in reached or unit in each.units]
            patched = patching.applied([each for title in titles for each in found[title][1]])
            if patched and (failure := uses.build_failure(unit, self._compilers, self._scan.root, patched)):
                refused |= dict.fromkeys(titles, f"with the whole patch, {failure}")
        total, changes = sum(self._cycles.values()), list[patching.Insertion]()
        for title, (exported, insertions) in found.items():
            if title not in refused and exported.baseline:
                total -= self._cycles[title] * (1 - exported.measurement.value / exported.baseline.value)
                changes += insertions
        patch = Artifact("patch", "rewrites.patch", patching.patch(changes, self._scan.root))
        return Exported(Measurement(total), "tested", (patch,) if changes else (), refused=refused)
