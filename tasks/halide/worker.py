"""Holds one pipeline's inputs, expected outputs and baselines, and does each job on them in a forked process."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import halide as hl

from supersonic_tasks.common import forking, racing, timing
from supersonic_tasks.common.forking import Reply, deadline
from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.halide.baselines import MEMORY
from supersonic_tasks.halide.harness import Harness


class Jobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, Any] = {}

    def prepare(self, plain: str, tolerance: Sequence[bool], seconds: float) -> Reply:
        with timing.working(), deadline(seconds):
            self._harness = Harness(self._folder, plain, Tolerance(*tolerance))
        return {"sizes": list(self._harness.cases), "target": str(hl.get_host_target())}

    def hold(self, file: str) -> Reply:
        if file not in self._held:
            with timing.working():
                self._held[file] = self._harness.build(file).compiled()
        return {}

    def autoschedule(self, name: str, options: Mapping[str, str], file: str, seconds: float) -> Reply:
        with timing.working(), deadline(seconds):
            content = self._harness.autoschedule(name, options)
        Path(file).write_bytes(content)
        return {}

    def measure(
        self,
        build: Mapping[str, str],
        against: Sequence[str],
        seconds: Sequence[float],
        rounds: Sequence[int],
        library: str = "",
        record: float = 0,
    ) -> Reply:
        """`seconds` are to compile, for one run, and for all rounds. `rounds` are the fewest and the most.

        `record` is the lowest ratio to the baseline so far, in a search.
        """
        with timing.working():
            with deadline(seconds[0]):
                built = self._harness.build(**build)
                content = hl.serialize_pipeline(built.pipeline) if library else b""
                compiled = built.compiled()
            with deadline(2 + 3 * seconds[1]):
                if difference := self._harness.difference(compiled):
                    return {"outcome": "wrong-output", "message": difference}
            if library:
                Path(f"{library}.hlpipe").write_bytes(content)
                built.pipeline.compile_to_static_library(
                    library, built.arguments, Path(library).name, hl.get_host_target()
                )
        runners = [self._harness.runner(each) for each in (compiled, *map(self._held.__getitem__, against))]
        return {"times": racing.race(runners, seconds[1], seconds[2], rounds, record)}

    def answer(self, job: str, arguments: Mapping[str, Any]) -> Reply:
        try:
            return {"outcome": "ok", **getattr(self, job)(**arguments)}
        except MemoryError:
            return {"outcome": "memory", "message": "out of memory"}
        except hl.HalideError as error:
            message = " ".join(str(error).split())[:500]
            return {"outcome": "memory" if "Out of memory" in message else "invalid", "message": message}


if __name__ == "__main__":
    forking.serve(Jobs(Path(sys.argv[1])).answer, MEMORY, unforked=("prepare", "hold"))
