"""A TVMScript program. Its baseline, and the reference for its outputs, is its untuned build."""

import statistics
import tempfile
import threading
from pathlib import Path
from typing import Any

from supersonic.protocol import BadInput, Exported, Program
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.tvm.export.recipe import Recipe
from supersonic_tasks.tvm.programs.model import LAYOUT_NOISE, Model, Plans
from supersonic_tasks.tvm.programs.workload import UNTUNED
from supersonic_tasks.tvm.worker.pool import Reference, WorkerPool

SLOW_MILLISECONDS, CLEAR_SPEEDUP = 50, 5
"""An untuned build over SLOW_MILLISECONDS is not timed again if the result is over CLEAR_SPEEDUP times as fast."""


class Script(Model):
    baseline_name = UNTUNED

    def __init__(self, program: Program, pool: WorkerPool) -> None:
        super().__init__(program, pool, Recipe(pool.host.threads))
        self._load()
        self._lock = threading.Lock()
        self._reference: Reference | None = None

    def baseline(self) -> float:
        return self.single.opened().baseline.value if self.single else self._untuned().milliseconds

    def export(self, plans: Plans | None) -> Exported:
        untuned, plans = self._untuned(), plans or {}
        with tempfile.TemporaryDirectory() as scratch:
            library = self._build(plans, self._recipe, Path(scratch))
            return self._result(plans, library, self._compare(str(library), untuned, tuned=bool(plans)))

    def _untuned(self) -> Reference:
        """Return the untuned build of the whole program, which the first call makes and times."""
        with self._lock:
            try:
                self._reference = self._reference or self._pool.reference(self._folder, source=self._source)
            except Failed as failure:
                raise BadInput(f"{self.name} does not build or run even untuned: {failure}") from None
            return self._reference

    def _compare(self, file: str, untuned: Reference, tuned: bool) -> estimates.Comparison:
        """Check the library in `file`, and compare its run time with the untuned build's."""

        def race(*against: str) -> Any:
            reply = self._pool.ask(
                "time",
                folder=str(self._folder),
                file=file,
                floats=self._recipe.floats,
                against=against,
                longest=1 + 3 * untuned.milliseconds / 1000,
                seconds=0.2,
                rounds=(3, 200),
            )
            return reply["times"]

        if untuned.milliseconds > SLOW_MILLISECONDS:
            ours = [statistics.median(race()[0]) for _ in range(estimates.BUILDS if tuned else 1)]
            if not tuned:
                return estimates.Comparison(untuned.milliseconds, ours[0], (1, 1))
            if CLEAR_SPEEDUP * max(ours) < untuned.milliseconds:
                return estimates.compare([untuned.milliseconds] * estimates.BUILDS, ours, LAYOUT_NOISE)
        ours, theirs = estimates.block_medians([race(untuned.file) for _ in range(estimates.BUILDS)])
        return estimates.compare(theirs, ours, LAYOUT_NOISE)
