"""The base of an opened program: its distinct operators, and the library that is built from their plans."""

import hashlib
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from supersonic.protocol import Artifact, BadInput, Exported, Measurement, Program
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.estimates import Comparison
from supersonic_tasks.tvm.export.recipe import Recipe
from supersonic_tasks.tvm.kernels import operations
from supersonic_tasks.tvm.metaschedule.decisions import Plan
from supersonic_tasks.tvm.programs.kernel import Kernel
from supersonic_tasks.tvm.programs.workload import Workload
from supersonic_tasks.tvm.worker.pool import WorkerPool

SUFFIXES = (".onnx", ".py")
LAYOUT_NOISE = 0.05
Operator = Workload | Kernel
Plans = Mapping[str, str]
"""The plan of each operator, by name. A workload without one stays untuned, and a kernel has its start."""


class Model(ABC):
    """A network or a single operator."""

    baseline_name: str

    def __init__(self, program: Program, pool: WorkerPool, recipe: Recipe) -> None:
        self._recipe, self._scratch = recipe, tempfile.TemporaryDirectory()
        self.name, self._folder, self._pool = program.name, Path(self._scratch.name), pool
        self._source = self._source_of(program)

    @abstractmethod
    def baseline(self) -> float:
        """Return the baseline's milliseconds. The first call measures them, and may refuse the program."""

    @abstractmethod
    def export(self, plans: Plans | None) -> Exported:
        """Build, check and time the program. `None` asks for the baseline's result."""

    def before_search(self) -> None:  # noqa: B027
        """Refuse the program now if it would be refused after the search."""

    def with_starts(self, chosen: Mapping[str, str | None]) -> Plans:
        """Return the plans to export. A workload that was not searched gets its start, if that beats untuned."""
        starts = {each.name: each.checked_start() for each in self.workloads if each.name not in chosen}
        return {name: plan for name, plan in (*chosen.items(), *starts.items()) if plan}

    def _ask(self, job: str, source: str, **arguments: Any) -> Mapping[str, Any]:
        """Run a job of opening the program, whose failure refuses it."""
        try:
            return self._pool.ask(job, source=source, recipe=asdict(self._recipe), **arguments)
        except Failed as failure:
            cause = str(failure) if failure.outcome == "invalid" else f"cannot be loaded: {failure}"
            raise BadInput(f"{self.name} {cause}") from None

    def _load(self) -> None:
        """Find the operators."""
        pool, folder = self._pool, self._folder
        loaded = self._ask("load", self._source, folder=str(folder))
        self._recipe = replace(self._recipe, floats=loaded["floats"])
        self._refusals = {each["name"]: each["refusal"] for each in loaded["operators"] if "refusal" in each}
        called = [(operations.from_json(each), count) for each, count in loaded["kernels"]]
        cold = loaded["weight bytes"] > pool.host.l3 // 4
        self.kernels = [Kernel(each, count, cold, folder, pool) for each, count in called]
        self.workloads = [Workload(each, pool) for each in loaded["operators"] if "refusal" not in each]
        found: list[Operator] = [*self.kernels, *self.workloads]
        if not found and self._source.endswith(".py"):
            cause = "".join(f": {name} {why}" for name, why in list(self._refusals.items())[:1])
            raise BadInput(f"{self.name} has no unscheduled operator to tune{cause}")
        self.operators = {each.name: each for each in sorted(found, key=lambda each: -each.work * each.count)}
        self.single = found[0] if len(found) == 1 == found[0].count and not self._refusals else None
        """The only operator, if the program is a single call of one."""
        identity = repr(sorted((each.digest, each.count) for each in found))
        self.digest = self.single.digest if self.single else hashlib.sha256(identity.encode()).hexdigest()

    def _build(self, plans: Plans, recipe: Recipe, folder: Path) -> Path:
        """Write the database and the library in a folder, and return the library."""
        records = [each.record(plans[each.name]) for each in self.workloads if each.name in plans]
        file = folder / (re.sub(r"\W", "_", Path(self.name).stem, flags=re.ASCII) + ".so")
        (database := folder / "database").mkdir()
        arguments = {"recipe": asdict(recipe), "records": records, "database": str(database), "file": str(file)}
        self._pool.ask("export", source=self._source, **arguments)
        return file

    def _result(self, plans: Plans, library: Path, compared: Comparison, *remarks: str) -> Exported:
        """Describe a library that `_build` wrote from these plans, and that has been checked and timed."""
        tables = sorted(library.parent.glob("database/*.json"))
        database = (Artifact("database", f"database/{each.name}", each.read_bytes()) for each in tables)
        names = [*self._refusals, *(each.name for each in self.workloads if each.name not in plans)]
        untuned = f"left untuned: {', '.join(names)}"[:400] if names else ""
        changes = (f"{each.name}: {Plan.parse(plans[each.name])}" for each in self.workloads if each.name in plans)
        return Exported(
            Measurement(compared.value, message="; ".join(filter(None, [*remarks, untuned]))),
            "tested",
            (*database, Artifact("library", library.name, library.read_bytes())),
            compared.interval,
            Measurement(compared.baseline),
            changes=tuple(changes),
        )

    def _source_of(self, program: Program) -> str:
        """Return the program as the worker takes it: a file's path, or `benchmark:NAME`."""
        if not (program.path or program.content):
            return f"benchmark:{program.name}"
        path = Path(program.path).absolute() if program.path else self._folder / f"source{Path(program.name).suffix}"
        if path.suffix not in SUFFIXES:
            raise BadInput(f"{program.name} is neither an ONNX model (.onnx) nor TVMScript (.py)")
        if not program.path:
            path.write_bytes(program.content)
        return str(path)
