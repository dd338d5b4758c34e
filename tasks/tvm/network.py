"""An ONNX model. ONNX Runtime is both its baseline and the reference for its outputs."""

import contextlib
import statistics
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from supersonic.protocol import Artifact, BadInput, Exported, Measurement, Program
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.tvm import companions, differences, kernel, timers
from supersonic_tasks.tvm.bench import WorkerPool
from supersonic_tasks.tvm.kernels.schedule import Schedule
from supersonic_tasks.tvm.model import LAYOUT_NOISE, Model, Plans
from supersonic_tasks.tvm.recipe import Recipe
from supersonic_tasks.tvm.timers import Timer

MENDED = "model"
"""The name of the folder, and of the artifact, that holds a model whose nodes were changed."""


@dataclass(frozen=True)
class Settings:
    shapes: Mapping[str, Sequence[int]]
    own_kernels: bool
    inputs: str


class Differs(Failed):
    """A library does not give ONNX Runtime's outputs for the inputs in `case`."""

    def __init__(self, difference: str, case: Path) -> None:
        super().__init__("wrong-output", difference)
        self.case = case


class Network(Model):
    baseline_name = "ONNX Runtime"

    def __init__(self, program: Program, pool: WorkerPool, settings: Settings) -> None:
        super().__init__(program, pool)
        self._original, self._own_kernels, self._inputs = self._source, settings.own_kernels, settings.inputs
        self._shapes, self._is_file, self.remarks = settings.shapes, self._source.endswith(".onnx"), list[str]()
        self._repaired: list[str] = []
        if self._is_file:
            self._mend()
        self._load(self._shapes, self._own_kernels)
        self._lock, self._baseline = threading.Lock(), 0.0
        self._fastest: Exported | None = None

    def baseline(self) -> float:
        """A user's file is also built once here, so that it is not refused only after the search."""
        with self._lock:
            if not self._baseline:
                (folder := self._folder / "cases").mkdir(exist_ok=True)
                arguments = {"source": self._original, "shapes": self._shapes, "inputs": self._inputs}
                expected = self._ask("network.expect", folder=str(folder), **arguments)
                self._runtime_model = expected["model"]
                self._cases = [folder / f"inputs-{number}.npz" for number in range(expected["cases"])]
                try:
                    if self._is_file:
                        self._require_agreement()
                    with self._runtime() as runtime:
                        self._baseline = statistics.median(timers.in_turn([runtime], 3)[0])
                except Failed as failure:
                    raise BadInput(f"{self.name} does not build or run: {failure}") from None
            return self._baseline

    def export(self, plans: Plans | None) -> Exported:
        """The baseline's result has the fastest library so far, for a user who wants one all the same."""
        self.baseline()
        if plans is None:
            best = self._fastest or self.export(self.with_starts({}))
            assert best.baseline
            ours, theirs = best.measurement.value, best.baseline.value
            verdict = "is faster" if theirs < ours else "is as fast, within noise"
            lead = f"ONNX Runtime {verdict}: it takes {theirs:.3g} ms, and the exported library {ours:.3g} ms"
            message = "; ".join(filter(None, [lead, best.measurement.message]))
            return replace(best, measurement=Measurement(theirs, message=message), interval=())
        exported = self._within_tolerance(plans)
        if not self._fastest or exported.interval > self._fastest.interval:
            self._fastest = exported
        return exported

    def _mend(self) -> None:
        arguments = {"shapes": self._shapes, "own_kernels": self._own_kernels, "inputs": self._inputs}
        checked = self._ask("network.check", source=self._source, folder=str(self._folder / MENDED), **arguments)
        self._source, self._shapes = checked["source"], checked["shapes"]
        self._repaired = list(checked["mended"])
        if checked["converted_from"]:
            self.remarks.append(f"converted from operator set {checked['converted_from']}")
        if checked["mended"]:
            self.remarks.append(f"mended to agree with ONNX Runtime: {', '.join(checked['mended'].values())}"[:400])

    def _require_agreement(self) -> None:
        try:
            with self._checked({}, {each.name: each.space.start for each in self.kernels}):
                return
        except Differs as failure:
            arguments = {"source": self._source, "shapes": self._shapes, "own_kernels": self._own_kernels}
            node = self._ask("network.trace", case=str(failure.case), **arguments)["node"]
            place = f", from its {node} on" if node else ""
            cause = f"TVM computes it otherwise than ONNX Runtime{place}: {failure}"
            raise BadInput(f"{self.name} is refused: {cause}") from None

    def _within_tolerance(self, plans: Plans) -> Exported:
        """Winograd's rounding errors add up over a network. If they grow too large, give up its largest tiles."""
        schedules = {
            each.name: kernel.schedule_of(plans[each.name]) if each.name in plans else each.space.start
            for each in self.kernels
        }
        remark = ""
        while True:
            try:
                return self._exported(plans, schedules, remark)
            except Differs:
                if not (largest := max((each.winograd for each in schedules.values()), default=0)):
                    raise
            affected = (each for each in self.kernels if schedules[each.name].winograd == largest)
            schedules |= {each.name: each.fastest_below(largest) for each in affected}
            remark = f"Winograd tiles of {largest} or more were given up, as the outputs missed the tolerance"

    def _exported(self, plans: Plans, schedules: Mapping[str, Schedule], remark: str) -> Exported:
        with self._checked(plans, schedules) as (library, ours), self._runtime() as runtime:
            theirs_times, our_times = timers.in_turn([runtime, ours], estimates.BLOCKS)
            artifacts = self._artifacts(library)
        compared = estimates.compare(theirs_times, our_times, LAYOUT_NOISE)
        artifacts += companions.files(self._recipe(schedules), library.name, list(np.load(self._cases[0]).values()))
        for each in sorted(self._folder.glob(f"{MENDED}/*")):
            artifacts.append(Artifact(MENDED, f"{MENDED}/{each.name}", each.read_bytes()))
        message = "; ".join(filter(None, [*self.remarks, remark, self._left_untuned(plans)]))
        return Exported(
            Measurement(compared.value, message=message),
            "tested",
            tuple(artifacts),
            compared.interval,
            Measurement(compared.baseline),
            figures={"library ms": compared.value},
            changes=(*(f"{name}: {each}" for name, each in schedules.items()), *self._changes(plans)),
        )

    @contextlib.contextmanager
    def _checked(self, plans: Plans, schedules: Mapping[str, Schedule]) -> Iterator[tuple[Path, Timer]]:
        """Build the library and run every case in an ordinary process, which stays ready to time it."""
        with tempfile.TemporaryDirectory() as scratch:
            library = self._build(plans, self._recipe(schedules), Path(scratch))
            archives = [file for case in self._cases for file in (case, Path(scratch, case.name))]
            with timers.started(str(library), self._pool.host.threads, archives) as timer:
                for case in self._cases:
                    files = Path(scratch, case.name), case.with_name(case.name.replace("inputs", "expected"))
                    outputs, expected = (list(np.load(each).values()) for each in files)
                    if difference := differences.from_onnx_runtime(outputs, expected, self._floats):
                        raise Differs(difference, case)
                yield library, timer

    @contextlib.contextmanager
    def _runtime(self) -> Iterator[Timer]:
        with tempfile.TemporaryDirectory() as scratch:
            archives = self._cases[0], Path(scratch, "outputs.npz")
            with timers.started(self._runtime_model, self._pool.host.threads, archives) as timer:
                yield timer

    def _recipe(self, schedules: Mapping[str, Schedule]) -> Recipe:
        written = {name: str(each) for name, each in schedules.items()}
        return Recipe(self._pool.host.threads, self._shapes, self._own_kernels, written, self._repaired, self._floats)
