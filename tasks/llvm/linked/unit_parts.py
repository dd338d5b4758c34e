"""The units of a build without LTO. Each has a plan of its own, and is judged by the size of the linked files."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from supersonic.protocol import Exported, Measurement, Part
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import database
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.builds.database import Entry
from supersonic_tasks.llvm.clang import sizes
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.linked.outputs import Outputs
from supersonic_tasks.llvm.linked.relinker import Relinker, used_compilations
from supersonic_tasks.llvm.projects.unit_set import UnitPart, UnitSet
from supersonic_tasks.llvm.units.compiler import Warm
from supersonic_tasks.llvm.units.unit import Unit, Untunable


class LinkedUnits:
    """Creating one compiles every unit, and raises `Unsupported` if the links cannot be repeated."""

    def __init__(self, outputs: Outputs, links: Sequence[Link]) -> None:
        self.outputs, own = outputs, outputs.own
        self.relinkers = [Relinker(own, each) for each in links]
        if not (used := used_compilations(own, self.relinkers)):
            if any(each.compiles for each in links):
                raise Unsupported(
                    "--build compiles and links in one command, which is tuned only with -flto -fuse-ld=lld"
                )
            raise Unsupported("--build compiles none of what it links")
        entries = [
            Entry(call.arguments[0], tuple(call.arguments[1:]), call.directory, source, str(output))
            for call, source, output in used
        ]
        self.set = UnitSet("the build", database.of(entries, own.copy.seen, {}), outputs.compiler, (), Warm(own.copy))
        # Another link of the build, such as that of its tests, may wrap a function of the same objects.
        every = [
            link for call in own.link_calls().values() if _may_redirect(call.arguments) and (link := own.asked(call))
        ]
        self._redirected = set[str]().union(*(each.redirected for each in every))
        if any(each.option(r"--?allow-multiple-definition|(-z)?muldefs") for each in every):
            files = (objects.read(own.copy.local(output).read_bytes()) for _, _, output in used)
            counts = Counter(name for each in files for name in each.defined)
            self._redirected |= {name for name, count in counts.items() if count > 1}
        self.parts = list(self.set.each(self._part).values())

    def linked(self, plans: Mapping[str, str]) -> list[Object]:
        """Return the files that the links give with these units' plans."""
        units = {name: self.set.unit(name) for name in plans}
        replaced = {unit.output: unit.object_of(plans[name]) for name, unit in units.items()}
        return [each.link(replaced)[0] if any(map(each.use_of, replaced)) else each.own for each in self.relinkers]

    def _part(self, name: str, unit: Unit) -> Part:
        part = LinkedUnit(self, name)
        linked = {each.name for relinker in self.relinkers for each in relinker.own.symbols if each.defined}
        own = {each.name for each in part.object.symbols if each.defined and (each.function or each.strong)}
        if linked and own and linked.isdisjoint(own):  # Without symbols there is no telling.
            raise Untunable(name, "the linked file holds none of it")
        if redirected := own & self._redirected:
            raise Untunable(name, f"the linker redirects calls of its {min(redirected)}, which inlining would bypass")
        return Part(name, part.digest, baseline=part.measurement.value)


class LinkedUnit(UnitPart):
    """A unit whose measurement is the bytes of the user's own object, less what the linked files save."""

    def __init__(self, owner: LinkedUnits, name: str) -> None:
        super().__init__(owner.set, name)
        self._owner, own = owner, owner.outputs.own
        with own.lock:
            self.object = objects.read(self.unit.output.read_bytes())
        self.baseline_name, self.measurement = owner.outputs.baseline_name, sizes.measured(self.object.size)
        content = ascii([[each.digest for each in own.files.values()], self.unit.identity])
        self.digest = hashlib.sha256(content.replace(str(own.copy.seen), "").encode()).hexdigest()

    def measure(self, plan: str) -> Measurement:
        alone, linked = self.unit.measure(plan), self._owner.linked({self._name: plan})
        saved = sum(each.own.size - file.size for each, file in zip(self._owner.relinkers, linked, strict=True))
        kept = {sizes.site_key(each.name) for file in linked for each in file.symbols if each.function}
        sites = {name: part for name, part in alone.sites.items() if name in kept or not kept}
        return replace(sizes.measured(max(self.object.size - saved, 1)), sites=sites)

    def export(self, plan: str | None) -> Exported:
        """Measure again. The files that the user needs are those of the whole."""
        if plan is None:
            return Exported(self.measurement)
        return Exported(self.measure(plan), changes=tuple(plan.split()))


def _may_redirect(words: Sequence[str]) -> bool:
    return any(option in word for word in words for option in ("wrap", "defsym", "muldefs", "multiple-def", "@"))
