"""Builds the artifacts of a schedule, checks them on all that the user's pipeline takes, and times the library."""

import contextlib
import re
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from supersonic.protocol import Artifact, Exported, Measurement
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.halide.measure.baselines import OWN, PLAIN, Baseline
from supersonic_tasks.halide.measure.bench import Bench
from supersonic_tasks.halide.measure.cases import ODD
from supersonic_tasks.halide.pipeline import analysis, ports
from supersonic_tasks.halide.pipeline.definitions import Function
from supersonic_tasks.halide.schedule import any_size, printer
from supersonic_tasks.halide.schedule.calls import Schedule
from supersonic_tasks.halide.space.choices import Plan
from supersonic_tasks.halide.space.search_space import Space

LAYOUT_NOISE = 0.05
_RESERVED = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
    consteval constexpr constinit continue decltype default delete do double else enum explicit export extern false
    float for friend goto if inline int linux long main mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register requires restrict return short signed sizeof static struct switch template
    this throw true try typedef typeid typename typeof union unix unsigned using virtual void volatile while xor"""
"""Words that cannot name the library's function."""


@dataclass(frozen=True)
class Exporter:
    """Makes one export of a pipeline. Its `baselines` have the fastest first."""

    name: str
    bench: Bench
    space: Space
    baselines: Sequence[Baseline]
    functions: Sequence[Function]
    remarks: list[str] = field(default_factory=list)

    def export(self, plan: str | None) -> Exported:
        """Build a plan's library, check it, and time it beside every baseline. With no plan, export the fastest."""
        bench, working, remarks = self.bench, [each for each in self.baselines if each.program], self.remarks
        stem = re.sub(r"\W", "_", Path(self.name).stem, flags=re.ASCII)
        function = stem if stem[:1].isalpha() and stem not in _RESERVED.split() else f"pipeline_{stem}"
        with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
            program = Path(folder, f"{function}.program")
            schedule, kept = (self._library(self.space.schedule(plan), program), "") if plan else self._kept(program)
            programs: list[Path | str] = [program, *(each.program for each in working)]
            races = [bench.race(programs, seconds=0.5, rounds=(5, 200)) for _ in range(estimates.BUILDS)]
            artifacts = self._artifacts(schedule, program)
        ours, *theirs = estimates.block_medians(races)
        # Compare with the baseline that was fastest in these races. It may differ from the one that the search used.
        compared = estimates.compare(min(theirs, key=statistics.geometric_mean), ours, LAYOUT_NOISE)
        figures = {each.name: statistics.geometric_mean(times) for each, times in zip(working, theirs, strict=True)}
        before = Measurement(compared.baseline if kept in ("", working[0].name) else compared.value)
        value = before.value if kept else compared.value
        figures |= {f"{name} ratio": milliseconds / value for name, milliseconds in figures.items()}
        if kept and compared.interval[1] < 1:
            remarks.append(f"the exported library takes {compared.value:.3g} ms")
        remarks += [each.remark for each in self.baselines]
        if len(bench.sizes) < 2 and not bench.small:
            remarks.append("checked at one size only, since the pipeline allows no other")
        measurement = Measurement(compared.value, message="; ".join(filter(None, remarks)))
        changes = printer.outline(self.space.schedule(plan)) if plan else ()
        return Exported(measurement, "tested", artifacts, compared.interval, before, figures, changes=changes)

    def _library(self, tuned: Schedule, program: Path, own: bool = False) -> Schedule:
        """Make a schedule work at every size, and build and check its library. Return it, or raise `Failed`."""
        *variants, last = any_size.variants(tuned, self.functions, analysis.estimated(self.bench.ports))
        # The user's may do as it is. But a split whose factor followed the image's size is read back as a constant.
        for schedule in [tuned, *variants] if own else variants:
            with contextlib.suppress(Failed):
                self._build(program, own, schedule=printer.python(schedule))
                return schedule
        self._build(program, own, schedule=printer.python(last))
        return last

    def _build(self, program: Path, own: bool, **source: Any) -> None:
        """The user's `own` schedule may need sizes that its tiles divide, so it is not checked at the odd one."""
        sizes = [each for each in (*self.bench.sizes, *self.bench.small) if not (own and each == ODD)]
        self.bench.build(program, sizes, library=True, **source)

    def _kept(self, program: Path) -> tuple[Schedule | None, str]:
        """Build the library of the fastest baseline that takes all that the user's does. Say which it is."""
        for name in (each.name for each in self.baselines if each.file):
            schedule = self.space.schedule(Plan(1, base=name).text()) if name in self.space.bases else None
            try:
                if name == OWN:
                    schedule = self._own_library(schedule, program)
                elif schedule:
                    schedule = self._library(schedule, program)
                else:
                    raise Failed("invalid", "it cannot be written as scheduling code")
            except Failed as failure:
                self.remarks.append(f"{name} is not exported, as it does not work on all that yours does ({failure})")
            else:
                break
        else:
            schedule, name = self._library(self.space.plain(), program), PLAIN
        self.remarks.append(f"{name} is kept, as nothing faster was found")
        if not schedule:
            self.remarks.append(f"{name} cannot be written as scheduling code, so only its library is exported")
        return schedule, name

    def _own_library(self, schedule: Schedule | None, program: Path) -> Schedule | None:
        """Build the user's own library. Return their schedule as it was read back, if that does the same."""
        try:
            schedule = schedule and self._library(schedule, program, own=True)
        except Failed:
            schedule = None
        self._build(program, own=True, file=ports.SCHEDULED)
        return schedule

    def _artifacts(self, schedule: Schedule | None, program: Path) -> tuple[Artifact, ...]:
        sizes = ", ".join("x".join(map(str, e.extents)) or "1" for e in self.bench.ports if e.kind == "output")
        remark = (
            "Call schedule() on the unscheduled pipeline.\n"
            f"Tuned for {sizes} and {self.bench.threads} threads, on\n{self.bench.target}."
        )
        sources = {"py": printer.python(schedule, remark), "h": printer.cpp(schedule, remark)} if schedule else {}
        hlpipe, *library = map(program.with_suffix, (".hlpipe", ".a", ".h"))
        return (
            *(Artifact("schedule", f"schedule/schedule.{suffix}", text.encode()) for suffix, text in sources.items()),
            Artifact("hlpipe", hlpipe.name, hlpipe.read_bytes()),
            *(Artifact("library", f"library/{each.name}", each.read_bytes()) for each in library),
        )
