"""An ONNX model. ONNX Runtime is both its baseline and the reference for its outputs."""

import contextlib
import statistics
import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import Artifact, BadInput, Exported, Measurement, Program
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.tvm.export import artifacts
from supersonic_tasks.tvm.export.recipe import Recipe
from supersonic_tasks.tvm.kernels.schedule import Schedule
from supersonic_tasks.tvm.measure import outputs, timer
from supersonic_tasks.tvm.measure.outputs import Error
from supersonic_tasks.tvm.measure.timer import Timer
from supersonic_tasks.tvm.programs import kernel
from supersonic_tasks.tvm.programs.model import LAYOUT_NOISE, Model, Plans
from supersonic_tasks.tvm.worker.pool import WorkerPool

REPAIRED = "model"
"""The name of the folder, and of the artifact, that holds a model whose nodes were changed."""


class Differs(Failed):
    """A library does not give ONNX Runtime's outputs for the inputs in `case`."""

    def __init__(self, difference: str, case: Path) -> None:
        super().__init__("wrong-output", difference)
        self.case = case


class Network(Model):
    baseline_name = "ONNX Runtime"

    def __init__(self, program: Program, pool: WorkerPool, recipe: Recipe, inputs: str) -> None:
        """`recipe` has what the user's options say, and `inputs` is the path of their archive, if any."""
        super().__init__(program, pool, recipe)
        self._original, self._inputs = self._source, inputs
        self._is_file, self.remarks = self._source.endswith(".onnx"), list[str]()
        if self._is_file:
            self._repair()
        self._load()
        self._lock, self._baseline = threading.RLock(), 0.0
        self._tolerance, self._agrees = Error(recipe.tolerance), not self._is_file
        self._fastest: Exported | None = None

    def baseline(self) -> float:
        with self._lock:
            if not self._baseline:
                expected = self._ask("expect", self._original, archive=self._inputs, folder=str(self._folder))
                self._runtime_model, self._cases = expected["model"], list(map(Path, expected["cases"]))
                try:
                    with self._runtime() as runtime:
                        self._baseline = statistics.median(timer.in_turn([runtime], 3)[0])
                except Failed as failure:
                    raise BadInput(f"{self.name} does not run: {failure}") from None
            return self._baseline

    def before_search(self) -> None:
        """A user's file is built and checked once, with every kernel at its start."""
        with self._lock:
            if self._agrees:
                return
            self.baseline()
            try:
                with self._checked({}, {each.name: each.space.start for each in self.kernels}):
                    self._agrees = True
            except Differs as failure:
                node = self._ask("trace", self._source, case=str(failure.case))["node"]
                place = f", from its {node} on" if node else ""
                cause = f"TVM computes it otherwise than ONNX Runtime{place}: {failure}"
                raise BadInput(f"{self.name} is refused: {cause}") from None
            except Failed as failure:
                raise BadInput(f"{self.name} does not build or run: {failure}") from None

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
        try:
            exported = self._within_tolerance(plans)
        except Failed:
            self.before_search()  # The fault may be the model's, and not that of these plans.
            raise
        if not self._fastest or exported.interval > self._fastest.interval:
            self._fastest = exported
        return exported

    def _repair(self) -> None:
        checked = self._ask("repair", self._source, archive=self._inputs, folder=str(self._folder / REPAIRED))
        self._source = checked["source"]
        self._recipe = replace(self._recipe, shapes=checked["shapes"], repaired=list(checked["repaired"]))
        if checked["converted_from"]:
            self.remarks.append(f"converted from operator set {checked['converted_from']}")
        if checked["repaired"]:
            self.remarks.append(f"mended to agree with ONNX Runtime: {', '.join(checked['repaired'].values())}"[:400])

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
        with self._checked(plans, schedules) as (library, ours, error), self._runtime() as runtime:
            theirs_times, our_times = timer.in_turn([runtime, ours], estimates.BLOCKS)
            compared = estimates.compare(theirs_times, our_times, LAYOUT_NOISE)
            result = self._result(plans, library, compared, *self.remarks, remark, self._remark_on(error))
        examples = outputs.stored(self._cases[0] / outputs.INPUTS)
        files = [*result.artifacts, *artifacts.files(self._recipe_with(schedules), library.name, examples)]
        for each in sorted(self._folder.glob(f"{REPAIRED}/*")):
            files.append(Artifact(REPAIRED, f"{REPAIRED}/{each.name}", each.read_bytes()))
        changes = *(f"{name}: {each}" for name, each in schedules.items()), *result.changes
        return replace(
            result,
            artifacts=tuple(files),
            figures={"library ms": compared.value, "error": error.largest},
            changes=changes,
        )

    @contextlib.contextmanager
    def _checked(self, plans: Plans, schedules: Mapping[str, Schedule]) -> Iterator[tuple[Path, Timer, Error]]:
        """Build the library and run every case in an ordinary process, which stays ready. Give its error too."""
        with tempfile.TemporaryDirectory() as scratch:
            library = self._build(plans, self._recipe_with(schedules), Path(scratch))
            with timer.started(str(library), self._pool.host.threads, self._cases, scratch) as ours:
                errors = []
                for case in self._cases:
                    found, expected = map(outputs.stored, (Path(scratch, f"{case.name}.npz"), case / outputs.EXPECTED))
                    if difference := self._difference(found, expected):
                        raise Differs(difference, case)
                    errors.append(outputs.error(found, expected))
                yield library, ours, Error.worst(errors)

    def _difference(self, found: outputs.Arrays, expected: outputs.Arrays) -> str:
        """What rounding does to the model is measured only if the usual tolerance is missed."""
        difference = outputs.from_onnx_runtime(found, expected, self._recipe.floats, self._tolerance)
        if difference and not self._tolerance.largest:
            reply = self._ask("tolerance", self._original, cases=list(map(str, self._cases)))
            self._tolerance = Error(reply["largest"], reply["mean"])
            return self._difference(found, expected)
        return difference and f"{difference}, with a tolerance of {self._tolerance}"

    def _remark_on(self, error: Error) -> str:
        if not self._tolerance.largest:
            return ""
        reason = "" if self._recipe.tolerance else ", which follows from what rounding alone does to this model"
        return f"its error is {error}, within the tolerance of {self._tolerance}{reason}"

    def _runtime(self) -> contextlib.AbstractContextManager[Timer]:
        return timer.started(self._runtime_model, self._pool.host.threads, self._cases[:1])

    def _recipe_with(self, schedules: Mapping[str, Schedule]) -> Recipe:
        return replace(self._recipe, schedules={name: str(each) for name, each in schedules.items()})
