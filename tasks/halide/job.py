"""One opened pipeline: its schedules, its worker and its baselines."""

import functools
import hashlib
import math
import re
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from supersonic.protocol import Artifact, BadInput, Exported, Measurement, Program
from supersonic_tasks.common import limited, timing
from supersonic_tasks.common.limited import Failed, Limits
from supersonic_tasks.common.workers import Worker
from supersonic_tasks.halide import analysis, baselines, directives, ports, printing, serialized
from supersonic_tasks.halide.baselines import Baseline
from supersonic_tasks.halide.choices import Plan
from supersonic_tasks.halide.shapes import Machine
from supersonic_tasks.halide.space import Space

LAYOUT_NOISE = 0.05
SLOWEST = 30
"""A run may take so many times the baseline's."""
PLAIN = "the plain schedule"


class Job:
    def __init__(self, program: Program, settings: Mapping[str, str], machine: Machine, context: str) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self.name, self._settings, self._machine, self._context = program.name, settings, machine, context
        folder = Path(self._scratch.name)
        _load(program, folder, settings)
        content, self._ports = (folder / ports.PIPELINE).read_bytes(), ports.load(folder)
        self.digest = hashlib.sha256(content + (folder / ports.PORTS).read_bytes()).hexdigest()
        functions = serialized.read(content)
        self.space = Space(
            analysis.analyse(functions, (folder / "order").read_text().split("\n"), self._ports), machine
        )
        self._plain = directives.plain(self.space.placed(Plan(1).text()))
        plain = printing.python(self.space.funcs, self._plain)
        self.worker = Worker(
            ["supersonic_tasks.halide.worker", str(folder)],
            {"HL_NUM_THREADS": str(machine.threads)},
            "HL_",
            {"plain": plain, "tolerance": analysis.inexact(functions), "seconds": 600},
        )
        self._record = math.inf
        stem = re.sub(r"\W", "_", Path(program.name).stem, flags=re.ASCII)
        self._stem = stem if stem[:1].isalpha() else f"pipeline_{stem}"

    @functools.cached_property
    def baselines(self) -> list[Baseline]:
        seconds = int(self._settings["baseline-seconds"])
        key = hashlib.sha256(repr((self.digest, self._context)).encode()).hexdigest()[:24]
        try:
            found = baselines.find(key, self.worker, self._machine.threads, seconds)
            return found if found[0].file else [self._plain_baseline(), *found]
        except Failed as failure:
            raise BadInput(
                f"{self.name} does not run at its estimated sizes, even plainly scheduled: {failure}"
            ) from None

    def measure(self, plan: str) -> Measurement:
        build = {"schedule": printing.python(self.space.funcs, self.space.chains(plan))}
        ours, theirs = self._race(build, [self.baselines[0].file], 0.1, (3, 60), record=self._record)
        ratio = timing.typical_ratio(ours, theirs)
        self._record = min(self._record, ratio)
        value = Plan.parse(plan).milliseconds * ratio
        return Measurement(value, costs={"time": value})

    def export(self, plan: str | None) -> Exported:
        """Rebuild, check and time a schedule beside every baseline. `None` stands for the faster baseline's."""
        rivals = [each for each in self.baselines if each.file]
        texts = self._texts(self.space.chains(plan)) if plan else self._baseline_texts(rivals[0])
        build = {"schedule": texts["schedule.py"]} if plan else {"file": rivals[0].file}
        with tempfile.TemporaryDirectory() as folder:
            stem = Path(folder, self._stem)
            libraries = [str(stem), *[""] * (timing.BUILDS - 1)]
            races = [self._race(build, [each.file for each in rivals], 1, (12, 200), each) for each in libraries]
            ours, *theirs = timing.block_medians(races)
            files = {suffix: stem.with_suffix(suffix).read_bytes() for suffix in (".hlpipe", ".a", ".h")}
        artifacts = (
            *(Artifact("schedule", f"schedule/{name}", text.encode()) for name, text in texts.items()),
            Artifact("hlpipe", f"{self._stem}.hlpipe", files[".hlpipe"]),
            *(Artifact("library", f"library/{self._stem}{suffix}", files[suffix]) for suffix in (".a", ".h")),
        )
        # The baseline is whichever is faster in this very race.
        compared = timing.compare(min(theirs, key=statistics.geometric_mean), ours, LAYOUT_NOISE)
        figures = {rival.name: statistics.geometric_mean(times) for rival, times in zip(rivals, theirs, strict=True)}
        value = compared.value if plan else compared.baseline
        figures |= {f"{name} ratio": milliseconds / value for name, milliseconds in figures.items()}
        remarks = [each.remark for each in self.baselines]
        remarks += ["checked at one size only, since the pipeline allows no other"] * (
            len(self.worker.facts()["sizes"]) < 2
        )
        measurement = Measurement(compared.value, message="; ".join(filter(None, remarks)))
        changes = printing.outline(self.space.funcs, self.space.chains(plan)) if plan else ()
        before = Measurement(compared.baseline)
        return Exported(measurement, "tested", artifacts, compared.interval, before, figures, changes=changes)

    def _race(
        self,
        build: Mapping[str, str],
        against: Sequence[str],
        seconds: float,
        rounds: tuple[int, int],
        library: str = "",
        record: float = 0,
    ) -> Any:
        """`record` is given in a search, whose limits are tighter than an export's."""
        slowest = self.baselines[0].milliseconds if record else max(each.milliseconds for each in self.baselines)
        compiling = int(self._settings["compile-seconds"]) if record else baselines.COMPILE_SECONDS
        limits = compiling, 0.2 + SLOWEST * slowest / 1000, seconds
        asked: dict[str, Any] = {
            "build": build,
            "against": against,
            "seconds": limits,
            "rounds": rounds,
            "library": library,
        }
        return self.worker.ask("measure", against, record=record, **asked)["times"]

    def _plain_baseline(self) -> Baseline:
        """Where neither autoscheduler works, the user has this."""
        stem, build = Path(self._scratch.name, "plain"), {"schedule": printing.python(self.space.funcs, self._plain)}
        limits: dict[str, Any] = {
            "seconds": (baselines.COMPILE_SECONDS, 600, 0),
            "rounds": (3, 3),
            "library": str(stem),
        }
        (times,) = self.worker.ask("measure", build=build, against=(), **limits)["times"]
        return Baseline(PLAIN, f"{stem}.hlpipe", milliseconds=statistics.median(times))

    def _texts(self, chains: Sequence[directives.Chain]) -> dict[str, str]:
        sizes = ", ".join("x".join(map(str, each.extents)) or "1" for each in self._ports if each.kind == "output")
        remark = (
            f"Call schedule() on the unscheduled pipeline. An output smaller than a tile is an error.\n"
            f"Tuned for {sizes} and {self._machine.threads} threads, on\n{self.worker.facts()['target']}."
        )
        funcs = self.space.funcs
        return {
            "schedule.py": printing.python(funcs, chains, remark),
            "schedule.h": printing.cpp(funcs, chains, remark),
        }

    def _baseline_texts(self, baseline: Baseline) -> dict[str, str]:
        if baseline.name == PLAIN:
            return self._texts(self._plain)
        return printing.autoscheduled(baseline.name, baseline.options)


def _load(program: Program, folder: Path, settings: Mapping[str, str]) -> None:
    source, options = f"benchmark:{program.name}", ["", ""]
    if program.path or program.content:
        path = Path(program.path).absolute() if program.path else folder / f"source{Path(program.name).suffix}"
        if path.suffix not in (".py", ".hlpipe"):
            raise BadInput(f"{program.name} is neither Python (.py) nor a serialised pipeline (.hlpipe)")
        if not program.path:
            path.write_bytes(program.content)
        source, options = str(path), [settings["estimate"], settings["generator"]]
    with timing.working():
        command = [sys.executable, "-P", "-m", "supersonic_tasks.halide.loader", source, str(folder), *options]
        done = limited.run(command, Limits(120, 32 << 30), variables={"PYTHONDONTWRITEBYTECODE": "1"})
    if (folder / "error").exists():
        raise BadInput(f"{program.name} {(folder / 'error').read_text()[:1000]}")
    if done.outcome() != "ok" or not (folder / "order").exists():
        cause = "it took too long" if done.outcome() == "timeout" else done.message.splitlines()[-1][:500]
        raise BadInput(f"{program.name} cannot be loaded: {cause}")
